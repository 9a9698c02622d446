//! Makes calls of native code safe, which has no barriers and no maps.
//!
//! Whether a callee is native is often known only as the program runs, by the marker before a managed function.
//!
//! - Needs: tail calls are `musttail`, and no call has been moved to a thunk.
//! - Ensures: each object that native or typed code is given to write is exposed. The runtime hears of native code
//!   that could reach further, and of what the C library writes [`indirect`]ly. While native code may collect, a
//!   word of the caller's frame holds [`rootward_map::abi::native_call_mark`], so that the newer frames are read whole.
//!
//! ```diff
//! +; if @sort has no marker: expose %array, name @sort to the runtime, and set the mark
//!  call void @sort(ptr %array)
//! +store i64 0, ptr %mark
//! ```

mod indirect;

use rootward_map::abi::symbol;

use super::{allocation, barriers, words};
use crate::fast_paths::cards;
use crate::ir::calls::{self, Calls};
use crate::ir::place::Place;
use crate::ir::{contents, library};
use crate::llvm::{Builder, Kind, Linkage, Module, Odds, Tail, Value, op};
use crate::lower::threads::markers;
use crate::lower::thunks;
use crate::transform::edges;
use crate::unit::Unit;

/// These intrinsics take a pointer, and write no pointer through it.
const HARMLESS: [&str; 6] =
    ["llvm.memset.", "llvm.lifetime", "llvm.invariant", "llvm.launder", "llvm.prefetch", "llvm.stackrestore"];

/// Parts of the names of the C and C++ libraries' functions that relink the neighbours of the nodes they are given.
const RELINKERS: [&str; 6] = [
    "_Rb_tree_insert_and_rebalance",
    "_Rb_tree_rebalance_for_erase",
    "_List_node_base",
    "_Rb_tree_rotate",
    "insque",
    "remque",
];

/// Returns the word for the mark, if the function needs one.
pub fn run(unit: &Unit, calls: &Calls, function: Value) -> Option<Value> {
    let module = &unit.module;
    let mut foreign = function.instructions();
    foreign.retain(|&call| call.is_call());
    for &call in foreign.iter().filter(|&&call| is_runtime(call) && !calls::passes_references(call)) {
        // The runtime relies on its caller to keep its arguments alive.
        if call.is(op::Call) && (allocation::is_request(call) || call.arguments().any(is_pointer)) {
            call.set_tail(Tail::No);
        }
    }
    foreign.retain(|&call| may_be_native(calls, call));
    edges::isolate_returns(module, &foreign);
    indirect::report_allocator(module, calls, function);
    let mut mark = None;
    for call in foreign {
        let is_reported = indirect::report_call(module, call);
        // `syscall`, `ioctl` and assembly take an address as an integer just as well.
        let takes_integers = call.callee().is_inline_assembly()
            || call.call_type().is_variadic() && call.called_function().and_then(library::behavior).is_none();
        let written = |&(index, argument): &(usize, Value)| {
            // Even text and numbers may be an address here, as when `read` takes one from a pipe.
            (is_pointer(argument) || takes_integers && argument.ty().is_word() && !argument.is_constant())
                && !contents::is_only_read(call, index)
                && barriers::may_be_scanned(module, argument)
        };
        let written = Vec::from_iter(call.arguments().enumerate().filter(written).map(|it| it.1));
        let may_collect = calls.may_collect(call) && !calls::returns_twice(call);
        let may_reach_heap = !calls::passes_references(call)
            && call.called_function().and_then(library::behavior).is_none()
            && call.arguments().any(|argument| may_lead_to_heap(module, argument));
        if written.is_empty() && !may_collect && !may_reach_heap {
            continue;
        }
        let (builder, callee, mut native_call) = (Builder::before(module, call), call.callee(), call);
        let mut next = call;
        let is_surely_native = callee.is_inline_assembly()
            || call.calls("llvm.")
            || callee.is_function() && !may_collect && library::behavior(callee).is_some();
        if !is_surely_native {
            let is_managed = markers::is_managed(&builder, callee);
            // Typed code relies on its caller to expose what a raw pointer leads to, just as native code does.
            let mut is_foreign = builder.binary(op::Xor, is_managed, module.int(1).constant(1));
            if !written.is_empty() {
                is_foreign = builder.binary(op::Or, is_foreign, cards::has_typed_modules(&builder));
            }
            builder.only_if(call, is_foreign, Odds::Unlikely);
            next = builder.block().terminator();
            if may_reach_heap {
                let address = builder.offset(callee, is_reported.into());
                let native = builder.select(is_managed, module.i64(0), builder.bits(address));
                module
                    .mark(builder.call_named(symbol::CALLS_NATIVE, module.void(), &[native]), &["nounwind"]);
            }
            if may_collect && call.tail() == Tail::Must && !call.call_type().is_variadic() {
                // A jump would leave no frame for the mark.
                native_call = builder.copy(call);
                native_call.set_tail(Tail::No);
                builder.ret(Some(native_call).filter(|call| call.ty().kind() != Kind::Void));
                std::mem::replace(&mut next, native_call).erase();
                builder.go_before(native_call);
            }
        }
        let relinks = callee.is_function() && RELINKERS.iter().any(|part| callee.name().contains(part));
        for address in written {
            cards::expose(unit, &builder, address, next);
            if relinks {
                let distrust =
                    builder.call_named(symbol::DISTRUST_BARRIERS, module.void(), &[builder.bits(address)]);
                module.mark(distrust, &["nounwind"]);
            }
        }
        if may_collect && native_call.tail() != Tail::Must && !call.is(op::CallBr) {
            let mark = *mark.get_or_insert_with(|| Builder::at_entry(module, function).alloca(module.word()));
            builder.store(builder.binary(op::Xor, builder.bits(mark), module.i64(u64::MAX)), mark);
            // After an exception the mark stays, which only makes more words roots.
            Builder::after(module, native_call).store(module.i64(0), mark);
        }
    }
    mark
}

fn is_pointer(value: Value) -> bool {
    matches!(value.ty().kind(), Kind::Pointer | Kind::Reference)
}

/// Whether code that has a value could get at an object that the collector reads, by loads or by calls.
fn may_lead_to_heap(module: &Module, value: Value) -> bool {
    let root = Place::of(module, value).root;
    let is_number = root.is_zero() || root.integer().is_some() || value.ty().kind() == Kind::Float;
    let is_text =
        root.is_variable() && root.is_read_only() && root.initializer().and_then(Value::string).is_some();
    words::is_wide(module, value) && !(is_number || is_text || allocation::is_atomic(root))
}

fn is_runtime(call: Value) -> bool {
    call.calls(symbol::PREFIX) && call.callee().is_declaration()
}

fn may_be_native(calls: &Calls, call: Value) -> bool {
    !(call.called_function().is_some_and(Value::is_exact_definition)
        || is_runtime(call)
        || barriers::is_covered(calls, call)
        || HARMLESS.iter().any(|name| call.calls(name)))
}

/// With threads, keeps alive what a function returns to native code, until the thread's next such return.
///
/// - Needs: the transitions have been added.
/// - Ensures: each thunk that enters stores a pointer that it returns to a thread-local root, before it leaves.
pub fn hold_results(module: &Module) {
    let leaves = module.function(symbol::LEAVE).into_iter().flat_map(Value::users);
    for leave in Vec::from_iter(leaves.filter(|leave| thunks::is_thunk(leave.function()))) {
        let end = leave.block().terminator();
        if let Some(result) = end.operands().next().filter(|&result| end.is(op::Ret) && is_pointer(result)) {
            let root = module.variable("rootward.result").unwrap_or_else(|| {
                let root = module.add_variable("rootward.result", module.word());
                root.set_initializer(module.i64(0));
                root.set_linkage(Linkage::LLVMInternalLinkage);
                root.set_thread_local(false);
                root.aligned(8)
            });
            let builder = Builder::before(module, leave);
            builder.store(
                result,
                builder.call(module.intrinsic("llvm.threadlocal.address", &[root.ty()]), &[root]),
            );
        }
    }
}

//! Registers a module and its global roots with the runtime, and keeps modules with different configurations
//! from linking.
//!
//! - Needs: the module is lowered or counted, so that its flags are known.
//! - Ensures: the module's first constructor registers its descriptor. It defines one symbol in a comdat
//!   that is named after its configuration, so two configurations give a duplicate symbol.
//!
//! ```diff
//!  @root = global ptr addrspace(1) null
//! +@rootward.globals = private constant [{ ptr @root, ... }]
//! +@rootward.module = private constant { i32 VERSION, i32 FLAGS, ..., ptr @rootward.globals, ... }
//! +@llvm.global_ctors = appending global [{ i32 0, ptr @rootward.register, ptr null }]
//! ```

use rootward_map::abi::{self, WORD, flag, symbol};

use crate::diagnostic::Fallible;
use crate::fast_paths::cards;
use crate::ir::calls::LEAF;
use crate::llvm::{Builder, Linkage, NE, Odds, Position, Type, Value, word_bytes};
use crate::options::{Destination, Heap, Step};
use crate::system::System;
use crate::transform::regions;
use crate::unit::Unit;

/// `flags` are those that lowering found.
pub fn add(unit: &Unit, flags: u32) -> Fallible {
    let (module, options) = (&unit.module, &unit.options);
    let has_main = module.function("main").is_some_and(|main| !main.is_declaration() && !main.is_local());
    let heap = match options.heap {
        Heap::Tracing if has_main => flag::TRACING | flag::MAIN,
        Heap::Tracing => flag::TRACING,
        Heap::Counted => flag::COUNTED,
        Heap::External => 0,
    };
    let linked = if unit.links_frames { flag::LINKED } else { 0 };
    let roots =
        module.variables().into_iter().filter(|&it| is_root(unit, it) && unit.takes(Step::GlobalRoots));
    let (thread_locals, globals): (Vec<Value>, Vec<Value>) = roots.partition(|root| root.is_thread_local());
    let region = |&global: &Value| {
        regions::fields(
            module,
            global.constant_cast(module.pointer()),
            module.usize(1),
            root_type(unit, global),
            global,
        )
    };
    let globals =
        globals.iter().map(|global| Ok(module.record(&region(global)?))).collect::<Fallible<Vec<_>>>()?;
    let table =
        globals.first().map(|first| module.add_constant("rootward.globals", first.ty().array_of(&globals)));
    let descriptor = module.record(&[
        module.i32(abi::VERSION),
        module.i32(flags | heap | linked | if options.threads { flag::THREADS } else { 0 }),
        module.int(16).array_of(&Vec::from_iter(
            unit.tags.to_halfwords().map(|half| module.int(16).constant(half.into())),
        )),
        table.unwrap_or(module.pointer().zero()),
        module.usize(globals.len() as u64),
        list_thread_locals(unit, &thread_locals)?,
        module.usize(thread_locals.len() as u64),
    ]);
    let descriptor = module.add_constant("rootward.module", descriptor);
    let add_first = |list, function| {
        let entry = module.record(&[module.i32(0), function, module.pointer().zero()]);
        let others = module.take_array(list);
        module.append_to_array(list, &[&[entry], &others[..]].concat());
    };
    let register = caller_of(unit, symbol::REGISTER, descriptor);
    add_first("llvm.global_ctors", register);
    let unregister = caller_of(unit, symbol::UNREGISTER, descriptor);
    if unit.target.system() == System::MinGw {
        // MinGW runs that list of destructors before the exit handlers of constructors, which need the roots.
        let end = register.blocks()[0].terminator();
        let call = Builder::before(module, end).call_named("atexit", module.int(32), &[unregister]);
        call.add_attribute(Position::Function, module.text_attribute(LEAF, ""));
    } else {
        add_first("llvm.global_dtors", unregister);
    }
    // Elsewhere the runtime finds a mismatch as the modules register.
    let has_guard = unit.target.system().is_elf() && !matches!(options.destination, Destination::Jit { .. });
    if options.heap != Heap::External && has_guard {
        let guard = module.add_constant(symbol::GUARD, module.int(8).zero());
        guard.set_linkage(Linkage::LLVMExternalLinkage);
        guard.hide();
        let threads = if options.threads { "threads" } else { "one-thread" };
        let roots = if unit.links_frames { ".linked" } else { "" };
        guard.set_comdat(module, &format!("rootward.{}.{threads}.{}{roots}", options.heap.name(), unit.tags));
    }
    Ok(())
}

/// A variable that is only declared counts too, as native code may define it.
fn is_root(unit: &Unit, variable: Value) -> bool {
    let is_present = !variable.is_declaration()
        || variable.is_used() && variable.linkage() != Linkage::LLVMExternalWeakLinkage;
    root_type(unit, variable).holds_references()
        && !variable.is_read_only()
        && is_present
        && !variable.name().starts_with("llvm.")
}

/// The type by which a variable is scanned. In a plain module, all its aligned words count.
fn root_type(unit: &Unit, variable: Value) -> Type {
    let (module, name) = (&unit.module, variable.name());
    let is_untyped = unit.options.is_plain() && name != symbol::THREAD && name != cards::TABLE;
    match module.size_of(variable.value_type()).filter(|_| is_untyped) {
        Some(bytes @ WORD..) if u64::from(module.alignment_of(variable)) >= WORD => {
            module.reference().array(bytes / WORD)
        }
        _ => variable.value_type(),
    }
}

fn list_thread_locals(unit: &Unit, variables: &[Value]) -> Fallible<Value> {
    let module = &unit.module;
    if variables.is_empty() {
        return Ok(module.pointer().zero());
    }
    let function = module.add_function("rootward.thread_locals", module.void().function(&[module.pointer()]));
    let builder = Builder::at_end(module, function.add_block());
    for (index, &variable) in (0..).zip(variables) {
        let address =
            builder.call(module.intrinsic("llvm.threadlocal.address", &[variable.ty()]), &[variable]);
        let fields = regions::fields(module, address, module.usize(1), root_type(unit, variable), variable)?;
        regions::store(
            &builder,
            &fields,
            builder.offset(function.parameters()[0], index * regions::WORDS * word_bytes()),
        );
    }
    builder.ret(None);
    Ok(function)
}

/// Makes a function that passes the descriptor to the runtime's function `name`. An external collector need
/// not define that, so there the call is made only if it exists.
fn caller_of(unit: &Unit, name: &str, descriptor: Value) -> Value {
    let module = &unit.module;
    let callee = module.declare(name, module.void().function(&[module.pointer()]));
    let function = module.add_function(&name.replace("_abi_", "."), module.void().function(&[]));
    let builder = Builder::at_end(module, function.add_block());
    let end = builder.ret(None);
    builder.go_before(end);
    if unit.options.heap == Heap::External && callee.is_declaration() {
        callee.set_linkage(Linkage::LLVMExternalWeakLinkage);
        builder.only_if(end, builder.compare(NE, callee, callee.ty().zero()), Odds::Usual);
    }
    builder.call(callee, &[descriptor]);
    function
}

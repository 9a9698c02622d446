//! What a program may count on with Boehm's collector, and not with `--references=all`.
//!
//! Nothing moves there and every word is a root, so addresses, integers and unions need no check. What is left is
//! memory that only Boehm would scan, threads, and writes that no barrier sees.

use super::findings::{Findings, Loss, Rule};
use crate::ir::boehm::{self, Fate};
use crate::ir::place::Place;
use crate::llvm::{Kind, Module, Type, Value, op};

const NATIVE_ALLOCATOR: Rule = Rule {
    code: "native-allocator",
    remedy: "compile the library with --references=all too, or let it use malloc",
};
const OTHER_STACK: Rule = Rule {
    code: "other-stack",
    remedy: "switch stacks through rootward_fiber_switch, which makes the frames of the one that is left roots",
};
const NEEDS_THREADS: Rule = Rule { code: "needs-threads", remedy: "compile every module with --threads" };
const UNSEEN_WRITE: Rule = Rule {
    code: "unseen-write",
    remedy: "if that can put an object's address into another object, call GC_end_stubborn_change on the latter \
             afterwards, or GC_set_full_freq(0) at the start",
};
const BOEHM_CALL: Rule = Rule {
    code: "boehm-call",
    remedy: "the program will not link while it uses this; docs/boehm.md lists what is supplied",
};

/// The starts of the names of the functions that start a thread: those of POSIX, C11 and OpenMP, and what
/// `std::thread`, `std::jthread` and `std::async` call in libstdc++. In libc++ they call the first.
const THREAD_STARTERS: [&str; 5] =
    ["pthread_create", "thrd_create", "__kmpc_fork_call", "GOMP_parallel", "_ZNSt6thread15_M_start_thread"];
/// Parts of the names of the C++ library's functions that give a stream the program's own buffer.
const BUFFER_SETTERS: [&str; 4] =
    ["9pubsetbufE", "St13basic_spanbufI", "St12strstreambufC", "strstreamC1EPci"];
/// A module that calls one of these has seen to the writes that have no barrier.
const BARRIER_CALLS: [&str; 4] = [
    "GC_end_stubborn_change",
    "GC_debug_end_stubborn_change",
    "GC_set_manual_vdb_allowed",
    "GC_set_full_freq",
];

pub fn check(module: &Module, threads: bool, findings: &mut Findings) {
    for global in [module.functions(), module.variables()].concat() {
        if let (Some(Fate::Refused(remedy)), Some(user)) = (boehm::fate(global), first_use(global)) {
            findings.add(&BOEHM_CALL, Loss::Possible, user, || {
                format!("{} is not supplied; use {remedy}", global.name())
            });
        }
    }
    let use_of =
        |name| module.function(name).filter(|function| function.is_declaration()).and_then(first_use);
    if let Some(user) = use_of("GC_pthread_create").filter(|_| !threads) {
        findings.add(&NEEDS_THREADS, Loss::Certain, user, || {
            "a thread is started that would share the heap".to_owned()
        });
    }
    let starters = module.functions().into_iter().filter(|&function| !threads && starts_thread(function));
    for user in starters.filter_map(first_use) {
        findings.add(&NEEDS_THREADS, Loss::Possible, user, || {
            "a thread is started, which must neither allocate nor use an object".to_owned()
        });
    }
    if BARRIER_CALLS.into_iter().all(|name| use_of(name).is_none()) {
        check_unseen_writes(module, findings);
    }
    if let Some(user) = use_of("makecontext").filter(|_| use_of("rootward_fiber_switch").is_none()) {
        let cause = || "the frames of a context that has been switched away from are no roots".to_owned();
        findings.add(&OTHER_STACK, Loss::Possible, user, cause);
    }
    for allocator in module.functions().into_iter().filter(|&function| threads && is_allocator(function)) {
        for user in allocator.users().filter(|&user| hands_out(module, user, allocator)) {
            findings.add(&NATIVE_ALLOCATOR, Loss::Possible, user, || {
                format!(
                    "@{} may be handed to native code as its allocator, and its frames are no roots while another thread collects",
                    allocator.name()
                )
            });
        }
    }
}

fn first_use(global: Value) -> Option<Value> {
    global.users().find(|user| user.is_instruction())
}

fn starts_thread(function: Value) -> bool {
    function.is_declaration() && THREAD_STARTERS.iter().any(|start| function.name().starts_with(start))
}

fn check_unseen_writes(module: &Module, findings: &mut Findings) {
    let sets_buffer = |function: &Value| {
        let name = function.name();
        name.starts_with("_ZNSt") && BUFFER_SETTERS.iter().any(|part| name.contains(part))
    };
    for user in module.functions().into_iter().filter(sets_buffer).filter_map(first_use) {
        findings.add(&UNSEEN_WRITE, Loss::Possible, user, || {
            "the C++ library keeps this buffer, and will write it with no barrier".to_owned()
        });
    }
    for call in module.definitions().into_iter().flat_map(Value::instructions).filter(|at| at.is_call()) {
        if is_system_call(call) || call.calls_exactly("ioctl") && passes_pointers_in_memory(module, call) {
            findings.add(&UNSEEN_WRITE, Loss::Possible, call, || {
                "the kernel may write through pointers that it finds in memory, with no barrier".to_owned()
            });
        }
    }
}

/// Whether a call is of assembly that enters the kernel.
fn is_system_call(call: Value) -> bool {
    let enters =
        |text: String| text.split(|c: char| !c.is_alphanumeric()).any(|it| it == "syscall" || it == "svc");
    call.callee().assembly_text().is_some_and(enters)
}

/// Whether an argument leads to memory that is declared to hold a pointer, or that has no declared type.
fn passes_pointers_in_memory(module: &Module, call: Value) -> bool {
    let has_pointer = |ty: Type| ty.contains(|ty| matches!(ty.kind(), Kind::Pointer | Kind::Reference));
    let mut pointers = call.arguments().filter(|&it| has_pointer(it.ty()) && !it.is_zero());
    pointers.any(|pointer| Place::of(module, pointer).declared_type().is_none_or(has_pointer))
}

fn is_boehm_allocator(function: Value) -> bool {
    matches!(boehm::fate(function), Some(Fate::Supplied(symbol)) if boehm::allocates(&symbol))
}

/// Whether a function is one of Boehm's allocators, or returns what one gives for a size that it is passed.
fn is_allocator(function: Value) -> bool {
    let is_new = |result: Value| {
        result.called_function().is_some_and(is_boehm_allocator) && result.arguments().any(Value::is_argument)
    };
    let returns_new = |end: Value| end.is(op::Ret) && end.operands().any(is_new);
    is_boehm_allocator(function) || function.blocks().into_iter().any(|block| returns_new(block.terminator()))
}

/// Whether an instruction gives a function's address to a function or a variable of another module.
fn hands_out(module: &Module, user: Value, function: Value) -> bool {
    match user.opcode() {
        Some(op::Store) => {
            let root = Place::of(module, user.operand(1)).root;
            root.is_variable() && root.is_declaration()
        }
        Some(op::Call | op::Invoke) => {
            let is_foreign = |callee: Value| callee.is_declaration() && boehm::fate(callee).is_none();
            user.called_function().is_some_and(is_foreign)
                && user.arguments().any(|argument| argument == function)
        }
        _ => false,
    }
}

//! What a program may count on with Boehm's collector, and not with `--references=all`.
//!
//! Nothing moves there and every word is a root, so addresses, integers and unions need no check. What is left is
//! memory that only Boehm would scan.

use super::findings::{Findings, Loss, Rule};
use crate::ir::boehm::{self, Fate};
use crate::ir::place::Place;
use crate::llvm::{Module, Value, op};

const NATIVE_ALLOCATOR: Rule = Rule {
    code: "native-allocator",
    remedy: "compile the library with --references=all too, or let it use malloc",
};
const OTHER_STACK: Rule = Rule {
    code: "other-stack",
    remedy: "switch stacks through rootward_fiber_switch, which makes the frames of the one that is left roots",
};
const NEEDS_THREADS: Rule = Rule { code: "needs-threads", remedy: "compile every module with --threads" };
const BOEHM_CALL: Rule = Rule {
    code: "boehm-call",
    remedy: "the program will not link while it uses this; docs/boehm.md lists what is supplied",
};

pub fn check(module: &Module, threads: bool, findings: &mut Findings) {
    let first_use = |global: Value| global.users().find(|user| user.is_instruction());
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

//! References in memory that no collector scans.
//!
//! On the stack this is harmless between two safepoints, and it is how C puns a type, so only a read after
//! a safepoint is reported. In any other memory the write itself is reported.

use std::cell::LazyCell;

use super::address_state::{AddressState, AddressStates};
use super::findings::{Findings, Loss, Rule, name_or};
use super::function_info::FunctionInfo;
use super::native::{self, NativePointers};
use super::reaching::{self, grouped};
use super::unions;
use crate::ir::accesses::{self, Effect};
use crate::ir::contents::{self, Holds, Model};
use crate::ir::place::{self, Place};
use crate::ir::{addresses, calls};
use crate::llvm::{Kind, Module, Position, Value, op, word_bytes};
use crate::options::Heap;

const CODE: &str = "untyped-memory";
const DECLARED: Rule =
    Rule { code: CODE, remedy: "give the memory a type that has `ptr addrspace(1)` in this place" };
const OBJECT: Rule = Rule {
    code: CODE,
    remedy: "allocate the object with `rootward_alloc` and a mask that has this word's bit",
};
const NATIVE: Rule = Rule {
    code: CODE,
    remedy: "keep the reference in a `rootward_handle`, or register the memory with `rootward_add_roots`",
};

/// Memory that is known not to be scanned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unscanned {
    Stack,
    Variable,
    Object,
    Native,
}

impl Unscanned {
    pub fn at(module: &Module, place: &Place) -> Option<Self> {
        match place.root {
            // Only the type of the definition decides what is scanned.
            root if root.is_variable() && root.is_declaration() => None,
            root if contents::word_at(module, place) != Holds::No => {
                native::is_allocation(root).then_some(Self::Native)
            }
            root if root.is_variable() => Some(Self::Variable),
            _ if place.declared_type().is_some() => Some(Self::Stack),
            _ => Some(Self::Object),
        }
    }

    fn rule(self) -> &'static Rule {
        match self {
            Self::Stack | Self::Variable => &DECLARED,
            Self::Object => &OBJECT,
            Self::Native => &NATIVE,
        }
    }

    fn describe(self, root: Value) -> String {
        match self {
            Self::Stack => format!("{}, whose type has no reference there", name_or(root, "stack memory")),
            Self::Variable => format!("{}, whose type has no reference there", name_or(root, "a variable")),
            Self::Object => {
                format!("a word of {} that was allocated as plain data", name_or(root, "an object"))
            }
            Self::Native => format!("memory from `{}`", root.callee().name()),
        }
    }
}

/// Returns the loads that read a stored reference as an integer, for the check of stale addresses.
pub fn check(infos: &[FunctionInfo], heap: Heap, findings: &mut Findings) -> AddressStates {
    let mut incoming = AddressStates::default();
    let Some(module) = infos.first().map(|info| info.module) else { return incoming };
    let (model, native) = (Model::new(module), LazyCell::new(|| NativePointers::new(infos)));
    let is_used = |name| module.function(name).is_some_and(Value::is_used);
    // Such a program registers or counts some memory by itself, and we cannot tell which.
    let manages_memory = is_used("rootward_add_roots") || heap == Heap::Counted && is_used("rootward_retain");
    for info in infos {
        let contents = LazyCell::new(|| model.of(info.function));
        let is_coroutine = info.function.has_attribute("presplitcoroutine");
        if is_coroutine && calls::handles_references(info.function) {
            for memory in contents.ambiguous_memory().into_iter().filter(|memory| memory.is(op::Alloca)) {
                findings.add(&DECLARED, Loss::Possible, memory, || {
                    "this memory may hold a reference, and a coroutine's frame is scanned by its type alone".to_owned()
                });
            }
        }
        // Our own heaps make such memory an ambiguous root. For a union in an `sret` result, the caller does.
        let is_root = |place: &Place| {
            heap != Heap::External
                && !is_coroutine
                && (contents.needs_ambiguous_root(place.root)
                    || place.parameter_type("sret").is_some_and(|ty| model.has_union(ty)))
        };
        let mut on_stack = Vec::new();
        for write in info.having(&[op::Store, op::AtomicRmw, op::CmpXchg, op::Call]) {
            let Some((place, loss)) = reference_written_by(module, write) else { continue };
            match Unscanned::at(module, &place) {
                Some(Unscanned::Stack) if is_root(&place) => {}
                Some(Unscanned::Stack)
                    if manages_memory
                        && accesses::users(place.root).any(|(user, _)| user.calls("rootward_add_roots")) => {}
                Some(Unscanned::Stack) => on_stack.push((place.root, ((place.offset, loss), write))),
                Some(Unscanned::Native | Unscanned::Variable) if manages_memory => {}
                Some(memory) if loss == Loss::Certain => findings.add(memory.rule(), loss, write, || {
                    format!(
                        "a reference is put in {}, so the collector cannot see it",
                        memory.describe(place.root)
                    )
                }),
                None if loss == Loss::Certain && !manages_memory && !place.is_through_reference => {
                    if let Some(allocation) = native.allocation_of(place.root) {
                        findings.add(&NATIVE, Loss::Possible, write, || {
                            let memory = Unscanned::Native.describe(allocation);
                            format!("a reference may be put in {memory}, where the collector cannot see it")
                        });
                    }
                }
                _ => {}
            }
        }
        for (root, writes) in grouped(on_stack) {
            check_stack(info, root, writes, &mut incoming, findings);
        }
        check_filled_by_callees(info, &is_root, findings);
    }
    if !manages_memory {
        unions::check(&model, infos, &|pointer| native.allocation_of(pointer), findings);
    }
    incoming
}

/// Where an instruction puts a reference that may move, and how sure it is that it is one.
fn reference_written_by(module: &Module, write: Value) -> Option<(Place, Loss)> {
    if let Some((address, value)) = place::written(write) {
        let is_immediate = || value.is(op::IntToPtr) && addresses::is_number(value.operand(0));
        let moves = !value.is_constant()
            && value.ty().holds_references()
            && !is_immediate()
            && !Place::of(module, value).is_fixed();
        let place = moves.then(|| Place::of(module, address))?;
        // An aggregate need not start with its reference.
        return (value.is_reference() || is_plain_throughout(module, &place))
            .then_some((place, Loss::Certain));
    }
    let [to, from] =
        calls::is_copy(write).then(|| [0, 1].map(|side| Place::of(module, write.operand(side))))?;
    let bytes = write.operand(2).integer();
    let is_all_plain =
        is_plain_throughout(module, &to) || to.declared_type().is_none() && !calls::is_allocation(to.root);
    if !is_all_plain || contents::by_layout(module, &from, bytes) == Holds::No {
        return None;
    }
    let is_aligned =
        write.attribute(Position::Parameter(1), "align").is_some_and(|align| align.number() >= word_bytes());
    let is_bytes = to.declared_type().is_some_and(|ty| !ty.contains(|ty| ty.kind() != Kind::Integer(8)));
    match contents::by_layout_or_use(module, &from, bytes) == Holds::Yes {
        true => Some((to, Loss::Certain)),
        false => (from.may_be_heap() && is_aligned && is_bytes).then_some((to, Loss::Possible)),
    }
}

fn is_plain_throughout(module: &Module, place: &Place) -> bool {
    contents::by_layout(module, &place.anywhere(), None) == Holds::No
}

type Writes = Vec<((Option<i64>, Loss), Value)>;

fn check_stack(
    info: &FunctionInfo,
    root: Value,
    writes: Writes,
    incoming: &mut AddressStates,
    findings: &mut Findings,
) {
    let accesses = Vec::from_iter(accesses::of(info.module, root));
    for ((offset, loss), writes) in grouped(writes) {
        // A copy of several words does not show which of them is the reference.
        let is_copy = writes.iter().any(|write| write.is_call());
        let offset = offset.filter(|_| {
            !is_copy
                || writes
                    .iter()
                    .all(|&write| write.is_call() && write.operand(2).integer() == Some(word_bytes() as i64))
        });
        for read in reaching::reached(info, &accesses, offset, &writes) {
            let at = read.at;
            let is_kept_by_callee = at.is_call() && info.is_safepoint(at);
            if at.is(op::Load) && !at.ty().holds_references() {
                if !is_copy {
                    incoming.insert(at, AddressState::incoming(read.is_after_safepoint));
                }
            } else if read.is_after_safepoint || is_kept_by_callee {
                let loss = if at.ty().holds_references() && at.is(op::Load) { Loss::Certain } else { loss };
                findings.add(&DECLARED, loss, at, || {
                    let what = if loss == Loss::Certain {
                        "a reference"
                    } else {
                        "a copy of heap words, which may be references,"
                    };
                    let call = if read.is_after_safepoint {
                        info.last_safepoint(at)
                    } else {
                        "this call, which may collect".to_owned()
                    };
                    format!("{what} is kept over {call}, in {}", Unscanned::Stack.describe(root))
                });
                break;
            }
        }
    }
}

/// Finds untyped stack memory that a callee fills with a reference. A later load of a reference reveals that.
fn check_filled_by_callees(info: &FunctionInfo, is_root: &dyn Fn(&Place) -> bool, findings: &mut Findings) {
    let module = info.module;
    for root in info.having(&[op::Alloca]).filter(|root| !root.allocated_type().holds_references()) {
        if !accesses::users(root).any(|(user, _)| user.is(op::Load) && user.is_reference())
            || is_root(&Place::of(module, root))
        {
            continue;
        }
        let accesses = Vec::from_iter(accesses::of(module, root));
        let calls = accesses.iter().filter(|access| access.effect == Effect::Both && access.at.is_call());
        let calls = Vec::from_iter(calls.map(|access| access.at));
        if calls.is_empty() || accesses.iter().any(|access| access.at.calls("rootward_add_roots")) {
            continue;
        }
        let reads = reaching::reached(info, &accesses, None, &calls);
        if let Some(read) = reads
            .iter()
            .find(|read| read.is_after_safepoint && read.at.is(op::Load) && read.at.is_reference())
        {
            findings.add(&DECLARED, Loss::Certain, read.at, || {
                let memory = Unscanned::Stack.describe(root);
                format!("a reference is kept over {}, in {memory}", info.last_safepoint(read.at))
            });
        }
    }
}

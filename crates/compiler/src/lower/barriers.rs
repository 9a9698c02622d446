//! Decides which writes get a write barrier, which tells the runtime of a young reference that is stored
//! outside the nursery.
//!
//! - Needs: allocations are still calls, and the ambiguous words are known.
//! - Ensures: one of three things holds for every write. It provably writes no reference, or not to an old
//!   object. Or it has a barrier, which tests the value and so also works for an ambiguous word. Or its
//!   object is *exposed* to code whose writes we cannot see, and is remembered as a whole.
//!
//! ```diff
//!  store ptr addrspace(1) %value, ptr addrspace(1) %field
//! +; if %field is outside the nursery and %value is inside:
//! +call preserve_mostcc void @rootward_abi_remember(i64 %field.bits)
//! ```

use rustc_hash::FxHashSet;

use super::allocation::Plan;
use crate::diagnostic::{Fallible, refuse};
use crate::fast_paths::MAX_PER_BLOCK;
use crate::fast_paths::barrier::{self, Store, Write};
use crate::ir::addresses::{self, Addresses};
use crate::ir::calls::{self, Calls, GcEffect};
use crate::ir::contents::{self, Contents, Holds};
use crate::ir::place::{self, Place};
use crate::llvm::{Kind, Module, Position, Value, op};
use crate::options::Step;
use crate::transform::{edges, exposure};
use crate::unit::Unit;

/// What decides which writes of one function need a barrier.
pub struct Writes<'a> {
    pub calls: &'a Calls,
    pub contents: &'a Contents<'a>,
    pub words: &'a contents::Words,
    pub allocations: &'a Plan,
}

pub fn run(unit: &Unit, function: Value, known: &Writes) -> Fallible {
    let module = &unit.module;
    let addresses = Addresses::new(module, function, |_| false);
    let (mut writes, mut exposures) = (Vec::new(), Vec::new());
    for instruction in function.instructions() {
        let may_be_old = |address: Value| known.may_be_old(module, address, instruction);
        if let Some(write) = known.write(module, &addresses, instruction)? {
            let (Write::Words(Store { address, .. }) | Write::Bytes { address, .. }) = write;
            writes
                .extend((may_be_old(address) && unit.takes(Step::Barriers)).then_some((instruction, write)));
        }
        let exposed = known.exposed_by(module, instruction).into_iter().filter(|&object| may_be_old(object));
        exposures.extend(exposed.map(|object| (instruction, object)));
    }
    edges::isolate_returns(module, &Vec::from_iter(writes.iter().map(|write| write.0)));
    let too_many_to_inline = too_many_to_inline(writes.iter().map(|write| write.0));
    for (instruction, write) in writes {
        barrier::after_write(unit, instruction, write, !too_many_to_inline.contains(&instruction));
    }
    for (next, object) in exposures.into_iter().filter(|_| unit.takes(Step::Exposures)) {
        barrier::expose_before(unit, next, object);
    }
    function
        .instructions()
        .into_iter()
        .filter(|call| call.calls_exactly(exposure::PLACEHOLDER))
        .for_each(Value::erase);
    Ok(())
}

impl Writes<'_> {
    /// Whether an address may be in an object that is not new when `user` runs.
    pub fn may_be_old(&self, module: &Module, address: Value, user: Value) -> bool {
        let place = Place::of(module, address);
        !place.is_fixed() && !self.allocations.is_young_at(place.root, user)
    }

    /// What an instruction writes, if that may be a young reference.
    fn write(&self, module: &Module, addresses: &Addresses, instruction: Value) -> Fallible<Option<Write>> {
        let operand = |index| instruction.operand(index);
        if calls::is_copy(instruction) {
            let bytes = Write::Bytes { address: operand(0), length: operand(2) };
            return Ok(self.contents.copies_references(instruction).then_some(bytes));
        }
        let words = match place::written(instruction) {
            Some((address, value)) => Store { address, value, mask: None },
            None if calls::is_masked_store(instruction) => {
                Store { address: operand(1), value: operand(0), mask: Some(operand(2)) }
            }
            None if is_other_vector_store(instruction) => {
                return refuse(
                    instruction,
                    "this intrinsic stores references",
                    "use llvm.masked.store or llvm.masked.scatter",
                );
            }
            None => return Ok(None),
        };
        let value = words.value;
        let may_be_young = match value.is_reference() {
            _ if value.is_constant() => false,
            true => {
                !(value.is(op::IntToPtr) && addresses::is_number(value.operand(0))
                    || Place::of(module, value).is_fixed())
            }
            // A store through a raw pointer needs no barrier, because its object has been exposed.
            false => {
                addresses.contains(value)
                    || self.words.is_stored_by(instruction) && words.address.is_reference()
            }
        };
        if may_be_young && instruction.calls("llvm.masked.compressstore") {
            return Ok(Some(Write::of_compress_store(module, instruction)));
        }
        Ok(may_be_young.then_some(Write::Words(words)))
    }

    /// The objects that an instruction lets other code write without a barrier. It may pass on a raw
    /// address, or it may call an intrinsic, inline assembly or a library function that we have no model of.
    fn exposed_by(&self, module: &Module, instruction: Value) -> Vec<Value> {
        let handed_on = match instruction.opcode() {
            _ if instruction.calls_exactly(exposure::PLACEHOLDER) => {
                return self.holding_references(module, instruction.arguments());
            }
            Some(op::Ret | op::InsertValue | op::InsertElement) => Vec::from_iter(instruction.operands()),
            Some(op::Store | op::AtomicRmw | op::CmpXchg) => {
                Vec::from_iter(place::written(instruction).map(|it| it.1))
            }
            Some(op::Call | op::Invoke | op::CallBr) if !is_handled(instruction) => {
                let has_no_barriers = || {
                    instruction.calls("llvm.")
                        || instruction.callee().is_inline_assembly()
                        || self.calls.effect(instruction) == GcEffect::Library
                };
                let is_captured = |index| {
                    let captures = instruction.attribute(Position::Parameter(index), "captures");
                    !has_no_barriers()
                        && captures.is_none_or(|captures| captures.number() != 0)
                        && instruction.attribute(Position::Parameter(index), "byval").is_none()
                };
                let arguments = instruction.arguments().enumerate().filter(|&(index, argument)| {
                    (argument.is(op::AddrSpaceCast)
                        || argument.ty().kind() == Kind::Reference && has_no_barriers())
                        && (contents::may_write_through(instruction, index) || is_captured(index))
                });
                let object = |argument: Value| {
                    if argument.is_reference() && has_no_barriers() {
                        Some(argument)
                    } else {
                        cast_reference(argument)
                    }
                };
                return self
                    .holding_references(module, arguments.filter_map(|(_, argument)| object(argument)));
            }
            _ => return Vec::new(),
        };
        self.holding_references(module, handed_on.into_iter().filter_map(cast_reference))
    }

    fn holding_references(&self, module: &Module, objects: impl Iterator<Item = Value>) -> Vec<Value> {
        let may_hold = |&object: &Value| {
            !object.is_constant()
                && contents::by_layout(module, &Place::of(module, object).anywhere(), None) != Holds::No
        };
        objects.filter(may_hold).collect()
    }
}

/// The reference that a raw pointer is the cast of.
fn cast_reference(raw: Value) -> Option<Value> {
    (raw.is(op::AddrSpaceCast) && raw.ty().kind() == Kind::Pointer)
        .then(|| raw.operand(0))
        .filter(|it| it.is_reference())
}

/// Whether a call has a barrier of its own if it needs one, or writes no object.
fn is_handled(call: Value) -> bool {
    const HARMLESS: [&str; 7] = [
        "llvm.memset.p",
        "llvm.memset.inline",
        "llvm.memset.element",
        "llvm.lifetime",
        "llvm.invariant",
        "llvm.launder",
        "llvm.experimental.gc.",
    ];
    let is_placeholder = call.calls(calls::PLACEHOLDER_PREFIX) && call.callee().is_declaration();
    is_placeholder
        || calls::is_copy(call)
        || calls::is_masked_store(call)
        || HARMLESS.iter().any(|name| call.calls(name))
}

fn is_other_vector_store(call: Value) -> bool {
    let stores = || {
        call.ty().kind() == Kind::Void
            && ["store", "scatter", ".st"].iter().any(|part| call.callee().name().contains(part))
    };
    call.calls("llvm.")
        && stores()
        && call.arguments().any(|value| value.is_reference() && value.ty() != value.ty().lane())
}

/// The stores in blocks that have too many of them for inline barriers. `stores` come in the order of the
/// function.
pub fn too_many_to_inline(stores: impl Iterator<Item = Value>) -> FxHashSet<Value> {
    let is_fixed_width =
        |store: &Value| store.is(op::Store) && store.operand(0).ty().kind() != Kind::ScalableVector;
    let stores = Vec::from_iter(stores.filter(is_fixed_width));
    let blocks = stores.chunk_by(|one, next| one.block() == next.block());
    blocks.filter(|block| block.len() > MAX_PER_BLOCK).flatten().copied().collect()
}

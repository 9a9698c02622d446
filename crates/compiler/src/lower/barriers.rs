//! Write barriers: the runtime is told of each young reference that is stored outside the nursery.
//!
//! Every write meets one of three rules. It is proved to write no reference, or not to write to an old
//! object. Or it has a barrier, which tests the value, and so also suits a word that only may be a
//! reference. Or the object is exposed to code whose writes we cannot see, and is remembered whole.

use std::mem::offset_of;

use rootward_map::abi::{EXPOSED, Thread, WORD, symbol};

use super::allocation::{self, Plan};
use crate::diagnostic::{Fallible, refuse};
use crate::fast_paths::thread_state::{self, State};
use crate::ir::addresses::{self, Addresses};
use crate::ir::calls::{self, Calls, GcEffect};
use crate::ir::contents::{self, Contents, Holds};
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, Kind, Module, Odds, Position, UGE, ULT, Value, op};
use crate::options::Step;
use crate::transform::{edges, exposure, rooted};
use crate::unit::Unit;

/// Words that one instruction stores.
#[derive(Clone, Copy)]
struct Words {
    /// Of the first, or a vector with that of each.
    address: Value,
    value: Value,
    mask: Option<Value>,
}

#[derive(Clone, Copy)]
enum Write {
    Words(Words),
    Bytes { address: Value, length: Value },
}

/// What decides which writes of one function need a barrier.
pub struct Writes<'a> {
    pub calls: &'a Calls,
    pub contents: &'a Contents<'a>,
    pub words: &'a contents::Words,
    pub allocations: &'a Plan,
}

pub fn place(unit: &Unit, function: Value, known: &Writes) -> Fallible {
    let module = &unit.module;
    let addresses = Addresses::new(module, function, |_| false);
    let (mut writes, mut exposures) = (Vec::new(), Vec::new());
    for instruction in function.instructions() {
        let may_be_old = |address: Value| {
            let place = Place::of(module, address);
            !place.is_fixed() && !known.allocations.is_young_at(place.root, instruction)
        };
        if let Some(write) = known.write(module, &addresses, instruction)? {
            let (Write::Words(Words { address, .. }) | Write::Bytes { address, .. }) = write;
            writes
                .extend((may_be_old(address) && unit.takes(Step::Barriers)).then_some((instruction, write)));
        }
        let exposed = known.exposed_by(module, instruction).into_iter().filter(|&object| may_be_old(object));
        exposures.extend(exposed.map(|object| (instruction, object)));
    }
    edges::isolate_returns(
        module,
        &Vec::from_iter(writes.iter().map(|write| write.0).filter(|at| at.is(op::Invoke))),
    );
    let crowded = allocation::crowded(writes.iter().map(|write| write.0));
    for (instruction, write) in writes {
        let barrier = Barrier {
            unit,
            builder: Builder::after(module, instruction),
            next: instruction.first_point_of_use(),
        };
        match write.simplified(&barrier.builder) {
            Write::Words(Words { address, value, .. }) if crowded.contains(&instruction) => {
                barrier.remember_range(address, module.i64(u64::from(value.ty().lanes()) * WORD));
            }
            Write::Words(words) if words.value.ty() == words.value.ty().lane() => barrier.after_word(words),
            Write::Words(words) => barrier.after_vector(words),
            Write::Bytes { address, length } => {
                barrier.builder.only_if(barrier.next, barrier.is_old(address), Odds::Unlikely);
                barrier.remember_range(address, length);
            }
        }
    }
    for (next, object) in exposures.into_iter().filter(|_| unit.takes(Step::Exposures)) {
        Barrier { unit, builder: Builder::before(module, next), next }.expose(object);
    }
    function
        .instructions()
        .into_iter()
        .filter(|call| call.calls_exactly(exposure::PLACEHOLDER))
        .for_each(Value::erase);
    Ok(())
}

impl Writes<'_> {
    /// What an instruction writes, if that may be a young reference.
    fn write(&self, module: &Module, addresses: &Addresses, instruction: Value) -> Fallible<Option<Write>> {
        let operand = |index| instruction.operand(index);
        if calls::is_copy(instruction) {
            let bytes = Write::Bytes { address: operand(0), length: operand(2) };
            return Ok(self.contents.copies_references(instruction).then_some(bytes));
        }
        let words = match place::written(instruction) {
            Some((address, value)) => Words { address, value, mask: None },
            None if calls::is_masked_store(instruction) => {
                Words { address: operand(1), value: operand(0), mask: Some(operand(2)) }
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
            // Behind a raw pointer, the object has been exposed.
            false => {
                addresses.contains(value)
                    || self.words.is_stored_by(instruction) && words.address.is_reference()
            }
        };
        if may_be_young && instruction.calls("llvm.masked.compressstore") {
            let builder = Builder::before(module, instruction);
            let lanes = builder.convert(operand(2), operand(2).ty().with_lane(module.word()));
            let lane_bytes = module.size_of(value.ty().lane()).unwrap_or(WORD);
            let length = builder.multiply(add_lanes(&builder, lanes), module.i64(lane_bytes));
            return Ok(Some(Write::Bytes { address: operand(1), length }));
        }
        Ok(may_be_young.then_some(Write::Words(words)))
    }

    /// The references to the objects that an instruction lets others write with no barrier: by handing on
    /// a raw address, or by being an intrinsic, assembly or a library function that we know nothing more of.
    fn exposed_by(&self, module: &Module, instruction: Value) -> Vec<Value> {
        let handed_on = match instruction.opcode() {
            _ if instruction.calls_exactly(exposure::PLACEHOLDER) => {
                return self.holding_references(module, instruction.arguments());
            }
            Some(op::Ret | op::InsertValue | op::InsertElement) => Vec::from_iter(instruction.operands()),
            Some(op::Store | op::AtomicRmw | op::CmpXchg) => {
                Vec::from_iter(place::written(instruction).map(|it| it.1))
            }
            Some(op::Call | op::Invoke | op::CallBr) if !is_understood(instruction) => {
                let is_blind = || {
                    instruction.calls("llvm.")
                        || instruction.callee().is_inline_assembly()
                        || self.calls.effect(instruction) == GcEffect::Library
                };
                let is_kept = |index| {
                    let captures = instruction.attribute(Position::Parameter(index), "captures");
                    !is_blind()
                        && captures.is_none_or(|captures| captures.number() != 0)
                        && instruction.attribute(Position::Parameter(index), "byval").is_none()
                };
                let arguments = instruction.arguments().enumerate().filter(|&(index, argument)| {
                    (argument.is(op::AddrSpaceCast) || argument.ty().kind() == Kind::Reference && is_blind())
                        && (contents::may_write_through(instruction, index) || is_kept(index))
                });
                let object = |argument: Value| {
                    if argument.is_reference() && is_blind() {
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
fn is_understood(call: Value) -> bool {
    const HARMLESS: [&str; 7] = [
        "llvm.memset.p",
        "llvm.memset.inline",
        "llvm.memset.element",
        "llvm.lifetime",
        "llvm.invariant",
        "llvm.launder",
        "llvm.experimental.gc.",
    ];
    let is_marker = call.calls(calls::PLACEHOLDER_PREFIX) && call.callee().is_declaration();
    is_marker
        || calls::is_copy(call)
        || calls::is_masked_store(call)
        || HARMLESS.iter().any(|name| call.calls(name))
}

impl Write {
    /// The same with a value that is one word or a vector of words, or else as bytes.
    fn simplified(self, builder: &Builder) -> Self {
        let module = builder.module;
        let Self::Words(words @ Words { address, value, .. }) = self else { return self };
        let (ty, lane_bytes) = (value.ty(), module.size_of(value.ty().lane()));
        match ty.lane().kind() {
            Kind::Reference | Kind::Pointer | Kind::Integer(64) => self,
            Kind::Float if lane_bytes == Some(WORD) => {
                Self::Words(Words { value: builder.bit_cast(value, ty.with_lane(module.word())), ..words })
            }
            _ => Self::Bytes { address, length: module.i64(module.size_of(ty).unwrap_or(0)) },
        }
    }
}

/// The address of a reference's object, with the bit [`EXPOSED`].
pub fn exposed_word(unit: &Unit, builder: &Builder, reference: Value) -> Value {
    let (module, mut address) = (&unit.module, builder.bits(rooted::base_of(builder, reference)));
    if unit.tags.is_declared() {
        address = builder.binary(op::And, address, module.i64(!unit.tags.mask()));
    }
    builder.binary(op::Or, address, module.i64(EXPOSED))
}

fn add_lanes(builder: &Builder, vector: Value) -> Value {
    builder.call(builder.module.intrinsic("llvm.vector.reduce.add", &[vector.ty()]), &[vector])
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

struct Barrier<'u> {
    unit: &'u Unit,
    builder: Builder<'u>,
    /// The instruction that follows it.
    next: Value,
}

impl Barrier<'_> {
    /// The distance of each address from the nursery's start, and the nursery's size.
    fn position(&self, address: Value) -> (Value, Value) {
        let (builder, word) = (&self.builder, self.unit.module.word());
        let state = State::new(self.unit, builder);
        let field = |offset| builder.splat_like(state.load(word, offset), address);
        (
            builder.distance(address, field(offset_of!(Thread, young_start))),
            field(offset_of!(Thread, young_size)),
        )
    }

    fn is_old(&self, address: Value) -> Value {
        let (distance, size) = self.position(address);
        self.builder.compare(UGE, distance, size)
    }

    fn is_young(&self, word: Value) -> Value {
        let (builder, mut bits) = (&self.builder, self.builder.bits(word));
        // Low tags leave a word inside its object.
        if self.unit.tags.mask() >= WORD {
            bits = builder.binary(
                op::And,
                bits,
                builder.splat_like(builder.module.i64(!self.unit.tags.mask()), bits),
            );
        }
        let (distance, size) = self.position(bits);
        builder.compare(ULT, distance, size)
    }

    fn after_word(&self, Words { address, value, .. }: Words) {
        let builder = &self.builder;
        builder.only_if(self.next, self.is_old(address), Odds::Unlikely);
        builder.only_if(builder.block().terminator(), self.is_young(value), Odds::Rare);
        self.remember(address, value);
    }

    /// One test for all lanes, and then a loop, which also suits scalable vectors.
    fn after_vector(&self, Words { address, value, mask }: Words) {
        let (builder, module) = (&self.builder, &self.unit.module);
        let is_scattered = address.ty() != address.ty().lane();
        let is_old =
            if is_scattered { self.is_old(address) } else { builder.splat_like(self.is_old(address), value) };
        let needed = mask
            .into_iter()
            .chain([is_old])
            .fold(self.is_young(value), |all, next| builder.binary(op::And, all, next));
        let any = builder.call(module.intrinsic("llvm.vector.reduce.or", &[needed.ty()]), &[needed]);
        builder.only_if(self.next, any, Odds::Rare);

        let (start, done) = (builder.block(), self.next.block());
        let (test, step) = (done.add_before(), done.add_before());
        // Not the type's size, which may be padded by further lanes.
        let bytes = match value.ty().kind() {
            Kind::Vector(lanes) => module.i64(u64::from(lanes) * WORD),
            _ => add_lanes(builder, builder.splat_like(module.i64(WORD), value)),
        };
        start.terminator().set_successor(0, test);
        builder.go_to(test);
        let offset = builder.phi(module.word());
        let lane = builder.binary(op::LShr, offset, module.i64(WORD.ilog2().into()));
        let call = step.add_before();
        builder.branch(builder.lane_at(needed, lane), Odds::Unlikely, call, step);
        builder.go_to(call);
        self.remember(
            if is_scattered { builder.lane_at(address, lane) } else { builder.advance(address, offset) },
            value,
        );
        builder.jump(step);
        builder.go_to(step);
        let following = builder.binary(op::Add, offset, module.i64(WORD));
        builder.branch(builder.compare(UGE, following, bytes), Odds::Unlikely, done, test);
        offset.add_incoming(module.i64(0), start);
        offset.add_incoming(following, step);
    }

    fn expose(&self, object: Value) {
        let (builder, module) = (&self.builder, &self.unit.module);
        let word = exposed_word(self.unit, builder, object);
        builder.only_if(
            self.next,
            self.is_old(builder.binary(op::Xor, word, module.i64(EXPOSED))),
            Odds::Unlikely,
        );
        module.mark(
            thread_state::call_cold(self.unit, builder, symbol::REMEMBER, module.void(), &[word]),
            &["nounwind"],
        );
    }

    fn remember(&self, address: Value, value: Value) {
        let module = &self.unit.module;
        if !value.is_reference() {
            return self.remember_range(address, module.i64(WORD));
        }
        let call = thread_state::call_cold(
            self.unit,
            &self.builder,
            symbol::REMEMBER,
            module.void(),
            &[self.builder.bits(address)],
        );
        module.mark(call, &["nounwind"]);
    }

    fn remember_range(&self, address: Value, length: Value) {
        let (builder, module) = (&self.builder, &self.unit.module);
        module.mark(
            builder.call_named(
                symbol::REMEMBER_RANGE,
                module.void(),
                &[builder.bits(address), builder.bits(length)],
            ),
            &["nounwind"],
        );
    }
}

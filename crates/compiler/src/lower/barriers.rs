//! Write barriers: the runtime is told of each young reference that is stored outside the nursery.

use std::mem::offset_of;

use rootward_map::abi::{Thread, WORD, symbol};

use super::allocation::Plan;
use super::thread_state::{self, State};
use crate::diagnostic::{Fallible, refuse};
use crate::ir::addresses::{self, Addresses};
use crate::ir::place::{self, Place};
use crate::ir::{calls, edges};
use crate::llvm::{Builder, Kind, Module, Odds, UGE, ULT, Value, op};
use crate::prepare::copies;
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

pub fn place(unit: &Unit, function: Value, allocations: &Plan) -> Fallible {
    let module = &unit.module;
    let (mut writes, addresses) = (Vec::new(), Addresses::new(module, function, |_| false));
    for instruction in function.instructions() {
        let Some(write) = Write::of(module, &addresses, instruction)? else { continue };
        let (Write::Words(Words { address, .. }) | Write::Bytes { address, .. }) = write;
        let place = Place::of(module, address);
        if !place.is_fixed() && !allocations.is_young_at(place.root, instruction) {
            writes.push((instruction, write));
        }
    }
    edges::isolate_returns(
        module,
        &Vec::from_iter(writes.iter().map(|write| write.0).filter(|at| at.is(op::Invoke))),
    );
    for (instruction, write) in writes {
        let barrier = Barrier {
            unit,
            builder: Builder::after(module, instruction),
            next: instruction.first_point_of_use(),
        };
        match write {
            Write::Words(words) if words.value.ty() == words.value.ty().lane() => barrier.after_word(words),
            Write::Words(words) => barrier.after_vector(words),
            Write::Bytes { address, length } => {
                barrier.builder.only_if(barrier.next, barrier.is_old(address), Odds::Unlikely);
                barrier.remember_range(address, length);
            }
        }
    }
    Ok(())
}

impl Write {
    fn of(module: &Module, addresses: &Addresses, instruction: Value) -> Fallible<Option<Self>> {
        let operand = |index| instruction.operand(index);
        if calls::is_copy(instruction) {
            let is_short = operand(2).integer().is_some_and(|bytes| bytes < WORD as i64);
            let is_plain = is_short || Place::of(module, operand(1)).is_free_of_references();
            return Ok((!is_plain).then(|| Self::Bytes { address: operand(0), length: operand(2) }));
        }
        let words = match place::written(instruction) {
            Some((address, value)) => Words { address, value, mask: None },
            None if instruction.calls("llvm.masked.store") || instruction.calls("llvm.masked.scatter") => {
                Words { address: operand(1), value: operand(0), mask: Some(operand(2)) }
            }
            None if instruction.calls("llvm.masked.compressstore") && operand(0).is_reference() => {
                let builder = Builder::before(module, instruction);
                let words = builder.convert(operand(2), operand(2).ty().with_lane(module.word()));
                let length = builder.multiply(add_lanes(&builder, words), module.i64(WORD));
                return Ok(Some(Self::Bytes { address: operand(1), length }));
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
            false => {
                addresses.contains(value)
                    || copies::may_copy_reference(module, instruction, words.address, value)
            }
        };
        Ok(may_be_young.then_some(Self::Words(words)))
    }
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

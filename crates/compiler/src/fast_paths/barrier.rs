//! The write barrier. It logs a store outside the nursery if the value lies in a range that the runtime sets:
//! usually the nursery, and during a marking the whole heap.

use std::mem::offset_of;

use rootward_map::abi::{EXPOSED, HEADER_BYTES, Thread, symbol};

use super::hooks;
use super::thread_state::{self, State};
use crate::llvm::{Builder, Kind, Module, Odds, UGE, ULT, Value, op, word_bits, word_bytes};
use crate::options::Heap;
use crate::transform::{rooted, tags};
use crate::unit::Unit;

/// The words that one instruction stores.
#[derive(Clone, Copy)]
pub struct Store {
    /// The address of the first word, or a vector with the address of each.
    pub address: Value,
    pub value: Value,
    pub mask: Option<Value>,
}

#[derive(Clone, Copy)]
pub enum Write {
    Words(Store),
    Bytes { address: Value, length: Value },
}

/// Inserts the barrier for a write after `instruction`. Without `may_branch`, a store's tests are left to the
/// runtime.
pub fn after_write(unit: &Unit, instruction: Value, write: Write, may_branch: bool) {
    let (module, next) = (&unit.module, instruction.first_point_of_use());
    if unit.options.heap == Heap::External {
        return write.call_hook(unit, hooks::AFTER_WRITES, &Builder::after(module, instruction), may_branch);
    }
    let barrier = Barrier { unit, builder: Builder::after(module, instruction), next };
    match write.simplified(&barrier.builder) {
        Write::Words(Store { address, value, .. }) if !may_branch => {
            barrier.remember_range(address, module.usize(u64::from(value.ty().lanes()) * word_bytes()));
        }
        Write::Words(words) if words.value.ty() == words.value.ty().lane() => barrier.after_word(words),
        Write::Words(words) => barrier.after_vector(words),
        Write::Bytes { address, length } => {
            barrier.builder.only_if(next, barrier.is_old(address), Odds::Unlikely);
            barrier.remember_range(address, length);
        }
    }
}

/// Has the runtime remember all of `object`, if it is old, before `next` runs.
pub fn expose_before(unit: &Unit, next: Value, object: Value) {
    let builder = Builder::before(&unit.module, next);
    match unit.options.heap {
        Heap::External => hooks::expose(unit, &builder, object),
        _ => Barrier { unit, builder, next }.expose(object),
    }
}

impl Write {
    /// Calls the user's barrier, if it is defined. The write has no mask, and a fixed size.
    pub fn call_hook(self, unit: &Unit, barrier: hooks::Barrier, builder: &Builder, may_branch: bool) {
        let module = &unit.module;
        let (address, extent) = match self {
            _ if !barrier.is_defined(unit) => return,
            Self::Words(Store { address, value, .. }) if value.ty().kind() == Kind::Reference => {
                (address, value)
            }
            Self::Words(Store { address, value, .. }) => {
                (address, module.usize(module.size_of(value.ty()).unwrap_or(0)))
            }
            Self::Bytes { address, length } => (address, length),
        };
        let call = barrier.call(unit, builder, address, extent);
        if !may_branch {
            module.mark(call, &["noinline"]);
        }
    }

    /// The bytes that a call of `llvm.masked.compressstore` writes, which are counted before the call.
    pub fn of_compress_store(module: &Module, call: Value) -> Self {
        let (builder, [value, address, mask]) =
            (Builder::before(module, call), [0, 1, 2].map(|it| call.operand(it)));
        let lanes = builder.convert(mask, mask.ty().with_lane(module.word()));
        let lane_bytes = module.size_of(value.ty().lane()).unwrap_or(word_bytes());
        Self::Bytes {
            address,
            length: builder.multiply(add_lanes(&builder, lanes), module.usize(lane_bytes)),
        }
    }

    /// The same write with a value that is a word or a vector of words. Any other value is treated as bytes.
    fn simplified(self, builder: &Builder) -> Self {
        let module = builder.module;
        let Self::Words(words @ Store { address, value, .. }) = self else { return self };
        let (ty, lane_bytes) = (value.ty(), module.size_of(value.ty().lane()));
        match ty.lane().kind() {
            Kind::Reference | Kind::Pointer => self,
            _ if ty.lane().is_word() => self,
            Kind::Float if lane_bytes == Some(word_bytes()) => {
                Self::Words(Store { value: builder.bit_cast(value, ty.with_lane(module.word())), ..words })
            }
            _ => Self::Bytes { address, length: module.usize(module.size_of(ty).unwrap_or(0)) },
        }
    }
}

/// The address of a reference's object, with the bit [`EXPOSED`].
pub fn exposed_word(unit: &Unit, builder: &Builder, reference: Value) -> Value {
    let address = tags::strip(builder, &unit.tags, builder.bits(rooted::base_of(builder, reference)));
    builder.binary(op::Or, address, exposed_bit(&unit.module))
}

fn exposed_bit(module: &Module) -> Value {
    module.usize(EXPOSED >> (u64::BITS - word_bits()))
}

fn add_lanes(builder: &Builder, vector: Value) -> Value {
    builder.call(builder.module.intrinsic("llvm.vector.reduce.add", &[vector.ty()]), &[vector])
}

struct Barrier<'u> {
    unit: &'u Unit,
    builder: Builder<'u>,
    /// The instruction that follows it.
    next: Value,
}

impl Barrier<'_> {
    /// The distance of each address from the start of a range, and the range's size. The thread's state has the
    /// two from the offset `range` on.
    fn position(&self, address: Value, range: usize) -> (Value, Value) {
        let (builder, word) = (&self.builder, self.unit.module.word());
        let state = State::new(self.unit, builder);
        let field = |offset| builder.splat_like(state.load(word, offset), address);
        (builder.distance(address, field(range)), field(range + size_of::<usize>()))
    }

    fn is_old(&self, address: Value) -> Value {
        let (distance, size) = self.position(address, offset_of!(Thread, young_start));
        self.builder.compare(UGE, distance, size)
    }

    fn is_logged(&self, word: Value) -> Value {
        let (builder, mut bits) = (&self.builder, self.builder.bits(word));
        // A word with a low tag still points into its object, so only high tags are stripped.
        if self.unit.tags.mask() >= HEADER_BYTES {
            bits = tags::strip(builder, &self.unit.tags, bits);
        }
        let (distance, size) = self.position(bits, offset_of!(Thread, logged_start));
        builder.compare(ULT, distance, size)
    }

    fn after_word(&self, Store { address, value, .. }: Store) {
        let builder = &self.builder;
        builder.only_if(self.next, self.is_old(address), Odds::Unlikely);
        builder.only_if(builder.block().terminator(), self.is_logged(value), Odds::Rare);
        self.remember(address, value);
    }

    /// Tests all lanes at once, and then loops over them. The loop also works for scalable vectors.
    fn after_vector(&self, Store { address, value, mask }: Store) {
        let (builder, module) = (&self.builder, &self.unit.module);
        let is_scattered = address.ty() != address.ty().lane();
        let is_old =
            if is_scattered { self.is_old(address) } else { builder.splat_like(self.is_old(address), value) };
        let needed = mask
            .into_iter()
            .chain([is_old])
            .fold(self.is_logged(value), |all, next| builder.binary(op::And, all, next));
        let any = builder.call(module.intrinsic("llvm.vector.reduce.or", &[needed.ty()]), &[needed]);
        builder.only_if(self.next, any, Odds::Rare);

        let (start, done) = (builder.block(), self.next.block());
        let (test, step) = (done.add_before(), done.add_before());
        // The type's size would be wrong here, as it may include padding.
        let bytes = match value.ty().kind() {
            Kind::Vector(lanes) => module.usize(u64::from(lanes) * word_bytes()),
            _ => add_lanes(builder, builder.splat_like(module.usize(word_bytes()), value)),
        };
        start.terminator().set_successor(0, test);
        builder.go_to(test);
        let offset = builder.phi(module.word());
        let lane = builder.binary(op::LShr, offset, module.usize(word_bytes().ilog2().into()));
        let call = step.add_before();
        builder.branch(builder.lane_at(needed, lane), Odds::Unlikely, call, step);
        builder.go_to(call);
        self.remember(
            if is_scattered { builder.lane_at(address, lane) } else { builder.advance(address, offset) },
            value,
        );
        builder.jump(step);
        builder.go_to(step);
        let following = builder.binary(op::Add, offset, module.usize(word_bytes()));
        builder.branch(builder.compare(UGE, following, bytes), Odds::Unlikely, done, test);
        offset.add_incoming(module.usize(0), start);
        offset.add_incoming(following, step);
    }

    fn expose(&self, object: Value) {
        let (builder, module) = (&self.builder, &self.unit.module);
        let word = exposed_word(self.unit, builder, object);
        builder.only_if(
            self.next,
            self.is_old(builder.binary(op::Xor, word, exposed_bit(module))),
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
            return self.remember_range(address, module.usize(word_bytes()));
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

//! Inline bump allocation.
//!
//! Objects of constant size that follow one another, with no safepoint between, share one check.

use std::mem::offset_of;

use rootward_map::abi::header::{self, MAX_RECORD_WORDS};
use rootward_map::abi::{MAX_REFILL_BYTES, Thread, WORD, symbol};
use rustc_hash::FxHashSet;

use crate::fast_paths::thread_state::{self, State};
use crate::ir::calls::{Allocation, Calls};
use crate::ir::timeline::Timeline;
use crate::llvm::{Block, Builder, Kind, Odds, Tail, UGT, ULT, Value, op};
use crate::transform::edges;
use crate::unit::Unit;

/// Code that runs straight through more checks or barriers than this fills a literal. There they
/// are left to the runtime, since the back end's time grows with the square of such branches.
const MAX_INLINED_PER_BLOCK: usize = 128;

/// An allocation whose header is known.
#[derive(Clone, Copy)]
struct Object {
    call: Value,
    header: u64,
    /// With the header.
    bytes: u64,
}

pub struct Plan {
    groups: Vec<Vec<Object>>,
    /// Those that fall back on the call as it was written: invokes, and arrays of any length.
    others: Vec<(Value, Allocation)>,
    /// The calls of `groups`, whose objects are always young.
    young: FxHashSet<Value>,
    timeline: Option<Timeline>,
}

impl Object {
    fn of(call: Value, allocation: Allocation) -> Option<Self> {
        let bytes = u64::try_from(allocation.bytes()?).ok()?;
        let words = bytes.div_ceil(WORD);
        let (stored, fits) = (words.max(1), words <= MAX_RECORD_WORDS);
        let header = match allocation {
            _ if !fits => return None,
            // A part of a word is no reference.
            Allocation::Record { mask, .. } => {
                header::record(stored, mask.integer()? as u64 & ((1 << (bytes / WORD)) - 1))
            }
            Allocation::Refs { .. } => header::array(header::KIND_REFS, stored),
            Allocation::Bytes { .. } => header::array(header::KIND_BYTES, stored),
        };
        Some(Self { call, header, bytes: (stored + 1) * WORD })
    }
}

impl Plan {
    pub fn new(unit: &Unit, calls: &Calls, function: Value) -> Self {
        let mut plan =
            Self { groups: Vec::new(), others: Vec::new(), young: FxHashSet::default(), timeline: None };
        for block in function.blocks() {
            let (mut room, groups, others) = (0, plan.groups.len(), plan.others.len());
            for call in block
                .instructions()
                .filter(|&call| calls.may_collect(call) || crate::ir::calls::returns_twice(call))
            {
                let allocation = Allocation::of(call).filter(|_| call.tail() != Tail::Must);
                match allocation.map(|allocation| (allocation, Object::of(call, allocation))) {
                    Some((_, Some(object))) if call.is(op::Call) => {
                        if object.bytes > room || unit.options.level == 0 {
                            plan.groups.push(Vec::new());
                            room = MAX_REFILL_BYTES;
                        }
                        room -= object.bytes;
                        plan.groups.last_mut().into_iter().for_each(|group| group.push(object));
                        continue;
                    }
                    Some((allocation, Some(_))) => plan.others.push((call, allocation)),
                    Some((Allocation::Record { .. }, None)) | None => {}
                    Some((array, None)) => {
                        plan.others.extend(array.bytes().is_none().then_some((call, array)))
                    }
                }
                room = 0;
            }
            if plan.groups.len() - groups + plan.others.len() - others > MAX_INLINED_PER_BLOCK {
                plan.groups.truncate(groups);
                plan.others.truncate(others);
            }
        }
        plan.young = plan.groups.iter().flatten().map(|object| object.call).collect();
        if !plan.groups.is_empty() {
            let merged: FxHashSet<Value> =
                plan.groups.iter().flat_map(|group| &group[1..]).map(|object| object.call).collect();
            let is_safepoint = |call| {
                calls.may_collect(call) && !merged.contains(&call) || crate::ir::calls::returns_twice(call)
            };
            plan.timeline = Some(Timeline::new(function, is_safepoint));
        }
        plan
    }

    /// Whether `object` is an allocation that no collection can have seen by the time of `user`.
    pub fn is_young_at(&self, object: Value, user: Value) -> bool {
        self.young.contains(&object)
            && self.timeline.as_ref().is_some_and(|timeline| timeline.before(user) == timeline.after(object))
    }

    /// Returns the calls that are left, on the slow paths.
    pub fn inline(self, unit: &Unit) -> FxHashSet<Value> {
        let invokes =
            Vec::from_iter(self.others.iter().map(|other| other.0).filter(|call| call.is(op::Invoke)));
        edges::isolate_returns(&unit.module, &invokes);
        let refills = Vec::from_iter(self.groups.iter().map(|group| inline_group(unit, group)));
        self.others.iter().for_each(|&(call, allocation)| inline_with_fallback(unit, call, allocation));
        refills.into_iter().chain(self.others.into_iter().map(|other| other.0)).collect()
    }
}

/// Those of these stores, which come block by block, that are too many for a barrier to be inlined.
pub fn crowded(stores: impl Iterator<Item = Value>) -> FxHashSet<Value> {
    let is_fixed_width =
        |store: &Value| store.is(op::Store) && store.operand(0).ty().kind() != Kind::ScalableVector;
    let stores = Vec::from_iter(stores.filter(is_fixed_width));
    let blocks = stores.chunk_by(|one, next| one.block() == next.block());
    blocks.filter(|block| block.len() > MAX_INLINED_PER_BLOCK).flatten().copied().collect()
}

/// Ends the builder's block by trying to take so many bytes. It goes to `slow` if they are not there,
/// and otherwise goes on in a new block before `join`. Returns where they start.
fn bump(unit: &Unit, builder: &Builder, bytes: Value, slow: Block, join: Block) -> Value {
    let (pointer, state) = (unit.module.pointer(), State::new(unit, builder));
    let start = state.load(pointer, offset_of!(Thread, cursor));
    let end = builder.advance(start, bytes);
    let limit = state.load(pointer, offset_of!(Thread, limit));
    let fast = join.add_before();
    builder.branch(builder.compare(UGT, end, limit), Odds::Rare, slow, fast);
    builder.go_to(fast);
    builder.store(end, state.field(offset_of!(Thread, cursor)));
    start
}

/// Writes a header and gives the object's reference.
fn initialize(builder: &Builder, start: Value, header: Value) -> Value {
    builder.store(header, start);
    builder.convert(builder.offset(start, WORD), builder.module.reference())
}

fn inline_group(unit: &Unit, group: &[Object]) -> Value {
    let (module, first) = (&unit.module, group[0].call);
    let bytes = module.i64(group.iter().map(|object| object.bytes).sum());
    let builder = Builder::at_end(module, Block::split_before(module, first)).located_like(first);
    let (join, slow) = (first.block(), first.block().add_before());
    let taken = (bump(unit, &builder, bytes, slow, join), builder.block());
    builder.jump(join);
    builder.go_to(slow);
    let refill = thread_state::call_cold(unit, &builder, symbol::REFILL, module.pointer(), &[bytes]);
    builder.jump(join);

    let start = Builder::phi_at_top(module, join, module.pointer());
    [taken, (refill, slow)].into_iter().for_each(|(value, from)| start.add_incoming(value, from));
    builder.go_before(first);
    let mut offset = 0;
    for object in group {
        let reference = initialize(&builder, builder.offset(start, offset), module.i64(object.header));
        object.call.replace_uses(reference.named_after(object.call, ".new"));
        offset += object.bytes;
    }
    group.iter().for_each(|object| object.call.erase());
    refill
}

fn inline_with_fallback(unit: &Unit, call: Value, allocation: Allocation) {
    let module = &unit.module;
    let after = call.first_point_of_use();
    let slow_end = Block::split_before(module, after);
    let join = after.block();
    Builder::at_end(module, slow_end).located_like(call).jump(join);
    let builder = Builder::at_end(module, Block::split_before(module, call)).located_like(call);
    let slow = call.block();

    let (bytes, header) = match Object::of(call, allocation) {
        Some(object) => (module.i64(object.bytes), module.i64(object.header)),
        None => {
            let (kind, unit_bytes) = if let Allocation::Refs { .. } = allocation {
                (header::KIND_REFS, WORD)
            } else {
                (header::KIND_BYTES, 1)
            };
            // Zero and negative lengths wrap around, and are the runtime's to deal with.
            let last = builder.binary(op::Sub, call.operand(0), module.i64(1));
            let small = slow.add_before();
            builder.branch(
                builder.compare(ULT, last, module.i64(MAX_RECORD_WORDS * WORD / unit_bytes)),
                Odds::Usual,
                small,
                slow,
            );
            builder.go_to(small);
            let last_word = builder.binary(op::LShr, last, module.i64((WORD / unit_bytes).ilog2().into()));
            let scaled = |shift: u32, first: u64| {
                builder.binary(
                    op::Add,
                    builder.binary(op::Shl, last_word, module.i64(shift.into())),
                    module.i64(first),
                )
            };
            (scaled(WORD.ilog2(), 2 * WORD), scaled(header::BODY_SHIFT, header::array(kind, 1)))
        }
    };
    let reference = initialize(&builder, bump(unit, &builder, bytes, slow, join), header);
    builder.jump(join);
    let object = Builder::phi_at_top(module, join, module.reference());
    call.replace_uses(object.named_after(call, ".new"));
    object.add_incoming(reference, builder.block());
    object.add_incoming(call, slow_end);
}

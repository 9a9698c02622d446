//! Moves each retain down to a release that undoes it, or to the release of the object that it was read from.
//!
//! A retain may be delayed as long as nothing is freed. It never passes a store that could close a cycle,
//! since the release that it would then cancel is what makes the cycle a suspect.
//!
//! - Needs: the optimizer has run, so that the counting of inlined functions is in view.
//! - Ensures: each object dies when it did before.
//!
//! ```diff
//! -call void @rootward_retain(ptr addrspace(1) %a)
//!  store ptr addrspace(1) %a, ptr addrspace(1) %new
//! -call void @rootward_release(ptr addrspace(1) %a)
//!  %rest = load ptr addrspace(1), ptr addrspace(1) %list
//! -call void @rootward_retain(ptr addrspace(1) %rest)
//! -call void @rootward_release(ptr addrspace(1) %list)
//! +call void @rootward_abi_release_keeping(ptr addrspace(1) %list, i32 1)
//! ```

use rootward_map::Tags;
use rootward_map::abi::counted::Kept;
use rootward_map::abi::symbol;
use rustc_hash::FxHashMap;

use super::heat::Heat;
use super::runtime::{Count, call_runtime};
use crate::ir::calls;
use crate::ir::place::{self, Place};
use crate::llvm::{Block, Builder, Module, Value, op, word_bytes};
use crate::unit::Unit;

/// The most instructions that one search looks at, which keeps the pass linear.
const MAX_STEPS: usize = 96;
/// The most branches that a retain passes. It is copied into each side that has no partner for it.
const MAX_BRANCHES: usize = 4;
/// A release that is removed lets earlier retains go further, so the pass repeats, at most this often.
const MAX_ROUNDS: usize = 6;

/// Where a retain ends up on one path.
enum Stop {
    Before(Value),
    Cancels(Value),
    Joins(Value, Kept),
}

struct Pairs<'a> {
    module: &'a Module,
    tags: &'a Tags,
    heat: &'a FxHashMap<Block, Heat>,
    /// The releases that retains have joined.
    kept: FxHashMap<Value, Kept>,
}

pub fn run(unit: &Unit, heat: &FxHashMap<Block, Heat>, function: Value) {
    let module = &unit.module;
    let mut pairs = Pairs { module, tags: &unit.tags, heat, kept: FxHashMap::default() };
    let mut retains = function.instructions();
    retains.retain(|&call| matches!(Count::of(call), Some(Count::Retain)));
    for _ in 0..MAX_ROUNDS {
        let before = retains.len();
        retains.retain(|&retain| !pairs.sink(retain));
        if retains.len() == before {
            break;
        }
    }
    for release in function.instructions() {
        let Some(kept) = pairs.kept.get(&release) else { continue };
        let arguments = [release.operand(0), module.i32(kept.to_bits())];
        call_runtime(&Builder::before(module, release), symbol::RELEASE_KEEPING, &arguments);
        release.erase();
    }
}

impl Pairs<'_> {
    /// Returns whether the retain has found a partner, and is gone.
    fn sink(&mut self, retain: Value) -> bool {
        let read = Some(retain.operand(0)).filter(|&load| self.is_current(load, retain));
        let stops = self.stops(retain, read, retain.first_point_of_use(), &mut (MAX_STEPS, MAX_BRANCHES));
        if !self.pays(retain, &stops) {
            return false;
        }
        for stop in stops {
            match stop {
                Stop::Before(at) => _ = Builder::before(self.module, at).located_like(retain).copy(retain),
                Stop::Cancels(release) => release.erase(),
                Stop::Joins(release, kept) => _ = self.kept.insert(release, kept),
            }
        }
        retain.erase();
        true
    }

    /// A partner in cold code is not worth several copies.
    fn pays(&self, retain: Value, stops: &[Stop]) -> bool {
        let copies = stops.iter().filter(|stop| matches!(stop, Stop::Before(_))).count();
        let is_warm = |at: &Value| self.heat[&at.block()] != Heat::Cold;
        stops.iter().any(|stop| match stop {
            Stop::Before(_) => false,
            Stop::Cancels(at) | Stop::Joins(at, _) => copies <= 1 || is_warm(at) || !is_warm(&retain),
        })
    }

    /// Follows each path from `start`. `read` is the retained value if memory still holds it, and `left` is
    /// how many steps and branches may yet be passed.
    fn stops(
        &self,
        retain: Value,
        read: Option<Value>,
        start: Value,
        left: &mut (usize, usize),
    ) -> Vec<Stop> {
        let mut at = start;
        while left.0 > 0 && !at.is_terminator() && self.is_transparent(at) {
            (at, left.0) = (at.next().expect("only a terminator ends a block"), left.0 - 1);
        }
        let mut stops = Vec::new();
        if matches!(Count::of(at), Some(Count::Release)) {
            if at.operand(0) == retain.operand(0) && !self.kept.contains_key(&at) {
                stops.push(Stop::Cancels(at));
            } else if let Some(kept) = read.and_then(|load| self.with_field(at, load)) {
                stops.push(Stop::Joins(at, kept));
            }
        } else if at.is(op::Br) && left.1 > 0 && at.successors().all(|next| next.only_predecessor().is_some())
        {
            left.1 -= 1;
            // The search is likeliest to run out in the side that goes on, so that comes last.
            let mut sides = Vec::from_iter(at.successors());
            sides.sort_by_key(|side| self.heat[side]);
            sides
                .into_iter()
                .for_each(|side| stops.extend(self.stops(retain, read, side.first_point(), left)));
        }
        if stops.iter().all(|stop| matches!(stop, Stop::Before(_))) {
            vec![Stop::Before(start)]
        } else {
            stops
        }
    }

    /// What a release would keep if it also kept the result of `load`, provided that reads its object.
    fn with_field(&self, release: Value, load: Value) -> Option<Kept> {
        let [object, field] = [release, load].map(|at| Place::of(self.module, at.operand(0)));
        // A store that initializes a new object is transparent, but may change this field.
        if object.root != field.root || calls::is_allocation(object.root) {
            return None;
        }
        let distance = field.offset?.wrapping_sub(object.offset?) as u64;
        let tag = distance.wrapping_neg() % word_bytes();
        let bit = 1u16.checked_shl((distance.wrapping_add(tag) / word_bytes()).try_into().ok()?)?;
        let tag = self.tags.address(tag).filter(|&rest| rest == 0).map(|_| tag as u8)?;
        let known = self.kept.get(&release).copied().unwrap_or(Kept { tag, mask: 0 });
        (known.tag == tag && known.mask & bit == 0).then_some(Kept { tag, mask: known.mask | bit })
    }

    /// Whether a value was loaded, and its word cannot have changed by `at`.
    fn is_current(&self, load: Value, at: Value) -> bool {
        load.is(op::Load)
            && load.is_plain_access()
            && load.operand(0).is_reference()
            && holds_back_to(load, at, |between| between.is(op::Br) || self.is_transparent(between))
    }

    /// Whether an instruction frees nothing, and writes only to an object that nothing refers to yet.
    fn is_transparent(&self, instruction: Value) -> bool {
        match instruction.opcode() {
            Some(op::Store) => self.initializes(instruction),
            Some(op::Call) if instruction.calls("llvm.") => {
                instruction.has_attribute("speculatable") || instruction.calls("llvm.assume")
            }
            Some(op::Call) => matches!(Count::of(instruction), Some(Count::Retain)),
            Some(op::AtomicRmw | op::CmpXchg) => false,
            _ => !instruction.is_terminator(),
        }
    }

    fn initializes(&self, store: Value) -> bool {
        let object = Place::of(self.module, store.operand(1)).root;
        let hands_on = |at: Value| {
            let is_object =
                |operand: Value| operand.is_reference() && Place::of(self.module, operand).root == object;
            !at.is(op::Gep)
                && at
                    .operands()
                    .enumerate()
                    .any(|(index, it)| is_object(it) && !place::is_address_operand(at, index))
        };
        calls::is_allocation(object) && !hands_on(store) && holds_back_to(object, store, |at| !hands_on(at))
    }
}

/// Whether one short path leads from `first` to `last`, and each instruction between them passes the test.
fn holds_back_to(first: Value, last: Value, test: impl Fn(Value) -> bool) -> bool {
    let previous =
        |at: &Value| at.previous().or_else(|| at.block().only_predecessor().map(Block::terminator));
    let mut path = std::iter::successors(previous(&last), previous).take(MAX_STEPS / 2);
    path.find(|&at| at == first || !test(at)) == Some(first)
}

//! Pins the objects whose addresses are somewhere that no collector can update.
//!
//! A *pinning slot* holds a copy of the address. On the tracing heap it is an ambiguous root, so it may hold
//! a number too.
//!
//! - Needs: [`add_fake_uses`] and [`arguments`] run before control flow changes, and [`words`] after the
//!   safepoints are final.
//! - Ensures: an argument that no map covers is pinned during its call, and an ambiguous word is pinned at
//!   each safepoint that it is live over.
//!
//! ```diff
//!  %word = load i64, ptr addrspace(1) %from
//! +store i64 %word, ptr %roots                       ; the call lists this slot
//!  call void @may_collect()
//!  store i64 %word, ptr addrspace(1) %to
//! ```

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::Frame;
use super::sites::is_safepoint;
use crate::diagnostic::{Fallible, refuse};
use crate::fast_paths::barrier;
use crate::ir::calls::{self, Calls};
use crate::ir::contents::Words;
use crate::ir::layout;
use crate::ir::place::Place;
use crate::ir::timeline::Timeline;
use crate::llvm::{Block, Builder, Kind, Module, Position, Tail, Value, op, word_bytes};
use crate::options::Heap;
use crate::transform::{edges, rooted};
use crate::unit::Unit;

/// The prefix of the placeholders that say that a word must stay pinned up to this point.
const FAKE_USE: &str = "rootward.fake_use.";

/// An argument that the callee's own GC map will not cover.
enum Unmapped {
    /// A reference among variadic arguments.
    Reference(Value),
    /// A reference that is cast to a raw pointer.
    Exposed(Value),
    /// A word that may be a reference.
    Word(Value),
}

pub fn arguments(unit: &Unit, calls: &Calls, words: &Words, frame: &mut Frame) -> Fallible {
    let (module, is_tracing) = (&unit.module, unit.options.heap == Heap::Tracing);
    let (mut filled, mut most) = (Vec::new(), 0);
    for call in frame.function.instructions().into_iter().filter(|&call| calls.may_collect(call)) {
        let unmapped = unmapped_arguments(unit, words, call)?;
        if unmapped.is_empty() {
            continue;
        }
        match call.tail() {
            Tail::Must => {
                let cause = "a tail call leaves no frame to pin this argument's object";
                return refuse(call, cause, "pass it as a fixed `ptr addrspace(1)` argument");
            }
            Tail::May => call.set_tail(Tail::No),
            Tail::No => {}
        }
        let (builder, mut count) = (Builder::before(module, call), 0);
        for unmapped in unmapped {
            let value = match unmapped {
                Unmapped::Exposed(object) if is_tracing && object.ty().kind() == Kind::Reference => {
                    barrier::exposed_word(unit, &builder, object)
                }
                Unmapped::Exposed(object) | Unmapped::Reference(object) => rooted::base_of(&builder, object),
                Unmapped::Word(word) => word,
            };
            builder.store(value, frame.word(&builder, count)).aligned(word_bytes() as u32);
            count += match value.is_reference() {
                true => value.ty().lanes().into(),
                false => size_of(module, value)?.div_ceil(word_bytes()),
            };
        }
        filled.push((call, count));
        most = most.max(count);
    }
    let slots = frame.add_pinning_slots(most * word_bytes(), word_bytes() as u32);
    debug_assert_eq!(slots.start, 0);
    frame.pins.extend(
        filled.into_iter().map(|(call, count)| (call, Vec::from_iter(std::iter::once(0..count as u32)))),
    );
    Ok(())
}

fn unmapped_arguments(unit: &Unit, words: &Words, call: Value) -> Fallible<Vec<Unmapped>> {
    let module = &unit.module;
    let (fixed, mut unmapped) = (call.call_type().parameter_count(), Vec::new());
    // A callee that gets a struct as integers stores it to a root before its first safepoint, unless it must
    // first wait for another thread. So a tail call need not pin, and can stay a tail call.
    let may_jump = call.tail() == Tail::Must
        || call.tail() == Tail::May && !unit.options.threads && calls::return_after(call).is_some();
    for (index, argument) in call.arguments().enumerate() {
        let is_variadic = index >= fixed;
        if let Some(copied) = call.attribute(Position::Parameter(index), "byval") {
            let runs = if is_variadic { layout::runs(module, copied.ty(), call)? } else { Vec::new() };
            let builder = Builder::before(module, call);
            for run in runs {
                let words = (0..run.count).map(|at| u64::from(run.offset + at * run.stride));
                let load =
                    |word| builder.load(module.reference(), builder.offset(argument, word * word_bytes()));
                unmapped.extend(words.map(load).map(Unmapped::Reference));
            }
            continue;
        }
        let is_unprotected = is_variadic || argument.ty().kind() == Kind::Pointer;
        if words.is_passed_by(call, index) && (!may_jump || is_unprotected && call.tail() != Tail::Must) {
            unmapped.push(Unmapped::Word(argument));
        }
        // On AArch64, C passes a struct of one reference as an integer.
        let needs_pin = is_variadic || words.may_be_coerced(call, index) && unit.options.threads && !may_jump;
        let mut parts = vec![argument];
        while let Some(part) = parts.pop() {
            match part.opcode() {
                _ if part.is_reference() => unmapped.extend(is_variadic.then_some(Unmapped::Reference(part))),
                Some(op::PtrToInt) if needs_pin && part.operand(0).is_reference() => {
                    unmapped.push(Unmapped::Reference(part.operand(0)))
                }
                Some(op::InsertValue) => parts.extend(part.operands()),
                Some(op::AddrSpaceCast) if part.operand(0).is_reference() => {
                    unmapped.push(Unmapped::Exposed(part.operand(0)))
                }
                _ => {}
            }
        }
    }
    unmapped.retain(|unmapped| match *unmapped {
        Unmapped::Reference(value) | Unmapped::Exposed(value) => {
            !value.is_constant() && Place::of(module, value).may_be_heap()
        }
        Unmapped::Word(_) => true,
    });
    Ok(unmapped)
}

fn size_of(module: &Module, word: Value) -> Fallible<u64> {
    let cause = "a scalable vector that may hold references is live over a call that may collect";
    let remedy = "use a vector of fixed width, or load it again after the call";
    module.size_of(word.ty()).map_or_else(|| refuse(word, cause, remedy), Ok)
}

/// Adds a fake use at each use of an ambiguous word that a safepoint may precede, and returns whether there
/// were any. The fake uses survive the changes of control flow that come before [`words`].
pub fn add_fake_uses(module: &Module, calls: &Calls, function: Value, words: &Words) -> bool {
    if words.uses.is_empty() {
        return false;
    }
    let timeline = Timeline::new(function, |call| is_safepoint(calls, call) || calls::returns_twice(call));
    let stale = Vec::from_iter(words.uses.iter().filter(|&&(user, index)| timeline.is_stale(user, index)));
    for &&(user, index) in &stale {
        let word = user.operand(index);
        // An invoke's edge has no place for a call. So a phi gets one fake use of its result, which stands
        // for its operands.
        let (at, word) = if user.is(op::Phi) { (user.block().first_point(), user) } else { (user, word) };
        Builder::before(module, at).call_named(&format!("{FAKE_USE}{}", word.ty()), module.void(), &[word]);
    }
    !stale.is_empty()
}

/// Gives each word with fake uses a pinning slot, which the safepoints between its definition and those uses
/// list.
pub fn words(module: &Module, calls: &Calls, frame: &mut Frame) -> Fallible {
    let function = frame.function;
    let invokes = function.blocks().into_iter().map(Block::terminator);
    edges::isolate_returns(
        module,
        &Vec::from_iter(invokes.filter(|end| end.is(op::Invoke) && end.is_used())),
    );
    let instructions = function.instructions();
    let positions: FxHashMap<Value, usize> = instructions.iter().copied().zip(0..).collect();
    let mut safepoints = FxHashMap::<Block, Vec<Value>>::default();
    for &call in instructions.iter().filter(|&&call| is_safepoint(calls, call)) {
        safepoints.entry(call.block()).or_default().push(call);
    }
    // After a `longjmp`, a word may be used although no path leads there from the last safepoint.
    let reenters = instructions.iter().any(|&call| calls::returns_twice(call));

    let fake_uses = Vec::from_iter(instructions.iter().copied().filter(|call| call.calls(FAKE_USE)));
    for (word, ends) in live_ends(&fake_uses, &positions) {
        let crossed = crossed_safepoints(word, ends, &positions, &safepoints);
        if crossed.is_empty() && !reenters {
            continue;
        }
        let slots = frame.add_pinning_slots(size_of(module, word)?, word_bytes() as u32);
        let builder = Builder::after(module, word);
        builder.store(word, frame.word(&builder, slots.start.into())).aligned(word_bytes() as u32);
        if reenters {
            frame.permanent_pins.push(slots);
        } else {
            crossed.into_iter().for_each(|call| join(frame.pins.entry(call).or_default(), slots.clone()));
        }
    }
    fake_uses.into_iter().for_each(Value::erase);
    Ok(())
}

fn join(ranges: &mut Vec<Range<u32>>, next: Range<u32>) {
    match ranges.last_mut() {
        Some(last) if last.end == next.start => last.end = next.end,
        _ => ranges.push(next),
    }
}

/// A block, and the position before which a word is needed in it.
type End = (Block, usize);

/// Each word that has a fake use, in the order of the function, with the points where it is needed.
fn live_ends(fake_uses: &[Value], positions: &FxHashMap<Value, usize>) -> Vec<(Value, Vec<End>)> {
    let mut pending = Vec::from_iter(
        fake_uses.iter().rev().map(|fake_use| (fake_use.operand(0), (fake_use.block(), positions[fake_use]))),
    );
    let (mut index, mut words) = (FxHashMap::default(), Vec::<(Value, Vec<End>)>::new());
    while let Some((word, end)) = pending.pop() {
        if word.is_constant() {
            continue;
        }
        let at = *index.entry(word).or_insert(words.len());
        if at == words.len() {
            words.push((word, Vec::new()));
            if word.is(op::Phi) {
                pending.extend(word.incoming().map(|(value, from)| (value, (from, usize::MAX))));
            }
        }
        words[at].1.push(end);
    }
    words
}

/// Walks back from where a word is needed to its definition.
fn crossed_safepoints(
    word: Value,
    mut pending: Vec<End>,
    positions: &FxHashMap<Value, usize>,
    safepoints: &FxHashMap<Block, Vec<Value>>,
) -> Vec<Value> {
    let (mut crossed, mut entered) = (FxHashSet::default(), FxHashSet::default());
    while let Some((block, end)) = pending.pop() {
        let defined = positions.get(&word).copied().filter(|&at| word.block() == block && at < end);
        let is_between =
            |call: &&Value| positions[*call] < end && defined.is_none_or(|at| at < positions[*call]);
        crossed.extend(safepoints.get(&block).into_iter().flatten().filter(is_between));
        if defined.is_none() && entered.insert(block) {
            pending.extend(block.predecessors().map(|from| (from, usize::MAX)));
        }
    }
    crossed.into_iter().collect()
}

/// Removes the declarations that [`add_fake_uses`] added.
pub fn erase_declarations(module: &Module) {
    module
        .functions()
        .into_iter()
        .filter(|function| function.name().starts_with(FAKE_USE))
        .for_each(Value::erase_global);
}

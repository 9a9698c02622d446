//! What the type of a variable, or the layout of an object, says of its words.

use super::Holds;
use crate::ir::accesses::{self, Access};
use crate::ir::calls::Allocation;
use crate::ir::layout;
use crate::ir::place::{self, Place};
use crate::llvm::{Module, Value, word_bytes};

/// Limits on how many words, pointers and accesses of each pointer are examined to answer one question.
const MAX_WORDS: i64 = 64;
const MAX_POINTERS: usize = 16;
const MAX_ACCESSES: usize = 64;

/// Whether the collector treats any word in `bytes` at `place` as a reference.
pub fn by_layout(module: &Module, place: &Place, bytes: Option<i64>) -> Holds {
    let word = word_bytes() as i64;
    // Applies a test to each aligned word in the range.
    let any = |is_reference: &dyn Fn(i64) -> bool| match (place.offset, bytes) {
        (Some(start), Some(bytes)) if bytes / word <= MAX_WORDS => {
            let offsets = (0..=bytes - word).map(|further| start.wrapping_add(further));
            let mut aligned = offsets.filter(|offset| offset % word == 0);
            if aligned.any(is_reference) { Holds::Yes } else { Holds::No }
        }
        _ => Holds::Unknown,
    };
    let root = place.root;
    if bytes.is_some_and(|bytes| (0..word).contains(&bytes)) || root.is_variable() && root.is_read_only() {
        return Holds::No;
    }
    if let Some(ty) = place.declared_type() {
        let is_reference = |offset| layout::is_reference_at(module, ty, offset);
        return if ty.holds_references() { any(&is_reference) } else { Holds::No };
    }
    match Allocation::of(root) {
        Some(Allocation::Bytes { .. }) => Holds::No,
        Some(Allocation::Refs { .. }) => Holds::Yes,
        Some(Allocation::Record { mask, .. }) => match (mask.integer(), place.offset) {
            (Some(0), _) => Holds::No,
            // An offset that is negative, huge or unaligned includes a tag, so the word is not known.
            (Some(mask), Some(offset @ 0..0x1_0000_0000)) if offset % word == 0 => {
                any(&|offset| (mask as u64).checked_shr((offset / word) as u32).unwrap_or(0) & 1 != 0)
            }
            _ => Holds::Unknown,
        },
        None if root.calls_exactly("rootward_alloc_buffer") => Holds::No,
        None => Holds::Unknown,
    }
}

/// [`by_layout`] for one word.
pub fn word_at(module: &Module, place: &Place) -> Holds {
    by_layout(module, place, Some(word_bytes() as i64))
}

/// Like [`by_layout`]. But where the layout is unknown, the answer is also yes if the program reads or
/// writes a reference there, in this function or in a caller that passes the memory.
pub fn by_layout_or_use(module: &Module, place: &Place, bytes: Option<i64>) -> Holds {
    let declared = by_layout(module, place, bytes);
    if declared != Holds::Unknown {
        return declared;
    }
    let mut pending = vec![*place];
    for _ in 0..MAX_POINTERS {
        let Some(place) = pending.pop() else { break };
        let Some(offset) = place.offset else { continue };
        if place.declared_type().is_some() {
            let first_words = bytes.unwrap_or(i64::MAX).min(MAX_WORDS * word_bytes() as i64);
            if by_layout(module, &place, Some(first_words)) == Holds::Yes {
                return Holds::Yes;
            }
            continue;
        }
        let range = Access { at: place.root, effect: accesses::Effect::Reads, offset: Some(offset), bytes };
        let is_typed = |access: Access| {
            let value = place::written(access.at).map_or(access.at, |(_, value)| value);
            value.is_reference() && !access.at.is_call() && range.covers(access.offset) == Some(true)
        };
        if !place.root.is_constant() && accesses::of(module, place.root).take(MAX_ACCESSES).any(is_typed) {
            return Holds::Yes;
        }
        let passed = arguments_for(place.root).take(MAX_POINTERS);
        pending.extend(passed.map(|argument| Place::of(module, argument).further(offset)));
    }
    Holds::Unknown
}

/// What direct calls pass for a parameter.
pub fn arguments_for(parameter: Value) -> impl Iterator<Item = Value> {
    let function = parameter.is_argument().then(|| parameter.function());
    function.into_iter().flat_map(move |function| {
        let index = function.parameters().iter().position(|&own| own == parameter).unwrap_or(0);
        let calls = function.users().filter(move |user| user.called_function() == Some(function));
        calls.filter_map(move |call| call.arguments().nth(index))
    })
}

//! A slot holds a reference from its store for as long as every safepoint lists it. Only then may a
//! safepoint list it, or a load read it.

use rootward_map::SlotSet;
use rootward_map::abi::flag;
use rustc_hash::FxHashMap;

use super::body::{Block, Call, Id};
use super::dataflow::Dataflow;
use super::frame::{Access, Frame};
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::llvm::Value;

/// `late_words` are from [`super::words::late_uses`].
pub fn check(
    FunctionInfo { body, frame, flags, .. }: &FunctionInfo,
    late_words: &FxHashMap<Id, Option<usize>>,
) -> Fallible {
    let transfer = |block: &Block, valid: &mut [u64]| {
        for id in block.nodes.clone() {
            let instruction = body.nodes[id].value;
            if let Some(slot) = late_words.get(&id) {
                let rule =
                    "a word that may be a reference must be pinned at each safepoint that it lives over";
                require(slot.is_some_and(|slot| has(frame, valid, slot)), instruction, rule)?;
            }
            if let Some(call) = body.call(id) {
                pass_call(frame, call, instruction, valid)?;
            } else if let Some(&Access { ref words, stored: Some(value) }) = frame.access(id) {
                let is_reference = flags & flag::ALL_REFERENCES != 0
                    || body.nodes[value].class.holds_references()
                    || instruction.operand(0).is_reference();
                words
                    .clone()
                    .for_each(|word| set(frame, valid, word, is_reference || frame.is_pinning(word)));
            } else if let Some(Access { words, .. }) = frame.access(id) {
                let rule =
                    "a slot that is reloaded must have been stored, and listed at every safepoint since";
                require(
                    words.clone().all(|word| !frame.is_slot(word) || has(frame, valid, word)),
                    instruction,
                    rule,
                )?;
            }
        }
        Ok(())
    };
    match frame.groups.len() {
        0 if late_words.is_empty() => Ok(()),
        width => Dataflow::new(body, width, u64::MAX, |known, edge| known & edge).solve(transfer),
    }
}

fn pass_call(frame: &Frame, call: &Call, instruction: Value, valid: &mut [u64]) -> Fallible {
    let cleared = frame.cleared(call).unwrap_or_default();
    cleared.take_while(|&word| frame.is_pinning(word)).for_each(|word| set(frame, valid, word, true));
    if let Some(live) = frame.live(call).map(SlotSet::as_bits) {
        for (valid, &group) in valid.iter_mut().zip(&frame.groups) {
            let live = live.get(group).copied().unwrap_or(0);
            let rule = "a slot that a safepoint lists must have been stored on every path, and listed since";
            require(live & !*valid == 0, instruction, rule)?;
            *valid = live;
        }
    }
    if call.callee.returns_twice {
        // By the second return, other values may have taken the shared slots.
        let pins = frame.layout.pinning_slots as usize;
        for (valid, group) in valid.iter_mut().zip(&frame.groups) {
            *valid &= !u64::MAX.unbounded_shl(pins.saturating_sub(64 * group) as u32);
        }
    }
    Ok(())
}

fn has(frame: &Frame, valid: &[u64], word: usize) -> bool {
    frame.bit(word).is_some_and(|bit| valid[bit / 64] >> (bit % 64) & 1 != 0)
}

fn set(frame: &Frame, valid: &mut [u64], word: usize, is_valid: bool) {
    if let Some(bit) = frame.bit(word) {
        valid[bit / 64] = valid[bit / 64] & !(1 << (bit % 64)) | u64::from(is_valid) << (bit % 64);
    }
}

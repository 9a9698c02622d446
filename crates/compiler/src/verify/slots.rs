//! A slot holds a reference from its store for as long as every safepoint lists it. Only then may a
//! safepoint list it, or a load read it.

use super::body::Block;
use super::{Subject, require};
use crate::diagnostic::Fallible;

pub fn check(Subject { body, frame, .. }: &Subject) -> Fallible {
    if frame.groups.is_empty() {
        return Ok(());
    }
    let set = |valid: &mut [u64], word: usize, is_valid: bool| {
        if let Some(bit) = frame.bit(word) {
            valid[bit / 64] = valid[bit / 64] & !(1 << (bit % 64)) | u64::from(is_valid) << (bit % 64);
        }
    };
    let transfer = |block: &Block, valid: &mut Vec<u64>| {
        for id in block.nodes.clone() {
            let instruction = body.nodes[id].value;
            if let Some(call) = body.call(id) {
                let cleared = frame.cleared(call).unwrap_or_default();
                cleared.take_while(|&word| frame.is_pinning(word)).for_each(|word| set(valid, word, true));
                if let Some(live) = frame.live(call) {
                    for (valid, &group) in valid.iter_mut().zip(&frame.groups) {
                        let live = live.as_bits().get(group).copied().unwrap_or(0);
                        let rule = "a slot that a safepoint lists must have been stored on every path, and listed since";
                        require(live & !*valid == 0, instruction, rule)?;
                        *valid = live;
                    }
                }
                if call.callee.returns_twice {
                    // By the second return, other values may have taken the slots.
                    let pins = frame.layout.pinning_slots as usize;
                    for (valid, group) in valid.iter_mut().zip(&frame.groups) {
                        *valid &= !u64::MAX.unbounded_shl(pins.saturating_sub(64 * group) as u32);
                    }
                }
            } else if let Some(mut access) = frame.access(id) {
                if access.stored.is_some() {
                    let is_reference = instruction.operand(0).is_reference();
                    access.words.for_each(|word| set(valid, word, is_reference || frame.is_pinning(word)));
                    continue;
                }
                let is_valid =
                    |word| frame.bit(word).is_some_and(|bit| valid[bit / 64] >> (bit % 64) & 1 != 0);
                let rule =
                    "a slot that is reloaded must have been stored, and listed at every safepoint since";
                require(access.words.all(|word| !frame.is_slot(word) || is_valid(word)), instruction, rule)?;
            }
        }
        Ok(false)
    };
    let meet = |known: &mut Vec<u64>, edge: &Vec<u64>| {
        known
            .iter_mut()
            .zip(edge)
            .fold(false, |any, (known, edge)| any | (std::mem::replace(known, *known & edge) != *known))
    };
    body.solve(vec![0; frame.groups.len()], transfer, meet)
}

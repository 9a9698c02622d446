//! Reaching definitions for one word of memory: which reads may see a given write.

use rustc_hash::{FxHashMap, FxHashSet};

use super::function_info::FunctionInfo;
use crate::ir::accesses::{Access, Effect};
use crate::llvm::{Block, Value, word_bytes};

/// A read of a word that was written earlier in the same function.
pub struct Read {
    pub at: Value,
    /// Whether a safepoint may lie in between.
    pub is_after_safepoint: bool,
}

/// The reads that may see what `writes` put in the word at `offset`, given all accesses of its memory.
pub fn reached(info: &FunctionInfo, accesses: &[Access], offset: Option<i64>, writes: &[Value]) -> Vec<Read> {
    let is_relevant = |access: &&Access| access.may_cover(offset) && access.at.function() == info.function;
    let accesses: Vec<&Access> = accesses.iter().filter(is_relevant).collect();
    let is_read = |access: &Access| {
        access.effect != Effect::Writes && access.bytes.is_none_or(|bytes| bytes >= word_bytes() as i64)
    };
    let mut reads = Vec::from_iter(
        accesses
            .iter()
            .filter(|access| is_read(access))
            .map(|access| Read { at: access.at, is_after_safepoint: false }),
    );
    let timeline = info.timeline();
    let epoch = timeline.after(writes[0]);
    if reads.is_empty() || accesses.iter().all(|access| timeline.before(access.at) == epoch) {
        return reads;
    }
    reads.clear();
    let by_instruction: FxHashMap<Value, &Access> =
        accesses.iter().map(|&access| (access.at, access)).collect();
    let touched: FxHashSet<Block> = accesses.iter().map(|access| access.at.block()).collect();
    let mut seen = FxHashSet::default();
    // Each entry is an instruction to continue from, and whether a safepoint has been passed.
    let mut pending = Vec::from_iter(writes.iter().map(|write| (write.first_point_of_use(), false)));
    'paths: while let Some((start, was_after_safepoint)) = pending.pop() {
        let (block, epoch) = (start.block(), timeline.before(start));
        let instructions = std::iter::successors(touched.contains(&block).then_some(start), |at| at.next());
        for access in instructions.filter_map(|at| by_instruction.get(&at)) {
            if is_read(access) {
                reads.push(Read {
                    at: access.at,
                    is_after_safepoint: was_after_safepoint || timeline.before(access.at) != epoch,
                });
            }
            // A callee may overwrite the word. If it only reads the word, that read was recorded above.
            let is_overwritten = match access.effect {
                Effect::Reads => false,
                Effect::Writes => access.covers(offset) == Some(true),
                Effect::Both => info.is_safepoint(access.at),
            };
            if is_overwritten {
                continue 'paths;
            }
        }
        let is_after_safepoint = was_after_safepoint || timeline.after(block.terminator()) != epoch;
        let unseen = block.terminator().successors().filter(|&next| seen.insert((next, is_after_safepoint)));
        pending.extend(unseen.filter_map(|next| Some((next.instructions().next()?, is_after_safepoint))));
    }
    reads
}

/// Groups items by a key, in the order in which the keys first appear.
pub fn grouped<Key: Copy + Eq + std::hash::Hash, Item>(
    items: impl IntoIterator<Item = (Key, Item)>,
) -> Vec<(Key, Vec<Item>)> {
    let (mut index, mut groups) = (FxHashMap::default(), Vec::<(Key, Vec<Item>)>::new());
    for (key, item) in items {
        let at = *index.entry(key).or_insert(groups.len());
        if at == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[at].1.push(item);
    }
    groups
}

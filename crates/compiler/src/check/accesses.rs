//! Who reads and writes the memory behind a pointer, and which reads a write reaches.

use rootward_map::abi::WORD;
use rustc_hash::{FxHashMap, FxHashSet};

use super::subject::Subject;
use crate::ir::calls;
use crate::ir::place::{self, Place};
use crate::llvm::{Block, Module, Value, op};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Writes,
    /// The pointer goes to a call, or is swapped through.
    Both,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub at: Value,
    pub effect: Effect,
    /// From the root, in bytes, where known.
    pub offset: Option<i64>,
    pub bytes: Option<i64>,
}

impl Access {
    /// Whether it surely has the word at `offset`, or `None` if that is not known.
    pub fn covers(&self, offset: Option<i64>) -> Option<bool> {
        let distance = offset?.wrapping_sub(self.offset?);
        if distance < 0 { Some(false) } else { Some(distance < self.bytes?) }
    }

    pub fn may_cover(&self, offset: Option<i64>) -> bool {
        self.covers(offset) != Some(false)
    }
}

/// Each instruction that uses `root`, or an offset or cast of it, with the pointer it uses.
pub fn users(root: Value) -> impl Iterator<Item = (Value, Value)> {
    let mut pending = vec![(root, root.users())];
    std::iter::from_fn(move || {
        loop {
            let (pointer, users) = pending.last_mut()?;
            let Some(user) = users.next() else {
                pending.pop();
                continue;
            };
            let is_step = matches!(user.opcode(), Some(op::Gep | op::AddrSpaceCast | op::BitCast))
                || user.calls("llvm.threadlocal.address")
                || user.calls("llvm.ptrmask");
            if is_step && user.operand(0) == *pointer && user != root {
                pending.push((user, user.users()));
            } else if user.is_instruction() {
                return Some((user, *pointer));
            }
        }
    })
}

pub fn of(module: &Module, root: Value) -> impl Iterator<Item = Access> {
    users(root).filter_map(move |(at, pointer)| {
        let size = |value: Value| module.size_of(value.ty()).map(|bytes| bytes as i64);
        let (effect, bytes) = match place::written(at) {
            Some((address, _)) if address != pointer => return None,
            Some((_, value)) => (if at.is(op::Store) { Effect::Writes } else { Effect::Both }, size(value)),
            None if at.is(op::Load) => (Effect::Reads, size(at)),
            None if calls::is_copy(at) || at.calls("llvm.memset") => (
                if at.operand(0) == pointer { Effect::Writes } else { Effect::Reads },
                at.operand(2).integer(),
            ),
            None if at.calls("llvm.lifetime") => (Effect::Writes, Some(i64::MAX)),
            None if at.is_call() && !at.calls("llvm.") => (Effect::Both, None),
            None => return None,
        };
        let place = Place::of(module, pointer);
        Some(Access { at, effect, offset: place.offset.filter(|_| place.root == root), bytes })
    })
}

/// Whether memory is read or written through a pointer.
pub fn is_dereferenced(pointer: Value) -> bool {
    users(pointer).any(|(user, pointer)| {
        user.is(op::Load)
            || calls::is_copy(user)
            || place::written(user).is_some_and(|written| written.0 == pointer)
    })
}

/// A read of a word that was written earlier in the same function.
pub struct Read {
    pub at: Value,
    /// Whether a safepoint may lie in between.
    pub is_late: bool,
}

/// The reads that may see what `writes` put in the word at `offset`, given all accesses of its memory.
pub fn reached(subject: &Subject, accesses: &[Access], offset: Option<i64>, writes: &[Value]) -> Vec<Read> {
    let is_relevant = |access: &&Access| access.may_cover(offset) && access.at.function() == subject.function;
    let accesses: Vec<&Access> = accesses.iter().filter(is_relevant).collect();
    let is_read = |access: &Access| {
        access.effect != Effect::Writes && access.bytes.is_none_or(|bytes| bytes >= WORD as i64)
    };
    let mut reads = Vec::from_iter(
        accesses.iter().filter(|access| is_read(access)).map(|access| Read { at: access.at, is_late: false }),
    );
    let timeline = subject.timeline();
    let epoch = timeline.after(writes[0]);
    if reads.is_empty() || accesses.iter().all(|access| timeline.before(access.at) == epoch) {
        return reads;
    }
    reads.clear();
    let by_instruction: FxHashMap<Value, &Access> =
        accesses.iter().map(|&access| (access.at, access)).collect();
    let touched: FxHashSet<Block> = accesses.iter().map(|access| access.at.block()).collect();
    let mut seen = FxHashSet::default();
    // Each is an instruction to go on from, and whether a safepoint has been passed.
    let mut pending = Vec::from_iter(writes.iter().map(|write| (write.first_point_of_use(), false)));
    'paths: while let Some((start, was_late)) = pending.pop() {
        let (block, epoch) = (start.block(), timeline.before(start));
        let instructions = std::iter::successors(touched.contains(&block).then_some(start), |at| at.next());
        for access in instructions.filter_map(|at| by_instruction.get(&at)) {
            if is_read(access) {
                reads.push(Read { at: access.at, is_late: was_late || timeline.before(access.at) != epoch });
            }
            // A callee may have written it. If it only read it, that has just been noted.
            let is_overwritten = match access.effect {
                Effect::Reads => false,
                Effect::Writes => access.covers(offset) == Some(true),
                Effect::Both => subject.is_safepoint(access.at),
            };
            if is_overwritten {
                continue 'paths;
            }
        }
        let is_late = was_late || timeline.after(block.terminator()) != epoch;
        let unseen = block.terminator().successors().filter(|&next| seen.insert((next, is_late)));
        pending.extend(unseen.filter_map(|next| Some((next.instructions().next()?, is_late))));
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

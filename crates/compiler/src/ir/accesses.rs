//! Finds the instructions that read and write the memory behind a pointer.

use super::{calls, place};
use crate::llvm::{Module, Value, op};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Writes,
    /// The pointer is passed to a call, or used by an atomic operation.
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
    /// Whether the access includes the word at `offset`, or `None` if that is not known.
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
    walk(root, (), |(), _| ()).map(|(user, pointer, ())| (user, pointer))
}

/// Like [`users`], but also carries a value, which `step` updates at each offset or cast.
fn walk<T: Copy>(
    root: Value,
    start: T,
    step: impl Fn(T, Value) -> T,
) -> impl Iterator<Item = (Value, Value, T)> {
    let mut pending = vec![(root, start, root.users())];
    std::iter::from_fn(move || {
        loop {
            let &mut (pointer, known, ref mut users) = pending.last_mut()?;
            let Some(user) = users.next() else {
                pending.pop();
                continue;
            };
            let is_step = matches!(user.opcode(), Some(op::Gep | op::AddrSpaceCast | op::BitCast))
                || user.calls("llvm.threadlocal.address")
                || user.calls("llvm.ptrmask");
            if is_step && user.operand(0) == pointer && user != root {
                pending.push((user, step(known, user), user.users()));
            } else if user.is_instruction() {
                return Some((user, pointer, known));
            }
        }
    })
}

pub fn of(module: &Module, root: Value) -> impl Iterator<Item = Access> {
    let step = move |offset: Option<i64>, next: Value| match next.is(op::Gep) {
        true => Some(offset?.wrapping_add(place::gep_offset(module, next)?)),
        false => offset.filter(|_| !next.calls("llvm.ptrmask")),
    };
    walk(root, Some(0), step).filter_map(move |(at, pointer, offset)| {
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
        Some(Access { at, effect, offset, bytes })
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

//! Removes the retains and releases of words that are known to refer to no object.
//!
//! - Needs: the optimizer has run, so that constants are propagated and tests of tags have their usual form.
//! - Ensures: a constant is not counted, nor a word that was just given, or found to have, an immediate's tag.
//!
//! ```diff
//!  br i1 %tag_of_x_is_zero, label %number, label %other
//! number:
//! -call void @rootward_release(ptr addrspace(1) %x)
//! ```

use rootward_map::Tags;
use rootward_map::abi::counted::PAGE_SHIFT;

use super::runtime::Count;
use crate::llvm::{EQ, NE, Opcode, Value, op};

/// How many branches above a call are looked at, and how many parts of each one's condition.
const MAX_BRANCHES: usize = 6;
const MAX_PARTS: usize = 6;

pub fn skip(tags: &Tags, function: Value) {
    for call in function.instructions() {
        if matches!(Count::of(call), Some(Count::Retain | Count::Release))
            && (is_immediate(tags, call.operand(0)) || is_found_immediate(tags, call) || follows_exit(call))
        {
            call.erase();
        }
    }
}

/// Whether a call counts the result of a call that never returns.
fn follows_exit(call: Value) -> bool {
    let is_last = call.next().is_some_and(|next| next.is(Opcode::LLVMUnreachable));
    is_last && call.previous() == Some(call.operand(0)) && call.operand(0).is_call()
}

fn is_immediate(tags: &Tags, word: Value) -> bool {
    let is_other_tag = |tag| tags.is_declared() && tags.address(tag).is_none();
    is_constant_outside(tags, word)
        || word.is(op::Select) && word.operands().skip(1).all(|choice| is_constant_outside(tags, choice))
        || word.is(op::IntToPtr) && made_tag(tags.mask(), word.operand(0)).is_some_and(is_other_tag)
}

/// Whether a word is a constant that cannot be an object's address, which a JIT might know.
fn is_constant_outside(tags: &Tags, word: Value) -> bool {
    let is_outside =
        |number: i64| tags.address(number as u64).is_none_or(|address| (address as i64) < 1 << PAGE_SHIFT);
    word.is_constant() && (!word.is(op::IntToPtr) || word.operand(0).integer().is_none_or(is_outside))
}

/// The bits of `mask` in an integer that was shifted or masked to make room for a constant tag.
fn made_tag(mask: u64, mut bits: Value) -> Option<u64> {
    let constant = |of: Value| of.operand(1).integer().map(|number| number as u64);
    let mut tag = 0;
    if bits.is(op::Or) {
        (tag, bits) = (constant(bits)? & mask, bits.operand(0));
    }
    let unknown = match bits.opcode()? {
        op::Shl => u64::MAX.checked_shl(constant(bits)?.try_into().ok()?)?,
        op::And => constant(bits)?,
        _ => return None,
    };
    (unknown & mask == 0).then_some(tag)
}

/// Whether the only way to a call is through a test that its argument passes as an immediate.
fn is_found_immediate(tags: &Tags, call: Value) -> bool {
    let blocks = std::iter::successors(Some(call.block()), |block| block.only_predecessor());
    blocks.take(MAX_BRANCHES).any(|block| {
        let branch = block.only_predecessor().map(|from| from.terminator());
        branch.filter(|branch| branch.is(op::Br) && branch.operand_count() > 1).is_some_and(|branch| {
            shows_immediate(tags, branch.operand(0), branch.successor(0) == block, call.operand(0))
        })
    })
}

fn shows_immediate(tags: &Tags, condition: Value, holds: bool, word: Value) -> bool {
    let mut pending = vec![condition];
    for _ in 0..MAX_PARTS {
        let Some(test) = pending.pop() else { break };
        match test.opcode() {
            Some(op::And) if holds => pending.extend(test.operands()),
            Some(op::Or) if !holds => pending.extend(test.operands()),
            // The optimizer spells a short-circuit `and` or `or` so.
            Some(op::Select) if holds && test.operand(2).is_zero() => pending.extend(test.operands().take(2)),
            Some(op::Select) if !holds && test.operand(1).integer().is_some_and(|it| it != 0) => {
                pending.extend([test.operand(0), test.operand(2)]);
            }
            Some(op::ICmp) if test.predicate() == if holds { EQ } else { NE } => {
                let (left, right) = (test.operand(0), test.operand(1));
                let is_tag = left.is(op::And)
                    && left.operand(1).integer() == Some(tags.mask() as i64)
                    && left.operand(0).is(op::PtrToInt)
                    && left.operand(0).operand(0) == word;
                if left == word && is_constant_outside(tags, right)
                    || is_tag && right.integer().is_some_and(|tag| tags.address(tag as u64).is_none())
                {
                    return true;
                }
            }
            _ => {}
        }
    }
    false
}

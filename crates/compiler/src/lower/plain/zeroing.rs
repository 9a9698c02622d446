//! Drops the writes by which a program zeroes what `GC_malloc` has just zeroed.
//!
//! The optimizer could be told so, but would then also drop allocations that a program makes to bring on a collection.
//!
//! - Needs: allocations are still calls.
//! - Ensures: nothing; it only saves time.
//!
//! ```diff
//!  %object = call ptr @rootward_gc_malloc(i64 %bytes)
//! -call void @llvm.memset.p0.i64(ptr %object, i8 0, i64 %bytes, i1 false)
//! ```

use super::allocation;
use crate::ir::place::Place;
use crate::llvm::{Module, Value, op};

pub fn run(module: &Module, function: Value) {
    for block in function.blocks() {
        // The newest object, for as long as nothing else may have been written to it.
        let mut zeroed = None;
        for at in Vec::from_iter(block.instructions()) {
            let write = match at.opcode() {
                Some(op::Store) if !at.is_volatile() && !at.is_atomic_move() => {
                    Some((at.operand(1), at.operand(0)))
                }
                Some(op::Call) if at.calls("llvm.memset.p") && at.operand(3).is_zero() => {
                    Some((at.operand(0), at.operand(1)))
                }
                Some(op::Store | op::Call | op::AtomicRmw | op::CmpXchg) => None,
                _ => continue,
            };
            match write.filter(|(_, value)| value.is_zero()) {
                Some((address, _)) if Some(Place::of(module, address).root) == zeroed => at.erase(),
                Some(_) => {}
                None => zeroed = allocation::is_zeroed(at).then_some(at),
            }
        }
    }
}

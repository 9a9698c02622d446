//! Takes both addresses of a pointer difference at the same time.
//!
//! An optimizing front end hoists the cast of `start` out of a loop that computes `at - start`. If the
//! object moves in that loop, the difference is wrong.
//!
//! - Needs: every block is reachable.
//! - Ensures: no call comes between the two casts of a difference.
//!
//! ```diff
//!  %old = ptrtoint ptr addrspace(1) %start to i64
//!  call void @may_collect()
//!  %end = ptrtoint ptr addrspace(1) %at to i64
//! -%distance = sub i64 %end, %old
//! +%new = ptrtoint ptr addrspace(1) %start to i64
//! +%distance = sub i64 %end, %new
//! ```

use std::cell::LazyCell;

use crate::ir::addresses;
use crate::ir::timeline::Timeline;
use crate::llvm::{Builder, Module, Value, op};

pub fn run(module: &Module, function: Value) {
    let timeline = LazyCell::new(|| Timeline::new(function, |call| call.is_call() && !call.calls("llvm.")));
    let mut differences = function.instructions();
    differences.retain(|&difference| {
        addresses::subtracted_casts(module, difference)
            .is_some_and(|[one, other]| timeline.before(one) != timeline.before(other))
    });
    for difference in differences {
        let builder = Builder::before(module, difference);
        for (index, cast) in addresses::subtracted_casts(module, difference).into_iter().flatten().enumerate()
        {
            let (old, fresh) = (difference.operand(index), builder.copy(cast));
            let new = if old == cast { fresh } else { builder.binary(op::Add, fresh, old.operand(1)) };
            difference.set_operand(index, new);
        }
    }
}

//! Takes both addresses of a pointer difference at the same time.
//!
//! An optimizing front end hoists the cast of `start` out of a loop that computes `at - start`.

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

//! Statements, a file for each group of [`crate::Options`].
//!
//! A statement has one entry and one normal exit, so what is defined before it may be used after it.
//! Most put a reference in an awkward place, let objects move, and then use the reference.

mod basic;
mod calls;
mod control;
mod memory;
mod values;

use crate::Tags;
use crate::builder::Builder;

/// A statement and its weight.
type Choice = (fn(&mut Builder), usize);

impl Builder<'_> {
    pub fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        let options = self.options;
        let groups = [
            (true, basic::STATEMENTS),
            (true, control::STATEMENTS),
            (options.values, values::STATEMENTS),
            (options.memory, memory::STATEMENTS),
            (options.calls, calls::STATEMENTS),
            (options.calls && options.tags == Tags::None, calls::UNTAGGED),
            (options.exceptions, control::EXCEPTIONS),
            (options.setjmp, control::SETJMP),
            (options.tags != Tags::None, basic::TAGGED),
        ];
        let choices: Vec<_> = (groups.into_iter().filter(|(enabled, _)| *enabled))
            .flat_map(|(_, group)| group)
            .flat_map(|&(statement, weight)| std::iter::repeat_n(statement, weight))
            .collect();
        self.random.pick(&choices)(self);
    }

    fn statements(&mut self, most: usize) {
        for _ in 0..self.random.within(0..=most) {
            if self.budget > 0 {
                self.statement();
            }
        }
    }

    /// A call that may collect, and never throws.
    fn safepoint(&mut self) {
        match self.random.below(4) {
            0 => self.call("void", "@rootward_collect()"),
            1 => self.call("REF", "@rootward_alloc_bytes(i64 24)"),
            _ => self.call("void", "@churn()"),
        };
    }

    /// Anything at all, with at least one chance to collect.
    fn disturb(&mut self) {
        self.statements(1);
        self.safepoint();
    }
}

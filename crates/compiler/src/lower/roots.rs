//! Gives each reference that is live over a safepoint a slot in the frame.
//!
//! - Needs: control flow and the set of safepoints are final, and the function is in the form that [`Graph`]
//!   requires.
//! - Ensures: each root is in its slot at every safepoint that it is live over, and no use reads an address
//!   from before a safepoint. A derived pointer is rematerialized from its base.
//!
//! ```diff
//!  %field = getelementptr i8, ptr addrspace(1) %a, i64 8
//! +store ptr addrspace(1) %a, ptr %roots
//!  call void @may_collect()
//! -%x = load i64, ptr addrspace(1) %field
//! +%a.reloaded = load ptr addrspace(1), ptr %roots
//! +%field.remat = getelementptr i8, ptr addrspace(1) %a.reloaded, i64 8
//! +%x = load i64, ptr addrspace(1) %field.remat
//! ```

use rootward_analysis::{Carry, Safepoint, Slots};
use rootward_inspect::explain::Function as Explanation;
use rustc_hash::FxHashSet;

use super::frame::Frame;
use super::sites::{self, Sites};
use super::{explain, reloads};
use crate::diagnostic::Fallible;
use crate::fast_paths::poll;
use crate::ir::calls::{self, Calls};
use crate::ir::graph::Graph;
use crate::llvm::Value;
use crate::transform::rooted::Rooted;
use crate::unit::Unit;

/// What earlier passes have found out about a function.
pub struct Roots<'a> {
    pub unit: &'a Unit,
    pub calls: &'a Calls,
    /// The tagged words that count as bases.
    pub bases: &'a FxHashSet<Value>,
    /// The calls on the slow paths of allocations.
    pub slow_paths: &'a FxHashSet<Value>,
    /// Whether the end of the block is cheapest to address, so that the busiest slots should go there.
    pub slots_last: bool,
}

impl Roots<'_> {
    /// Returns the safepoints with their live slots.
    pub fn place(&self, frame: &mut Frame, explanations: Option<&mut Vec<Explanation>>) -> Fallible<Sites> {
        let graph = Graph::new(frame.function, self.bases, |call| self.safepoint(call));
        let mut rooted = Rooted::new(&self.unit.module, graph, Carry::Bases);
        rooted.cuts_chains = true;
        let mut slots = Slots::new(&rooted.roots);
        if self.slots_last {
            slots.reverse(&rooted.roots);
        }
        frame.add_slots(&slots);
        if let Some(explanations) = explanations {
            explanations.push(explain::function(frame.function, &rooted, &slots, self.calls));
        }
        let sites = sites::find(&rooted, &slots, frame, self.calls);
        reloads::run(self.unit, &mut rooted, &slots, frame)?;
        Ok(sites)
    }

    fn safepoint(&self, call: Value) -> Option<Safepoint> {
        match () {
            () if calls::returns_twice(call) => Some(Safepoint::Reentry),
            () if !sites::is_safepoint(self.calls, call) => None,
            // Unoptimized code keeps its variables in their slots, where a debugger finds them.
            () if self.unit.options.level == 0 || call.is_terminator() => Some(Safepoint::Hot),
            () if self.slow_paths.contains(&call) || poll::is_poll(call) => Some(Safepoint::Cold),
            () => Some(Safepoint::Hot),
        }
    }
}

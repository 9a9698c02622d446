//! Decides which allocations get an inline fast path. Objects of constant size with no safepoint between
//! them share one limit check.
//!
//! - Needs: barriers are placed, as they need to see the allocation calls.
//! - Ensures: an allocation in the plan is a safepoint only on its slow path.
//!
//! ```diff
//! -%object = call ptr addrspace(1) @rootward_alloc(i64 8, i64 0)
//! +%end = getelementptr i8, ptr %cursor, i64 16
//! +%is_full = icmp ugt ptr %end, %limit
//! +br i1 %is_full, label %refill, label %bump
//! +...
//! +store i64 HEADER, ptr %start
//! ```

use rustc_hash::FxHashSet;

use crate::fast_paths::allocation::{self, MAX_GROUP_BYTES, Object};
use crate::fast_paths::{MAX_PER_BLOCK, hooks};
use crate::ir::calls::{self, Allocation, Calls};
use crate::ir::timeline::Timeline;
use crate::llvm::{Tail, Value, op};
use crate::transform::edges;
use crate::unit::Unit;

#[derive(Default)]
pub struct Plan {
    groups: Vec<Vec<Object>>,
    /// The allocations that keep their call as the slow path: invokes, and arrays of dynamic length.
    others: Vec<(Value, Allocation)>,
    /// The allocations for which the user's collector has a hook, with that hook.
    hooked: Vec<(Value, Value)>,
    /// The calls of `groups`, and those of `hooked` that have a small constant size. Their objects are young.
    young: FxHashSet<Value>,
    timeline: Option<Timeline>,
}

impl Plan {
    pub fn new(unit: &Unit, calls: &Calls, function: Value) -> Self {
        let mut plan = Self::default();
        for block in function.blocks() {
            let (mut bytes_left, groups, others) = (0, plan.groups.len(), plan.others.len());
            for call in
                block.instructions().filter(|&call| calls.may_collect(call) || calls::returns_twice(call))
            {
                match inlinable(call).map(|allocation| (allocation, Object::of(call, allocation))) {
                    Some((_, Some(object))) if call.is(op::Call) => {
                        if object.bytes > bytes_left || unit.options.level == 0 {
                            plan.groups.push(Vec::new());
                            bytes_left = MAX_GROUP_BYTES;
                        }
                        bytes_left -= object.bytes;
                        plan.groups.last_mut().into_iter().for_each(|group| group.push(object));
                        continue;
                    }
                    Some((allocation, Some(_))) => plan.others.push((call, allocation)),
                    Some((array, None)) if allocation::has_dynamic_length(array) => {
                        plan.others.push((call, array))
                    }
                    _ => {}
                }
                bytes_left = 0;
            }
            if plan.groups.len() - groups + plan.others.len() - others > MAX_PER_BLOCK {
                plan.groups.truncate(groups);
                plan.others.truncate(others);
            }
        }
        plan.young = plan.groups.iter().flatten().map(|object| object.call).collect();
        if !plan.groups.is_empty() {
            let merged: FxHashSet<Value> =
                plan.groups.iter().flat_map(|group| &group[1..]).map(|object| object.call).collect();
            let is_safepoint =
                |call| calls.may_collect(call) && !merged.contains(&call) || calls::returns_twice(call);
            plan.timeline = Some(Timeline::new(function, is_safepoint));
        }
        plan
    }

    /// The plan for the user's collector.
    pub fn with_hooks(unit: &Unit, calls: &Calls, function: Value) -> Self {
        let mut plan = Self::default();
        for block in function.blocks() {
            let hooked =
                |call| Some((call, inlinable(call).and_then(|_| hooks::for_allocation(unit, call))?));
            let hooked = Vec::from_iter(
                block.instructions().filter(|&call| calls.may_collect(call)).filter_map(hooked),
            );
            if hooked.len() <= MAX_PER_BLOCK {
                plan.hooked.extend(hooked);
            }
        }
        let is_small = |&call: &Value| {
            call.is(op::Call) && inlinable(call).and_then(|it| Object::of(call, it)).is_some()
        };
        plan.young = plan.hooked.iter().map(|hooked| hooked.0).filter(is_small).collect();
        let is_safepoint = |call| calls.may_collect(call) || calls::returns_twice(call);
        plan.timeline = (!plan.young.is_empty()).then(|| Timeline::new(function, is_safepoint));
        plan
    }

    /// Whether `object` is a new object, with no safepoint between its allocation and `user`.
    pub fn is_young_at(&self, object: Value, user: Value) -> bool {
        self.young.contains(&object)
            && self.timeline.as_ref().is_some_and(|timeline| timeline.before(user) == timeline.after(object))
    }

    /// Emits the fast paths, and returns the calls on the slow paths.
    pub fn inline(self, unit: &Unit, function: Value) -> FxHashSet<Value> {
        let kept =
            Vec::from_iter(self.others.iter().map(|other| other.0).chain(self.hooked.iter().map(|it| it.0)));
        edges::isolate_returns(&unit.module, &kept);
        let refills = Vec::from_iter(self.groups.iter().map(|group| allocation::inline_group(unit, group)));
        self.others.iter().for_each(|&(call, what)| allocation::inline_with_fallback(unit, call, what));
        self.hooked.iter().for_each(|&(call, hook)| allocation::inline_hook(unit, call, hook));
        edges::isolate_reference_edges(&unit.module, function);
        refills.into_iter().chain(kept).collect()
    }
}

fn inlinable(call: Value) -> Option<Allocation> {
    Allocation::of(call).filter(|_| call.tail() != Tail::Must && calls::deopt_state(call).is_none())
}

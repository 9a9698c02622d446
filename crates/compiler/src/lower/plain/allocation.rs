//! Decides which allocations get an inline fast path: Boehm's two usual ones, and Rootward's of constant size.
//!
//! - Needs: barriers are placed, as they need to see the allocation calls.
//! - Ensures: an allocation in the plan is a safepoint only on its slow path.
//!
//! ```diff
//! -%object = call ptr @rootward_gc_malloc(i64 16)
//! +; take the head of the free list of 32-byte cells, or if there is none:
//! +%slow = call ptr @rootward_gc_malloc(i64 16)
//! ```

use rootward_map::abi::cells;
use rootward_map::abi::header::{KIND_BYTES, KIND_REFS};
use rootward_map::abi::symbol::BOEHM_PREFIX;
use rustc_hash::FxHashSet;

use crate::fast_paths::MAX_PER_BLOCK;
use crate::fast_paths::allocation::{self, Object};
use crate::ir::calls::{self, Allocation, Calls};
use crate::ir::timeline::Timeline;
use crate::llvm::{Kind, Tail, Value};
use crate::transform::edges;
use crate::unit::Unit;

#[derive(Clone, Copy)]
enum Request {
    /// Boehm's, with the kind of its header.
    Cell(u64),
    Typed(Allocation),
}

pub struct Plan {
    inlined: Vec<(Value, Request)>,
    /// Only if some object is small.
    timeline: Option<Timeline>,
}

fn request(call: Value) -> Option<Request> {
    let callee = call.called_function().filter(|callee| callee.is_declaration())?;
    let is_sized = call.arguments().next().is_some_and(|size| size.ty().kind() == Kind::Integer(64));
    if !is_sized || !matches!(call.ty().kind(), Kind::Pointer | Kind::Reference) {
        return None;
    }
    match callee.name().strip_prefix(BOEHM_PREFIX) {
        Some("malloc") => Some(Request::Cell(KIND_REFS)),
        Some("malloc_atomic") => Some(Request::Cell(KIND_BYTES)),
        _ => Allocation::of_any_type(call).map(Request::Typed),
    }
}

/// Whether a value is a new object whose words are never read by the collector.
pub fn is_atomic(value: Value) -> bool {
    matches!(request(value), Some(Request::Cell(KIND_BYTES) | Request::Typed(Allocation::Bytes { .. })))
}

/// Whether a value is a new object from `GC_malloc`.
pub fn is_zeroed(value: Value) -> bool {
    matches!(request(value), Some(Request::Cell(KIND_REFS)))
}

/// Whether a value is a new object that comes from a free list or an allocation buffer, on the slow path too.
fn is_small(value: Value) -> bool {
    match request(value) {
        Some(Request::Cell(_)) => {
            value.operand(0).integer().is_some_and(|bytes| bytes as u64 <= cells::MAX_BYTES)
        }
        Some(Request::Typed(allocation)) => Object::of(value, allocation).is_some(),
        None => false,
    }
}

impl Plan {
    pub fn new(unit: &Unit, calls: &Calls, function: Value) -> Self {
        let is_inlinable = |&(call, request): &(Value, Request)| {
            let may_fit = match request {
                Request::Cell(_) => !call.operand(0).is_constant(),
                Request::Typed(allocation) => allocation::has_dynamic_length(allocation),
            };
            call.tail() != Tail::Must && unit.options.level > 0 && (may_fit || is_small(call))
        };
        let mut inlined = Vec::new();
        for block in function.blocks() {
            let requests = block.instructions().filter_map(|call| Some((call, request(call)?)));
            let requests = Vec::from_iter(requests.filter(is_inlinable));
            inlined.extend(requests.iter().filter(|_| requests.len() <= MAX_PER_BLOCK));
        }
        let is_safepoint = |call| calls.may_collect(call) || calls::returns_twice(call);
        let has_small = inlined.iter().any(|&(call, _)| is_small(call));
        Self { inlined, timeline: has_small.then(|| Timeline::new(function, is_safepoint)) }
    }

    /// Whether `object` is a new object, with no safepoint between its allocation and `user`.
    pub fn is_young_at(&self, object: Value, user: Value) -> bool {
        is_small(object)
            && self.timeline.as_ref().is_some_and(|timeline| timeline.before(user) == timeline.after(object))
    }

    /// Emits the fast paths, and returns the calls on the slow paths.
    pub fn inline(self, unit: &Unit) -> FxHashSet<Value> {
        let slow_paths = Vec::from_iter(self.inlined.iter().map(|inlined| inlined.0));
        edges::isolate_returns(&unit.module, &slow_paths);
        for (call, request) in self.inlined {
            match request {
                Request::Cell(kind) => allocation::inline_cell(unit, call, kind),
                Request::Typed(what) => allocation::inline_with_fallback(unit, call, what),
            }
        }
        slow_paths.into_iter().collect()
    }
}

/// Whether a call has a fast path to get, and so should not become a jump.
pub fn is_request(call: Value) -> bool {
    request(call).is_some()
}

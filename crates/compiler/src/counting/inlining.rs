//! Gives retains, releases and allocations their fast paths.
//!
//! A fast path takes some ten times the bytes of a call. So a module has a budget for inlining them, which
//! goes first to its smallest loops. The other calls share a copy of each fast path, in a function of the
//! module. That still knows the tags, sizes and masks, which the runtime would have to look up.
//!
//! - Needs: the optimizer has run, so it spends no time on them.
//! - Ensures: only rare kinds of call go straight to the runtime.
//!
//! ```diff
//! +; in a loop: if %x is the start of a payload and has a count, add one to it. Otherwise:
//! -call void @rootward_retain(ptr addrspace(1) %x)
//! +call void @rootward.retain.slow(ptr addrspace(1) %x)
//! -%new = call ptr addrspace(1) @rootward_alloc_refs(i64 2)
//! +%new = call ptr addrspace(1) @rootward.alloc_refs()
//! ```

use rustc_hash::FxHashMap;

use super::heat::Heat;
use super::runtime::Count;
use crate::fast_paths::MAX_PER_BLOCK;
use crate::fast_paths::counted::cells::Cell;
use crate::fast_paths::counted::{counts, forward};
use crate::llvm::{Block, Builder, Call, Odds, Position, Value};
use crate::transform::tags;
use crate::unit::Unit;

/// Any module may inline this many, and a larger one as many as it has instructions in these units.
const MIN_BUDGET: usize = 16;
const INSTRUCTIONS_PER_SITE: usize = 400;
/// A shared copy is made for one hot call, or for this many others that are not cold.
const MIN_WARM_CALLS: usize = 3;
/// A release that keeps more fields than this is left to the runtime's loop.
const MAX_KEPT_FIELDS: u32 = 3;

pub fn run(unit: &Unit, heat: &FxHashMap<Block, Heat>, functions: &[Value]) {
    let sites_of = |function: &Value| {
        let calls = function.instructions().into_iter().filter(|&at| has_fast_path(at));
        Vec::from_iter(calls.map(|call| (call, heat[&call.block()])))
    };
    let mut groups = Vec::from_iter(functions.iter().map(sites_of));
    groups.sort_by_cached_key(|sites| sites.iter().filter(|site| site.1 == Heat::Hot).count());
    let instructions: usize = functions.iter().map(|function| function.instructions().len()).sum();
    let mut budget = MIN_BUDGET.max(instructions / INSTRUCTIONS_PER_SITE);

    let (mut kinds, mut index) = (Vec::<Vec<(Value, Heat)>>::new(), FxHashMap::default());
    for sites in groups {
        let mut room = budget.min(MAX_PER_BLOCK);
        for (call, heat) in sites {
            if heat == Heat::Hot && room > 0 && !call.function().has_attribute("optsize") {
                inline(unit, call);
                (budget, room) = (budget - 1, room - 1);
                continue;
            }
            let kind =
                (call.callee(), call.call_type(), Vec::from_iter(call.arguments().skip(variables(call))));
            let at = *index.entry(kind).or_insert(kinds.len());
            kinds.resize_with(kinds.len().max(at + 1), Vec::new);
            kinds[at].push((call, heat));
        }
    }
    for sites in kinds {
        let warm = sites.iter().filter(|site| site.1 != Heat::Cold).count();
        if warm >= MIN_WARM_CALLS || sites.iter().any(|site| site.1 == Heat::Hot) {
            share(unit, sites.into_iter().map(|site| site.0).collect());
        }
    }
}

fn has_fast_path(call: Value) -> bool {
    match Count::of(call) {
        Some(Count::ReleaseKeeping(kept)) => kept.mask.count_ones() <= MAX_KEPT_FIELDS,
        Some(_) => true,
        None => Cell::of(call).is_some(),
    }
}

/// How many of a call's first arguments may vary. The others are constants.
fn variables(call: Value) -> usize {
    Count::of(call).is_some().into()
}

/// Sends calls that differ only in their variable argument to one function, which has their fast path.
fn share(unit: &Unit, calls: Vec<Value>) {
    let (module, first) = (&unit.module, calls[0]);
    let variables = variables(first);
    let ty = first.ty().function(&first.call_type().parameters()[..variables]);
    let shared = module.add_function(&first.callee().name().replacen('_', ".", 1), ty);
    let arguments = Vec::from_iter(shared.parameters().into_iter().chain(first.arguments().skip(variables)));
    inline(unit, forward(module, shared, first.callee(), &arguments));
    for call in calls {
        let mut new = Call::of(call);
        (new.ty, new.callee) = (ty, shared);
        new.arguments.truncate(variables);
        new.replace(module, call).remove_attributes(Position::Function, &["allocsize"]);
    }
}

fn inline(unit: &Unit, call: Value) {
    match Count::of(call) {
        Some(Count::Retain) => counts::inline_retain(unit, skip_immediates(unit, call)),
        Some(Count::Release) => counts::inline_release(unit, skip_immediates(unit, call)),
        Some(Count::ReleaseKeeping(kept)) => {
            counts::inline_release_keeping(unit, call, kept)
                .into_iter()
                .for_each(|retain| inline(unit, retain));
        }
        None => Cell::of(call).into_iter().for_each(|cell| cell.inline(unit, call)),
    }
}

/// Makes a call depend on its argument's tag, and returns the new call.
fn skip_immediates(unit: &Unit, call: Value) -> Value {
    if !unit.tags.is_declared() {
        return call;
    }
    let builder = Builder::before(&unit.module, call);
    let is_reference = tags::is_reference(&builder, &unit.tags, builder.bits(call.operand(0)));
    builder.only_if(call, is_reference, Odds::Likely);
    let guarded = builder.copy(call);
    call.erase();
    guarded
}

//! Inserts the retains and releases of SSA values, as the ownership analysis plans them.
//!
//! - Needs: the function is normalized, and each edge of an invoke that carries a reference has its own
//!   block.
//! - Ensures: each object is alive at its uses, and each count is released on every path, including those of
//!   exceptions.
//!
//! ```diff
//!  %field = load ptr addrspace(1), ptr addrspace(1) %a
//! +call void @rootward_retain(ptr addrspace(1) %field)
//!  call void @may_free(ptr addrspace(1) %field)
//! +call void @rootward_release(ptr addrspace(1) %field)
//! ```

use rootward_analysis::checker::check_ownership;
use rootward_analysis::ownership::{Ownership, Step};
use rootward_analysis::{self as analysis, Carry, IndexVec, Op};
use rustc_hash::FxHashMap;

use super::effects::Effects;
use super::frame::Frame;
use super::runtime::{release, retain};
use super::stores::{self, Stores};
use super::{roles, tail_calls, unwinding};
use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::llvm::{Block, Builder, Type, Value, op};
use crate::transform::landing_pads;
use crate::transform::rooted::Rooted;
use crate::unit::Unit;

/// An edge's source, and its steps.
type Edge<'a> = (analysis::Block, &'a [Step]);

pub fn count(
    unit: &Unit,
    effects: &Effects,
    frame: &mut Frame,
    stores: &Stores,
    function: Value,
) -> Fallible {
    let module = &unit.module;
    let (graph, mut roles) = roles::assign(unit, effects, frame, stores, function);
    let mut rooted = Rooted::new(module, graph, Carry::Counts);
    rooted.finish(&mut |rooted, root, _| rooted.values[root]);
    roles.resize(rooted.values.len(), Default::default());
    let plan = Ownership::new(&rooted.roots, &roles);

    place_at_nodes(&rooted, &plan, frame)?;
    check_ownership(&rooted.roots, &roles, &plan)
        .map_err(|fault| Diagnostic::broken_rule(fault.violation.rule()).at(rooted.values[fault.node]))?;
    let detours = place_on_edges(&rooted, &plan);
    let cleanups = unwinding::build_cleanups(&rooted, &plan, frame.holds_references());
    rooted.resolve_base_queries();
    detours.into_iter().for_each(|(block, detours)| block.add_detours(module, &detours));
    cleanups.into_iter().for_each(|(call, pad)| landing_pads::redirect(module, call, pad));
    Ok(())
}

fn place_at_nodes(rooted: &Rooted, plan: &Ownership, frame: &mut Frame) -> Fallible {
    let module = rooted.module;
    for (node, &value) in rooted.values.iter_enumerated() {
        for &step in &plan.before[node] {
            let builder = Builder::before(module, value);
            if let Step::Save(base) = step {
                let base = rooted.values[base];
                let store = builder.store(base, frame.add_slot(module, base.ty()));
                stores::release_overwritten(module, store.volatile(true));
            }
            place(rooted, &builder, &[step]);
        }
        if plan.after[node].is_empty() {
            continue;
        }
        if tail_calls::is_jump(value) {
            return refuse(
                value,
                "a tail call passes a raw address or a variadic reference, and nothing is left to keep the object alive",
                "pass the reference itself in a call that is not variadic, or make this an ordinary call",
            );
        }
        debug_assert!(!value.is_terminator() || rooted.roots.function[node].op == Op::Source);
        place(rooted, &Builder::after(module, value), &plan.after[node]);
    }
    Ok(())
}

fn place(rooted: &Rooted, builder: &Builder, steps: &[Step]) {
    for &step in steps {
        match step {
            Step::Retain(node) => retain(builder, rooted.values[node]),
            Step::Release(node) => release(builder, rooted.values[node]),
            Step::Save(_) => {}
        }
    }
}

/// Returns the new blocks that edges still have to be sent through, grouped by target. Doing that rebuilds
/// phis, so it must wait until nothing needs the graph's values.
fn place_on_edges(rooted: &Rooted, plan: &Ownership) -> Vec<(Block, Vec<(Block, Block)>)> {
    let (module, function) = (rooted.module, &rooted.roots.function);
    let mut by_target: IndexVec<analysis::Block, Vec<Edge>> = function.block_table(Vec::new());
    plan.edges.iter().for_each(|(from, to, steps)| by_target[*to].push((*from, steps)));
    let mut detours = Vec::new();
    for (to, edges) in by_target.iter_enumerated().filter(|(_, edges)| !edges.is_empty()) {
        let target = rooted.blocks[to];
        let (mut own, mut fixed) = (Vec::new(), Vec::new());
        for &(from, steps) in edges {
            let jump = rooted.blocks[from].terminator();
            if function.predecessors(to).len() == 1 {
                place(rooted, &Builder::before(module, target.first_point()), steps);
            } else if function.successors(from).len() == 1 && !jump.is_call() {
                place(rooted, &Builder::before(module, jump), steps);
            } else if jump.is(op::IndirectBr) || jump.is(op::CallBr) || target.landing_pad().is_some() {
                fixed.push((from, steps));
            } else {
                let detour = target.add_before();
                place(rooted, &Builder::at_end(module, detour).located_like(jump), steps);
                own.push((jump.block(), detour));
            }
        }
        place_behind_phis(rooted, target, &fixed);
        detours.extend((!own.is_empty()).then_some((target, own)));
    }
    detours
}

/// Handles the edges that cannot be split. New phis bring the values to the target, which counts them. On an
/// edge with nothing to count, the phis get null.
fn place_behind_phis(rooted: &Rooted, target: Block, edges: &[Edge]) {
    let module = rooted.module;
    let builder = Builder::before(module, target.first_point());
    for retains in [true, false] {
        // Each column becomes a phi, and has at most one value for each edge.
        let mut columns: Vec<(Type, FxHashMap<Block, Value>)> = Vec::new();
        for &(from, steps) in edges {
            let from = rooted.blocks[from];
            for &step in steps {
                let ((Step::Retain(node), true) | (Step::Release(node), false)) = (step, retains) else {
                    continue;
                };
                let value = rooted.values[node];
                match columns.iter_mut().find(|(ty, values)| *ty == value.ty() && !values.contains_key(&from))
                {
                    Some((_, values)) => _ = values.insert(from, value),
                    None => columns.push((value.ty(), FxHashMap::from_iter([(from, value)]))),
                }
            }
        }
        for (ty, values) in columns {
            let phi = Builder::phi_at_top(module, target, ty);
            for from in target.predecessors().collect::<Vec<_>>() {
                phi.add_incoming(values.get(&from).copied().unwrap_or(ty.zero()), from);
            }
            if retains { retain(&builder, phi) } else { release(&builder, phi) }
        }
    }
}

//! Ownership plans for generated functions pass the checker, and it objects to each kind of wrong plan.

mod graphs;

use std::collections::BTreeSet;

use graphs::{add, generate, with_edges};
use rootward_analysis::checker::{Violation, check_ownership};
use rootward_analysis::ownership::{Effect, Ownership, Role, SourceKind, Step};
use rootward_analysis::{Carry, Function, IndexVec, Node, Op, Roots};

struct Case {
    roots: Roots,
    roles: IndexVec<Node, Role>,
    plan: Ownership,
}

impl Case {
    fn new(function: Function, mut roles: IndexVec<Node, Role>) -> Self {
        let roots = Roots::new(function, Carry::Counts);
        roles.resize(roots.function.nodes().len(), Role::default());
        Self { plan: Ownership::new(&roots, &roles), roots, roles }
    }

    /// A generated function with random roles, in which some blocks end in an invoke or a return.
    fn generated(seed: u64) -> Self {
        use Effect::{Frees, Leaves, Observes, Overwrites, Reenters};
        use SourceKind::{Borrowed, New, Owned, Trivial, Unowned};
        let (mut function, mut random) = (generate(seed), fastrand::Rng::with_seed(seed ^ 0x5eed));
        let mut roles = function.table(Role::default());
        // Where little is freed, references stay unowned over whole loops.
        let percent_with_effect = random.choice([5, 30, 70]).unwrap();
        for block in function.blocks() {
            for node in function.nodes_in(block).to_vec() {
                if !matches!(function[node].op, Op::Source | Op::Use) {
                    continue;
                }
                let mut effect = Effect::None;
                if random.u8(0..100) < percent_with_effect {
                    effect = random.choice([Observes, Overwrites, Frees, Frees, Reenters]).unwrap();
                }
                if function[node].op == Op::Use && function.nodes_in(block).last() == Some(&node) {
                    if function.successors(block).is_empty() {
                        effect = Leaves;
                    } else if matches!(effect, Observes | Frees) {
                        function.end_in_safepoint(block);
                    }
                }
                roles[node] = Role {
                    kind: random.choice([Trivial, Borrowed, Unowned, Unowned, Unowned, Owned, New]).unwrap(),
                    effect,
                    takes: random.usize(0..=function[node].operands.len()),
                    unwinds: matches!(effect, Observes | Frees) && random.bool(),
                };
            }
        }
        Self::new(function, roles)
    }

    /// What the checker says of the plan after `change`.
    fn verdict(&self, change: impl FnOnce(&mut Ownership)) -> Option<Violation> {
        let mut plan = self.plan.clone();
        change(&mut plan);
        check_ownership(&self.roots, &self.roles, &plan).err().map(|miscount| miscount.violation)
    }
}

fn step_lists(plan: &mut Ownership) -> Vec<&mut Vec<Step>> {
    let on_edges = plan.edges.iter_mut().map(|(.., steps)| steps);
    plan.before.iter_mut().chain(&mut plan.after).chain(on_edges).filter(|steps| !steps.is_empty()).collect()
}

/// In a loop that never ends, a count may stay held for ever, and no path shows the leak.
fn can_always_return(function: &Function) -> bool {
    let mut returns = function.block_table(false);
    let mut pending =
        Vec::from_iter(function.blocks().filter(|&block| function.successors(block).is_empty()));
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut returns[block], true) {
            pending.extend(function.predecessors(block));
        }
    }
    !returns.contains(&false)
}

#[test]
fn generated_plans_are_balanced() {
    let seeds = std::env::var("ROOTWARD_TEST_SEEDS").map_or(0, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds.max(10_000) {
        let Case { roots, roles, plan } = Case::generated(seed);
        assert_eq!(check_ownership(&roots, &roles, &plan), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_checker_objects_to_every_dropped_or_doubled_step() {
    let mut seen = BTreeSet::new();
    for seed in (0..500).filter(|&seed| can_always_return(&generate(seed))) {
        let case = Case::generated(seed);
        for (list, steps) in step_lists(&mut case.plan.clone()).into_iter().enumerate() {
            for (index, &step) in steps.iter().enumerate() {
                let dropped = case.verdict(|plan| _ = step_lists(plan)[list].remove(index));
                let doubled = case.verdict(|plan| step_lists(plan)[list].insert(index, step));
                assert!(dropped.is_some() && doubled.is_some(), "seed {seed}: {step:?}");
                seen.extend(dropped.into_iter().chain(doubled));
            }
        }
    }
    use Violation::{Leak, MissingCount, PathsDisagree, UseAfterFree, WrongCleanup};
    assert_eq!(Vec::from_iter(seen), [MissingCount, Leak, UseAfterFree, PathsDisagree, WrongCleanup]);
}

#[test]
fn the_checker_objects_to_every_changed_cleanup() {
    let mut shortened = 0;
    for case in (0..300).map(Case::generated) {
        for (index, &(_, cleanup)) in case.plan.unwinding.iter().enumerate() {
            assert_eq!(case.verdict(|plan| _ = plan.unwinding.remove(index)), Some(Violation::WrongCleanup));
            let Some(cleanup) = cleanup else { continue };
            let verdict = case.verdict(|plan| plan.unwinding[index].1 = plan.cleanups[cleanup].1);
            assert_eq!(verdict, Some(Violation::WrongCleanup));
            shortened += 1;
        }
    }
    assert!(shortened > 100, "{shortened}");
}

/// These plans are balanced, so only the search for frees can find the fault.
#[test]
fn the_checker_objects_to_a_release_before_the_last_use() {
    let mut moved = 0;
    for case in (0..300).map(Case::generated) {
        let (function, bases) = (&case.roots.function, &case.roots.bases);
        for user in function.nodes().filter(|&user| function[user].op != Op::Phi) {
            let borrowed = &function[user].operands[case.roles[user].takes..];
            let is_needed = |base| borrowed.iter().any(|&operand| bases.of(operand) == Some(base));
            let is_movable = |step: &Step| matches!(*step, Step::Release(base) if is_needed(base));
            let Some(index) = case.plan.after[user].iter().position(is_movable) else { continue };
            let verdict = case.verdict(|plan| {
                let release = plan.after[user].remove(index);
                plan.before[user].push(release);
            });
            moved += usize::from(verdict == Some(Violation::UseAfterFree));
            assert!(verdict.is_some());
        }
    }
    assert!(moved > 100, "{moved}");
}

/// A loop uses a reference that was loaded before it, and its latch has a node with the given effect.
fn loop_over_loaded_reference(effect: Effect) -> Case {
    let mut function = with_edges(4, &[(0, 1), (1, 2), (1, 3), (2, 1)]);
    let loaded = add(&mut function, 0, Op::Source, &[]);
    add(&mut function, 1, Op::Use, &[loaded]);
    let latch = add(&mut function, 2, Op::Use, &[]);
    let mut roles = function.table(Role::default());
    roles[latch].effect = effect;
    Case::new(function, roles)
}

#[test]
fn a_reference_with_no_count_must_not_outlive_a_free_on_a_back_edge() {
    let uncounted = loop_over_loaded_reference(Effect::Observes);
    assert!(step_lists(&mut uncounted.plan.clone()).is_empty());
    assert_eq!(uncounted.verdict(|_| ()), None);
    for effect in [Effect::Overwrites, Effect::Frees] {
        let verdict = loop_over_loaded_reference(effect).verdict(|plan| *plan = uncounted.plan.clone());
        assert_eq!(verdict, Some(Violation::UseAfterFree));
    }
}

#[test]
fn a_release_cannot_follow_an_invoke() {
    let mut function = with_edges(2, &[(0, 1)]);
    let object = add(&mut function, 0, Op::Source, &[]);
    let invoke = add(&mut function, 0, Op::Use, &[object]);
    function.end_in_safepoint(Function::ENTRY);
    let mut roles = function.table(Role::default());
    (roles[object].kind, roles[invoke].effect) = (SourceKind::Owned, Effect::Frees);
    let verdict = Case::new(function, roles).verdict(|plan| plan.after[invoke] = plan.edges.remove(0).2);
    assert_eq!(verdict, Some(Violation::StepAfterTerminator));
}

//! Plans for generated functions pass the checker, and known shapes get the least they need.

mod graphs;

use graphs::{add, generate, with_edges};
use rootward_analysis::checker::check_slots;
use rootward_analysis::{Carry, Few, Flow, Function, Home, Node, Op, Roots, Safepoint, Slots};

const DERIVE: Op = Op::Derive { cheap: true };

fn use_after_call(function: &mut Function, block: usize, kind: Safepoint, value: Node) {
    function.push(block.into(), Op::Use, Some(kind), 0);
    add(function, block, Op::Use, &[value]);
}

#[test]
fn generated_plans_lose_no_root() {
    let mut homes = [0; 3];
    for seed in 0..4000 {
        let roots = Roots::new(generate(seed), Carry::Bases);
        let slots = Slots::new(&roots);
        assert_eq!(check_slots(&roots, &slots), Ok(()), "seed {seed}");
        for home in slots.home.iter().flatten() {
            homes[usize::from(*home != Home::Register) + usize::from(*home == Home::Merged)] += 1;
        }
    }
    assert!(homes.iter().all(|&count| count > 50), "every kind of home is exercised: {homes:?}");
}

#[test]
fn the_checker_catches_a_dropped_root_and_a_shared_slot() {
    for seed in 0..200 {
        let roots = Roots::new(generate(seed), Carry::Bases);
        let slots = Slots::new(&roots);
        for set in roots.liveness.sets() {
            if let [first, second, ..] = roots.liveness.members(set).collect::<Vec<_>>()[..] {
                let (mut dropped, mut shared) = (slots.clone(), slots.clone());
                dropped.home[first] = None;
                shared.slot[first] = shared.slot[second];
                assert!(
                    check_slots(&roots, &dropped).is_err() && check_slots(&roots, &shared).is_err(),
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn dominance_agrees_with_its_definition() {
    for function in (0..300).map(generate) {
        let flow = Flow::new(&function);
        for removed in function.blocks() {
            let mut reached = function.block_table(false);
            let mut pending = vec![Function::ENTRY];
            while let Some(block) = pending.pop() {
                if block != removed && !std::mem::replace(&mut reached[block], true) {
                    pending.extend(function.successors(block));
                }
            }
            assert!(function.blocks().all(|block| flow.dominates(removed, block) != reached[block]));
        }
    }
}

/// Two nested loops whose phis feed each other. The inner one steps by `step`; the outer one may
/// switch to another object.
fn nested_loops(step: Op, switches: bool) -> Roots {
    let mut function = with_edges(5, &[(0, 1), (1, 2), (2, 2), (2, 3), (2, 4), (3, 1), (4, 1)]);
    let (first, second) = (add(&mut function, 0, Op::Source, &[]), add(&mut function, 0, Op::Source, &[]));
    let (outer, inner) = (add(&mut function, 1, Op::Phi, &[]), add(&mut function, 2, Op::Phi, &[]));
    let next = add(&mut function, 2, step, &[inner]);
    use_after_call(&mut function, 2, Safepoint::Hot, next);
    function.set_operands(outer, Few::from_slice(&[first, inner, if switches { second } else { next }]));
    function.set_operands(inner, Few::from_slice(&[outer, next]));
    Roots::new(function, Carry::Bases)
}

#[test]
fn a_base_phi_is_made_only_where_bases_differ() {
    let base_merges = |step, switches| nested_loops(step, switches).bases.base_merges.len();
    assert_eq!(base_merges(Op::Choice, true), 0, "phis of bases, through a cast, are bases");
    assert_eq!(base_merges(DERIVE, false), 0, "all is derived from one object");
    assert_eq!(base_merges(DERIVE, true), 1, "only the outer phi chooses between objects");
}

#[test]
fn a_store_stays_off_the_path_that_makes_no_call() {
    let mut function = with_edges(3, &[(0, 1), (0, 2)]);
    let (hot, cold) = (add(&mut function, 0, Op::Source, &[]), add(&mut function, 0, Op::Source, &[]));
    use_after_call(&mut function, 1, Safepoint::Hot, hot);
    use_after_call(&mut function, 2, Safepoint::Cold, cold);
    let slots = Slots::new(&Roots::new(function, Carry::Bases));
    assert_eq!((slots.home[hot], slots.home[cold]), (Some(Home::Stored(1.into())), Some(Home::Register)));
}

#[test]
fn live_sets_do_not_grow_with_calls() {
    let sets = |calls: usize| {
        let mut function = with_edges(calls + 1, &Vec::from_iter((0..calls).map(|block| (block, block + 1))));
        let values: Vec<Node> = (0..800).map(|_| add(&mut function, 0, Op::Source, &[])).collect();
        (0..calls)
            .for_each(|block| use_after_call(&mut function, block, Safepoint::Hot, values[block % 800]));
        add(&mut function, calls, Op::Use, &values);
        let roots = Roots::new(function, Carry::Bases);
        (roots.liveness.sets().count(), Slots::new(&roots).total)
    };
    assert_eq!([sets(1000), sets(100_000)], [(1, 800); 2]);
}

//! Plans for generated functions pass the checker, and known shapes get the least they need.

use rootward_analysis::checker::check;
use rootward_analysis::{Block, Carry, Few, Flow, Function, Home, Node, Op, Roots, Safepoint, Slots};

const DERIVE: Op = Op::Derive { cheap: true };

/// Random edges, irreducible loops among them, and random references.
fn generate(seed: u64) -> Function {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(2..12);
    let mut function = Function::new(count);
    let parents: Vec<usize> = (0..count).map(|block| block.saturating_sub(random.usize(1..3))).collect();
    for from in 0..count {
        let children = (1..count).filter(|&child| parents[child] == from);
        for to in children.chain((0..random.usize(0..2)).map(|_| random.usize(1..count))) {
            function.connect(from.into(), to.into());
        }
    }
    let flow = Flow::new(&function);
    let mut pick = fastrand::Rng::with_seed(!seed);
    let mut visible = |function: &Function, block: Block| {
        let is_visible =
            |&node: &Node| function[node].op != Op::Use && flow.dominates(function[node].block, block);
        pick.choice(function.nodes().filter(is_visible).collect::<Vec<_>>()).unwrap()
    };
    for &block in &flow.order {
        for _ in 0..random.usize(0..3).min(function.predecessors(block).len() * 2) {
            function.push(block, Op::Phi, None, 1);
        }
        for _ in 0..random.usize(0..7) {
            let kinds =
                [Safepoint::Hot, Safepoint::Hot, Safepoint::Cold, Safepoint::Cold, Safepoint::Reentry];
            let (op, arity, safepoint) = match random.u8(0..16) {
                0..3 => (Op::Source, 0, None),
                3..5 => (Op::Source, 1, random.choice(kinds)),
                5..7 => (Op::Use, 1, random.choice(kinds)),
                7..9 => (Op::Derive { cheap: random.bool() }, 1, None),
                9 => (Op::Choice, random.usize(1..3), None),
                10 => (Op::Lanes { derives: random.bool() }, random.usize(1..3), None),
                11 => (Op::BaseOf, 1, None),
                _ => (Op::Use, 2, None),
            };
            let operands = (0..arity).map(|_| visible(&function, block)).collect();
            let node = function.push(block, op, safepoint, if let Op::Lanes { .. } = op { 2 } else { 1 });
            function.set_operands(node, operands);
        }
    }
    for block in function.blocks() {
        for phi in function.phis(block).collect::<Vec<_>>() {
            let operands =
                function.predecessors(block).iter().map(|&from| visible(&function, from)).collect();
            function.set_operands(phi, operands);
        }
    }
    function
}

fn add(function: &mut Function, block: usize, op: Op, operands: &[Node]) -> Node {
    let node = function.push(block.into(), op, None, 1);
    function.set_operands(node, operands.into());
    node
}

fn use_after_call(function: &mut Function, block: usize, kind: Safepoint, value: Node) {
    function.push(block.into(), Op::Use, Some(kind), 0);
    add(function, block, Op::Use, &[value]);
}

fn with_edges(blocks: usize, edges: &[(usize, usize)]) -> Function {
    let mut function = Function::new(blocks);
    edges.iter().for_each(|&(from, to)| function.connect(from.into(), to.into()));
    function
}

#[test]
fn generated_plans_lose_no_root() {
    let mut homes = [0; 3];
    for seed in 0..4000 {
        let roots = Roots::new(generate(seed), Carry::Bases);
        let slots = Slots::new(&roots);
        assert_eq!(check(&roots, &slots), Ok(()), "seed {seed}");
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
                assert!(check(&roots, &dropped).is_err() && check(&roots, &shared).is_err(), "seed {seed}");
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

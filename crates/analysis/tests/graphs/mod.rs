//! Functions for the tests: generated ones, and the means to write one by hand.

use rootward_analysis::{Block, Flow, Function, Node, Op, Safepoint};

/// Random edges, irreducible loops among them, and random references.
pub fn generate(seed: u64) -> Function {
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

pub fn add(function: &mut Function, block: usize, op: Op, operands: &[Node]) -> Node {
    let node = function.push(block.into(), op, None, 1);
    function.set_operands(node, operands.into());
    node
}

pub fn with_edges(blocks: usize, edges: &[(usize, usize)]) -> Function {
    let mut function = Function::new(blocks);
    edges.iter().for_each(|&(from, to)| function.connect(from.into(), to.into()));
    function
}

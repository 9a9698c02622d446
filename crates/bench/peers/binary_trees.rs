//! A port of workloads/binary_trees.c.

use std::rc::Rc;

struct Tree {
    left: Option<Rc<Tree>>,
    right: Option<Rc<Tree>>,
}

fn build(depth: u32) -> Rc<Tree> {
    let child = || (depth > 0).then(|| build(depth - 1));
    Rc::new(Tree { left: child(), right: child() })
}

fn count(tree: &Tree) -> u64 {
    match (&tree.left, &tree.right) {
        (Some(left), Some(right)) => 1 + count(left) + count(right),
        _ => 1,
    }
}

fn main() {
    let most: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("stretch {}", count(&build(most + 1)));
    let lasting = build(most);
    for depth in (4..=most).step_by(2) {
        let nodes: u64 = (0..1 << (most - depth + 4)).map(|_| count(&build(depth))).sum();
        println!("depth {depth} {nodes}");
    }
    println!("lasting {}", count(&lasting));
}

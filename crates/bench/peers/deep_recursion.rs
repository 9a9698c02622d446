//! A port of workloads/deep_recursion.c.

use std::rc::Rc;

const LENGTH: u64 = 50000;
const SCRATCH: u64 = 8;

type List = Option<Rc<Node>>;

struct Node {
    next: List,
    value: u64,
}

#[inline(never)]
fn range(start: u64, length: u64) -> List {
    (start..start + length).rev().fold(None, |next, value| Some(Rc::new(Node { next, value })))
}

fn sum(list: &List) -> u64 {
    std::iter::successors(list.as_deref(), |node| node.next.as_deref()).map(|node| node.value).sum()
}

fn map(list: &List) -> List {
    let node = list.as_deref()?;
    let start = sum(&range(node.value, SCRATCH)) % 1000003;
    let held = range(start, 1)?;
    let next = map(&node.next);
    Some(Rc::new(Node { next, value: held.value + node.value % 2 }))
}

fn main() {
    let passes: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("{}", sum(&(0..passes).fold(range(0, LENGTH), |list, _| map(&list))));
}

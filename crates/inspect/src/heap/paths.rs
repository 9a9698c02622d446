//! The shortest path from a root to each object.

use std::collections::VecDeque;

use super::snapshot::{Edge, EdgeKind, NONE, Snapshot};

/// A path keeps so many steps at each of its ends.
const END_STEPS: usize = 16;

/// A reference on a path, or several alike in a row.
#[derive(Debug)]
pub struct Step {
    /// The index of its word.
    pub field: String,
    /// The type of the object that it leads to.
    pub name: String,
    /// How many there are.
    pub repeats: u64,
}

/// The way from a root to an object.
#[derive(Debug)]
pub struct Path {
    /// The name of the root.
    pub root: String,
    /// How many references it has in all.
    pub length: u64,
    /// All of them, or in a long path the first ones.
    pub first_steps: Vec<Step>,
    /// The last ones of a long path.
    pub last_steps: Vec<Step>,
}

/// For each node, the one before it on its path, and the edge from there.
pub(super) struct Paths(Vec<(u32, u32)>);

impl Paths {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let (mut previous, mut queue) = (vec![(NONE, NONE); snapshot.nodes.len()], VecDeque::from([0]));
        previous[0] = (0, NONE);
        while let Some(node) = queue.pop_front() {
            for index in snapshot.edge_range(node) {
                let Edge { target, kind, .. } = snapshot.edges[index as usize];
                if kind != EdgeKind::Weak && previous[target as usize].0 == NONE {
                    previous[target as usize] = (node, index);
                    queue.push_back(target);
                }
            }
        }
        Self(previous)
    }

    /// The node is reachable.
    pub(super) fn to(&self, snapshot: &Snapshot, mut node: u32) -> Path {
        let look = |edge: Edge| (edge.kind, edge.label, snapshot.nodes[edge.target as usize].name);
        // From the object backwards. The middle of a long path is dropped as it is passed.
        let (mut runs, mut length, mut is_long) = (VecDeque::<(Edge, u64)>::new(), 0, false);
        while node != 0 && !snapshot.nodes[node as usize].is_synthetic {
            let (previous, index) = self.0[node as usize];
            let edge = snapshot.edges[index as usize];
            let is_first = snapshot.nodes[previous as usize].is_synthetic;
            match runs.front_mut() {
                Some((last, repeats)) if look(*last) == look(edge) && !is_first => *repeats += 1,
                _ => runs.push_front((edge, 1)),
            }
            if runs.len() > 2 * END_STEPS {
                is_long = runs.remove(END_STEPS).is_some();
            }
            (node, length) = (previous, length + 1);
        }
        let mut first_steps = Vec::from_iter(runs.into_iter().map(|(edge, repeats)| {
            let field = match edge.kind {
                EdgeKind::Named => snapshot.strings[edge.label as usize].clone(),
                _ => edge.label.to_string(),
            };
            Step { field, name: snapshot.name(edge.target).to_owned(), repeats }
        }));
        let last_steps = if is_long { first_steps.split_off(END_STEPS) } else { Vec::new() };
        Path { root: snapshot.name(node).to_owned(), length, first_steps, last_steps }
    }
}

//! The graph of a snapshot, in flat arrays. Node 0 is the root of all, and every index is in range.

use std::ops::Range;

/// Stands for no node. So there are fewer nodes, and edges, than this.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Node {
    pub bytes: u64,
    /// An index of `strings`. Equal names have the same one.
    pub name: u32,
    /// Whether it stands for roots, and not for an object.
    pub is_synthetic: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EdgeKind {
    /// Its label is the index of a word.
    Indexed,
    /// Its label is an index of `strings`.
    Named,
    /// It keeps nothing alive.
    Weak,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub target: u32,
    pub label: u32,
    pub kind: EdgeKind,
}

#[derive(Default)]
pub struct Snapshot {
    pub nodes: Vec<Node>,
    /// Where the edges of each node end.
    pub edge_ends: Vec<u32>,
    pub edges: Vec<Edge>,
    pub strings: Vec<String>,
}

impl Snapshot {
    #[inline]
    pub fn edge_range(&self, node: u32) -> Range<u32> {
        node.checked_sub(1).map_or(0, |previous| self.edge_ends[previous as usize])
            ..self.edge_ends[node as usize]
    }

    #[inline]
    pub fn strong_edges(&self, node: u32) -> impl Iterator<Item = &Edge> {
        let Range { start, end } = self.edge_range(node);
        self.edges[start as usize..end as usize].iter().filter(|edge| edge.kind != EdgeKind::Weak)
    }

    pub fn name(&self, node: u32) -> &str {
        &self.strings[self.nodes[node as usize].name as usize]
    }
}

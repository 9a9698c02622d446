//! The dominator tree of a snapshot, by Lengauer and Tarjan's algorithm with path compression.
//!
//! The compiler's semi-NCA would be quadratic on an ordinary heap: a long list whose items are in a table too.

use super::progress::{DOMINATORS, Progress, SEARCHING};
use super::snapshot::{EdgeKind, NONE, Snapshot};

/// The reachable nodes in a preorder of the tree. So the one at a position dominates those up to its `end`.
pub struct Tree {
    pub nodes: Vec<u32>,
    pub ends: Vec<u32>,
}

impl Tree {
    pub fn of(snapshot: &Snapshot, progress: &Progress) -> Self {
        let search = Search::new(snapshot, progress);
        let dominators = search.dominators(&Predecessors::new(snapshot, &search), progress);
        // A dominator has a lower number than all that it dominates.
        let mut sizes = vec![1; dominators.len()];
        for (vertex, &dominator) in dominators.iter().enumerate().skip(1).rev() {
            sizes[dominator as usize] += sizes[vertex];
        }
        let mut tree = Self { nodes: vec![0; sizes.len()], ends: vec![sizes[0]; sizes.len()] };
        // For each vertex, the position of its next child.
        let mut next = vec![1; sizes.len()];
        for (vertex, &dominator) in dominators.iter().enumerate().skip(1) {
            let position = next[dominator as usize];
            next[dominator as usize] += sizes[vertex];
            next[vertex] = position + 1;
            tree.nodes[position as usize] = search.nodes[vertex];
            tree.ends[position as usize] = position + sizes[vertex];
        }
        tree
    }
}

/// A depth-first search. A *vertex* is the number that it gives to a node.
struct Search {
    /// By vertex.
    nodes: Vec<u32>,
    parents: Vec<u32>,
    /// By node.
    vertices: Vec<u32>,
}

impl Search {
    fn new(snapshot: &Snapshot, progress: &Progress) -> Self {
        let mut search =
            Self { nodes: vec![0], parents: vec![0], vertices: vec![NONE; snapshot.nodes.len()] };
        search.vertices[0] = 0;
        let mut path = vec![(0, snapshot.edge_range(0))];
        while let Some((parent, edges)) = path.last_mut() {
            let Some(edge) = edges.next().map(|index| snapshot.edges[index as usize]) else {
                path.pop();
                continue;
            };
            if edge.kind != EdgeKind::Weak && search.vertices[edge.target as usize] == NONE {
                let vertex = search.nodes.len() as u32;
                search.vertices[edge.target as usize] = vertex;
                search.nodes.push(edge.target);
                search.parents.push(*parent);
                path.push((vertex, snapshot.edge_range(edge.target)));
                progress.tick(SEARCHING, vertex as usize, snapshot.nodes.len());
            }
        }
        search
    }

    /// The immediate dominator of each vertex.
    fn dominators(&self, predecessors: &Predecessors, progress: &Progress) -> Vec<u32> {
        let count = self.nodes.len();
        let all = Vec::from_iter(0..count as u32);
        let mut forest =
            Forest { ancestors: self.parents.clone(), least: all.clone(), semi: all, path: Vec::new() };
        // Each bucket is a list of the vertices that have that semidominator, linked through `dominators`.
        let (mut buckets, mut dominators) = (vec![NONE; count], vec![0; count]);
        for vertex in (0..count as u32).rev() {
            let (at, mut member) = (vertex as usize, buckets[vertex as usize]);
            while member != NONE {
                let least = forest.least_above(member, vertex);
                let candidate = if forest.semi[least as usize] < vertex { least } else { vertex };
                member = std::mem::replace(&mut dominators[member as usize], candidate);
            }
            if vertex > 0 {
                for &from in predecessors.of(vertex) {
                    let least = if from <= vertex { from } else { forest.least_above(from, vertex) };
                    forest.semi[at] = forest.semi[at].min(forest.semi[least as usize]);
                }
                dominators[at] = std::mem::replace(&mut buckets[forest.semi[at] as usize], vertex);
            }
            progress.tick(DOMINATORS, count - at, count);
        }
        for vertex in 1..count {
            if dominators[vertex] != forest.semi[vertex] {
                dominators[vertex] = dominators[dominators[vertex] as usize];
            }
        }
        dominators
    }
}

/// The search's tree, cut down to the vertices that have been dealt with.
struct Forest {
    ancestors: Vec<u32>,
    /// The vertex with the least semidominator on the path up to, and not including, each one's ancestor.
    least: Vec<u32>,
    semi: Vec<u32>,
    /// Only its capacity is used.
    path: Vec<u32>,
}

impl Forest {
    /// The same as `least`, for the path through all ancestors whose numbers are above `current`.
    #[inline]
    fn least_above(&mut self, vertex: u32, current: u32) -> u32 {
        let mut top = vertex as usize;
        while self.ancestors[top] > current {
            self.path.push(top as u32);
            top = self.ancestors[top] as usize;
        }
        while let Some(below) = self.path.pop() {
            let below = below as usize;
            if self.semi[self.least[top] as usize] < self.semi[self.least[below] as usize] {
                self.least[below] = self.least[top];
            }
            self.ancestors[below] = self.ancestors[top];
            top = below;
        }
        self.least[vertex as usize]
    }
}

/// The vertices that have an edge to each vertex.
struct Predecessors {
    starts: Vec<u32>,
    sources: Vec<u32>,
}

impl Predecessors {
    fn new(snapshot: &Snapshot, search: &Search) -> Self {
        let for_each_edge = |visit: &mut dyn FnMut(u32, usize)| {
            for (node, &from) in search.vertices.iter().enumerate().filter(|&(_, &from)| from != NONE) {
                for edge in snapshot.strong_edges(node as u32) {
                    visit(from, search.vertices[edge.target as usize] as usize);
                }
            }
        };
        // Each entry counts its vertex's predecessors, then tells where they end, and at last where they start.
        let (mut starts, mut total) = (vec![0; search.nodes.len() + 1], 0);
        for_each_edge(&mut |_, to| starts[to] += 1);
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut sources = vec![0; total as usize];
        for_each_edge(&mut |from, to| {
            starts[to] -= 1;
            sources[starts[to] as usize] = from;
        });
        Self { starts, sources }
    }

    fn of(&self, vertex: u32) -> &[u32] {
        &self.sources[self.starts[vertex as usize] as usize..self.starts[vertex as usize + 1] as usize]
    }
}

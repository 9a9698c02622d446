//! Immediate dominators of any graph by the semi-NCA algorithm, near-linear in practice.

use index_vec::{Idx, IndexVec};

use crate::Few;

/// A dominator tree, with the depth-first orders it was found from.
pub(crate) struct Tree<I: Idx> {
    /// The immediate dominator. The root and unreachable vertices are their own parents.
    pub parent: IndexVec<I, I>,
    /// A parent comes before its children.
    pub preorder: Vec<I>,
    pub postorder: Vec<I>,
}

impl<I: Idx> Tree<I> {
    /// The root is vertex 0.
    pub fn new<'a>(len: usize, successors: impl Fn(I) -> &'a [I]) -> Self {
        let search = Search::new(len, &successors);
        let dominator = search.dominators();
        let mut parent: IndexVec<I, I> = (0..len).map(I::from_usize).collect();
        for (&vertex, dominator) in search.preorder.iter().zip(dominator) {
            parent[vertex] = search.preorder[dominator];
        }
        Self { parent, preorder: search.preorder, postorder: search.postorder }
    }

    /// For each vertex, its ancestor that is a child of the root.
    ///
    /// This finds redundant phis. Let the edges lead from each value to the phis that use it, and from
    /// the root to every value that is no phi. All the inputs of a phi then come through this ancestor,
    /// so the phi equals it, and is needed only if it is its own ancestor. Unlike removing trivial phis
    /// one by one, this also removes cycles of them.
    pub fn branches(&self) -> IndexVec<I, I> {
        let mut branch: IndexVec<I, I> = self.parent.indices().collect();
        for &vertex in &self.preorder {
            if self.parent[vertex].index() != 0 {
                branch[vertex] = branch[self.parent[vertex]];
            }
        }
        branch
    }
}

/// A depth-first search. `parent` and `predecessors` are indexed by, and hold, preorder numbers.
struct Search<I> {
    preorder: Vec<I>,
    postorder: Vec<I>,
    parent: Vec<usize>,
    predecessors: Vec<Few<usize>>,
}

impl<I: Idx> Search<I> {
    fn new<'a>(len: usize, successors: &impl Fn(I) -> &'a [I]) -> Self {
        let root = I::from_usize(0);
        let mut search = Self {
            preorder: vec![root],
            postorder: Vec::new(),
            parent: vec![0],
            predecessors: vec![Few::new()],
        };
        let mut number = vec![None; len];
        number[0] = Some(0);
        let mut path = vec![(0, successors(root).iter())];
        while let Some((from, edges)) = path.last_mut() {
            let from = *from;
            let Some(&next) = edges.next() else {
                search.postorder.push(search.preorder[from]);
                path.pop();
                continue;
            };
            let to = *number[next.index()].get_or_insert_with(|| {
                path.push((search.preorder.len(), successors(next).iter()));
                search.preorder.push(next);
                search.parent.push(from);
                search.predecessors.push(Few::new());
                search.preorder.len() - 1
            });
            search.predecessors[to].push(from);
        }
        search
    }

    fn dominators(&self) -> Vec<usize> {
        let len = self.preorder.len();
        let mut semi: Vec<usize> = (0..len).collect();
        // `least[v]` is the least semidominator on the tree path from `v` up to, not including, `up[v]`.
        let (mut least, mut up) = (semi.clone(), self.parent.clone());
        let mut path = Vec::new();
        for vertex in (1..len).rev() {
            for &from in &self.predecessors[vertex] {
                let mut top = from;
                while top > vertex && up[top] > vertex {
                    path.push(top);
                    top = up[top];
                }
                while let Some(below) = path.pop() {
                    least[below] = least[below].min(least[top]);
                    up[below] = up[top];
                    top = below;
                }
                semi[vertex] = semi[vertex].min(least[from]);
            }
            least[vertex] = semi[vertex];
        }
        let mut dominator = self.parent.clone();
        for vertex in 1..len {
            while dominator[vertex] > semi[vertex] {
                dominator[vertex] = dominator[dominator[vertex]];
            }
        }
        dominator
    }
}

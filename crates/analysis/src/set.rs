//! A sparse set of nodes, whose cost depends on its members and not on the function's size.

use crate::Node;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeSet {
    /// The index and the bits of each word that is not zero, ascending.
    words: Vec<(u32, u64)>,
}

impl NodeSet {
    fn find(&self, node: Node) -> (Result<usize, usize>, u64) {
        (self.words.binary_search_by_key(&(node.raw() / 64), |word| word.0), 1 << (node.raw() % 64))
    }

    pub fn contains(&self, node: Node) -> bool {
        matches!(self.find(node), (Ok(at), bit) if self.words[at].1 & bit != 0)
    }

    /// Returns whether the set changed.
    pub fn insert(&mut self, node: Node) -> bool {
        match self.find(node) {
            (Ok(at), bit) if self.words[at].1 & bit != 0 => return false,
            (Ok(at), bit) => self.words[at].1 |= bit,
            (Err(at), bit) => self.words.insert(at, (node.raw() / 64, bit)),
        }
        true
    }

    /// Returns whether the set changed.
    pub fn remove(&mut self, node: Node) -> bool {
        match self.find(node) {
            (Ok(at), bit) if self.words[at].1 == bit => drop(self.words.remove(at)),
            (Ok(at), bit) if self.words[at].1 & bit != 0 => self.words[at].1 &= !bit,
            _ => return false,
        }
        true
    }

    pub fn union(&mut self, other: &Self) {
        self.words.extend(&other.words);
        // Two sorted runs, which the stable sort merges in linear time.
        self.words.sort_by_key(|word| word.0);
        self.words.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            kept.1 |= if same { later.1 } else { 0 };
            same
        });
    }

    pub fn without(&self, other: &Self) -> Self {
        let rest = |&(index, word): &(u32, u64)| match other.words.binary_search_by_key(&index, |word| word.0)
        {
            Ok(at) => (index, word & !other.words[at].1),
            Err(_) => (index, word),
        };
        Self { words: self.words.iter().map(rest).filter(|word| word.1 != 0).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = Node> {
        self.words.iter().flat_map(|&(index, word)| {
            std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|&rest| rest != 0))
                .map(move |rest| Node::from_raw(index * 64 + rest.trailing_zeros()))
        })
    }
}

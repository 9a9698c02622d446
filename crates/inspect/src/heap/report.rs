//! Sums a snapshot up by roots, by types and by its largest objects, and compares two.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::Read;
use std::ops::{AddAssign, Sub};

use super::dominators::Tree;
use super::paths::{Path, Paths};
use super::progress::{Progress, SUMMING};
use super::read::{self, ReadError};
use super::snapshot::Snapshot;

/// What stands for the root of the objects that no one root dominates.
const SEVERAL_ROOTS: &str = "(more than one root)";

/// So much memory, or a change by so much.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// With the objects' headers.
    pub bytes: i64,
    /// How many objects have them.
    pub objects: i64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = Self { bytes: self.bytes + other.bytes, objects: self.objects + other.objects };
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { bytes: self.bytes - other.bytes, objects: self.objects - other.objects }
    }
}

/// A variable, the frames of a function, or a table of the runtime.
#[derive(Debug)]
pub struct Root {
    /// Such as `global cache`.
    pub name: String,
    /// What only it keeps alive.
    pub retained: Amount,
}

/// The objects that have one name.
#[derive(Debug)]
pub struct Type {
    /// That name.
    pub name: String,
    /// They themselves.
    pub own: Amount,
    /// With what any one of them dominates.
    pub retained: Amount,
}

/// One that retains much.
#[derive(Debug)]
pub struct Object {
    /// That of its type.
    pub name: String,
    /// Its own size.
    pub bytes: u64,
    /// It, and all that it dominates.
    pub retained: Amount,
    /// The shortest.
    pub path: Path,
}

/// What holds a heap's memory. Each list starts with the largest.
#[derive(Debug)]
pub struct Summary {
    /// All reachable objects.
    pub total: Amount,
    /// Those that retain anything. Together they retain the total.
    pub roots: Vec<Root>,
    /// Without those that another of their type dominates, so that a list comes once, and not once for each node.
    pub objects: Vec<Object>,
    /// By their own sizes.
    pub types: Vec<Type>,
}

/// How much more a root retains, or a type takes.
#[derive(Debug)]
pub struct Change {
    /// The root's or the type's.
    pub name: String,
    /// It is negative for less.
    pub growth: Amount,
    /// For the types that have grown most, the way to an object under the root where that happened.
    pub path: Option<Path>,
}

/// How two heaps differ. Each list has all that has changed, and starts with what has grown most.
#[derive(Debug)]
pub struct Growth {
    /// All of the first heap.
    pub before: Amount,
    /// All of the second.
    pub after: Amount,
    /// By what they retain.
    pub roots: Vec<Change>,
    /// By their own sizes.
    pub types: Vec<Change>,
}

/// The objects of one type that one root retains.
#[derive(Clone, Copy, Default)]
struct Group {
    amount: Amount,
    /// The one that retains most: its retained bytes and its node.
    largest: (i64, u32),
}

/// All that a comparison needs of the earlier heap: each group, by the names of its type and its root.
pub struct Census(BTreeMap<(String, String), Group>);

impl Census {
    fn total(&self) -> Amount {
        let mut total = Amount::default();
        self.0.values().for_each(|group| total += group.amount);
        total
    }

    fn sums(&self, key: fn(&(String, String)) -> &String) -> BTreeMap<&String, Amount> {
        let mut sums = BTreeMap::<_, Amount>::new();
        self.0.iter().for_each(|(names, group)| *sums.entry(key(names)).or_default() += group.amount);
        sums
    }

    fn changes(&self, before: &Self, key: fn(&(String, String)) -> &String) -> Vec<Change> {
        let mut sums = self.sums(key);
        before
            .sums(key)
            .into_iter()
            .for_each(|(name, old)| *sums.entry(name).or_default() += Amount::default() - old);
        sums.retain(|_, growth| *growth != Amount::default());
        let change = |(name, growth): (&String, _)| Change { name: name.clone(), growth, path: None };
        let mut changes = Vec::from_iter(sums.into_iter().map(change));
        changes.sort_by_key(|change| Reverse(change.growth.bytes));
        changes
    }
}

/// A snapshot with its dominators.
pub struct Heap {
    snapshot: Snapshot,
    tree: Tree,
    /// The objects before each position of the tree, and at last all of them.
    sums: Vec<Amount>,
    census: Census,
}

impl Heap {
    /// Reads a `.heapsnapshot` file of about `length` bytes.
    pub fn read(source: impl Read, length: u64, progress: &Progress) -> Result<Self, ReadError> {
        let snapshot = read::read(source, length, progress)?;
        let tree = Tree::of(&snapshot, progress);
        let (mut sums, mut sum) = (Vec::with_capacity(tree.nodes.len() + 1), Amount::default());
        for node in tree.nodes.iter().map(|&node| snapshot.nodes[node as usize]) {
            sums.push(sum);
            sum += if node.is_synthetic {
                Amount::default()
            } else {
                Amount { bytes: node.bytes as i64, objects: 1 }
            };
        }
        sums.push(sum);
        let mut heap = Self { snapshot, tree, sums, census: Census(BTreeMap::new()) };
        heap.census = heap.take_census(progress);
        Ok(heap)
    }

    fn retained(&self, position: usize) -> Amount {
        self.sums[self.tree.ends[position] as usize] - self.sums[position]
    }

    /// Each object's index among the file's nodes, with what it retains.
    pub fn retained_sizes(&self) -> impl Iterator<Item = (u32, Amount)> {
        let all = self.tree.nodes.iter().enumerate().map(|(position, &node)| (node, self.retained(position)));
        all.filter(|&(node, _)| !self.snapshot.nodes[node as usize].is_synthetic)
    }

    /// A root is a synthetic node that leads to no other. The frames of one function count as one root.
    fn root_name(&self, node: u32) -> &str {
        let is_synthetic = |node: u32| self.snapshot.nodes[node as usize].is_synthetic;
        match self.snapshot.name(node) {
            _ if self.snapshot.strong_edges(node).any(|edge| is_synthetic(edge.target)) => SEVERAL_ROOTS,
            name if name.starts_with("function ") => {
                name.rsplit_once(", frame ").map_or(name, |parts| parts.0)
            }
            name => name,
        }
    }

    fn take_census(&self, progress: &Progress) -> Census {
        let (mut roots, mut groups) = (BTreeMap::from([(SEVERAL_ROOTS, 0)]), BTreeMap::<_, Group>::new());
        // The synthetic nodes that dominate the current one: the end of each, and the number of its name.
        let mut above = Vec::<(u32, usize)>::new();
        for (position, &index) in self.tree.nodes.iter().enumerate() {
            while above.pop_if(|(end, _)| *end as usize <= position).is_some() {}
            let node = self.snapshot.nodes[index as usize];
            if node.is_synthetic {
                let next = roots.len();
                above.push((self.tree.ends[position], *roots.entry(self.root_name(index)).or_insert(next)));
            } else {
                let group = groups.entry((node.name, above.last().map_or(0, |root| root.1))).or_default();
                group.amount += Amount { bytes: node.bytes as i64, objects: 1 };
                group.largest = group.largest.max((self.retained(position).bytes, index));
            }
            progress.tick(SUMMING, position, self.tree.nodes.len());
        }
        let roots = BTreeMap::from_iter(roots.into_iter().map(|(name, number)| (number, name)));
        let names = |(name, root): (u32, usize)| {
            (self.snapshot.strings[name as usize].clone(), roots[&root].to_owned())
        };
        Census(groups.into_iter().map(|(key, group)| (names(key), group)).collect())
    }

    /// Lists the `top` objects, and all roots and types.
    pub fn summary(&self, top: usize) -> Summary {
        // For each name, the end of the last object that no other of its type dominates, and what all such retain.
        let mut outermost = vec![(0, Amount::default()); self.snapshot.strings.len()];
        let mut largest = BinaryHeap::new();
        for (position, node) in
            self.tree.nodes.iter().map(|&node| self.snapshot.nodes[node as usize]).enumerate()
        {
            let (end, retained) = &mut outermost[node.name as usize];
            if !node.is_synthetic && position >= *end as usize {
                *end = self.tree.ends[position];
                *retained += self.retained(position);
                let entry = (Reverse(self.retained(position).bytes), position);
                if largest.len() < top {
                    largest.push(entry);
                } else if let Some(mut smallest) = largest.peek_mut().filter(|smallest| entry < **smallest) {
                    *smallest = entry;
                }
            }
        }
        let paths = Paths::of(&self.snapshot);
        let objects = largest.into_sorted_vec().into_iter().map(|(_, position)| {
            let node = self.tree.nodes[position];
            let (name, bytes) =
                (self.snapshot.name(node).to_owned(), self.snapshot.nodes[node as usize].bytes);
            Object { name, bytes, retained: self.retained(position), path: paths.to(&self.snapshot, node) }
        });

        let by_name = self.snapshot.strings.iter().zip(outermost).filter(|(_, (end, _))| *end > 0);
        let retained = BTreeMap::from_iter(by_name.map(|(name, (_, retained))| (name, retained)));
        let own = self.census.sums(|(name, _)| name).into_iter();
        let mut types =
            Vec::from_iter(own.map(|(name, own)| Type { name: name.clone(), own, retained: retained[name] }));
        types.sort_by_key(|it| Reverse(it.own.bytes));
        let roots = self.census.sums(|(_, root)| root).into_iter();
        let mut roots = Vec::from_iter(roots.map(|(name, retained)| Root { name: name.clone(), retained }));
        roots.sort_by_key(|it| Reverse(it.retained.bytes));
        Summary { total: self.census.total(), roots, objects: objects.collect(), types }
    }

    /// Keeps only what [`Self::growth`] needs.
    pub fn into_census(self) -> Census {
        self.census
    }

    /// Gives paths for the `top` types.
    pub fn growth(&self, before: &Census, top: usize) -> Growth {
        let (mut types, paths) = (self.census.changes(before, |(name, _)| name), Paths::of(&self.snapshot));
        for change in types.iter_mut().take(top).filter(|change| change.growth.bytes > 0) {
            let groups = self.census.0.range((change.name.clone(), String::new())..);
            let growth = |&(names, group): &(_, &Group)| {
                group.amount.bytes - before.0.get(names).map_or(0, |old| old.amount.bytes)
            };
            let most = groups.take_while(|((name, _), _)| *name == change.name).max_by_key(growth);
            change.path = most.map(|(_, group)| paths.to(&self.snapshot, group.largest.1));
        }
        let roots = self.census.changes(before, |(_, root)| root);
        Growth { before: before.total(), after: self.census.total(), roots, types }
    }
}

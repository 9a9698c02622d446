//! Seeded operations on the tracing heap, through its safe interface, against a plain model of
//! reachability. The heap is the process's, so each setting runs in a process of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rootward_runtime::native::{Array, Ephemeron, Field, Gc, Handle, Heap, Pinned, Scope, Weak};
use rootward_runtime::{Stat, record};

record! {
    struct Node {
        id: AtomicUsize,
        links: Field<Array<Field<Node>>>,
        weak: Field<Weak<Node>>,
        ephemeron: Field<Ephemeron<Node, Node>>,
    }
}

type Id = usize;

#[derive(Default)]
struct Modelled {
    length: usize,
    links: BTreeMap<usize, Id>,
    weak: Option<Id>,
    ephemeron: Option<(Id, Id)>,
    hash: Option<u64>,
    has_finalizer: bool,
}

static FINALIZED: Mutex<Vec<(Id, Handle<Node>)>> = Mutex::new(Vec::new());

struct World {
    random: TestRng,
    nodes: Vec<Modelled>,
    handles: Vec<(Id, Handle<Node>)>,
    pins: Vec<(Id, Pinned<Node>)>,
}

impl World {
    /// A root, or a node that a few links lead to.
    fn pick(&mut self, scope: &Scope) -> (Id, Handle<Node>) {
        let (id, handle) = &self.handles[self.random.random_range(0..self.handles.len())];
        let (mut id, mut node) = (*id, handle.get(scope));
        while let links = &self.nodes[id].links
            && let Some((&index, &next)) = links.iter().nth(self.random.random_range(0..=links.len()))
            && self.random.random_ratio(3, 4)
        {
            (id, node) = (next, node.links.get(scope).unwrap().as_slice()[index].get(scope).unwrap());
        }
        assert_eq!(node.id.load(Relaxed), id);
        (id, node.to_handle())
    }

    fn allocate(&mut self, scope: &mut Scope) {
        // Young, old from the start, and huge.
        let most = match self.random.random_range(0..400) {
            0 => 200_000,
            1..8 => 6000,
            8..40 => 100,
            _ => 4,
        };
        let length = self.random.random_range(most / 2..most);
        let (node, links) = (scope.alloc::<Node>(), scope.alloc_array(length));
        node.get(scope).id.store(self.nodes.len(), Relaxed);
        node.get(scope).links.set(scope, Some(links.get(scope)));
        self.handles.push((self.nodes.len(), node));
        self.nodes.push(Modelled { length, ..Modelled::default() });
    }

    fn step(&mut self, scope: &mut Scope) {
        if self.handles.len() < 8 {
            return self.allocate(scope);
        }
        let [(id, node), (other_id, other), (third_id, third)] = [(); 3].map(|()| self.pick(scope));
        let (model, choice) = (&mut self.nodes[id], self.random.random_range(0..1 << 30));
        match self.random.random_range(0..100) {
            0..22 => self.allocate(scope),
            22..50 => {
                let (index, keep) = (choice % model.length, self.random.random_ratio(7, 8));
                node.get(scope).links.get(scope).unwrap().as_slice()[index]
                    .set(scope, keep.then(|| other.get(scope)));
                _ = if keep { model.links.insert(index, other_id) } else { model.links.remove(&index) };
            }
            50..72 => drop(self.handles.swap_remove(choice % self.handles.len())),
            72..75 => self.pins.push((id, node.get(scope).pin())),
            75..79 if !self.pins.is_empty() => drop(self.pins.swap_remove(choice % self.pins.len())),
            79..83 => {
                let weak = scope.weak(&other);
                node.get(scope).weak.set(scope, Some(weak.get(scope)));
                model.weak = Some(other_id);
            }
            83..89 => {
                let ephemeron = scope.ephemeron(&other, &third);
                node.get(scope).ephemeron.set(scope, Some(ephemeron.get(scope)));
                model.ephemeron = Some((other_id, third_id));
            }
            89..92 if !std::mem::replace(&mut model.has_finalizer, true) => {
                scope.set_finalizer(node.get(scope), move |_, node| {
                    FINALIZED.lock().unwrap().push((id, node))
                });
            }
            92..96 => {
                let hash = node.get(scope).identity_hash();
                assert_eq!(*model.hash.get_or_insert(hash), hash);
            }
            _ => drop(scope.alloc_array::<AtomicU8>(choice % 16_000)),
        }
    }

    fn reachable(&self, mut pending: Vec<Id>) -> BTreeSet<Id> {
        let mut reached = BTreeSet::new();
        while !pending.is_empty() {
            while let Some(id) = pending.pop() {
                if reached.insert(id) {
                    pending.extend(self.nodes[id].links.values());
                }
            }
            let entries = reached.iter().filter_map(|&id| self.nodes[id].ephemeron);
            pending.extend(
                entries
                    .filter(|(key, value)| reached.contains(key) && !reached.contains(value))
                    .map(|entry| entry.1),
            );
        }
        reached
    }

    fn roots(&self) -> Vec<Id> {
        self.handles.iter().map(|root| root.0).chain(self.pins.iter().map(|root| root.0)).collect()
    }

    /// Resurrects what has been finalized, which must have been unreachable from `roots`.
    fn accept_finalized(&mut self, roots: Vec<Id>) {
        let reached = self.reachable(roots);
        for (id, node) in FINALIZED.lock().unwrap().drain(..) {
            assert!(!reached.contains(&id), "{id} was finalized while reachable");
            assert!(std::mem::take(&mut self.nodes[id].has_finalizer), "{id} was finalized twice");
            self.handles.push((id, node));
        }
    }

    fn collect_and_compare(&mut self, scope: &mut Scope) {
        scope.run_finalizers();
        self.accept_finalized(self.roots());
        let (roots, reached) = (self.roots(), self.reachable(self.roots()));
        scope.collect();
        self.accept_finalized(roots);
        let overdue = |(id, node): &(Id, &Modelled)| node.has_finalizer && !reached.contains(id);
        assert_eq!(self.nodes.iter().enumerate().filter(overdue).count(), 0, "finalizers were not run");

        let alive = self.reachable(self.roots());
        let mut objects = 0;
        for &id in &alive {
            let node = &self.nodes[id];
            objects += 2 + u64::from(node.weak.is_some()) + u64::from(node.ephemeron.is_some());
        }
        assert_eq!(Heap::hosted().stat(Stat::LiveObjects), objects);
        assert_eq!(self.compare_graph(scope, &alive), alive);
    }

    /// Returns the nodes that the real graph leads to.
    fn compare_graph(&self, scope: &Scope, alive: &BTreeSet<Id>) -> BTreeSet<Id> {
        let id_of = |node: Gc<Node>| node.id.load(Relaxed);
        let mut pending: Vec<_> = self.handles.iter().map(|(_, handle)| handle.get(scope)).collect();
        for (id, pinned) in &self.pins {
            assert_eq!(pinned.id.load(Relaxed), *id);
            // SAFETY: a pinned node's address is current.
            pending.extend(unsafe { Gc::from_raw(scope, &raw const **pinned as usize) });
        }
        let mut seen = BTreeMap::new();
        while let Some(node) = pending.pop() {
            if let Some(first) = seen.insert(id_of(node), node) {
                assert_eq!(first, node, "a node exists twice");
                continue;
            }
            let (model, slots) = (&self.nodes[id_of(node)], node.links.get(scope).unwrap().as_slice());
            let links: Vec<_> =
                (0..slots.len()).filter_map(|index| Some((index, slots[index].get(scope)?))).collect();
            assert_eq!(
                links.iter().map(|&(index, node)| (index, id_of(node))).collect::<BTreeMap<_, _>>(),
                model.links
            );
            assert!(model.hash.is_none_or(|hash| hash == node.identity_hash()));
            let target = node.weak.get(scope).and_then(|weak| weak.upgrade(scope));
            let entry = node.ephemeron.get(scope).and_then(|ephemeron| ephemeron.entry(scope));
            assert_eq!(target.map(id_of), model.weak.filter(|target| alive.contains(target)));
            assert_eq!(
                entry.map(|(key, value)| (id_of(key), id_of(value))),
                model.ephemeron.filter(|(key, _)| alive.contains(key))
            );
            pending.extend(links.iter().map(|link| link.1).chain(target).chain(entry.map(|entry| entry.1)));
        }
        seen.into_keys().collect()
    }
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// Runs with the default settings, and each test below runs it again in a process with other settings.
#[test]
fn heap_agrees_with_the_model() {
    Heap::hosted().scope(|scope| {
        for seed in 0..setting("ROOTWARD_TEST_SEEDS").unwrap_or(4) {
            println!("seed {seed}");
            let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
            let mut world = World { random, nodes: Vec::new(), handles: Vec::new(), pins: Vec::new() };
            for _ in 0..6 {
                (0..600).for_each(|_| world.step(scope));
                world.collect_and_compare(scope);
            }
            drop(world);
            scope.collect();
            FINALIZED.lock().unwrap().clear();
            scope.collect();
            assert_eq!(Heap::hosted().stat(Stat::LiveObjects), 0);
        }
    });
    assert!(Heap::hosted().stat(Stat::MovedBytes) > 0);
}

fn run_with(settings: &[(&str, &str)]) {
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child
        .args(["heap_agrees_with_the_model", "--nocapture"])
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    let (out, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && out.contains("1 passed"), "{out}{errors}");
}

#[test]
fn with_a_tiny_nursery_and_the_verifier() {
    run_with(&[("ROOTWARD_NURSERY", "64K"), ("ROOTWARD_VERIFY", "1")]);
}

#[test]
fn with_a_minor_collection_at_every_allocation() {
    run_with(&[("ROOTWARD_STRESS", "minor")]);
}

#[test]
fn with_a_marking_always_under_way() {
    run_with(&[("ROOTWARD_STRESS", "marking"), ("ROOTWARD_VERIFY", "1")]);
}

#[test]
fn with_helpers_in_every_collection() {
    run_with(&[("ROOTWARD_STRESS", "marking,parallel")]);
}

#[test]
fn with_everything_moved_at_every_allocation() {
    run_with(&[("ROOTWARD_STRESS", "1")]);
}

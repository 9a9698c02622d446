//! Objects with finalizers. A collection only queues them; the program runs them afterwards.

use std::collections::{BinaryHeap, VecDeque};
use std::ffi::c_void;

use rustc_hash::FxHashMap;

use crate::callbacks::Finalizer as Function;
use crate::tracing::object::Object;
use crate::tracing::spaces::nursery::Young;
use crate::tracing::tracer::Trace;

pub struct Finalizer {
    pub function: Function,
    pub data: *mut c_void,
    /// From the header to the word that was registered, whose tag the function gets back.
    offset: usize,
    order: u64,
}

pub struct Finalizers {
    young_range: Young,
    /// Kept apart, so that a minor collection need not look at old objects.
    young: FxHashMap<Object, Finalizer>,
    old: FxHashMap<Object, Finalizer>,
    registered: u64,
    /// The queue. Its objects are roots.
    due: VecDeque<(Object, Finalizer)>,
    /// So many at the front of `due` are old.
    settled: usize,
}

impl Finalizers {
    pub fn new(young_range: Young) -> Self {
        Self {
            young_range,
            young: <_>::default(),
            old: <_>::default(),
            registered: 0,
            due: VecDeque::new(),
            settled: 0,
        }
    }

    fn table(&mut self, object: Object) -> &mut FxHashMap<Object, Finalizer> {
        if self.young_range.contains(object.address()) { &mut self.young } else { &mut self.old }
    }

    pub fn set(&mut self, object: Object, word: usize, function: Option<Function>, data: *mut c_void) {
        self.registered += 1;
        let (offset, order) = (word.wrapping_sub(object.address()), self.registered);
        match function {
            Some(function) => self.table(object).insert(object, Finalizer { function, data, offset, order }),
            None => self.table(object).remove(&object),
        };
    }

    /// Keeps every young object that has a finalizer, so that the full trace which follows judges young and
    /// old together. A young one that was queued now would keep unreachable old ones alive.
    pub fn reach_young(&self, trace: &mut impl Trace) {
        self.young.keys().for_each(|&object| _ = trace.reach(object));
    }

    /// Queues the unreached objects in the order of their registration, and reaches them.
    pub fn queue_unreached(&mut self, trace: &mut impl Trace, young_only: bool) {
        let mut all = std::mem::take(&mut self.young);
        if !young_only {
            self.old.extend(all);
            all = std::mem::take(&mut self.old);
        }
        let unreached = all.iter().filter(|&(&object, _)| !trace.is_reached(object));
        // A heap sort is a tenth of the code of `sort_unstable`, which every program would carry.
        let dead: BinaryHeap<_> = unreached.map(|(&object, finalizer)| (finalizer.order, object)).collect();
        for (_, object) in dead.into_sorted_vec() {
            self.due.extend(all.remove(&object).map(|finalizer| (trace.reach(object), finalizer)));
        }
        for (object, finalizer) in all {
            let object = trace.reach(object);
            self.table(object).insert(object, finalizer);
        }
    }

    /// Reaches the queue.
    pub fn reach_due(&mut self, trace: &mut impl Trace, young_only: bool) {
        let skipped = if young_only { self.settled } else { 0 };
        self.due.range_mut(skipped..).for_each(|(object, _)| *object = trace.reach(*object));
        let old = |(object, _): &&(Object, Finalizer)| !self.young_range.contains(object.address());
        self.settled += self.due.range(self.settled..).take_while(old).count();
    }

    /// The next finalizer to run, and its argument.
    pub fn pop(&mut self) -> Option<(usize, Finalizer)> {
        self.settled = self.settled.saturating_sub(1);
        self.due
            .pop_front()
            .map(|(object, finalizer)| (object.address().wrapping_add(finalizer.offset), finalizer))
    }

    /// Every object whose finalizer has yet to run.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.young.keys().chain(self.old.keys()).chain(self.due.iter().map(|(object, _)| object)).copied()
    }

    pub fn pending(&self) -> usize {
        self.due.len()
    }
}

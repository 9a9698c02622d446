//! Objects with finalizers. A collection only queues them; the program runs them afterwards.
//!
//! The entries are kept in the order of their registration, which is the order in which they become due. An
//! object's flag tells whether it has one, so only a program that replaces or cancels one needs an index.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;

use rustc_hash::FxHashMap;

use crate::callbacks::Finalizer as Function;
use crate::tracing::object::{Object, flag};
use crate::tracing::spaces::old;
use crate::tracing::tracer::minor::Minor;

/// So many of the newest entries are searched before an index is made.
const RECENT: usize = 8;

#[derive(Clone, Copy)]
pub struct Finalizer {
    object: Object,
    /// It is `None` once it has been cancelled.
    function: Option<Function>,
    data: *mut c_void,
    /// From the header to the word that was registered, whose tag the function gets back.
    offset: usize,
}

impl Finalizer {
    /// # Safety
    /// The entry has just been taken from the queue, by this running thread.
    pub unsafe fn run(self) {
        if let Some(function) = self.function {
            // SAFETY: the program gave this function and its data for this object.
            unsafe { function(self.object.address().wrapping_add(self.offset), self.data) };
        }
    }
}

#[derive(Default)]
pub struct Finalizers {
    /// Each with its number. They are kept apart, so that a minor collection need not look at old objects.
    young: Vec<(u64, Finalizer)>,
    old: BTreeMap<u64, Finalizer>,
    registered: u64,
    /// The positions of the first so many of `young`, and the numbers of `old`.
    young_index: FxHashMap<Object, usize>,
    young_indexed: usize,
    old_index: Option<FxHashMap<Object, u64>>,
    /// The queue. Its objects are roots.
    due: VecDeque<Finalizer>,
    /// So many at the front of `due` are old, and so many have been shaded by the marking under way.
    settled: usize,
    shaded: usize,
    /// That marking has judged the entries below this number.
    judged: u64,
}

impl Finalizers {
    pub fn set(
        &mut self,
        object: Object,
        is_young: bool,
        word: usize,
        function: Option<Function>,
        data: *mut c_void,
    ) {
        if object.header().has_any(flag::FINALIZABLE) {
            self.cancel(object);
        }
        if function.is_some() {
            let entry = Finalizer { object, function, data, offset: word.wrapping_sub(object.address()) };
            object.set_flag(flag::FINALIZABLE);
            self.registered += 1;
            self.add(self.registered, entry, is_young);
        }
    }

    fn add(&mut self, number: u64, entry: Finalizer, is_young: bool) {
        if is_young {
            self.young.push((number, entry));
        } else {
            self.old.insert(number, entry);
            self.old_index.iter_mut().for_each(|index| _ = index.insert(entry.object, number));
        }
    }

    #[cold]
    fn cancel(&mut self, object: Object) {
        object.clear_flag(flag::FINALIZABLE);
        let is_its = |(_, entry): &(u64, Finalizer)| entry.object == object && entry.function.is_some();
        let recent = self.young.len().saturating_sub(RECENT);
        let position =
            self.young[recent..].iter().position(is_its).map(|index| recent + index).or_else(|| {
                let new = self.young.iter().enumerate().skip(self.young_indexed);
                self.young_index.extend(new.map(|(index, (_, entry))| (entry.object, index)));
                self.young_indexed = self.young.len();
                self.young_index.get(&object).copied().filter(|&index| is_its(&self.young[index]))
            });
        if let Some(position) = position {
            self.young[position].1.function = None;
        } else {
            let all = || self.old.iter().map(|(&number, entry)| (entry.object, number)).collect();
            self.old_index.get_or_insert_with(all).remove(&object).map(|number| self.old.remove(&number));
        }
    }

    fn young_objects(&self) -> impl Iterator<Item = Object> {
        self.young.iter().filter(|(_, entry)| entry.function.is_some()).map(|(_, entry)| entry.object)
    }

    /// Keeps every young object that has a finalizer, so that the full marking which follows judges young and
    /// old together. A young one that was queued now would keep unreachable old ones alive.
    pub fn reach_young(&self, minor: &mut Minor) {
        self.young_objects().for_each(|object| _ = minor.reach(object));
    }

    /// Queues the young objects that were not reached, and reaches them.
    pub fn judge_young(&mut self, minor: &mut Minor) {
        let mut entries = std::mem::take(&mut self.young);
        (self.young_index, self.young_indexed) = Default::default();
        entries.retain_mut(|(number, entry)| {
            if entry.function.is_none() {
                return false;
            }
            // Reaching an object does not yet reach what it refers to, so each is judged as the trace left it.
            let is_alive = minor.is_reached(entry.object);
            entry.object = minor.reach(entry.object);
            let is_young = minor.is_in_nursery(entry.object);
            match is_alive {
                false => self.queue(*entry),
                true if !is_young => self.add(*number, *entry, false),
                true => {}
            }
            is_alive && is_young
        });
        self.young = entries;
    }

    /// Notes that all objects have become old.
    pub fn age_all(&mut self) {
        (self.young_index, self.young_indexed) = Default::default();
        let young = std::mem::take(&mut self.young).into_iter().filter(|(_, entry)| entry.function.is_some());
        young.for_each(|(number, entry)| self.add(number, entry, false));
    }

    fn queue(&mut self, entry: Finalizer) {
        entry.object.clear_flag(flag::FINALIZABLE);
        self.due.push_back(entry);
    }

    /// Reaches the young part of the queue.
    pub fn reach_due(&mut self, minor: &mut Minor) {
        self.due.range_mut(self.settled..).for_each(|entry| entry.object = minor.reach(entry.object));
        self.settled +=
            self.due.range(self.settled..).take_while(|it| !minor.is_in_nursery(it.object)).count();
    }

    pub fn start_marking(&mut self) {
        (self.shaded, self.judged) = (0, 0);
    }

    /// The next object of the queue that the marking has yet to shade.
    pub fn next_unshaded(&mut self) -> Option<Object> {
        self.due.get(self.shaded).map(|entry| entry.object).inspect(|_| self.shaded += 1)
    }

    /// Queues the white objects among so many more of the old ones, and returns how many it looked at.
    pub fn judge_old(&mut self, count: usize) -> usize {
        let (mut dead, mut seen) = (Vec::new(), 0);
        for (&number, entry) in self.old.range(self.judged..).take(count) {
            dead.extend(old::is_white(entry.object).then_some(number));
            (self.judged, seen) = (number + 1, seen + 1);
        }
        for entry in dead.into_iter().filter_map(|number| self.old.remove(&number)) {
            self.old_index.iter_mut().for_each(|index| _ = index.remove(&entry.object));
            entry.object.clear_flag(flag::FINALIZABLE);
            self.due.push_back(entry);
        }
        seen
    }

    /// Follows the objects of the queue, or with `all` of every entry, to where evacuation has put them.
    pub fn follow(&mut self, all: bool) {
        let follow = |entry: &mut Finalizer| entry.object = entry.object.forwarded();
        self.due.iter_mut().for_each(follow);
        if all {
            self.old
                .values_mut()
                .chain(self.young.iter_mut().map(|(_, entry)| entry))
                .filter(|it| it.function.is_some())
                .for_each(follow);
            (self.young_index, self.young_indexed, self.old_index) = Default::default();
        }
    }

    /// The next finalizer to run.
    pub fn pop(&mut self) -> Option<Finalizer> {
        (self.settled, self.shaded) = (self.settled.saturating_sub(1), self.shaded.saturating_sub(1));
        self.due.pop_front()
    }

    /// Every object whose finalizer has yet to run.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.young_objects().chain(self.old.values().chain(&self.due).map(|entry| entry.object))
    }

    pub fn pending(&self) -> usize {
        self.due.len()
    }
}

//! The objects that a profile has sampled. They are followed as they move, and keep nothing alive.

use std::ops::Range;

use crate::observe::profile::{Allocation, Profile, Sample};
use crate::observe::symbols::Symbols;
use crate::tracing::object::Object;
use crate::tracing::spaces::{Spaces, old};
use crate::tracing::tracer::minor::Minor;

pub struct Samples {
    profile: Profile,
    /// What has been allocated since the last pause. It gets its headers only after it is sampled.
    new: Vec<(Range<usize>, Allocation)>,
    /// A minor collection follows only those that may still be young.
    young: Vec<(Object, Sample)>,
    old: Vec<(Object, Sample)>,
}

fn follow(samples: &mut Vec<(Object, Sample)>, survivor: &mut dyn FnMut(Object) -> Option<Object>) {
    samples.retain_mut(|(object, _)| survivor(*object).map(|moved| *object = moved).is_some());
}

impl Samples {
    pub const fn new() -> Self {
        Self { profile: Profile::new(), new: Vec::new(), young: Vec::new(), old: Vec::new() }
    }

    /// Samples an allocation of the calling thread.
    pub fn add(&mut self, memory: Range<usize>, weight: usize) {
        let allocation = self.profile.sample(memory.len(), weight);
        self.new.push((memory, allocation));
    }

    /// Starts a pause.
    pub fn find_objects(&mut self, spaces: &Spaces) {
        self.old.extend(self.young.extract_if(.., |(object, _)| !spaces.is_young_object(*object)));
        for (memory, allocation) in self.new.drain(..) {
            let add =
                |object: Object| self.young.push((object, self.profile.object(allocation, object.bytes())));
            // SAFETY: its thread has filled the memory with objects before it stopped, and none has moved.
            unsafe { Object::at(memory.start).walk_to(memory.end - 1, add) };
        }
    }

    fn update(&mut self, survivor: &mut dyn FnMut(Object) -> Option<Object>) {
        follow(&mut self.young, survivor);
        follow(&mut self.old, survivor);
    }

    /// The collection has reached all that survives.
    pub fn after_minor(&mut self, minor: &mut Minor) {
        follow(&mut self.young, &mut |object| minor.is_reached(object).then(|| minor.reach(object)));
    }

    pub fn after_evacuation(&mut self) {
        self.update(&mut |object| Some(object.forwarded()));
    }

    /// White objects have been condemned or swept.
    pub fn after_marking(&mut self, spaces: &Spaces) {
        let is_alive = |address| spaces.nursery.young.contains(address) || old::find(address).is_some();
        self.update(&mut |object| is_alive(object.address()).then_some(object));
    }

    pub fn write_profile(&self, symbols: &mut Symbols) {
        self.profile.write(&mut self.young.iter().chain(&self.old).map(|&(_, sample)| sample), symbols);
    }
}

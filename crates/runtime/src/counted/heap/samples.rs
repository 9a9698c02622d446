//! The objects that a profile has sampled. Each has the flag `SAMPLED`, so that its death takes the slow path.

use std::collections::BTreeMap;

use rootward_platform::os::process::keeping_errno;

use super::Heap;
use super::cycles::Trial;
use crate::counted::object::{HEADER, Object, WORD, flag};
use crate::counted::space::Rations;
use crate::observe::profile::{self, Profile, Sample};
use crate::observe::symbols::Symbols;

pub struct Samples {
    profile: Profile,
    rations: Option<Box<Rations>>,
    living: BTreeMap<Object, Sample>,
}

impl Samples {
    pub const fn new() -> Self {
        Self { profile: Profile::new(), rations: None, living: BTreeMap::new() }
    }

    #[inline]
    pub fn forget(&mut self, object: Object) {
        if object.has(flag::SAMPLED) {
            self.living.remove(&object);
        }
    }
}

impl Heap {
    /// Counts an object that the slow path has just made, and may sample it.
    pub fn count_for_profile(&mut self, object: Object) {
        let (Some(interval), samples) = (profile::interval(), &mut self.samples) else { return };
        keeping_errno(|| {
            let rations = samples.rations.get_or_insert_with(|| Box::new(Rations::new(interval)));
            let weight = self.cells.count_for_profile(rations, object, !self.stress);
            if weight > 0 {
                let bytes = HEADER + self.cells.capacity(object) * WORD;
                let allocation = samples.profile.sample(bytes, weight);
                samples.living.insert(object, samples.profile.object(allocation, bytes));
                object.set_flag(flag::SAMPLED);
            }
        });
    }

    /// Garbage cycles do not count as alive. Those with destructors are not freed either, since none runs at exit.
    pub fn write_profile(&mut self) {
        if !self.cycles.is_running && self.cycles.suspensions == 0 {
            let mut trial = Trial::default();
            self.try_suspects(&mut trial);
            trial.garbage.iter().for_each(|&object| self.samples.forget(object));
            self.hold_garbage(&trial.garbage);
            self.unhold_garbage(&trial.garbage);
        }
        self.samples.profile.write(&mut self.samples.living.values().copied(), &mut Symbols::new());
    }
}

//! `ROOTWARD_PROFILE`: the stacks of sampled allocations. Each heap finds the allocations, with a [`Countdown`],
//! and follows the sampled objects until they die.

mod countdown;
mod pprof;

use rootward_roots::{Anchor, Walker};

pub use self::countdown::Countdown;
use super::numbering::Numbering;
use super::symbols::Symbols;
use crate::settings::settings;
use crate::stack::Stack;

/// A sample has at most so many frames, from the innermost outwards.
const MAX_FRAMES: usize = 128;
/// A recursive program may have a new stack at each sample. Once those take so much memory, a new one is cut short.
const MAX_STACK_BYTES: usize = 32 << 20;
const FEW_FRAMES: usize = 12;
const DEFAULT_INTERVAL: usize = 128 << 10;

/// The bytes for each sample, if there is to be a profile.
pub fn interval() -> Option<usize> {
    settings().profile.as_ref().map(|_| settings().profile_interval.unwrap_or(DEFAULT_INTERVAL))
}

/// Whether this process writes a profile as it ends.
pub fn is_due() -> bool {
    settings().profile.as_ref().is_some_and(|destination| destination.is_own())
}

/// What some allocations are estimated to amount to.
#[derive(Clone, Copy, Default)]
struct Estimate {
    bytes: f64,
    objects: f64,
}

/// A sampled object, and what it stands for.
#[derive(Clone, Copy)]
pub struct Sample {
    stack: usize,
    estimate: Estimate,
}

/// A sampled allocation, whose objects are yet to be seen. Compiled code may allocate several at once.
#[derive(Clone, Copy)]
pub struct Allocation {
    stack: usize,
    /// How many such allocations it stands for.
    times: f64,
}

pub struct Profile {
    walker: Walker,
    /// Decoding an unwind table takes more stack than a fiber may have.
    own_stack: Option<Stack>,
    /// The return addresses of each distinct stack, and what was allocated there.
    stacks: Numbering,
    allocated: Vec<Estimate>,
}

impl Profile {
    pub const fn new() -> Self {
        Self { walker: Walker::new(), own_stack: None, stacks: Numbering::new(), allocated: Vec::new() }
    }

    /// Samples the calling thread's allocation of `bytes`, which stands for `weight` bytes.
    #[inline(never)]
    pub fn sample(&mut self, bytes: usize, weight: usize) -> Allocation {
        // A portable target cannot walk its stacks, and pprof drops a sample that has no frame.
        let stack =
            if cfg!(portable) { self.stacks.number(&0usize.to_ne_bytes()) } else { self.this_stack() };
        self.allocated.resize(self.stacks.len(), Estimate::default());
        self.allocated[stack].bytes += weight as f64;
        Allocation { stack, times: weight as f64 / bytes as f64 }
    }

    /// The number of the calling thread's stack.
    #[inline(always)]
    fn this_stack(&mut self) -> usize {
        let (anchor, mut stack) = (Anchor::here(), 0);
        self.own_stack.get_or_insert_with(Stack::new).run(&mut || {
            let (mut frames, mut count) = ([[0; size_of::<usize>()]; MAX_FRAMES], 0);
            // A frame that cannot be passed ends the sample's stack, and is a collection's to report.
            // SAFETY: the anchor's frame waits for this.
            _ = unsafe {
                self.walker.frames(anchor, |frame| {
                    frames[count] = frame.return_address().to_ne_bytes();
                    count += 1;
                    count < MAX_FRAMES
                })
            };
            if self.stacks.key_bytes() > MAX_STACK_BYTES && !self.stacks.has(frames[..count].as_flattened()) {
                count = count.min(FEW_FRAMES);
            }
            stack = self.stacks.number(frames[..count].as_flattened());
        });
        stack
    }

    /// Counts one object of an allocation.
    pub fn object(&mut self, Allocation { stack, times }: Allocation, bytes: usize) -> Sample {
        self.allocated[stack].objects += times;
        Sample { stack, estimate: Estimate { bytes: times * bytes as f64, objects: times } }
    }

    /// Writes the file, given the samples whose objects are alive.
    pub fn write(&self, living: &mut dyn Iterator<Item = Sample>, symbols: &mut Symbols) {
        let (Some(destination), Some(interval)) = (&settings().profile, interval()) else { return };
        let mut live = vec![Estimate::default(); self.allocated.len()];
        for Sample { stack, estimate } in living {
            live[stack].bytes += estimate.bytes;
            live[stack].objects += estimate.objects;
        }
        let mut writer = pprof::Writer::new(symbols, interval);
        for ((stack, allocated), live) in self.stacks.keys().zip(&self.allocated).zip(live) {
            let values = [allocated.objects, allocated.bytes, live.objects, live.bytes];
            writer.sample(stack.as_chunks().0, values.map(|value| (value + 0.5) as u64));
        }
        writer.finish(&destination.path());
    }
}

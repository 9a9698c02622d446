//! Makes inline allocation call the runtime for the allocations that a profile samples, by lowering the limit of
//! the thread's buffer to the next chosen byte. All within the limit is counted in advance, and what has not been
//! used is counted back.

use std::ops::Range;

use super::Thread;
use crate::observe::profile::{self, Countdown};

pub struct Sampler {
    countdown: Countdown,
    /// While the buffer has been counted, how much of it lies beyond the limit.
    beyond_limit: Option<usize>,
}

impl Sampler {
    pub fn new() -> Option<Self> {
        profile::interval().map(|interval| Self { countdown: Countdown::new(interval), beyond_limit: None })
    }
}

impl Thread {
    /// Gives the buffer its true limit again. That comes before any other change of it.
    ///
    /// # Safety
    /// As for [`Self::private`].
    #[inline]
    pub unsafe fn restore_limit(&self) {
        // SAFETY: the caller's obligation.
        if let Some(sampler) = &mut unsafe { self.private() }.sampler
            && let Some(bytes) = sampler.beyond_limit.take()
        {
            sampler.countdown.left += self.buffer().len();
            self.limit.set(self.limit.get() + bytes);
        }
    }

    /// Counts an allocation, and then the buffer. Returns how many bytes the allocation stands for, if it is to be
    /// sampled, and otherwise zero.
    ///
    /// # Safety
    /// As for [`Self::private`].
    pub unsafe fn count_for_profile(&self, bytes: usize) -> usize {
        // SAFETY: the caller's obligation.
        let sampler = unsafe {
            self.restore_limit();
            &mut self.private().sampler
        };
        let Some(Sampler { countdown, beyond_limit }) = sampler else { return 0 };
        let weight = countdown.pass(bytes);
        let within = self.buffer().len().min(countdown.left);
        *beyond_limit = Some(self.buffer().len() - within);
        countdown.left -= within;
        self.limit.set(self.cursor.get() + within);
        weight
    }

    /// The calling thread's buffer up to its true limit. It is running, or the heap is locked.
    pub fn whole_buffer(&self) -> Range<usize> {
        // SAFETY: the pointer is null or the caller's own, and no collection is using it.
        let sampler = unsafe { self.private.get().as_ref() }.and_then(|private| private.sampler.as_ref());
        self.cursor.get()..self.limit.get() + sampler.and_then(|sampler| sampler.beyond_limit).unwrap_or(0)
    }
}

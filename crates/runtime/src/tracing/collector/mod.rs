//! The heap as a whole, and the allocations that need no collection.

mod lock;
mod pause;
mod verify;

use std::ops::Range;

use rootward_map::abi::flag;
use rootward_platform::os::{limits, memory};

pub use self::lock::{LockedHeap, heap, is_process_exiting, try_heap};
pub use self::pause::Cause;
use super::object::Object;
use super::policy::{Policy, Usage};
use super::roots::Roots;
use super::spaces::Spaces;
use super::spaces::area::Huge;
use super::spaces::nursery::{BLOCK, Nursery};
use super::spaces::old::{HUGE_BYTES, Old};
use super::threads::Thread;
use super::tracer::full::Census;
use super::weak::Finalizers;
use crate::Stat;
use crate::limit::max_heap;
use crate::settings::{Settings, Stress, settings};

/// The stack on which pauses run. They need about a tenth of it.
const STACK_BYTES: usize = 4 * memory::PAGE;

#[derive(Default)]
pub struct Figures {
    /// What threads have taken and not yet used is included.
    pub allocated_bytes: usize,
    pub peak_bytes: usize,
    pub moved_bytes: usize,
    pub minor_collections: usize,
    pub full_collections: usize,
    pub pause_nanoseconds: usize,
    pub longest_pause_nanoseconds: usize,
    pub last_full: Census,
}

pub struct Heap {
    pub spaces: Spaces,
    pub roots: Roots,
    pub finalizers: Finalizers,
    pub policy: Policy,
    pub figures: Figures,
    pub settings: &'static Settings,
    pub external_bytes: usize,
    /// The size of this cycle's nursery, and how much of it has been taken.
    pub nursery_bytes: usize,
    pub nursery_taken: usize,
    /// The last full collection left too little room to go on.
    pub exhausted: bool,
    /// What may be allocated even so, for the out-of-memory hook and the code that it unwinds to.
    pub grace_bytes: usize,
    stack_top: usize,
}

// SAFETY: its pointers lead to memory that is used only under the lock, or with the world stopped.
unsafe impl Send for Heap {}

impl Heap {
    fn new() -> Self {
        let settings = settings();
        let quarantine = settings.stress != Stress::Off;
        let poison = quarantine || settings.verify;
        // The system may refuse even untouched memory, if it does not overcommit or all pages are locked.
        let mut young_size = Policy::young_size(settings.nursery, limits::address_space());
        let nursery = loop {
            match Nursery::new(young_size, poison, quarantine) {
                Some(nursery) => break nursery,
                None if young_size > memory::HUGE_PAGE => {
                    young_size = (young_size / 4).next_multiple_of(memory::HUGE_PAGE)
                }
                None => give_up!("out of memory: cannot map {} MiB for the nursery", young_size >> 20),
            }
        };
        // The page below the stack is not committed, so an overflow faults.
        let stack = memory::reserve(memory::PAGE + STACK_BYTES, memory::PAGE)
            // SAFETY: the range has just been reserved.
            .filter(|stack| unsafe { memory::commit(stack.end - STACK_BYTES..stack.end) })
            .unwrap_or_else(|| give_up!("out of memory: cannot map a stack for the collector"));
        let policy = Policy::new(settings.nursery, young_size);
        Self {
            finalizers: Finalizers::new(nursery.young),
            nursery_bytes: policy.nursery_bytes(max_heap()),
            spaces: Spaces::new(nursery, Old::new(poison, quarantine)),
            stack_top: stack.end,
            roots: Roots::new(settings),
            policy,
            figures: Figures::default(),
            settings,
            external_bytes: 0,
            nursery_taken: 0,
            exhausted: false,
            grace_bytes: 0,
        }
    }

    /// Whether compiled code is loaded that neither polls nor suspends.
    pub fn is_single_threaded(&self) -> bool {
        self.roots.registry.flags() & (flag::TRACING | flag::THREADS) == flag::TRACING
    }

    /// What counts against the limit.
    pub fn bytes(&self) -> usize {
        self.spaces.old.occupied_bytes + self.spaces.nursery.occupied_bytes()
    }

    pub fn note_peak(&mut self) {
        self.figures.peak_bytes = self.figures.peak_bytes.max(self.bytes());
    }

    pub fn usage(&self) -> Usage {
        Usage {
            used: self.spaces.old.used_bytes,
            occupied: self.spaces.old.occupied_bytes,
            external: self.external_bytes,
            allocated: self.figures.allocated_bytes,
        }
    }

    pub fn is_full_due(&self, more: usize) -> bool {
        self.policy.is_full_due(self.usage(), more)
    }

    pub fn has_room(&self, more: usize) -> bool {
        self.bytes() + more <= max_heap()
    }

    fn check_limit(&mut self, bytes: usize) -> Option<()> {
        if self.exhausted || !self.has_room(bytes) {
            self.grace_bytes = self.grace_bytes.checked_sub(bytes)?;
        }
        Some(())
    }

    /// An allocation buffer for a thread, of at least `bytes` and not zeroed. Unless the caller has just
    /// `collected`, this fails if a collection is due.
    pub fn take_young(&mut self, bytes: usize, collected: bool) -> Option<Range<usize>> {
        if !collected && (self.nursery_taken >= self.nursery_bytes || self.is_full_due(0)) {
            return None;
        }
        // Under stress, the next allocation must come back here.
        let most = if self.settings.stress == Stress::Off { BLOCK } else { bytes };
        self.check_limit(most)?;
        let run = self.spaces.nursery.take(bytes, most)?;
        self.nursery_taken += run.len();
        self.figures.allocated_bytes += run.len();
        Some(run)
    }

    /// Memory in the old generation, zeroed only if it is huge. Fails as [`Self::take_young`] does.
    pub fn take_old(&mut self, bytes: usize, collected: bool) -> Option<Object> {
        if !collected && self.is_full_due(bytes) {
            return None;
        }
        let huge = bytes >= HUGE_BYTES;
        self.check_limit(if huge { Huge::size_for(bytes) } else { bytes })?;
        let object =
            if huge { self.spaces.old.allocate_huge(bytes) } else { self.spaces.old.allocate(bytes) }?;
        self.figures.allocated_bytes += bytes;
        Some(object)
    }

    /// Takes back the rest of a thread's allocation buffer. It is the caller, or the world is stopped.
    pub fn retire_buffer(&mut self, thread: &Thread) {
        self.figures.allocated_bytes -= thread.replace_buffer(0..0).len();
    }

    /// Takes over the slots that a thread's barrier has logged. It is the caller, or the world is stopped.
    pub fn flush_log(&mut self, thread: &Thread) {
        thread.log.drain_words(|words| self.spaces.accept_logged(words));
        thread.log.drain_ranges(|range| self.spaces.remember_range(range));
    }

    /// Forgets a thread that ends, or that a fork did not copy.
    pub fn detach(&mut self, thread: &Thread) {
        self.retire_buffer(thread);
        self.flush_log(thread);
        self.roots.threads.retain(|&other| !std::ptr::eq(other, thread));
        thread.detach();
    }

    pub fn stat(&mut self, stat: Stat) -> Option<u64> {
        self.note_peak();
        let figures = &self.figures;
        Some(match stat {
            Stat::AllocatedBytes => figures.allocated_bytes - Thread::current().buffer().len(),
            Stat::LiveBytes => figures.last_full.live_bytes,
            Stat::LiveObjects => figures.last_full.live_objects,
            Stat::HeapBytes => self.bytes(),
            Stat::PeakHeapBytes => figures.peak_bytes,
            Stat::MaxHeapBytes => max_heap(),
            Stat::ExternalBytes => self.external_bytes,
            Stat::PauseNanoseconds => figures.pause_nanoseconds,
            Stat::LongestPauseNanoseconds => figures.longest_pause_nanoseconds,
            Stat::MinorCollections => figures.minor_collections,
            Stat::FullCollections => figures.full_collections,
            Stat::MovedBytes => figures.moved_bytes,
            Stat::ScannedFrames => self.roots.scanned_frames,
            Stat::PendingFinalizers => self.finalizers.pending(),
            _ => return None,
        } as u64)
    }
}

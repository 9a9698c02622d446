//! The heap's state, behind one lock, and the allocations that need no collection.
//!
//! Running threads hold the lock only briefly, and never across a safepoint.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rootward_map::Tags;
use rootward_map::abi::flag;

use super::area::Huge;
use super::exposed::Exposed;
use super::finalizers::Finalizers;
use super::full::Census;
use super::nursery::{BLOCK, Nursery};
use super::object::Object;
use super::old::{HUGE_BYTES, Old};
use super::policy::{Policy, Usage};
use super::remembered::Remembered;
use super::roots::Roots;
use super::spaces::Spaces;
use super::thread::Thread;
use super::words::Words;
use crate::Stat;
use crate::limit::{address_space_limit, max_heap};
use crate::settings::{Settings, Stress, settings};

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
}

// SAFETY: its pointers lead to memory that is used only under the lock, or with the world stopped.
unsafe impl Send for Heap {}

static HEAP: LazyLock<Mutex<Heap>> = LazyLock::new(|| Mutex::new(Heap::new()));

/// The heap, while the calling thread has its lock.
pub struct LockedHeap {
    guard: MutexGuard<'static, Heap>,
    /// Dropped after the guard.
    _claim: Claim,
}

/// Tells a signal handler that to wait for the lock would be to wait for its own thread.
struct Claim(&'static AtomicBool);

impl Claim {
    fn new() -> Option<Self> {
        let has_heap = &Thread::current().has_heap;
        if has_heap.load(Relaxed) {
            return None;
        }
        has_heap.store(true, Relaxed);
        compiler_fence(SeqCst);
        Some(Self(has_heap))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.store(false, Relaxed);
    }
}

impl Deref for LockedHeap {
    type Target = Heap;

    fn deref(&self) -> &Heap {
        &self.guard
    }
}

impl DerefMut for LockedHeap {
    fn deref_mut(&mut self) -> &mut Heap {
        &mut self.guard
    }
}

/// Locks the heap, making it first if need be.
pub fn heap() -> LockedHeap {
    let _claim = Claim::new().unwrap_or_else(|| {
        fatal!(
            "a signal handler allocates or calls the runtime, and has interrupted the runtime; \
             set a flag in the handler and do the work outside it"
        )
    });
    LockedHeap { guard: HEAP.lock().unwrap_or_else(PoisonError::into_inner), _claim }
}

/// Locks the heap for a barrier, which may run in a signal handler, and so never waits.
pub fn try_heap() -> Option<LockedHeap> {
    let _claim = Claim::new()?;
    Some(LockedHeap { guard: HEAP.try_lock().ok()?, _claim })
}

impl Heap {
    fn new() -> Self {
        let settings = settings();
        super::abi::watch_for_exit();
        let (poison, rotate) =
            (settings.stress != Stress::Off || settings.verify, settings.stress != Stress::Off);
        let young_size = Policy::young_size(settings.nursery, address_space_limit());
        let nursery = Nursery::new(young_size, poison, rotate).unwrap_or_else(|| {
            give_up!("out of memory: cannot reserve {} MiB of addresses", young_size >> 20)
        });
        let policy = Policy::new(settings.nursery, young_size);
        Self {
            finalizers: Finalizers::new(nursery.young),
            nursery_bytes: policy.nursery_bytes(max_heap()),
            spaces: Spaces {
                nursery,
                old: Old::new(poison, rotate),
                remembered: Remembered::default(),
                exposed: Exposed::default(),
                words: Words::new(Tags::default(), false),
            },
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

    fn admit(&mut self, bytes: usize) -> Option<()> {
        if self.exhausted || !self.has_room(bytes) {
            self.grace_bytes = self.grace_bytes.checked_sub(bytes)?;
        }
        Some(())
    }

    /// Young room for a thread, of at least `bytes` and not zeroed. Unless the caller has just
    /// `collected`, this fails if a collection is due.
    pub fn take_young(&mut self, bytes: usize, collected: bool) -> Option<Range<usize>> {
        if !collected && (self.nursery_taken >= self.nursery_bytes || self.is_full_due(0)) {
            return None;
        }
        // Under stress, the next allocation must come back here.
        let most = if self.settings.stress == Stress::Off { BLOCK } else { bytes };
        self.admit(most)?;
        let run = self.spaces.nursery.take(bytes, most)?;
        self.nursery_taken += run.len();
        self.figures.allocated_bytes += run.len();
        Some(run)
    }

    /// Room in the old generation, zeroed only if it is huge. Fails as [`Self::take_young`] does.
    pub fn take_old(&mut self, bytes: usize, collected: bool) -> Option<Object> {
        if !collected && self.is_full_due(bytes) {
            return None;
        }
        let huge = bytes >= HUGE_BYTES;
        self.admit(if huge { Huge::size_for(bytes) } else { bytes })?;
        let object =
            if huge { self.spaces.old.allocate_huge(bytes) } else { self.spaces.old.allocate(bytes) }?;
        self.figures.allocated_bytes += bytes;
        Some(object)
    }

    /// Takes back a thread's unused room. It is the caller, or the world is stopped.
    pub fn retire_room(&mut self, thread: &Thread) {
        self.figures.allocated_bytes -= thread.replace_room(0..0).len();
    }

    /// Takes over the slots that a thread's barrier has logged. It is the caller, or the world is stopped.
    pub fn flush_log(&mut self, thread: &Thread) {
        thread.drain_log(|words| self.spaces.accept_logged(words));
        thread.drain_ranges(|range| self.spaces.remember_range(range));
    }

    /// Forgets a thread that ends, or that a fork did not copy.
    pub fn dismiss(&mut self, thread: &Thread) {
        self.retire_room(thread);
        self.flush_log(thread);
        self.roots.threads.retain(|&other| !std::ptr::eq(other, thread));
        thread.detach();
    }

    pub fn stat(&mut self, stat: Stat) -> Option<u64> {
        self.note_peak();
        let figures = &self.figures;
        Some(match stat {
            Stat::AllocatedBytes => figures.allocated_bytes - Thread::current().room().len(),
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

//! The heap as a whole.

mod cycle;
mod evacuation;
mod in_place;
mod lock;
mod logs;
mod pause;
mod samples;
mod snapshot;
mod supply;
mod traced;
pub mod trust;
mod verify;

use rootward_map::abi::flag;
use rootward_platform::os::{limits, memory};

pub use self::cycle::IS_CLEARING;
use self::cycle::{Cycle, Phase};
pub use self::lock::{BEFORE_EXIT, Claim, LockedHeap, heap, is_process_exiting, try_heap};
pub use self::pause::Cause;
use self::samples::Samples;
pub use self::supply::FINALIZER_BYTES;
use super::decoder::Decoder;
use super::list::List;
use super::object::Object;
use super::policy::{Policy, Usage};
use super::roots::Roots;
use super::spaces::Spaces;
use super::spaces::allocator::Allocator;
use super::spaces::chunk::CHUNK;
use super::spaces::nursery::{Nursery, Window};
use super::spaces::old::Old;
use super::threads::handshake::Status;
use super::threads::{Private, Thread};
use super::tracer::marker::Census;
use super::tracer::minor::Workspace;
use super::weak::{Finalizers, Links, Ordered};
use crate::Stat;
use crate::limit::max_heap;
use crate::settings::{Settings, Stress, settings};
use crate::stack::Stack;

#[derive(Default)]
pub struct Figures {
    /// What threads have taken and not yet used is included.
    pub allocated_bytes: usize,
    /// What that was at the last pause.
    pub allocated_before_pause: usize,
    pub peak_bytes: usize,
    pub moved_bytes: usize,
    pub pauses: usize,
    /// The pauses in which a marking ended, and the markings that did.
    pub full_collections: usize,
    markings: usize,
    pub pause_nanoseconds: usize,
    pub longest_pause_nanoseconds: usize,
    live: Census,
}

pub struct Heap {
    pub spaces: Spaces,
    pub roots: Roots,
    pub finalizers: Finalizers,
    /// These four are only for a heap in which nothing moves.
    pub ordered: Ordered,
    pub links: Links,
    /// The objects that the program has freed, which die at the next collection whatever points to them.
    pub freed: Vec<Object>,
    /// How many roots outside stacks the last pause read.
    global_words: usize,
    /// How many more times collection has been disabled than enabled.
    pub disabled: usize,
    pub policy: Policy,
    pub figures: Figures,
    pub settings: &'static Settings,
    pub external_bytes: usize,
    pub cycle: Cycle,
    workspaces: Vec<Workspace>,
    /// For evacuation.
    copy_allocator: Allocator,
    /// How much may be allocated until the next pause, how much has been, and how much besides in large objects.
    nursery_bytes: usize,
    pub taken_bytes: usize,
    large_bytes: usize,
    pub is_pause_due: bool,
    /// Until the next pause, the nursery is empty and threads allocate in the old generation.
    pub is_pretenuring: bool,
    /// Until then, large objects start out young.
    has_young_large: bool,
    /// The values that barriers log, if that is more than the nursery, and how many stores they have logged since the last pause.
    wide: Option<Window>,
    wide_stores: usize,
    /// Addresses within exposed objects that could not be found yet.
    unpublished: List<usize>,
    /// Code of ABI 1 has been loaded, whose barriers cannot be widened.
    pub has_old_barriers: bool,
    /// A module without `--references=all` has been loaded.
    pub has_typed_modules: bool,
    /// Whether the last minor collection left too many objects in place.
    was_crowded: bool,
    /// How many threads allocated between the last two pauses.
    running_threads: usize,
    /// The last full collection left too little room to go on.
    pub exhausted: bool,
    /// What may be allocated even so, for the out-of-memory hook and the code that it unwinds to.
    pub grace_bytes: usize,
    pub samples: Samples,
    /// Pauses run on it, and take it meanwhile.
    stack: Option<Stack>,
    /// What the last check of a heap in which nothing moves saw.
    verified: verify::Seen,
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
                None if young_size > CHUNK => young_size = (young_size / 4).next_multiple_of(CHUNK),
                None => give_up!("out of memory: cannot map {} MiB for the nursery", young_size >> 20),
            }
        };
        let policy = Policy::new(settings.nursery, young_size);
        // What may fail comes first, so that there is no code to drop the other fields.
        let (nursery_bytes, stack, roots) =
            (policy.nursery_bytes(max_heap()), Stack::new(), Roots::new(settings));
        let spaces = Spaces::new(nursery, Old::new(poison, quarantine));
        Self {
            finalizers: Finalizers::default(),
            ordered: Ordered::default(),
            links: Links::default(),
            freed: Vec::new(),
            global_words: 0,
            disabled: 0,
            verified: verify::Seen::default(),
            nursery_bytes,
            spaces,
            samples: Samples::new(),
            stack: Some(stack),
            roots,
            policy,
            figures: Figures::default(),
            settings,
            external_bytes: 0,
            cycle: Cycle::default(),
            workspaces: Vec::new(),
            copy_allocator: Allocator::default(),
            taken_bytes: 0,
            large_bytes: 0,
            is_pause_due: false,
            is_pretenuring: false,
            has_young_large: false,
            wide: None,
            wide_stores: 0,
            unpublished: List::new(),
            has_old_barriers: false,
            has_typed_modules: false,
            was_crowded: false,
            running_threads: 1,
            exhausted: false,
            grace_bytes: 0,
        }
    }

    /// Whether compiled code is loaded that neither polls nor suspends.
    pub fn is_single_threaded(&self) -> bool {
        self.roots.registry.flags() & (flag::TRACING | flag::THREADS) == flag::TRACING
    }

    /// Adapts to the modules that are loaded now.
    pub fn update_decoder(&mut self) {
        let registry = &self.roots.registry;
        let decoder = Decoder::new(registry.tags(), registry.flags() & flag::INTERIOR_POINTERS != 0);
        if std::mem::replace(&mut self.spaces.decoder, decoder) != decoder {
            // Markers go by the old one.
            self.cycle.abandon();
        }
    }

    /// What counts against the limit.
    pub fn bytes(&self) -> usize {
        self.spaces.old.occupied_bytes() + self.spaces.nursery.occupied_bytes()
    }

    fn room(&self) -> usize {
        max_heap().saturating_sub(self.bytes())
    }

    /// Whether it is the limit that refuses so many bytes, and not the system.
    pub fn is_at_limit(&self, bytes: usize) -> bool {
        self.exhausted || self.room() < bytes + bytes / 32 + 4 * memory::PAGE
    }

    pub fn note_peak(&mut self) {
        self.figures.peak_bytes = self.figures.peak_bytes.max(self.bytes());
    }

    fn usage(&self) -> Usage {
        let old = &self.spaces.old;
        let young = self.spaces.large.bytes + if self.has_minors() { old.young_bytes() } else { 0 };
        let [used, occupied] =
            [old.used_bytes(), old.occupied_bytes()].map(|bytes| bytes.saturating_sub(young));
        Usage { used, occupied, allocated: self.figures.allocated_bytes }
    }

    fn is_marking_due(&self, more: usize) -> bool {
        self.cycle.phase == Phase::Idle
            && (self.policy.is_marking_due(self.usage(), more)
                || self.has_many_finalizers() && !self.has_minors())
    }

    /// Has a marking keep what a handle or a pin has just been given, since it visits those only once.
    pub fn shade(&mut self, word: usize) {
        self.cycle.marker().into_iter().for_each(|mut marker| marker.visit_root(word));
    }

    /// Forgets a thread that ends, or that a fork did not copy.
    pub fn detach(&mut self, thread: &Thread) {
        self.retire_thread_allocator(thread);
        self.flush_log(thread);
        self.roots.threads.retain(|&other| !std::ptr::eq(other, thread));
        thread.detach();
    }

    /// Undoes one disabling of collection, for the function `call`.
    pub fn enable(&mut self, call: &str) {
        self.disabled =
            self.disabled.checked_sub(1).unwrap_or_else(|| fatal!("{call}: collection is not disabled"));
    }

    /// Of what other threads have taken, this may count too much or too little.
    pub fn allocated_bytes(&self) -> usize {
        let thread = Thread::current();
        match self.is_pretenuring {
            false => self.figures.allocated_bytes - thread.whole_buffer().len(),
            true if thread.state.is(Status::Running) => {
                // SAFETY: the thread is the caller, and running.
                let Private { allocator, cells, .. } = unsafe { thread.private() };
                let [listed, unused] =
                    cells.as_ref().map_or([0; 2], |it| [it.listed_bytes, it.unused_bytes()]);
                self.figures.allocated_bytes + allocator.unreported_bytes(thread.whole_buffer()) + listed
                    - unused
            }
            true => self.figures.allocated_bytes,
        }
    }

    pub fn stat(&mut self, stat: Stat) -> Option<u64> {
        self.note_peak();
        let figures = &self.figures;
        Some(match stat {
            Stat::AllocatedBytes => self.allocated_bytes(),
            Stat::LiveBytes => figures.live.bytes,
            Stat::LiveObjects => figures.live.objects,
            Stat::HeapBytes => self.bytes(),
            Stat::PeakHeapBytes => figures.peak_bytes,
            Stat::MaxHeapBytes => max_heap(),
            Stat::ExternalBytes => self.external_bytes,
            Stat::PauseNanoseconds => figures.pause_nanoseconds,
            Stat::LongestPauseNanoseconds => figures.longest_pause_nanoseconds,
            Stat::MinorCollections => figures.pauses - figures.full_collections,
            Stat::FullCollections => figures.full_collections,
            Stat::MovedBytes => figures.moved_bytes,
            Stat::ScannedFrames => self.roots.stacks.scanned_frames,
            Stat::PendingFinalizers => self.finalizers.pending(),
            _ => return None,
        } as u64)
    }
}

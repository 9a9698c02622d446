//! The memory that threads get between pauses, and the collector's work that they owe for it.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Heap;
use super::cycle::Phase;
use super::pause::STRESS_BUDGET;
use crate::settings::Stress;
use crate::tracing::object::{Header, Object};
use crate::tracing::policy::pause_budget;
use crate::tracing::spaces::LONG_HOLE;
use crate::tracing::spaces::allocator::Allocator;
use crate::tracing::spaces::cells::{Cells, Color};
use crate::tracing::spaces::chunk::{BLOCK, Class};
use crate::tracing::threads::Thread;
use crate::tracing::tracer::marker::{HAS_RUN_DRY, PROGRESS};

/// What a remembered slot and a young object's finalizer add to a minor collection, in bytes of the nursery.
const SLOT_BYTES: usize = 16;
pub const FINALIZER_BYTES: usize = 64;
/// The pauses at the end of a marking come early, but the program gets to allocate this much between them.
const MIN_BETWEEN_PAUSES: usize = 4 * BLOCK;
/// A thread marks at most so many times what it has just allocated, so it is slowed evenly.
const MAX_MARKING_RATE: usize = 24;

impl Heap {
    /// Whether a pause should come before so many more bytes are old.
    pub fn wants_pause(&self, more: usize) -> bool {
        self.disabled == 0 && self.is_work_due(more)
    }

    fn is_work_due(&self, more: usize) -> bool {
        self.is_pause_due
            || self.taken_bytes >= self.nursery_bytes
            || self.spaces.remembered.count * SLOT_BYTES >= pause_budget()
            || self.spaces.old.interleaved_bytes() >= pause_budget() && self.has_minors()
            || more > 0 && self.large_bytes >= self.policy.large_bytes(more)
            || self.is_marking_due(more)
            || self.has_many_finalizers() && self.has_minors()
            || self.cycle.is_marking()
                && HAS_RUN_DRY.load(Relaxed)
                && self.taken_bytes + self.large_bytes >= MIN_BETWEEN_PAUSES
    }

    /// How much the heap may grow for an allocation of `bytes`.
    fn room_for(&mut self, bytes: usize) -> usize {
        let room = if self.exhausted { 0 } else { self.room() };
        let needed = bytes.max(BLOCK);
        match self.grace_bytes.checked_sub(needed).filter(|_| room < needed) {
            Some(rest) => std::mem::replace(&mut self.grace_bytes, rest),
            None => room,
        }
    }

    /// An allocation buffer in the nursery, of at least `bytes` and not zeroed.
    pub fn take_young(&mut self, bytes: usize) -> Option<Range<usize>> {
        // Under stress, the next allocation must come back here.
        let most = if self.settings.stress == Stress::Off { BLOCK } else { bytes };
        let run = (self.room_for(most) >= most).then(|| self.spaces.nursery.take(bytes, most))??;
        self.taken_bytes += run.len();
        self.figures.allocated_bytes += run.len();
        self.charge(run.len(), false);
        Some(run)
    }

    /// Gives a thread's allocator a region with room for `bytes`, while objects are pretenured.
    pub fn take_region(&mut self, allocator: &mut Allocator, bytes: usize) -> Option<()> {
        let room = self.room_for(bytes);
        let given = allocator.exchange(|rest| self.spaces.old.supply(rest, bytes, room));
        self.take_runs(allocator);
        given
    }

    /// Counts what an allocator has filled, and has a marking scan it.
    fn take_runs(&mut self, allocator: &mut Allocator) {
        let bytes = allocator.take_filled_bytes();
        self.cycle.lists.runs.take_from(&mut allocator.unscanned, usize::MAX);
        self.taken_bytes += bytes;
        self.figures.allocated_bytes += bytes;
        self.charge(bytes, true);
    }

    /// Gives a thread's free lists more slabs of a class.
    pub fn take_cells(&mut self, cells: &mut Cells, class: Class) -> Option<()> {
        self.count_cells(cells);
        let room = self.room_for(class.bytes());
        let color = match self.cycle.phase {
            Phase::Idle | Phase::Sweeping => Color::White,
            Phase::Marking => Color::WhiteWhileMarking,
            _ => Color::Black,
        };
        self.spaces
            .old
            .supply_cells(class, cells.appetite(class), room)
            .map(|rows| cells.give(class, rows, color))
    }

    fn count_cells(&mut self, cells: &mut Cells) {
        let bytes = std::mem::take(&mut cells.listed_bytes);
        self.taken_bytes += bytes;
        self.figures.allocated_bytes += bytes;
        self.charge(bytes, true);
    }

    /// An object that never moves, zeroed only if it is huge.
    pub fn take_fixed(&mut self, header: Header) -> Option<Object> {
        let (bytes, room) = (header.bytes(), self.room_for(header.bytes()));
        let object = self.spaces.old.allocate_fixed(header, room)?;
        // A young one is read whole if it survives, which must fit in a pause.
        let may_be_young = bytes >= LONG_HOLE && (header.is_plain() || bytes <= pause_budget());
        let is_logged = self
            .wide
            .is_some_and(|wide| wide.contains(object.address()) && wide.contains(object.range().end));
        if self.has_young_large && may_be_young && is_logged {
            self.spaces.large.add(object);
        }
        self.large_bytes += bytes;
        self.figures.allocated_bytes += bytes;
        self.charge(bytes, true);
        Some(object)
    }

    /// Sweeps in proportion to an allocation, or notes the marking that is owed for it.
    fn charge(&mut self, bytes: usize, is_old: bool) {
        if self.cycle.is_marking() {
            self.cycle.owed += self.policy.marking_for(bytes, is_old);
        } else if self.settings.stress != Stress::Marking {
            self.sweep(bytes.div_ceil(BLOCK));
        }
    }

    /// How much a thread that has been given `bytes` should mark now, once it has unlocked the heap.
    pub fn marking_due(&mut self, bytes: usize) -> usize {
        if !self.cycle.is_marking() {
            return 0;
        }
        self.share_grey();
        match self.settings.stress {
            Stress::Marking => STRESS_BUDGET,
            _ => self
                .cycle
                .owed
                .saturating_sub(PROGRESS.load(Relaxed))
                .min(bytes.max(BLOCK) * MAX_MARKING_RATE),
        }
    }

    /// Takes back the rest of a thread's allocation buffer. It is the caller, or the world is stopped.
    pub fn retire_buffer(&mut self, thread: &Thread) {
        // SAFETY: the caller's obligation.
        unsafe { thread.restore_limit() };
        if self.is_pretenuring {
            // SAFETY: the caller's obligation.
            thread.return_buffer(unsafe { &mut thread.private().allocator });
        } else {
            self.figures.allocated_bytes -= thread.replace_buffer(0..0).len();
        }
    }

    /// The same, and its regions too. It is at a safepoint, so its objects are complete.
    pub fn retire_thread_allocator(&mut self, thread: &Thread) {
        self.retire_buffer(thread);
        if self.is_pretenuring {
            // SAFETY: it is the caller, or the world is stopped.
            let allocator = unsafe { &mut thread.private().allocator };
            allocator.retire().into_iter().for_each(|region| self.spaces.old.give_back(region));
            self.take_runs(allocator);
        }
        // SAFETY: as above.
        if let Some(cells) = unsafe { thread.private() }.cells.as_mut().filter(|_| self.is_in_place()) {
            let unused = cells.unused_bytes();
            cells.retire(|class, rest| self.spaces.old.give_back_cells(class, rest));
            self.count_cells(cells);
            self.figures.allocated_bytes -= unused;
        }
    }

    /// The collector's own allocators must not keep a region as a marking starts or ends.
    pub(super) fn retire_allocators(&mut self) {
        for allocator in
            self.workspaces.iter_mut().map(|it| &mut it.allocator).chain([&mut self.copy_allocator])
        {
            allocator.retire().into_iter().for_each(|region| self.spaces.old.give_back(region));
        }
    }
}

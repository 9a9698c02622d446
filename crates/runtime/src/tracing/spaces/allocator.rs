//! Bump allocation into the holes of regions. Each thread that allocates old objects has an allocator, and
//! takes the heap's lock only to exchange a region.

use std::ops::Range;

use rootward_platform::arch;

use super::free::Region;
use crate::tracing::list::List;
use crate::tracing::object::{self, Object};

/// A longer object that misses the current hole goes to a second region, so that holes are not skipped for it.
const SHORT_BYTES: usize = 64;

/// A run of objects that is being filled.
#[derive(Clone, Copy, Default)]
pub struct Bump {
    pub start: usize,
    pub cursor: usize,
    pub limit: usize,
}

impl Bump {
    pub fn new(free: Range<usize>) -> Self {
        Self { start: free.start, cursor: free.start, limit: free.end }
    }

    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Option<Object> {
        let (start, end) = (self.cursor, self.cursor + bytes);
        (end <= self.limit).then(|| {
            self.cursor = end;
            // SAFETY: the memory was given for objects, and is handed out once.
            unsafe { Object::at(start) }
        })
    }

    pub fn filled(&self) -> Range<usize> {
        self.start..self.cursor
    }
}

/// A pass through one region.
#[derive(Default)]
struct Lane {
    /// The current hole.
    bump: Bump,
    /// The chunk's tables have its objects up to here.
    published: usize,
    region: Region,
    /// The longest hole that has been left behind.
    skipped: usize,
    /// Whether a marking is under way, which must not free what is allocated now.
    is_black: bool,
}

impl Lane {
    #[inline(always)]
    fn publish(&mut self) {
        let run = std::mem::replace(&mut self.published, self.bump.cursor)..self.bump.cursor;
        if !run.is_empty() {
            self.region.free -= run.len();
            // SAFETY: the allocator's owner has given each object its header.
            unsafe { self.region.chunk().publish(run, self.bump.limit, self.is_black) };
        }
    }

    #[inline(always)]
    fn end_run(&mut self, unscanned: &mut List<(usize, usize)>) {
        self.publish();
        if self.is_black && self.bump.start < self.bump.cursor {
            unscanned.push((self.bump.start, self.bump.cursor));
        }
        self.bump.start = self.bump.cursor;
    }

    /// Moves on to the next hole of at least `bytes`, and returns whether there is one.
    #[inline(always)]
    fn advance(&mut self, bytes: usize) -> bool {
        while bytes <= self.region.longest {
            self.skipped = self.skipped.max(self.bump.limit - self.bump.cursor);
            let hole = self.region.chunk().first_hole(self.bump.limit..self.region.end);
            // The next holes are about to be written, and no hardware foresees such irregular steps.
            (0..4).for_each(|line| arch::prefetch(hole.end + 512 + 64 * line));
            (self.published, self.bump) = (hole.start, Bump::new(hole.clone()));
            if hole.len() >= bytes {
                return true;
            } else if hole.is_empty() {
                self.region.longest = std::mem::take(&mut self.skipped);
                (self.published, self.bump) = (self.region.end, Bump::new(self.region.end..self.region.end));
                break;
            }
        }
        false
    }

    /// What is left of the region. The run has been ended.
    fn finish(&mut self) -> Region {
        let Self { bump, region, .. } = std::mem::take(self);
        let is_rest_of_hole = bump.limit == region.end && region.free == bump.limit - bump.cursor;
        if is_rest_of_hole { Region::of_hole(bump.cursor..bump.limit) } else { region }
    }
}

/// What an allocator is given to go on with.
pub struct Supply {
    pub region: Region,
    pub is_black: bool,
}

#[derive(Default)]
pub struct Allocator {
    /// For short objects, and for the longer ones.
    lanes: [Lane; 2],
    /// The lane that served last.
    last: usize,
    /// The runs of black objects that it has ended. They were filled with no barrier, so a marker must scan them.
    pub unscanned: List<(usize, usize)>,
    /// The free memory of the regions that it has been given, less what it has given back or has reported.
    unreported_bytes: usize,
}

impl Allocator {
    #[inline(always)]
    pub fn take_short(&mut self, bytes: usize) -> Option<Object> {
        self.lanes[0].bump.take(bytes)
    }

    /// Memory from the regions at hand. All objects that it gave before are complete.
    #[inline(always)]
    pub fn take(&mut self, bytes: usize, zeroed: bool) -> Option<Object> {
        self.last = usize::from(bytes > SHORT_BYTES);
        let lane = &mut self.lanes[self.last];
        if lane.bump.cursor + bytes > lane.bump.limit {
            lane.end_run(&mut self.unscanned);
            if !lane.advance(bytes) {
                return None;
            }
            if zeroed {
                // SAFETY: the hole is ours.
                unsafe { object::fill(lane.bump.cursor..lane.bump.limit, 0) };
            }
        }
        lane.bump.take(bytes)
    }

    /// Undoes the allocation of the object that it gave last.
    pub fn take_back(&mut self, object: Object) {
        let lane = self.lanes.iter_mut().find(|lane| lane.bump.filled().contains(&object.address()));
        lane.expect("its run is open").bump.cursor = object.address();
    }

    /// After [`Self::take`] has failed, swaps what is left of its region for another.
    pub fn exchange(&mut self, supply: impl FnOnce(Region) -> Option<Supply>) -> Option<()> {
        let lane = &mut self.lanes[self.last];
        let rest = lane.finish();
        self.unreported_bytes -= rest.free;
        let Supply { region, is_black } = supply(rest)?;
        self.unreported_bytes += region.free;
        let bump = Bump::new(region.start..region.start);
        *lane = Lane { bump, published: region.start, region, skipped: 0, is_black };
        Some(())
    }

    /// The rest of the hole that served last, which a thread may use as its allocation buffer.
    #[inline(always)]
    pub fn current(&mut self) -> &mut Bump {
        &mut self.lanes[self.last].bump
    }

    /// Lets the chunks' tables find the objects so far, which have their headers.
    pub fn publish(&mut self) {
        self.lanes.iter_mut().for_each(Lane::publish);
    }

    /// The same for objects that are complete.
    pub fn end_runs(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.end_run(&mut self.unscanned));
    }

    /// Gives up its regions.
    pub fn retire(&mut self) -> [Region; 2] {
        self.end_runs();
        self.unreported_bytes -= self.free_bytes();
        self.lanes.each_mut().map(Lane::finish)
    }

    fn free_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.region.free).sum()
    }

    /// How much it has given out since [`Self::take_filled_bytes`]. `buffer` is what is left of its loan, if any.
    pub fn unreported_bytes(&self, buffer: Range<usize>) -> usize {
        let unpublished: usize = self.lanes.iter().map(|lane| lane.bump.cursor - lane.published).sum();
        let from_buffer = buffer.start.saturating_sub(self.lanes[self.last].bump.cursor);
        self.unreported_bytes - self.free_bytes() + unpublished + from_buffer
    }

    /// How much it has published since the last call.
    pub fn take_filled_bytes(&mut self) -> usize {
        let free = self.free_bytes();
        std::mem::replace(&mut self.unreported_bytes, free) - free
    }
}

//! Marks the old generation. Any number of threads may do so at once, while the program runs.
//!
//! Each has a [`Marker`], and they share their grey objects through one [`Pool`]. A marker only reads objects,
//! and only changes the chunks' tables. What the program stores meanwhile, its barrier logs, and the marker
//! gets that slot again: this is *incremental update*. Objects that are allocated meanwhile start out black.
//!
//! For the blocks that are to be evacuated, a marker also records the slots that point into them.

mod ambiguous;

use std::ops::{AddAssign, Range};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rootward_platform::os::threads::Worker;

use super::{batch, helpers};
use crate::observe::timeline;
use crate::tracing::decoder::Decoder;
use crate::tracing::list::List;
use crate::tracing::object::{Header, Object, Slot, WORD, flag};
use crate::tracing::spaces::chunk::{CHUNK, Chunk};
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::{SERVES_PLAIN, stale};

/// Work is counted in bytes, of which about one takes a nanosecond. This is the work for an object.
pub const OBJECT_WORK: usize = 16;
/// A long array is scanned so many words at a time.
const SLICE_WORDS: usize = 1024;
/// A marker takes so many objects, or so many slices and runs, from the pool at a time.
const TAKEN_OBJECTS: usize = 256;
const TAKEN_PARTS: usize = 32;
/// An object so close to the last one is in the cache already.
const NEAR_BYTES: usize = 128;
/// A helper that finds less work than this was not worth waking.
const WORTHWHILE: usize = 32 << 10;

/// What all markers go by. It changes only while none is at work.
#[derive(Clone, Copy)]
pub struct Plan {
    pub decoder: Decoder,
    /// Whether white objects may still turn black. Afterwards markers only record slots.
    pub marks: bool,
    /// A block is not evacuated once more slots than this point into it. It is zero if no block is.
    pub max_referrers: u32,
    /// Whether the world stays stopped throughout, so that each word in the heap must lead to an object.
    pub is_exact: bool,
    /// Whether only one thread marks and allocates, so that the tables need no atomic instructions.
    pub is_alone: bool,
    /// Whether any word may be a number.
    pub is_ambiguous: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Census {
    pub bytes: usize,
    pub objects: usize,
}

impl AddAssign for Census {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = Self { bytes: self.bytes + other.bytes, objects: self.objects + other.objects };
    }
}

/// What marking has yet to do, and what it has found.
#[derive(Default)]
pub struct Lists {
    grey: List<Object>,
    /// Stands in for `grey` while a batch has that.
    spare: List<Object>,
    /// Objects whose words from an index on are yet to be scanned.
    slices: List<(Object, usize)>,
    /// Adjacent objects that were black from the start.
    pub runs: List<(usize, usize)>,
    /// With them are the traced objects, which are also left to a pause.
    pub ephemerons: List<Object>,
    /// The marked objects for which an ephemeron waits.
    pub keys: List<Object>,
    /// Slots that pointed into a block that is to be evacuated, each with the round of that.
    pub recorded: List<(Slot, u8)>,
    /// The objects that were marked, and those that were black from the start.
    pub marked: Census,
    pub new: Census,
}

impl Lists {
    fn has_work(&self) -> bool {
        !(self.grey.is_empty() && self.slices.is_empty() && self.runs.is_empty())
    }

    fn take_work(&mut self, other: &mut Self, objects: usize, parts: usize) {
        self.grey.take_from(&mut other.grey, objects);
        self.slices.take_from(&mut other.slices, parts);
        self.runs.take_from(&mut other.runs, parts);
    }

    fn take_findings(&mut self, other: &mut Self) {
        self.ephemerons.take_from(&mut other.ephemerons, usize::MAX);
        self.keys.take_from(&mut other.keys, usize::MAX);
        self.recorded.take_from(&mut other.recorded, usize::MAX);
        self.marked += std::mem::take(&mut other.marked);
        self.new += std::mem::take(&mut other.new);
    }
}

#[derive(Default)]
pub struct Pool {
    pub lists: Lists,
    /// It is `None` between markings.
    pub plan: Option<Plan>,
    /// How many markers have work of their own.
    busy: usize,
    /// How many helpers may mark.
    pub helpers: usize,
    /// The helpers' lists, while they do not.
    spare: Vec<Lists>,
    /// Helpers are woken for work only once so many more batches have been done. That grows while they find little.
    patience: usize,
    batches: usize,
}

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);
/// Asks all markers to give back their work.
static IS_RECALLED: AtomicBool = AtomicBool::new(false);
/// The work that has gone into marked objects since this was last reset.
pub static PROGRESS: AtomicUsize = AtomicUsize::new(0);
/// There has been a moment with no work anywhere since this was last reset.
pub static HAS_RUN_DRY: AtomicBool = AtomicBool::new(false);

pub fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until no marker is at work. None starts again while the result is held.
pub fn recall() -> MutexGuard<'static, Pool> {
    IS_RECALLED.store(true, Relaxed);
    loop {
        let pool = pool();
        if pool.busy == 0 {
            IS_RECALLED.store(false, Relaxed);
            return pool;
        }
        drop(pool);
        std::thread::yield_now();
    }
}

impl Pool {
    /// Whether every object that was shaded has been scanned.
    pub fn is_dry(&self) -> bool {
        self.busy == 0 && !self.lists.has_work()
    }

    /// Lets so many helpers mark, and wakes them if there is work.
    pub fn allow_helpers(&mut self, count: usize) {
        self.helpers = count;
        if count > 0 && self.lists.has_work() {
            // Helpers cannot allocate.
            self.spare.reserve(helpers::max_threads() - self.spare.len());
            helpers::set_background(&help);
            helpers::invite(count);
        }
    }

    /// Ends a marking, finished or not. No marker is at work.
    pub fn clear(&mut self) {
        let Lists { grey, spare, slices, runs, ephemerons, keys, recorded, marked, new } = &mut self.lists;
        [grey, spare, ephemerons, keys].into_iter().for_each(List::reset);
        slices.reset();
        runs.reset();
        recorded.reset();
        (*marked, *new, self.plan, self.helpers) = Default::default();
    }
}

/// Ends the helper threads for good. The program's own threads finish any marking.
pub fn stop_helpers() {
    let threads = helpers::close();
    if !threads.is_empty() {
        pool().helpers = 0;
        threads.into_iter().for_each(Worker::join);
    }
}

fn help() {
    let Some(mut lists) =
        Some(pool()).filter(|pool| pool.helpers > 0).map(|mut pool| pool.spare.pop().unwrap_or_default())
    else {
        return;
    };
    let done = work(&mut lists, usize::MAX, true);
    let mut pool = pool();
    pool.spare.push(lists);
    pool.patience = if done < WORTHWHILE { (2 * pool.patience + 1).min(1024) } else { 0 };
}

/// Hands a marker's work and findings to the pool.
pub fn share(lists: &mut Lists) {
    let mut pool = pool();
    pool.lists.take_work(lists, usize::MAX, usize::MAX);
    pool.lists.take_findings(lists);
}

/// Marks from `lists` and from the pool, until about `budget` is spent or nothing can be had. Leaves `lists`
/// empty, and returns the work that it did.
#[inline(never)]
pub fn work(lists: &mut Lists, budget: usize, is_helper: bool) -> usize {
    let (mut phase, mut done, mut pool) = (None, 0, pool());
    let Some(plan) = pool.plan else { return 0 };
    pool.busy += 1;
    let mut marker = Marker { lists, plan };
    loop {
        let is_over = done >= budget
            || IS_RECALLED.load(Relaxed)
            || is_helper && (helpers::is_urgent() || pool.helpers == 0);
        if is_over {
            pool.lists.take_work(marker.lists, usize::MAX, usize::MAX);
        } else if !marker.lists.has_work() {
            marker.lists.take_work(&mut pool.lists, TAKEN_OBJECTS, TAKEN_PARTS);
        } else if !pool.lists.has_work() {
            marker.lists.grey.give_half(&mut pool.lists.grey);
            marker.lists.runs.give_half(&mut pool.lists.runs);
            pool.lists.slices.take_from(&mut marker.lists.slices, usize::from(!marker.lists.grey.is_empty()));
        }
        if !marker.lists.has_work() {
            break;
        }
        pool.batches += 1;
        if pool.helpers >= pool.busy + usize::from(is_helper)
            && pool.batches > pool.patience
            && pool.lists.has_work()
        {
            let count = pool.helpers;
            pool.allow_helpers(count);
            pool.batches = 0;
        }
        drop(pool);
        phase.get_or_insert_with(|| timeline::phase("marking"));
        done += marker.some_batches(budget - done);
        pool = self::pool();
    }
    pool.busy -= 1;
    pool.lists.take_findings(marker.lists);
    HAS_RUN_DRY.fetch_or(pool.is_dry(), Relaxed);
    done
}

pub struct Marker<'a> {
    pub lists: &'a mut Lists,
    pub plan: Plan,
}

impl Marker<'_> {
    /// Shades what a word of an old object refers to.
    #[inline(always)]
    pub fn visit(&mut self, slot: Slot) {
        self.visit_word(Some(slot), slot.get());
    }

    /// The same for a word that evacuation finds by other means.
    #[inline]
    pub fn visit_root(&mut self, word: usize) {
        self.visit_word(None, word);
    }

    /// Shades an object of any space.
    pub fn reach(&mut self, object: Object) {
        let is_new = self.plan.marks
            && match Area::of(object.address()) {
                Some(Area::Chunk(chunk)) => chunk.mark(object.address(), self.plan.is_alone),
                Some(Area::Huge(huge)) => huge.mark(),
                None => false,
            };
        if is_new {
            self.lists.grey.push(object);
        }
    }

    #[inline(always)]
    fn visit_word(&mut self, slot: Option<Slot>, word: usize) {
        let probe = self.plan.decoder.probe(word);
        match Area::of(probe) {
            None => {}
            Some(_) if !self.plan.decoder.is_reference(word) => {}
            Some(Area::Huge(huge)) => self.reach(huge.object()),
            Some(Area::Chunk(chunk)) => {
                if self.plan.max_referrers != 0 && chunk.round(probe).load(Relaxed) != 0 {
                    slot.into_iter().for_each(|slot| self.record(chunk, slot, probe));
                }
                let start = if self.plan.decoder.interior { chunk.piece(probe).0 } else { probe };
                if self.plan.marks && chunk.mark(start, self.plan.is_alone) {
                    // SAFETY: the tables say that an object starts there.
                    self.lists.grey.push(unsafe { Object::at(start) });
                } else if self.plan.is_exact
                    && chunk.is_white(start).is_none()
                    && chunk.usable().contains(&probe)
                {
                    stale(probe);
                }
            }
        }
    }

    #[inline(never)]
    fn visit_slowly(&mut self, slot: Slot) {
        self.visit(slot);
    }

    #[inline(never)]
    fn record(&mut self, chunk: Chunk, slot: Slot, probe: usize) {
        let (referrers, round) = (&chunk.block(probe).referrers, chunk.round(probe));
        let count = referrers.load(Relaxed);
        referrers.store(count.saturating_add(1), Relaxed);
        if count > self.plan.max_referrers {
            round.store(0, Relaxed);
        }
        self.lists.recorded.push((slot, round.load(Relaxed)));
    }

    #[inline(never)]
    fn scan_other(&mut self, object: Object, header: Header) {
        self.lists.marked.bytes += header.bytes();
        if header.has_any(flag::AWAITED) {
            self.lists.keys.push(object);
        }
        if header.is_ephemeron() {
            self.lists.ephemerons.push(object);
        } else if header.words() <= SLICE_WORDS / 8 {
            self.scan_words(object, 0);
        } else if !header.is_plain() {
            self.lists.slices.push((object, 0));
        }
    }

    /// Returns how many words that was.
    #[inline(never)]
    fn scan_words(&mut self, object: Object, start: usize) -> usize {
        if !self.plan.is_exact && object.is_traced() {
            self.lists.ephemerons.push(object);
            return 1;
        }
        let (header, end) = (object.header(), object.header().words().min(start + SLICE_WORDS));
        if end < header.words() {
            self.lists.slices.push((object, end));
        }
        self.visit_part(object, start..end);
        end - start
    }

    /// Shades what an object refers to from some of its words, which may reach past its end.
    #[inline(never)]
    pub fn visit_part(&mut self, object: Object, words: Range<usize>) {
        let header = object.header();
        if !header.is_references() {
            return object.for_each_slot(words, |slot| self.visit(slot));
        }
        let words = words.start..words.end.min(header.words());
        if SERVES_PLAIN && self.plan.is_ambiguous {
            // SAFETY: these are words of the object.
            return unsafe {
                self.shade_memory(object.slot(words.start).address()..object.slot(words.end).address())
            };
        }
        for index in words {
            let (slot, word) = (object.slot(index), object.slot(index).get());
            // Null and small numbers lie below every area.
            if word >= CHUNK {
                self.visit_word(Some(slot), word);
            }
        }
    }

    /// The references of an ephemeron among them count as strong, which delays it by one marking.
    #[inline(never)]
    fn scan_run(&mut self, start: usize, end: usize) {
        let visit = |object: Object| {
            self.lists.new.objects += 1;
            match object.header().usual() {
                Some((_, mask)) => {
                    // Most words lead to the run itself, which is black and is not evacuated.
                    let slots = object.masked_slots(mask).filter(|slot| !(start..end).contains(&slot.get()));
                    slots.for_each(|slot| self.visit(slot));
                }
                None => _ = self.scan_words(object, 0),
            }
        };
        // SAFETY: an allocator has filled the run.
        unsafe { Object::at(start).walk_to(end - 1, visit) };
        self.lists.new.bytes += end - start;
    }

    /// Works until it is time to look at the pool, and returns how much work that was.
    fn some_batches(&mut self, budget: usize) -> usize {
        let Plan { decoder, max_referrers, is_exact, .. } = self.plan;
        let is_plain = max_referrers == 0 && !decoder.interior && !is_exact && decoder.has_low_tags();
        let (mut marking, mut other) = (0, 0);
        loop {
            if !self.lists.grey.is_empty() && SERVES_PLAIN && self.plan.is_ambiguous {
                marking += self.ambiguous_batch();
            } else if !self.lists.grey.is_empty() {
                let objects = if is_plain { self.batch::<true>() } else { self.batch::<false>() };
                self.lists.marked.objects += objects;
                marking += objects * OBJECT_WORK;
            } else if let Some((object, start)) = self.lists.slices.pop() {
                marking += self.scan_words(object, start) * WORD / 2;
            } else if let Some((start, end)) = self.lists.runs.pop() {
                self.scan_run(start, end);
                other += OBJECT_WORK + (end - start) / 8;
            } else {
                break;
            }
            if marking + other >= budget.min(WORTHWHILE / 2) {
                break;
            }
        }
        PROGRESS.fetch_add(marking, Relaxed);
        marking + other
    }

    /// `IS_PLAIN` gives the shortest loop, for a plan that asks for nothing but marking.
    #[inline(never)]
    fn batch<const IS_PLAIN: bool>(&mut self) -> usize {
        let (Plan { decoder, is_alone, .. }, mut marked_bytes) = (self.plan, 0);
        let mut grey = std::mem::replace(&mut self.lists.grey, std::mem::take(&mut self.lists.spare));
        let done = batch::run(
            &mut grey,
            NEAR_BYTES,
            Object::address,
            #[inline(always)]
            |object, grey| {
                let header = object.header();
                let Some((bytes, mask)) = header.usual() else { return self.scan_other(object, header) };
                marked_bytes += bytes;
                for slot in object.masked_slots(mask) {
                    let word = slot.get();
                    let probe = decoder.probe(word);
                    // Most words are null or lead to the same chunk, and need no directory.
                    if (probe ^ object.address()) >= CHUNK {
                        match Area::of(probe) {
                            None => continue,
                            Some(Area::Chunk(_)) => {}
                            Some(Area::Huge(_)) => {
                                self.visit_slowly(slot);
                                continue;
                            }
                        }
                    }
                    // SAFETY: an object with a mask is not huge, so the probe lies in a chunk either way.
                    let chunk = unsafe { Chunk::around(probe) };
                    if if IS_PLAIN {
                        !decoder.has_low_reference_tag(word)
                    } else {
                        !decoder.is_reference(word)
                    } {
                        continue;
                    }
                    let is_evacuated = !IS_PLAIN && chunk.round(probe).load(Relaxed) != 0;
                    if !is_evacuated && chunk.mark(probe, is_alone) {
                        // SAFETY: the tables say that an object starts there.
                        grey.push(unsafe { Object::at(probe) });
                    } else if !IS_PLAIN && (is_evacuated || chunk.is_white(probe).is_none()) {
                        self.visit_slowly(slot);
                    }
                }
            },
        );
        grey.take_from(&mut self.lists.grey, usize::MAX);
        self.lists.spare = std::mem::replace(&mut self.lists.grey, grey);
        self.lists.marked.bytes += marked_bytes;
        done
    }
}

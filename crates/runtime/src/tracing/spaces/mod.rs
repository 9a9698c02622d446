//! The memory of the heap, with no policy and no roots: both generations and what links them.

pub mod allocator;
mod bitmap;
pub mod cards;
pub mod cells;
pub mod chunk;
pub mod directory;
mod free;
pub mod large;
pub mod nursery;
pub mod old;
pub mod remembered;
mod runs;

use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::EXPOSED;

use self::chunk::CHUNK;
use self::directory::Area;
pub use self::free::LONG_HOLE;
use self::large::Large;
use self::nursery::{Age, Nursery};
use self::old::Old;
use self::remembered::Remembered;
use super::decoder::Decoder;
use super::list::List;
use super::object::{self, HEADER, Object, flag};

/// Whether modules with `--references=all` can be loaded. If not, all code for a heap in which nothing moves is dead.
pub const SERVES_PLAIN: bool = !cfg!(any(portable, feature = "typed-only"));

pub struct Spaces {
    pub nursery: Nursery,
    pub old: Old,
    pub large: Large,
    pub remembered: Remembered,
    /// The objects that have the flag `EXPOSED`. Code that has an object's raw address, as `qsort` does, moves
    /// references with no barrier. So each pause reads these whole: while they are pinned, and once after that.
    pub exposed: List<Object>,
    pub decoder: Decoder,
}

/// The address in a word that has the bit [`EXPOSED`].
#[inline]
pub fn exposed_address(word: usize) -> Option<usize> {
    const ADDRESS_BITS: u32 = if usize::BITS == 64 { 48 } else { usize::BITS - 1 };
    (word >> ADDRESS_BITS == (EXPOSED >> ADDRESS_BITS) as usize).then_some(word & !EXPOSED as usize)
}

impl Spaces {
    pub fn new(nursery: Nursery, old: Old) -> Self {
        let decoder = Decoder::new(&rootward_map::Tags::NONE, false);
        let (large, remembered, exposed) = Default::default();
        Self { nursery, old, large, remembered, exposed, decoder }
    }

    /// Whether a word refers to an object that the next minor collection may free.
    #[inline(always)]
    pub fn is_young(&self, word: usize) -> bool {
        let probe = self.decoder.probe(word);
        (self.nursery.young.contains(probe) || !self.large.is_empty() && large::find(probe).is_some())
            && self.decoder.is_reference(word)
    }

    #[inline]
    pub fn is_young_object(&self, object: Object) -> bool {
        self.nursery.young.contains(object.address()) || object.header().is_young_large()
    }

    /// Has the next pause read all of an object, if it is old and may hold references.
    pub fn expose(&mut self, object: Object) {
        let header = object.header();
        if !(header.is_plain() || self.is_young_object(object) || header.has_any(flag::EXPOSED)) {
            object.set_flag(flag::EXPOSED);
            self.exposed.push(object);
        }
    }

    /// Makes the young large objects old, between collections.
    pub fn promote_large(&mut self) {
        for object in self.large.take() {
            object.clear_flag(flag::YOUNG_LARGE);
            self.expose(object);
        }
    }

    /// Makes the objects of the nursery old where they lie, and goes on with a new nursery. It follows a minor
    /// collection that left only pinned objects, or stands for one. Returns them, or none if the system has no memory.
    pub fn promote_in_place(&mut self) -> Vec<Object> {
        let mut objects = Vec::new();
        self.nursery.for_each_survivor(|object| objects.push(object));
        objects.sort_unstable();
        let salts = Vec::from_iter(objects.iter().map(|&object| self.nursery.cycle_of(object)));
        let starts = Vec::from_iter(objects.iter().map(|object| object.address() / CHUNK * CHUNK));
        // SAFETY: only these chunks hold objects.
        if !unsafe { self.nursery.move_away(&starts) } {
            return Vec::new();
        }
        for residents in objects.chunk_by(|one, next| one.address() / CHUNK == next.address() / CHUNK) {
            // SAFETY: the nursery has left this chunk, and never touched the tables' part of it.
            unsafe { self.old.adopt(residents[0].address() / CHUNK * CHUNK, residents) };
        }
        for (&object, salt) in objects.iter().zip(salts) {
            // SAFETY: its chunk has just been adopted.
            unsafe { chunk::Chunk::around(object.address()) }
                .block(object.address())
                .salt
                .store(salt, Relaxed);
            self.expose(object);
        }
        objects
    }

    /// See [`Object::hash`].
    pub fn salt(&self, object: Object) -> u64 {
        object::scramble(u64::from(match Area::of(object.address()) {
            Some(Area::Chunk(chunk)) => chunk.block(object.address()).salt.load(Relaxed),
            Some(Area::Huge(_)) => 0,
            None => self.nursery.cycle_of(object),
        }))
    }

    /// The object that holds the word at `probe`, or none if that is outside the heap.
    pub fn enclosing(&self, probe: usize) -> Option<Object> {
        // SAFETY: a program holds addresses in the heap only for its objects.
        let object = unsafe {
            match self.nursery.young.contains(probe) {
                true if self.nursery.tables.age(probe) == Age::Free => None,
                true => self.nursery.tables.starts().enclosing(probe),
                false => match Area::of(probe)? {
                    Area::Huge(huge) => Some(huge.object()),
                    Area::Chunk(chunk) if !chunk.usable().contains(&probe) => return None,
                    // The piece may be a run that its allocator has yet to publish.
                    Area::Chunk(chunk) => Object::at(chunk.piece(probe).0).walk_to(probe, |_| ()),
                },
            }
        };
        Some(object.unwrap_or_else(|| stale(probe)))
    }

    /// The object that an ambiguous word points into or just past, whatever its tag. The world is stopped.
    #[inline(never)]
    pub fn find(&mut self, word: usize) -> Option<Object> {
        let probe = self.decoder.probe(word);
        if self.nursery.young.contains(probe) { self.nursery.find(probe) } else { old::find(probe) }
    }

    /// The object that any word refers to.
    pub fn referent(&self, word: usize) -> Option<Object> {
        let probe = self.decoder.probe(word);
        match Area::of(probe) {
            _ if !self.decoder.is_reference(word) => None,
            Some(Area::Huge(huge)) => Some(huge.object()),
            Some(Area::Chunk(chunk)) if !chunk.usable().contains(&probe) => None,
            None if !self.nursery.young.contains(probe) => None,
            _ if self.decoder.interior => self.enclosing(probe),
            // SAFETY: without interior pointers, a reference's probe is its object's header.
            _ => Some(unsafe { Object::at(probe) }),
        }
    }
}

#[cold]
pub fn stale(probe: usize) -> ! {
    fatal!(
        "stale reference {:#x}: its object has moved or died; ROOTWARD_VERIFY=1 tells what holds it",
        probe + HEADER
    )
}

//! Empties sparse blocks at the end of a marking, a few in each pause.
//!
//! The blocks are chosen before the marking, and dealt out to *rounds*. Markers and barriers record the slots
//! that point into them. A round copies the black objects of its blocks, and then updates those slots, the
//! copies and the roots. What it leaves behind is white, and so is swept.

use std::sync::atomic::Ordering::Relaxed;

use super::{Heap, traced};
use crate::observe::timeline;
use crate::tracing::list::List;
use crate::tracing::object::{Object, Slot, flag};
use crate::tracing::roots::Scope;
use crate::tracing::spaces::Spaces;
use crate::tracing::spaces::chunk::{BLOCK, Chunk, Piece};
use crate::tracing::spaces::directory::Area;

/// A block is sparse if no more than this is in use.
const SPARSE_BYTES: usize = BLOCK * 3 / 4;
/// A block that more slots point into is not worth a pause's time.
const MAX_REFERRERS: u32 = 4096;
/// Blocks are chosen by so many classes of how full they are.
const CLASSES: usize = 32;

#[derive(Default)]
struct Round {
    blocks: Vec<usize>,
    slots: Vec<Slot>,
}

#[derive(Default)]
pub struct Evacuation {
    /// They are taken from the end. A block's table has the index of its round, plus one.
    rounds: Vec<Round>,
    moves_all: bool,
}

fn blocks(chunks: &[Chunk]) -> impl Iterator<Item = (Chunk, usize, usize)> {
    let all = chunks.iter().flat_map(|&chunk| chunk.range().step_by(BLOCK).map(move |block| (chunk, block)));
    all.map(|(chunk, block)| (chunk, block, chunk.block(block).used_bytes.load(Relaxed) as usize))
        .filter(|it| it.2 > 0)
}

/// The free memory in the blocks that are in use.
pub fn hole_bytes(chunks: &[Chunk]) -> usize {
    blocks(chunks).map(|(_, _, used)| BLOCK.saturating_sub(used)).sum()
}

impl Evacuation {
    /// Moves every object that can move.
    pub fn of_all(chunks: &[Chunk], round_bytes: usize) -> Self {
        Self { moves_all: true, ..Self::of(blocks(chunks), round_bytes) }
    }

    /// Empties the sparsest blocks by copying up to `budget` bytes, if that frees at least `worthwhile`.
    pub fn of_sparse(chunks: &[Chunk], budget: usize, worthwhile: usize, round_bytes: usize) -> Self {
        let (class, mut room) = (|used: usize| used * CLASSES / (SPARSE_BYTES + 1), [0; CLASSES]);
        let sparse = Vec::from_iter(blocks(chunks).filter(|&(_, _, used)| used <= SPARSE_BYTES));
        sparse.iter().for_each(|&(_, _, used)| room[class(used)] += used);
        let mut left = budget;
        for room in &mut room {
            *room = left.min(*room);
            left -= *room;
        }
        let fits = |&(_, _, used): &_| {
            room[class(used)].checked_sub(used).map(|rest| room[class(used)] = rest).is_some()
        };
        let chosen = Vec::from_iter(sparse.into_iter().filter(fits));
        let freed: usize = chosen.iter().map(|&(_, _, used)| BLOCK - used).sum();
        Self::of(chosen.into_iter().filter(|_| freed >= worthwhile), round_bytes)
    }

    fn of(blocks: impl Iterator<Item = (Chunk, usize, usize)>, round_bytes: usize) -> Self {
        let (mut rounds, mut bytes) = (Vec::<Round>::new(), round_bytes);
        for (chunk, block, used) in blocks {
            if bytes >= round_bytes {
                if rounds.len() == u8::MAX.into() {
                    break;
                }
                bytes = 0;
                rounds.push(Round::default());
            }
            // Even a block with little in it has its tables read.
            bytes += used.max(BLOCK / 16);
            rounds.last_mut().into_iter().for_each(|round| round.blocks.push(block));
            chunk.round(block).store(rounds.len() as u8, Relaxed);
            chunk.block(block).referrers.store(0, Relaxed);
        }
        Self { rounds, moves_all: false }
    }

    pub fn is_done(&self) -> bool {
        self.rounds.is_empty()
    }

    /// See [`crate::tracing::tracer::marker::Plan`].
    pub fn max_referrers(&self) -> u32 {
        match (self.is_done(), self.moves_all) {
            (true, _) => 0,
            (false, true) => u32::MAX,
            (false, false) => MAX_REFERRERS,
        }
    }

    pub fn add_recorded(&mut self, recorded: &mut List<(Slot, u8)>) {
        while let Some((slot, round)) = recorded.pop() {
            self.rounds
                .get_mut(usize::from(round).wrapping_sub(1))
                .into_iter()
                .for_each(|round| round.slots.push(slot));
        }
    }
}

/// Points a slot at the copy of its object, if that has one.
fn update(spaces: &Spaces, slot: Slot) {
    let word = slot.get();
    let probe = spaces.decoder.probe(word);
    if let Some(Area::Chunk(chunk)) = Area::of(probe)
        && chunk.round(probe).load(Relaxed) != 0
        && spaces.decoder.is_reference(word)
        && let (start, Piece::White) = chunk.piece(probe)
    {
        // SAFETY: the tables say that an object starts there.
        let object = unsafe { Object::at(start) };
        slot.follow(word, object, object.forwarded());
    }
}

impl Heap {
    /// No object is grey, and every slot that has been recorded is in its round.
    pub(super) fn evacuate_round(&mut self, evacuation: &mut Evacuation, moves_finalizable: bool) {
        let _phase = timeline::phase("evacuation");
        let number = evacuation.rounds.len() as u8;
        let Round { blocks, slots } = evacuation.rounds.pop().expect("a round is left");
        let mut pinned = self.roots.ambiguous(&mut self.spaces, Scope::All, drop);
        pinned.retain(|object| !object.header().has_any(flag::PINNED));
        pinned.iter().for_each(|object| object.set_flag(flag::PINNED));
        let staying = flag::PINNED
            | flag::FIXED
            | flag::EXPOSED
            | if moves_finalizable { 0 } else { flag::FINALIZABLE };

        let mut copies = Vec::new();
        for block in blocks {
            // SAFETY: the block lies in a chunk.
            let chunk = unsafe { Chunk::around(block) };
            let is_chosen = |address| chunk.round(address).load(Relaxed) == number;
            for object in chunk.black_objects(block).filter(|_| is_chosen(block)) {
                // A slot is recorded for the block that it points into, which need not be the one with the header.
                let is_recorded = !self.spaces.decoder.interior || is_chosen(object.range().end - 1);
                if is_recorded
                    && !object.header().has_any(staying)
                    && let Some(copy) = self.allocate_copy(object)
                {
                    object.move_keeping_hash(copy, self.spaces.salt(object));
                    chunk.unmark(object);
                    self.figures.moved_bytes += copy.bytes();
                    copies.push(copy);
                }
            }
        }
        pinned.iter().for_each(|object| object.clear_flag(flag::PINNED));
        // The copies are scanned below, and have been counted as the originals.
        self.copy_allocator.end_runs();
        self.copy_allocator.unscanned.reset();

        let (spaces, mut marker) = (&mut self.spaces, self.cycle.marker().expect("a marking is under way"));
        let is_reference =
            |&slot: &Slot| traced::holder(slot.address()).is_none_or(|it| traced::is_reference(it, slot));
        slots.into_iter().filter(is_reference).for_each(|slot| update(spaces, slot));
        for copy in copies {
            copy.for_all_slots(&mut |slot| {
                update(spaces, slot);
                if spaces.is_young(slot.get()) {
                    spaces.remembered.insert(slot.address())
                } else {
                    marker.visit(slot)
                }
            });
        }
        spaces.nursery.for_each_survivor(|object| object.for_all_slots(&mut |slot| update(spaces, slot)));
        self.finalizers.follow(moves_finalizable);
        self.samples.after_evacuation();
        self.roots.visit(Scope::All, |root, _| {
            update(spaces, root);
            spaces.is_young(root.get())
        });
    }

    fn allocate_copy(&mut self, object: Object) -> Option<Object> {
        let bytes = object.header().bytes_when_moved();
        loop {
            if let Some(copy) = self.copy_allocator.take(bytes, false) {
                return Some(copy);
            }
            self.copy_allocator.exchange(|rest| self.spaces.old.supply(rest, bytes, usize::MAX))?;
        }
    }
}

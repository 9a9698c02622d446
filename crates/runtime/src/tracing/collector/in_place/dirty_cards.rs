//! The references that black objects have on dirty cards. Most such cards have only young objects, which lie outside
//! the cache by now and are not read.

use crate::tracing::object::{Object, WORD, ones};
use crate::tracing::spaces::cards::{self, CARD};
use crate::tracing::spaces::chunk::Piece;
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::old::{self, Old};
use crate::tracing::tracer::marker::Marker;

/// To read a card costs about as much as so many roots.
const CARD_WORK: usize = 4;

/// Cleans the cards and shades what they refer to. Returns the work that it was, in roots.
pub fn shade(marker: &mut Marker, old: &Old) -> usize {
    // No object is marked until all cards have been looked at, or it would be scanned twice.
    let (mut cards, mut others, mut last) = (Vec::new(), Vec::new(), (0, None));
    let mut add = |card, words| cards.extend((words != 0).then_some((card, words)));
    for (first, set) in cards::take_dirty(old.ranges()) {
        let dirty = ones(set).map(|index| first + index * CARD);
        match Area::of(first) {
            Some(Area::Chunk(chunk)) if chunk.is_segregated() => dirty
                .filter(|&card| chunk.has_references(card))
                .for_each(|card| add(card, chunk.black_words(card))),
            _ => dirty.for_each(|card| add(card, black_words(card, &mut last, &mut others))),
        }
    }
    marker.shade_words(&others);
    // SAFETY: each of the cards holds a part of an object, and lies within one page.
    others.len() + cards.len() * CARD_WORK + unsafe { marker.shade_cards(&cards) }
}

/// The words of a card that black arrays of references have. The references of other black objects there go to
/// `others`. `last` is the card before it, with the black object in which that started, since the start of a large
/// one is far to seek.
fn black_words(card: usize, last: &mut (usize, Option<Object>), others: &mut Vec<usize>) -> u32 {
    let mut words = 0;
    let mut add = |object: Object| {
        let header = object.header();
        if header.is_references() {
            let below = |address: usize| (1u64 << ((address.clamp(card, card + CARD) - card) / WORD)) - 1;
            words |= (below(object.slot(header.words()).address()) ^ below(object.payload())) as u32;
        } else if !header.is_ephemeron() {
            let index = |address: usize| address.saturating_sub(object.payload()) / WORD;
            object.for_each_slot(index(card)..index(card + CARD), |slot| others.push(slot.get()));
        }
    };
    match Area::of(card) {
        Some(Area::Huge(huge)) if !old::is_white(huge.object()) => add(huge.object()),
        Some(Area::Chunk(chunk)) if chunk.usable().contains(&card) => {
            let is_same_piece =
                (chunk.usable().start..card).contains(&last.0) && chunk.is_one_piece(last.0..card + WORD);
            let first = if is_same_piece {
                last.1
            } else {
                let (start, piece) = chunk.piece(card);
                // SAFETY: the tables say that an object starts there.
                (piece == Piece::Black).then(|| unsafe { Object::at(start) })
            };
            *last = (card, first);
            first.filter(|object| object.address() < card).into_iter().for_each(&mut add);
            chunk.black_objects_in(card..card + CARD).for_each(add);
        }
        _ => {}
    }
    words
}

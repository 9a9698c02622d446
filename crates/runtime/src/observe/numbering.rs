//! Numbers distinct strings of bytes in the order in which they come. Names, stacks and addresses all go
//! through this one table, so that a program carries its code once.

use std::hash::Hasher;

use rustc_hash::FxHasher;

#[derive(Default)]
pub struct Numbering {
    /// The keys, one after the other, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// An open-addressed table, at most half full, of each number plus one.
    places: Vec<u32>,
}

impl Numbering {
    pub const fn new() -> Self {
        Self { bytes: Vec::new(), ends: Vec::new(), places: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn key(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[number]]
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|number| self.key(number))
    }

    pub fn key_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn has(&self, key: &[u8]) -> bool {
        !self.places.is_empty() && self.places[self.place(key)] != 0
    }

    /// A new key gets the length that the table had before.
    pub fn number(&mut self, key: &[u8]) -> usize {
        if 2 * self.len() >= self.places.len() {
            self.places = vec![0; (2 * self.places.len()).max(64)];
            for number in 0..self.len() {
                let place = self.place(self.key(number));
                self.places[place] = number as u32 + 1;
            }
        }
        let place = self.place(key);
        if self.places[place] == 0 {
            self.bytes.extend_from_slice(key);
            self.ends.push(self.bytes.len());
            self.places[place] = self.len() as u32;
        }
        self.places[place] as usize - 1
    }

    /// The place that has the key's number, or the empty one where that belongs.
    fn place(&self, key: &[u8]) -> usize {
        let (mut hasher, mask) = (FxHasher::default(), self.places.len() - 1);
        hasher.write(key);
        let mut place = hasher.finish() as usize & mask;
        while self.places[place] != 0 && self.key(self.places[place] as usize - 1) != key {
            place = (place + 1) & mask;
        }
        place
    }
}

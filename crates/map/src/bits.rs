//! Bit streams of exponential Golomb numbers, least significant bit first.
//!
//! A number `n` of order `k` is `z` zeros, a one, and the low `z + k` bits of `n + 2^k`, where
//! `z + k` is the position of that sum's top bit. Numbers under `2^k` take `k + 1` bits.

use alloc::vec::Vec;

#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    len: usize,
}

impl Writer {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bit(&mut self, bit: bool) {
        if self.len.is_multiple_of(8) {
            self.bytes.push(0);
        }
        self.bytes[self.len / 8] |= u8::from(bit) << (self.len % 8);
        self.len += 1;
    }

    pub fn number(&mut self, number: u32, order: u32) {
        let biased = u64::from(number) + (1 << order);
        let width = biased.ilog2();
        (order..=width).for_each(|position| self.bit(position == width));
        (0..width).for_each(|position| self.bit(biased >> position & 1 == 1));
    }

    pub fn append(&mut self, other: &Writer) {
        (0..other.len).for_each(|at| self.bit(other.bytes[at / 8] >> (at % 8) & 1 == 1));
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// Every read gives `None` past the end of the bytes.
#[derive(Clone, Debug)]
pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn bit(&mut self) -> Option<bool> {
        let bit = self.bytes.get(self.position / 8)? >> (self.position % 8) & 1;
        self.position += 1;
        Some(bit == 1)
    }

    pub fn number(&mut self, order: u32) -> Option<u32> {
        let mut width = order;
        while !self.bit()? {
            width += 1;
            if width > u32::BITS {
                return None;
            }
        }
        let mut biased = 1u64 << width;
        for position in 0..width {
            biased |= u64::from(self.bit()?) << position;
        }
        u32::try_from(biased - (1 << order)).ok()
    }

    /// Whether only the zeros that fill the last byte are left.
    pub fn is_at_padding(&self) -> bool {
        let mut rest = self.clone();
        self.position.div_ceil(8) == self.bytes.len() && core::iter::from_fn(|| rest.bit()).all(|bit| !bit)
    }
}

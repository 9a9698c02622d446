//! Which words are references, in a program that keeps tags and immediates in its references.

use core::fmt;
use core::str::FromStr;

const MAX_TAGS: usize = 14;
const NAN_SHIFT: u32 = 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u16)]
enum Place {
    #[default]
    Nowhere = 0,
    LowBits = 1,
    HighBits = 2,
}

/// A tag scheme, spelled `none`, `low:T,...` or `nan:T,...`.
///
/// `low` lists the values of the three lowest bits that mark a reference, and `nan` those of the
/// sixteen highest. Any other word is an immediate. With `none`, every word that points into the
/// heap is a reference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Tags {
    place: Place,
    count: u16,
    /// Ascending.
    tags: [u16; MAX_TAGS],
}

/// The text is not a tag scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a tag scheme is `none`, `low:` and the tags of references from 0 to 7 (`low:1,3`), \
     or `nan:` and up to {MAX_TAGS} values of their top 16 bits (`nan:0x7ffd`)"
)]
pub struct TagError;

impl Tags {
    /// The scheme `none`.
    pub const NONE: Self = Self { place: Place::Nowhere, count: 0, tags: [0; MAX_TAGS] };

    /// Whether the program has tags at all.
    pub fn is_declared(&self) -> bool {
        self.place != Place::Nowhere
    }

    /// The bits of a word that hold its tag.
    #[inline]
    pub fn mask(&self) -> u64 {
        match self.place {
            Place::Nowhere => 0,
            Place::LowBits => 7,
            Place::HighBits => u64::MAX << NAN_SHIFT,
        }
    }

    /// The values of `word & mask()` that mark a reference, in ascending order.
    #[inline]
    pub fn reference_tags(&self) -> impl Iterator<Item = u64> + '_ {
        let shift = if self.place == Place::HighBits { NAN_SHIFT } else { 0 };
        self.tags[..usize::from(self.count.max(1))].iter().map(move |&tag| u64::from(tag) << shift)
    }

    /// The address in `word`, unless it is an immediate. To move it, add the distance to `word`.
    #[inline]
    pub fn address(&self, word: u64) -> Option<u64> {
        let mask = self.mask();
        self.reference_tags().any(|tag| word & mask == tag).then_some(word & !mask)
    }

    /// The scheme as it lies in a [`crate::abi::Module`].
    pub fn to_halfwords(&self) -> impl Iterator<Item = u16> {
        [self.place as u16, self.count].into_iter().chain(self.tags)
    }
}

impl FromStr for Tags {
    type Err = TagError;

    fn from_str(text: &str) -> Result<Self, TagError> {
        let (place, most, list) = match text.split_once(':') {
            None if text == "none" => return Ok(Self::default()),
            Some(("low", list)) => (Place::LowBits, 7, list),
            Some(("nan", list)) => (Place::HighBits, u16::MAX, list),
            _ => return Err(TagError),
        };
        let parse = |tag: &str| {
            let tag = tag.strip_prefix("0x").map_or_else(|| tag.parse(), |hex| u16::from_str_radix(hex, 16));
            tag.ok().filter(|&tag| tag <= most).ok_or(TagError)
        };
        let sorted: alloc::collections::BTreeSet<u16> =
            list.split(',').map(|tag| parse(tag.trim())).collect::<Result<_, _>>()?;
        let mut tags = [0; MAX_TAGS];
        let used = tags.get_mut(..sorted.len()).ok_or(TagError)?;
        used.iter_mut().zip(&sorted).for_each(|(place, &tag)| *place = tag);
        Ok(Self { place, count: sorted.len() as u16, tags })
    }
}

impl fmt::Display for Tags {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.is_declared() {
            return out.write_str("none");
        }
        for (index, tag) in self.tags[..usize::from(self.count)].iter().enumerate() {
            match (self.place, index) {
                (Place::LowBits, 0) => write!(out, "low:{tag}")?,
                (Place::LowBits, _) => write!(out, ",{tag}")?,
                (_, 0) => write!(out, "nan:{tag:#x}")?,
                _ => write!(out, ",{tag:#x}")?,
            }
        }
        Ok(())
    }
}

//! The name of an object's type: the one that the program gives, or else its layout.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use crate::callbacks::TypeNamer;

/// A layout's name shows so many words.
const SHOWN_WORDS: usize = 8;

static NAMER: Mutex<Option<(TypeNamer, usize)>> = Mutex::new(None);
static IS_NAMING: AtomicBool = AtomicBool::new(false);

pub fn set_namer(namer: Option<TypeNamer>, data: *mut c_void) {
    *NAMER.lock().unwrap_or_else(PoisonError::into_inner) = namer.map(|namer| (namer, data as usize));
}

/// Whether the program's namer is running.
pub fn is_naming() -> bool {
    IS_NAMING.load(Relaxed)
}

#[derive(Clone, Copy)]
pub struct Namer(TypeNamer, usize);

impl Namer {
    pub fn current() -> Option<Self> {
        NAMER.lock().unwrap_or_else(PoisonError::into_inner).map(|(namer, data)| Self(namer, data))
    }

    /// # Safety
    /// The word refers to a living object, and the result is used before the next call.
    pub unsafe fn name<'a>(self, word: usize) -> Option<&'a [u8]> {
        IS_NAMING.store(true, Relaxed);
        // SAFETY: the program gave this function and its data for this purpose.
        let name = unsafe { self.0(word, self.1 as *mut c_void) };
        IS_NAMING.store(false, Relaxed);
        // SAFETY: the function returns null or a string that lasts until its next call.
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes())
    }
}

/// As much of a layout as its name tells.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Layout {
    /// At most one more than are shown.
    words: usize,
    /// A bit for each of those that is a reference. The last stands for all later words.
    mask: usize,
}

impl Layout {
    pub fn new(words: usize) -> Self {
        Self { words: words.min(SHOWN_WORDS + 1), mask: 0 }
    }

    pub fn add_reference(&mut self, index: usize) {
        self.mask |= 1 << index.min(SHOWN_WORDS);
    }

    /// Such as `{ref, word}`. Long arrays go by one name whatever their length: `ref[]` or `word[]`.
    pub fn write_name(self, name: &mut String) {
        name.clear();
        if self.words > SHOWN_WORDS && (self.mask == 0 || self.mask + 1 == 1 << self.words) {
            return name.push_str(if self.mask == 0 { "word[]" } else { "ref[]" });
        }
        for index in 0..self.words {
            name.push_str(if index == 0 { "{" } else { ", " });
            name.push_str(if index == SHOWN_WORDS { "..." } else { ["word", "ref"][self.mask >> index & 1] });
        }
        name.push('}');
    }
}

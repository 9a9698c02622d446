//! The size of a word, which is that of the target's pointers.
//!
//! Types have no way to their module's data layout. Each job has one target and a thread of its own, so the size
//! is kept there.

use std::cell::Cell;

use llvm_sys::target::LLVMPointerSize;

use super::{Kind, Module, Type, Value};

thread_local!(static WORD_BYTES: Cell<u64> = const { Cell::new(8) });

/// The size of a reference, and the unit of masks and of frame offsets.
pub fn word_bytes() -> u64 {
    WORD_BYTES.get()
}

pub fn word_bits() -> u32 {
    8 * word_bytes() as u32
}

/// The target's offset or size in a struct of the ABI whose fields are all words, given ours.
pub fn in_words(bytes: usize) -> u64 {
    (bytes / size_of::<usize>()) as u64 * word_bytes()
}

impl Module {
    pub(super) fn note_word_size(&self) {
        WORD_BYTES.set(unsafe { LLVMPointerSize(self.layout()) }.into());
    }

    pub fn word(&self) -> Type {
        self.int(word_bits())
    }

    /// A constant word. It has the low bits of `value`, so a negative number stays one.
    pub fn usize(&self, value: u64) -> Value {
        self.word().constant(value & u64::MAX >> (64 - word_bits()))
    }
}

impl Type {
    pub fn is_word(self) -> bool {
        self.kind() == Kind::Integer(word_bits())
    }

    /// A word, or an `i64`, in which a front end may keep an address on any target.
    pub fn is_address_integer(self) -> bool {
        matches!(self.kind(), Kind::Integer(bits) if bits == 64 || bits == word_bits())
    }
}

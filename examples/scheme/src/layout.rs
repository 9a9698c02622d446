//! A value is one word, whose three lowest bits are its tag.
//!
//! Every value has the type `ptr addrspace(1)`. [`REFERENCE_TAGS`] tells Rootward which ones point
//! to objects, and that is all it needs to know.

pub const TAG_BITS: u32 = 3;
pub const FIXNUM_BITS: u32 = 64 - TAG_BITS;

/// What the compiler must know of its target.
#[derive(Clone, Copy)]
pub struct Platform {
    pub word_bits: u32,
    /// Without it there is no `setjmp` to rely on, so an escape returns through every frame.
    pub is_linux: bool,
}

impl Platform {
    pub const HOST: Self = Self { word_bits: 64, is_linux: true };

    pub fn of(triple: &str) -> Self {
        Self {
            word_bits: if triple.starts_with("wasm32") { 32 } else { 64 },
            is_linux: triple.contains("linux"),
        }
    }

    pub fn word_bytes(self) -> i64 {
        (self.word_bits / 8).into()
    }

    pub fn fixnum_bits(self) -> u32 {
        self.word_bits - TAG_BITS
    }
}

/// The integer is in the other bits.
pub const FIXNUM: i64 = 0;
/// Two values.
pub const PAIR: i64 = 1;
/// The address of its code, which is aligned to look like a fixnum, then the values it captured.
pub const CLOSURE: i64 = 2;
/// Its length, then its values.
pub const VECTOR: i64 = 3;
/// Its length, then its code points, of 32 bits each.
pub const STRING: i64 = 4;
/// A double.
pub const FLOAT: i64 = 5;
/// Its type, then its fields. Symbols are records.
pub const RECORD: i64 = 6;
/// A code point in the other bits, or one of the negative numbers below.
pub const IMMEDIATE: i64 = 7;

pub const REFERENCE_TAGS: &str = "low:1,2,3,4,5,6";

pub const FALSE: i64 = immediate(-1);
pub const TRUE: i64 = immediate(-2);
pub const EMPTY_LIST: i64 = immediate(-3);
pub const UNSPECIFIED: i64 = immediate(-4);
/// In a global variable until it is defined.
pub const UNBOUND: i64 = immediate(-5);

/// What the prelude calls the tags.
pub const TAG_NAMES: [(&str, i64); 8] = [
    ("%fixnum", FIXNUM),
    ("%pair", PAIR),
    ("%closure", CLOSURE),
    ("%vector", VECTOR),
    ("%string", STRING),
    ("%float", FLOAT),
    ("%record", RECORD),
    ("%immediate", IMMEDIATE),
];

pub const fn immediate(payload: i64) -> i64 {
    payload << TAG_BITS | IMMEDIATE
}

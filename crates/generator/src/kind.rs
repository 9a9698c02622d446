//! The types of a program's values, with what the generator knows about them.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    /// A tagged reference to a node (see `routines.ll`).
    Object,
    /// An object, null or an immediate.
    Value,
    /// A pointer that lies as far from a node as the [`Kind::Offset`] in the next variable says.
    Cursor,
    Offset,
    /// A type without references, and its width.
    Bits(&'static str, u32),
    Struct(&'static [Kind]),
    Array(usize, &'static Kind),
    /// So many values.
    Vector(usize),
}

use Kind::{Array, Bits, Int, Struct, Value, Vector};

/// Aggregates that are returned in registers.
pub const SMALL: &[Kind] = &[Struct(&[Value, Int]), Struct(&[Int, Value]), Array(2, &Value), Vector(2)];

/// Aggregates that are not.
pub const LARGE: &[Kind] = &[
    Vector(3),
    Vector(4),
    Vector(8),
    Array(3, &Struct(&[Value, Int])),
    Struct(&[Vector(2), Int, Value]),
    Struct(&[Value, Struct(&[Int, Array(2, &Value)]), Int, Value]),
];

/// Results that need care from the back end.
pub const ODD: &[Kind] = &[
    Bits("i1", 1),
    Bits("i128", 128),
    Bits("half", 16),
    Bits("float", 32),
    Bits("fp128", 128),
    Bits("<4 x i32>", 128),
    Struct(&[Bits("double", 64), Value]),
    Struct(&[Bits("i8", 8), Value, Bits("i128", 128)]),
];

impl Kind {
    /// The members of an aggregate.
    pub fn members(self) -> Vec<Kind> {
        match self {
            Struct(members) => members.to_vec(),
            Array(length, &member) => vec![member; length],
            Vector(length) => vec![Value; length],
            _ => Vec::new(),
        }
    }

    /// For each word in memory, whether it is a reference, where a word has `word` bytes.
    pub fn words(self, word: usize) -> Vec<bool> {
        match self {
            Int => vec![false; 8 / word],
            Vector(length) => vec![true; length],
            Struct(_) | Array(..) => {
                let pad = |words: &mut Vec<bool>, to: Kind| {
                    words.resize(words.len().next_multiple_of(to.alignment(word) / word), false);
                };
                let mut words = Vec::new();
                for member in self.members() {
                    pad(&mut words, member);
                    words.extend(member.words(word));
                }
                pad(&mut words, self);
                words
            }
            _ => vec![true],
        }
    }

    fn alignment(self, word: usize) -> usize {
        match self {
            Int => 8,
            Vector(length) => length.next_power_of_two() * word,
            _ => self.members().into_iter().map(|member| member.alignment(word)).max().unwrap_or(word),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Int | Kind::Offset => write!(out, "i64"),
            Kind::Object | Value | Kind::Cursor => write!(out, "REF"),
            Bits(name, _) => write!(out, "{name}"),
            Struct(members) => {
                write!(out, "{{ {} }}", members.iter().map(Kind::to_string).collect::<Vec<_>>().join(", "))
            }
            Array(length, member) => write!(out, "[{length} x {member}]"),
            Vector(length) => write!(out, "<{length} x REF>"),
        }
    }
}

//! Reports for people: the GC maps of a file ([`map`]), how two objects differ ([`objects`]),
//! what is live where ([`explain`]) and what fills a heap ([`heap`]). Internal to Rootward: any release may change
//! this interface.
//!
//! Files are not trusted: whatever their bytes, the result is a report or an error.

#![forbid(unsafe_code)]

mod elf;
pub mod explain;
pub mod heap;
pub mod map;
pub mod objects;
mod printable;

use rootward_map::record;

/// Why a file cannot be reported on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is something else.
    #[error("not a 64-bit little-endian ELF file")]
    NotElf,
    /// The file's ELF structure is broken.
    #[error("the ELF file is damaged or cut short ({0})")]
    Elf(#[from] object::Error),
    /// A record cannot be read.
    #[error("{cause}, at byte {offset} of section {section}")]
    Map {
        /// What is wrong with it.
        cause: record::Error,
        /// The index of its section.
        section: usize,
        /// Where it starts in the section.
        offset: u64,
    },
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NotElf => "give an object, an executable or a shared library",
            Self::Map { cause: record::Error::Newer(_), .. } => "use the release that built the file",
            _ => "build the file again",
        }
    }
}

//! Reads version 3 of LLVM's stack map format, as far as our calls use it.

const VERSION: u8 = 3;
const HEADER_BYTES: usize = 16;
const FUNCTION_BYTES: usize = 24;
const CONSTANT_BYTES: usize = 8;
const RECORD_HEADER_BYTES: usize = 16;
const LOCATION_BYTES: usize = 12;
/// The convention, the flags and the number of `deopt` operands come first.
const FIXED_LOCATIONS: usize = 3;
const DIRECT: u8 = 2;
const INDIRECT: u8 = 3;
const CONSTANT: u8 = 4;
const CONSTANT_INDEX: u8 = 5;

pub struct Site {
    pub id: u64,
    /// The return address, from its function's entry.
    pub offset: u32,
    /// Those of the `deopt` bundle: the block of roots, if it is named, and then any state.
    pub operands: Vec<Operand>,
}

/// A place is a DWARF register and a distance from it.
#[derive(Clone, Copy)]
pub enum Operand {
    Constant(i64),
    Stored(u16, i32),
    Address(u16, i32),
}

pub fn read(section: &[u8]) -> Option<Vec<Site>> {
    fn bytes<const N: usize>(section: &[u8], at: usize) -> Option<[u8; N]> {
        section.get(at..)?.first_chunk().copied()
    }
    let Some(&version) = section.first() else { return Some(Vec::new()) };
    let short = |at| bytes(section, at).map(u16::from_le_bytes);
    let long = |at| bytes(section, at).map(u32::from_le_bytes);
    let constants = HEADER_BYTES + long(4)? as usize * FUNCTION_BYTES;
    let operand = |at: usize| {
        let (register, number) = (short(at + 4)?, long(at + 8)? as i32);
        match *section.get(at)? {
            DIRECT => Some(Operand::Address(register, number)),
            INDIRECT => Some(Operand::Stored(register, number)),
            CONSTANT => Some(Operand::Constant(number.into())),
            CONSTANT_INDEX => bytes(section, constants + number as usize * CONSTANT_BYTES)
                .map(|constant| Operand::Constant(i64::from_le_bytes(constant))),
            _ => None,
        }
    };
    let mut at = constants + long(8)? as usize * CONSTANT_BYTES;
    let next_site = |_| {
        let (record, locations) = (at, usize::from(short(at + 14)?));
        let operands = (FIXED_LOCATIONS..locations)
            .map(|index| operand(record + RECORD_HEADER_BYTES + index * LOCATION_BYTES))
            .collect::<Option<_>>()?;
        let live_outs = (record + RECORD_HEADER_BYTES + locations * LOCATION_BYTES).next_multiple_of(8);
        at = (live_outs + 4 + 4 * usize::from(short(live_outs + 2)?)).next_multiple_of(8);
        Some(Site { id: u64::from_le_bytes(bytes(section, record)?), offset: long(record + 8)?, operands })
    };
    (version == VERSION).then_some(0..long(12)?)?.map(next_site).collect()
}

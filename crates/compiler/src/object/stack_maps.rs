//! Reads version 3 of LLVM's stack map format, as far as our calls use it.

const VERSION: u8 = 3;
const HEADER_BYTES: usize = 16;
const FUNCTION_BYTES: usize = 24;
const CONSTANT_BYTES: usize = 8;
const RECORD_HEADER_BYTES: usize = 16;
const LOCATION_BYTES: usize = 12;
/// The convention, the flags and the number of `deopt` operands come first.
const FIXED_LOCATIONS: usize = 3;
/// The value is a register plus an offset.
const DIRECT: u8 = 2;

pub struct Site {
    pub id: u64,
    /// The return address, from its function's entry.
    pub offset: u32,
    /// A DWARF register and the distance from it to the block of roots.
    pub frame: Option<(u16, i32)>,
}

pub fn read(section: &[u8]) -> Option<Vec<Site>> {
    fn bytes<const N: usize>(section: &[u8], at: usize) -> Option<[u8; N]> {
        section.get(at..)?.first_chunk().copied()
    }
    let Some(&version) = section.first() else { return Some(Vec::new()) };
    let short = |at| bytes(section, at).map(u16::from_le_bytes);
    let long = |at| bytes(section, at).map(u32::from_le_bytes);
    let mut at = HEADER_BYTES + long(4)? as usize * FUNCTION_BYTES + long(8)? as usize * CONSTANT_BYTES;
    let next_site = |_| {
        let (record, locations) = (at, usize::from(short(at + 14)?));
        let last = record + RECORD_HEADER_BYTES + FIXED_LOCATIONS * LOCATION_BYTES;
        let frame = match locations.checked_sub(FIXED_LOCATIONS)? {
            0 => None,
            1 if *section.get(last)? == DIRECT => Some((short(last + 4)?, long(last + 8)? as i32)),
            _ => return None,
        };
        let live_outs = (record + RECORD_HEADER_BYTES + locations * LOCATION_BYTES).next_multiple_of(8);
        at = (live_outs + 4 + 4 * usize::from(short(live_outs + 2)?)).next_multiple_of(8);
        Some(Site { id: u64::from_le_bytes(bytes(section, record)?), offset: long(record + 8)?, frame })
    };
    (version == VERSION).then_some(0..long(12)?)?.map(next_site).collect()
}

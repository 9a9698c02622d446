//! The GC map of one function.
//!
//! A function that keeps references over calls has a [`MARKER_BYTES`]-byte marker just before its
//! entry, which points to its record. So a map is found from the unwind table's function start with
//! no registry, and the linker keeps, drops or folds it along with its function. How to reach the
//! caller's frame is left to the unwind table.
//!
//! A record is a version byte, a 24-bit length and a bit stream: the [`Frame`], then the safepoints
//! by address, each as its difference from the one before. Safepoints come in chunks that start
//! afresh, so a lookup decodes one chunk and skips the rest. Version 2 adds deoptimization state to each
//! safepoint, and is written only for a function that has some.

use alloc::vec::Vec;

use crate::SlotSet;
use crate::abi::Run;
use crate::bits::{Reader, Writer};

/// The name of the sections that hold records.
pub const SECTION: &str = ".rootward.map";
/// The newest format that this release writes and reads.
pub const VERSION: u8 = 2;
/// The format with no deoptimization state.
const PLAIN_VERSION: u8 = 1;
/// A marker is the record's distance from the function's entry as an `i32`, then [`MARKER_MAGIC`].
pub const MARKER_BYTES: usize = 8;
/// No other function ends in these bytes: on x86-64 they would be a jump of over 1 GB, and on
/// AArch64 they are no instruction.
pub const MARKER_MAGIC: u32 = 0x47d7_52a7;
/// The version and the length.
pub const HEADER_BYTES: usize = 4;
/// The most words that the roots of one frame may span.
pub const MAX_FRAME_WORDS: u32 = 1 << 27;

const CHUNK_SITES: usize = 256;

/// The Golomb order of each field: about the logarithm of its usual value.
mod order {
    pub const SLOTS: u32 = 2;
    pub const COUNT: u32 = 0;
    pub const WORDS: u32 = 2;
    pub const CHUNK: u32 = 8;
    pub const CALL_DISTANCE: u32 = 5;
    pub const FRAME_OFFSET: u32 = 5;
    pub const SLOT_GAP: u32 = 2;
}

/// Why bytes are not a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A later release wrote the record.
    #[error("the GC map has format {0}, and this release of Rootward reads up to format {VERSION}")]
    Newer(u8),
    /// The bytes break the format.
    #[error("the GC map is damaged")]
    Damaged,
    /// The record would not fit its length field.
    #[error("the function's GC map is over 16 MB")]
    TooLarge,
}

/// The distance from a function's entry to its record, if `marker` is one of ours.
pub fn read_marker(marker: [u8; MARKER_BYTES]) -> Option<i32> {
    let word = u64::from_le_bytes(marker);
    ((word >> 32) as u32 == MARKER_MAGIC).then_some(word as i32)
}

/// The size of the record that starts with `header`, header included.
pub fn record_size(header: [u8; HEADER_BYTES]) -> Result<usize, Error> {
    match header[0] {
        0 => Err(Error::Damaged),
        1..=VERSION => Ok(HEADER_BYTES + (u32::from_le_bytes(header) >> 8) as usize),
        newer => Err(Error::Newer(newer)),
    }
}

/// The one block of stack memory that holds all of a function's roots. Offsets count words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// Slot `i` is word `i`. A slot is a root where a safepoint lists it.
    pub slots: u32,
    /// The first so many slots pin: the callee has their objects' addresses where no map reaches.
    pub pinning_slots: u32,
    /// Roots at every safepoint. Callees may write to them.
    pub memory: Vec<Run>,
    /// The word that points to the newest [`crate::abi::DynamicRoots`], or is null.
    pub dynamic_list: Option<u32>,
}

/// The register that a [`Frame`] is addressed from, with the value it has during the call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Register {
    /// `rsp` or `sp` before the call instruction, which is the callee's canonical frame address.
    #[default]
    Stack,
    /// `rbp` or `x29`.
    Frame,
    /// `rbx` or `x19`.
    Base,
}

/// Where a [`Frame`] starts. It means nothing at a safepoint that has no roots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The register.
    pub register: Register,
    /// Bytes to add to it.
    pub offset: i32,
}

/// A call during which the heap may be collected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Safepoint {
    /// The return address, from the function's entry.
    pub offset: u32,
    /// Where the frame is.
    pub location: Location,
    /// The slots that hold references.
    pub live: SlotSet,
    /// The values of the call's `deopt` bundle, if that was kept.
    pub state: Option<Vec<StateValue>>,
}

/// A value of deoptimization state: a number, or a root plus a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateValue {
    /// For a reference, the word of the [`Frame`] that holds its base.
    pub root: Option<u32>,
    /// The value itself, or its distance from that base.
    pub number: Number,
}

/// Where to get 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// They are known.
    Constant(i64),
    /// They are stored at this place.
    Stored(Location),
    /// They are the address of this place.
    Address(Location),
}

/// Encodes a record. `safepoints` ascend by offset.
pub fn encode(frame: &Frame, safepoints: &[Safepoint]) -> Result<Vec<u8>, Error> {
    let has_state = safepoints.iter().any(|safepoint| safepoint.state.is_some());
    let mut out = Writer::default();
    frame.write(&mut out);
    out.number(safepoints.len().div_ceil(CHUNK_SITES) as u32, order::COUNT);
    let mut end = 0;
    for chunk in safepoints.chunks(CHUNK_SITES) {
        let mut body = Writer::default();
        let mut previous = &Safepoint { offset: end, ..Safepoint::default() };
        for safepoint in chunk {
            safepoint.write(previous, &mut body);
            if has_state {
                safepoint.write_state(previous, &mut body);
            }
            previous = safepoint;
        }
        out.number(previous.offset - end, order::CHUNK);
        out.number(u32::try_from(body.len()).map_err(|_| Error::TooLarge)?, order::CHUNK);
        out.append(&body);
        end = previous.offset;
    }
    let body = out.into_bytes();
    if body.len() >= 1 << 24 {
        return Err(Error::TooLarge);
    }
    let header = (body.len() as u32) << 8 | u32::from(if has_state { VERSION } else { PLAIN_VERSION });
    Ok(header.to_le_bytes().into_iter().chain(body).collect())
}

/// A record, read in place.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    /// The function's roots.
    pub frame: Frame,
    /// The record's size in bytes.
    pub size: usize,
    has_state: bool,
    chunks: u32,
    stream: Reader<'a>,
}

impl<'a> Record<'a> {
    /// Reads the record at the start of `bytes`, up to its safepoints.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let size = record_size(*bytes.first_chunk().ok_or(Error::Damaged)?)?;
        let mut stream = Reader::new(bytes.get(HEADER_BYTES..size).ok_or(Error::Damaged)?);
        let frame = Frame::read(&mut stream).ok_or(Error::Damaged)?;
        let chunks = stream.number(order::COUNT).ok_or(Error::Damaged)?;
        Ok(Self { frame, size, has_state: bytes[0] > PLAIN_VERSION, chunks, stream })
    }

    /// The safepoint that returns to `offset`, if there is one.
    pub fn find(&self, offset: u32) -> Result<Option<Safepoint>, Error> {
        let mut found = None;
        self.decode(Some(offset), |safepoint| found = Some(safepoint.clone())).ok_or(Error::Damaged)?;
        Ok(found)
    }

    /// Visits every safepoint by address, and checks the whole record.
    pub fn for_each(&self, visit: impl FnMut(&Safepoint)) -> Result<(), Error> {
        self.decode(None, visit).ok_or(Error::Damaged)
    }

    fn decode(&self, only: Option<u32>, mut visit: impl FnMut(&Safepoint)) -> Option<()> {
        let mut stream = self.stream.clone();
        let mut start = 0u32;
        for _ in 0..self.chunks {
            let last = start.checked_add(stream.number(order::CHUNK)?)?;
            let end = stream.number(order::CHUNK)? as usize + stream.position;
            if only.is_none_or(|offset| start < offset && offset <= last) {
                let mut safepoint = Safepoint { offset: start, ..Safepoint::default() };
                while stream.position < end {
                    safepoint.advance(&mut stream, self.frame.slots)?;
                    if self.has_state {
                        safepoint.advance_state(&mut stream)?;
                    }
                    if only.is_none_or(|offset| offset == safepoint.offset) {
                        visit(&safepoint);
                    }
                }
                (stream.position == end && safepoint.offset == last).then_some(())?;
            }
            (start, stream.position) = (last, end);
        }
        stream.is_at_padding().then_some(())
    }
}

impl Frame {
    fn write(&self, out: &mut Writer) {
        out.number(self.slots, order::SLOTS);
        out.number(self.pinning_slots, order::COUNT);
        out.number(self.dynamic_list.map_or(0, |word| word + 1), order::COUNT);
        out.number(self.memory.len() as u32, order::COUNT);
        for run in &self.memory {
            [run.offset, run.count, run.stride].into_iter().for_each(|field| out.number(field, order::WORDS));
        }
    }

    fn read(stream: &mut Reader) -> Option<Self> {
        let slots = stream.number(order::SLOTS).filter(|&slots| slots <= MAX_FRAME_WORDS)?;
        let pinning_slots = stream.number(order::COUNT).filter(|&pinning| pinning <= slots)?;
        let dynamic_list = stream.number(order::COUNT)?.checked_sub(1);
        let memory = (0..stream.number(order::COUNT)?)
            .map(|_| {
                let mut field = || stream.number(order::WORDS);
                let run = Run { offset: field()?, count: field()?, stride: field()? };
                (run.stride > 0 && run.end() <= u64::from(MAX_FRAME_WORDS)).then_some(run)
            })
            .collect::<Option<_>>()?;
        Some(Self { slots, pinning_slots, memory, dynamic_list })
    }
}

impl Safepoint {
    fn write(&self, previous: &Self, out: &mut Writer) {
        out.number(self.offset - previous.offset - 1, order::CALL_DISTANCE);
        out.bit(self.location != previous.location);
        if self.location != previous.location {
            self.location.write(out);
        }
        let changes = self.live.differences(&previous.live);
        out.number(changes.len() as u32, order::COUNT);
        let mut end = 0;
        for slots in changes {
            out.number(slots.start - end, order::SLOT_GAP);
            out.number(slots.end - slots.start - 1, order::COUNT);
            end = slots.end;
        }
    }

    /// Becomes the next safepoint of the stream.
    fn advance(&mut self, stream: &mut Reader, slots: u32) -> Option<()> {
        self.offset = self.offset.checked_add(stream.number(order::CALL_DISTANCE)?)?.checked_add(1)?;
        if stream.bit()? {
            self.location = Location::read(stream)?;
        }
        let mut end = 0u32;
        for _ in 0..stream.number(order::COUNT)? {
            let start = end.checked_add(stream.number(order::SLOT_GAP)?)?;
            end = start.checked_add(stream.number(order::COUNT)?).filter(|&last| last < slots)? + 1;
            self.live.toggle(start..end);
        }
        Some(())
    }

    fn write_state(&self, previous: &Self, out: &mut Writer) {
        out.number(self.state.as_ref().map_or(0, |values| values.len() as u32 + 1), order::COUNT);
        for (index, value) in self.state.iter().flatten().enumerate() {
            let is_new = previous.state.as_ref().and_then(|values| values.get(index)) != Some(value);
            out.bit(is_new);
            if is_new {
                value.write(out);
            }
        }
    }

    fn advance_state(&mut self, stream: &mut Reader) -> Option<()> {
        let previous = self.state.take().unwrap_or_default();
        if let Some(count) = stream.number(order::COUNT)?.checked_sub(1) {
            let value =
                |index| if stream.bit()? { StateValue::read(stream) } else { previous.get(index).copied() };
            self.state = Some((0..count as usize).map(value).collect::<Option<_>>()?);
        }
        Some(())
    }
}

impl Location {
    fn write(self, out: &mut Writer) {
        out.number(self.register as u32, order::COUNT);
        out.bit(self.offset < 0);
        out.number(self.offset.unsigned_abs(), order::FRAME_OFFSET);
    }

    fn read(stream: &mut Reader) -> Option<Self> {
        let registers = [Register::Stack, Register::Frame, Register::Base];
        let register = *registers.get(stream.number(order::COUNT)? as usize)?;
        let sign = if stream.bit()? { -1 } else { 1 };
        let distance = i32::try_from(stream.number(order::FRAME_OFFSET)?).ok()?;
        Some(Self { register, offset: sign * distance })
    }
}

impl StateValue {
    fn write(self, out: &mut Writer) {
        out.number(self.root.map_or(0, |word| word + 1), order::COUNT);
        let kind = match self.number {
            Number::Constant(0) => 0,
            Number::Constant(_) => 1,
            Number::Stored(_) => 2,
            Number::Address(_) => 3,
        };
        out.number(kind, order::COUNT);
        match self.number {
            Number::Constant(0) => {}
            Number::Constant(number) => {
                let zigzag = number << 1 ^ number >> 63;
                out.number(zigzag as u32, order::WORDS);
                out.number((zigzag >> 32) as u32, order::COUNT);
            }
            Number::Stored(place) | Number::Address(place) => place.write(out),
        }
    }

    fn read(stream: &mut Reader) -> Option<Self> {
        let root = stream.number(order::COUNT).filter(|&word| word <= MAX_FRAME_WORDS)?.checked_sub(1);
        let number = match stream.number(order::COUNT)? {
            0 => Number::Constant(0),
            1 => {
                let zigzag =
                    u64::from(stream.number(order::WORDS)?) | u64::from(stream.number(order::COUNT)?) << 32;
                Number::Constant((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
            }
            2 => Number::Stored(Location::read(stream)?),
            3 => Number::Address(Location::read(stream)?),
            _ => return None,
        };
        Some(Self { root, number })
    }
}

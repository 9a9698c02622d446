//! Writes pprof's `profile.proto`, in a gzip file. Its messages are few and flat, so they are encoded here: a
//! library for either format would be larger than all of the profiler, and every program would carry it.

use std::path::Path;

use crate::observe::numbering::Numbering;
use crate::observe::output::Output;
use crate::observe::symbols::{self, Symbols};

/// The values of each sample, named as in Go's heap profiles. The second is shown unless another is asked for.
const VALUES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

/// The fields of the message `Profile`.
mod field {
    pub const SAMPLE_TYPE: u8 = 1;
    pub const SAMPLE: u8 = 2;
    pub const MAPPING: u8 = 3;
    pub const LOCATION: u8 = 4;
    pub const FUNCTION: u8 = 5;
    pub const STRING_TABLE: u8 = 6;
    pub const PERIOD_TYPE: u8 = 11;
    pub const PERIOD: u8 = 12;
    pub const DEFAULT_SAMPLE_TYPE: u8 = 14;
}

/// A message of Protocol Buffers.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    /// One whose first fields, from 1 on, are these numbers.
    fn of(numbers: &[u64]) -> Self {
        let mut message = Self::default();
        (1..).zip(numbers).for_each(|(field, &number)| message.number(field, number));
        message
    }

    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    fn number(&mut self, field: u8, number: u64) {
        self.0.push(field << 3);
        self.varint(number);
    }

    fn bytes(&mut self, field: u8, bytes: &[u8]) {
        self.0.push(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }
}

/// The id of a mapping, a location or a function is its number here plus one.
pub struct Writer<'a> {
    symbols: &'a mut Symbols,
    profile: Message,
    strings: Numbering,
    functions: Numbering,
    /// By their return addresses, and for each whether it lies in the runtime.
    locations: Numbering,
    is_runtime: Vec<bool>,
}

impl<'a> Writer<'a> {
    pub fn new(symbols: &'a mut Symbols, interval: usize) -> Self {
        let (mut profile, mut strings) = (Message::default(), Numbering::new());
        let mut string = |text: &[u8]| strings.number(text) as u64;
        string(b"");
        for (name, unit) in VALUES {
            profile.bytes(
                field::SAMPLE_TYPE,
                &Message::of(&[string(name.as_bytes()), string(unit.as_bytes())]).0,
            );
        }
        profile.number(field::DEFAULT_SAMPLE_TYPE, string(VALUES[1].0.as_bytes()));
        profile.bytes(field::PERIOD_TYPE, &Message::of(&[string(b"space"), string(b"bytes")]).0);
        profile.number(field::PERIOD, interval as u64);
        for (id, file) in (1..).zip(&symbols.files) {
            let (start, end) = (file.code.start as u64, file.code.end as u64);
            let (path, build_id, has_functions) = (string(file.path.as_os_str().as_encoded_bytes()), 0, 1);
            let mapping = Message::of(&[id, start, end, file.code_offset, path, build_id, has_functions]);
            profile.bytes(field::MAPPING, &mapping.0);
        }
        let (functions, locations, is_runtime) = Default::default();
        Self { symbols, profile, strings, functions, locations, is_runtime }
    }

    /// Adds a stack of return addresses, less the runtime's frames at its top.
    pub fn sample(&mut self, stack: &[[u8; size_of::<usize>()]], values: [u64; VALUES.len()]) {
        let (mut ids, mut packed_values) = (Message(Vec::with_capacity(2 * stack.len())), Message::default());
        for pc in stack {
            let location = self.locations.number(pc);
            if location == self.is_runtime.len() {
                self.add_location(usize::from_ne_bytes(*pc));
            }
            if !(ids.0.is_empty() && self.is_runtime[location]) {
                ids.varint(location as u64 + 1);
            }
        }
        values.into_iter().for_each(|value| packed_values.varint(value));
        let mut sample = Message(Vec::with_capacity(ids.0.len() + 48));
        sample.bytes(1, &ids.0);
        sample.bytes(2, &packed_values.0);
        self.profile.bytes(field::SAMPLE, &sample.0);
    }

    fn add_location(&mut self, pc: usize) {
        let (name, known_functions) = (self.symbols.function(pc), self.functions.len());
        let function = self.functions.number(name.as_bytes());
        if function == known_functions {
            // pprof demangles a name that is the same as the function's system name.
            let name = self.strings.number(name.as_bytes()) as u64;
            self.profile.bytes(field::FUNCTION, &Message::of(&[function as u64 + 1, name, name]).0);
        }
        self.is_runtime.push(symbols::is_runtime(&name));
        let call = pc.wrapping_sub(1);
        let mapping =
            self.symbols.files.iter().position(|file| file.code.contains(&call)).map_or(0, |it| it + 1);
        let mut location = Message::of(&[self.is_runtime.len() as u64, mapping as u64, call as u64]);
        let line = Message::of(&[function as u64 + 1]);
        location.bytes(4, &line.0);
        self.profile.bytes(field::LOCATION, &location.0);
    }

    pub fn finish(mut self, path: &Path) {
        for text in self.strings.keys() {
            self.profile.bytes(field::STRING_TABLE, String::from_utf8_lossy(text).as_bytes());
        }
        let mut output = Output::create("profile", path);
        write_gzip(&self.profile.0, &mut output);
        output.finish();
    }
}

/// Writes the bytes as *stored* blocks, which are not compressed.
fn write_gzip(bytes: &[u8], output: &mut Output) {
    output.bytes(&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
    for block in bytes.chunks(u16::MAX.into()) {
        let [low, high] = (block.len() as u16).to_le_bytes();
        output.bytes(&[
            (block.as_ptr_range().end == bytes.as_ptr_range().end).into(),
            low,
            high,
            !low,
            !high,
        ]);
        output.bytes(block);
    }
    output.bytes([crc32(bytes).to_le_bytes(), (bytes.len() as u32).to_le_bytes()].as_flattened());
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    let table: [u32; 256] = std::array::from_fn(|byte| (0..8).fold(byte as u32, shift));
    !bytes.iter().fold(!0, |crc: u32, &byte| table[usize::from(crc as u8 ^ byte)] ^ (crc >> 8))
}

//! Reads the GC maps of an object, an executable or a shared library.
//!
//! Records lie back to back in their sections, so all are found and checked even in a stripped file.
//! Markers in the code then tell which function each belongs to.

mod json;
mod markers;
mod text;

use std::collections::HashMap;

use object::{Object, ObjectSection};
use rootward_map::record::{self, Frame, Location, Number, Record, Safepoint, StateValue};

use crate::{Error, elf};

/// The maps of one file.
#[derive(Debug)]
pub struct Maps {
    functions: Vec<Function>,
}

/// One record, and the function that it describes.
#[derive(Debug)]
pub struct Function {
    /// Missing if the symbol was stripped.
    pub name: Option<String>,
    /// The entry; in an object, from the start of its section. Missing if no marker points here.
    pub address: Option<u64>,
    /// The function's roots.
    pub frame: Frame,
    /// How many safepoints it has.
    pub safepoints: usize,
    /// The record, already checked. Decoded live sets can be thousands of times as large.
    pub(crate) record: Vec<u8>,
}

/// Reads and checks every map in an ELF file.
pub fn read(bytes: &[u8]) -> Result<Maps, Error> {
    let file = elf::open(bytes)?;
    let mut functions = Vec::new();
    let mut by_position = HashMap::new();
    for section in file.sections() {
        if section.name_bytes()? != record::SECTION.as_bytes() {
            continue;
        }
        let (index, data, mut offset) = (section.index().0, section.data()?, 0);
        while offset < data.len() {
            let function = Function::parse(&data[offset..]).map_err(|cause| Error::Map {
                cause,
                section: index,
                offset: offset as u64,
            })?;
            by_position.insert((index, offset as u64), functions.len());
            offset += function.record.len();
            functions.push(function);
        }
    }

    let symbols = elf::functions(&file)?.into_iter().rev();
    let names: HashMap<_, _> =
        symbols.map(|symbol| ((symbol.section, symbol.address), symbol.name)).collect();
    for marker in markers::find(&file)? {
        let (section, offset) = marker.record;
        let damaged = Error::Map { cause: record::Error::Damaged, section, offset };
        let function = &mut functions[*by_position.get(&marker.record).ok_or(damaged)?];
        function.name = names.get(&marker.entry).cloned();
        function.address = Some(marker.entry.1);
    }
    Ok(Maps { functions })
}

impl Maps {
    /// In the order of their records.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The size of all records. The markers, which lie in the code, are not counted.
    pub fn bytes(&self) -> usize {
        self.functions.iter().map(|function| function.record.len()).sum()
    }

    /// How many safepoints all functions have.
    pub fn safepoints(&self) -> usize {
        self.functions.iter().map(|function| function.safepoints).sum()
    }
}

impl Function {
    fn parse(bytes: &[u8]) -> Result<Self, record::Error> {
        let record = Record::parse(bytes)?;
        let mut safepoints = 0;
        record.for_each(|_| safepoints += 1)?;
        Ok(Self {
            name: None,
            address: None,
            safepoints,
            record: bytes[..record.size].to_vec(),
            frame: record.frame,
        })
    }

    fn map_safepoints<T>(&self, mut describe: impl FnMut(&Safepoint) -> T) -> Vec<T> {
        let mut all = Vec::with_capacity(self.safepoints);
        Record::parse(&self.record)
            .and_then(|record| record.for_each(|safepoint| all.push(describe(safepoint))))
            .expect("the record was checked when it was read");
        all
    }
}

/// The first and last slot of each run of live slots.
fn live_runs(safepoint: &Safepoint) -> Vec<[u32; 2]> {
    let mut runs: Vec<[u32; 2]> = Vec::new();
    for slot in safepoint.live.iter() {
        match runs.last_mut() {
            Some([_, last]) if *last + 1 == slot => *last = slot,
            _ => runs.push([slot, slot]),
        }
    }
    runs
}

fn register_name(register: record::Register) -> &'static str {
    match register {
        record::Register::Stack => "sp",
        record::Register::Frame => "fp",
        record::Register::Base => "base",
    }
}

/// Each value of a safepoint's deoptimization state, such as `7`, `[sp+16]` or `slot 2 + 8`.
fn spell_state(safepoint: &Safepoint) -> Option<Vec<String>> {
    let place = |at: Location| format!("{}{:+}", register_name(at.register), at.offset);
    let number = |number| match number {
        Number::Constant(number) => number.to_string(),
        Number::Stored(at) => format!("[{}]", place(at)),
        Number::Address(at) => place(at),
    };
    let spell = |value: &StateValue| match (value.root, value.number) {
        (None, plain) => number(plain),
        (Some(word), Number::Constant(0)) => format!("slot {word}"),
        (Some(word), distance) => format!("slot {word} + {}", number(distance)),
    };
    safepoint.state.as_ref().map(|values| values.iter().map(spell).collect())
}

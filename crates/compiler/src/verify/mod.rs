//! Checks the result of lowering, and the object that the back end makes of it, in every build.
//!
//! It shares no logic with the stages that it checks, so that one mistake cannot hide in both. Of the
//! compiler it uses only the wrapper of LLVM, the data in [`Maps`], the table of C functions and each
//! processor's call instructions. It must never refuse a sound program, so each rule objects only to what it
//! can see to be wrong.
//!
//! [`reader`] copies each function into a compact [`body`], with help from [`callees`] and [`types`].
//! [`frame`] and [`facts`] analyse that, using [`dataflow`]. Every other file holds one group of rules.

mod barriers;
mod body;
mod call_graph;
mod callees;
mod counts;
mod dataflow;
mod escapes;
mod exposures;
mod facts;
mod frame;
mod links;
mod module;
mod object;
mod pins;
mod plain;
mod reader;
mod safepoints;
mod slots;
mod stack;
mod threads;
mod types;
mod user_barriers;
mod values;
mod words;

use rootward_map::Tags;
use rootward_map::abi::flag;

use self::body::{Body, Id};
use self::exposures::Exposures;
use self::facts::Facts;
use self::frame::Frame;
pub use self::object::Expected;
use self::reader::Reader;
use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::Value;
use crate::maps::Maps;
use crate::options::Heap;
use crate::unit::Unit;

/// The most passes of dataflow over a function. A fact that needs more to reach a value is missed, so
/// that value goes unchecked, but the time stays linear.
const MAX_PASSES: usize = 12;

/// The code of a finding.
pub const CODE: &str = "verifier";

/// All that the rules know of one function.
struct FunctionInfo<'a> {
    body: &'a Body,
    frame: Frame<'a>,
    facts: Vec<Facts>,
    /// Which values are addresses of objects, as integers or raw pointers.
    is_address: Vec<bool>,
    /// For each instruction, the first value that no safepoint separates from it.
    valid_from: Vec<Id>,
    tags: Tags,
    /// The flags with which the module registers itself.
    flags: u32,
}

/// Checks lowered IR, and returns what its object will have to show.
pub fn lowered<'m>(unit: &Unit, maps: &'m Maps) -> Fallible<Expected<'m>> {
    let mut reader = Reader::new(&unit.module, unit.options.threads);
    let flags = module::check(&unit.module, &mut reader.types)?;
    let functions = unit.module.emitted_functions();
    let mut bodies = Vec::from_iter(functions.into_iter().map(|function| reader.read(function)));
    call_graph::find_collecting_calls(&mut bodies);
    if unit.options.threads {
        threads::check(&bodies)?;
    }
    let mut expected = Expected::new(maps);
    for body in &bodies {
        expected.add(body);
        // The functions that lowering adds hold nothing over a safepoint that their callers do not.
        let is_plain = flags & flag::ALL_REFERENCES != 0;
        let is_added = || body.function.name().starts_with("rootward.");
        let has_nothing = if is_plain { is_added() } else { !body.has_references && body.map.is_none() };
        if has_nothing {
            safepoints::check_unwind_table(unit, body)?;
            continue;
        }
        let frame = Frame::new(body, maps, &mut reader.types)?;
        let (facts, valid_from) = (facts::find(body, &frame), values::valid_from(body));
        let is_address = values::find_addresses(body, &facts);
        let info = FunctionInfo { body, frame, facts, is_address, valid_from, tags: unit.tags, flags };
        if unit.options.heap == Heap::Counted {
            counts::check(&info)?;
            continue;
        }
        safepoints::check(unit, &info)?;
        if is_plain {
            slots::check(&info, &Default::default())?;
            plain::check(&info, &mut reader.types)?;
            continue;
        }
        values::check(&info)?;
        let is_tracing = unit.options.heap == Heap::Tracing;
        // Only our own collector has ambiguous roots.
        slots::check(&info, &if is_tracing { words::late_uses(&info) } else { Default::default() })?;
        stack::check(&info, unit.options.heap)?;
        pins::check(&info)?;
        escapes::check(&info, unit.options.heap)?;
        if (is_tracing || flags & flag::BARRIERS != 0) && !callees::is_thunk(body.function) {
            let exposures = Exposures::new(&info);
            if is_tracing || flags & flag::BARRIER_AFTER_WRITES != 0 {
                barriers::check(&info, &exposures)?;
            }
            if flags & flag::BARRIER_BEFORE_WRITES != 0 {
                user_barriers::check_overwrites(&info, &exposures)?;
            }
            if flags & flag::BARRIER_ON_READS != 0 {
                user_barriers::check_reads(&info)?;
            }
            exposures::check(&info, &exposures)?;
        }
    }
    Ok(expected)
}

/// Checks the list of frames, which takes the place of the object's maps with `--roots=linked`.
pub fn linked(unit: &Unit, maps: &Maps) -> Fallible {
    let mut reader = Reader::new(&unit.module, unit.options.threads);
    unit.module
        .emitted_functions()
        .into_iter()
        .try_for_each(|function| links::check(&reader.read(function), maps))
}

/// Reports that `rule` is broken at a function or an instruction, unless `holds`.
#[inline]
fn require(holds: bool, place: Value, rule: &str) -> Fallible {
    if holds { Ok(()) } else { Err(broken(place, rule)) }
}

#[cold]
fn broken(place: Value, rule: &str) -> Box<Diagnostic> {
    Diagnostic::broken_rule(rule).at(place).into()
}

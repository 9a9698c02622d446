//! The finished object has a marker and a record for each function with a map, and a safepoint in that
//! record for each call that may collect. The back end may drop, merge and duplicate calls, so the rules
//! read the calls in the machine code.

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex};
use rootward_map::SlotSet;
use rootward_map::record::{self, MARKER_BYTES, Record};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{self, Body};
use super::callees::Collects;
use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::library;
use crate::llvm::Value;
use crate::maps::Maps;
use crate::target::MachineCode;
use crate::unit::Unit;

type Sections<'a> = SectionTable<'a, FileHeader64<LE>>;

/// What the lowered IR says that its object must have.
pub struct Expected<'m> {
    maps: &'m Maps,
    /// Each safepoint, as its function's map, its callee unless that is computed, and its live slots.
    safepoints: FxHashSet<(usize, Option<usize>, &'m SlotSet)>,
    /// The numbers of those callees, by name, since the optimizer may erase the functions before the object is checked.
    numbers: FxHashMap<Value, usize>,
    names: FxHashMap<Vec<u8>, usize>,
    /// The callees that a function calls at a safepoint, and whether all its calls of them are such.
    callees: FxHashMap<(usize, usize), bool>,
}

/// The machine code of a function with a map.
struct Code<'a> {
    map: usize,
    record: &'a [u8],
    bytes: &'a [u8],
    /// The return address and the callee of each direct call.
    calls: Vec<(u32, &'a [u8])>,
}

impl<'m> Expected<'m> {
    pub(super) fn new(maps: &'m Maps) -> Self {
        let (safepoints, numbers, names, callees) = Default::default();
        Self { maps, safepoints, numbers, names, callees }
    }

    pub(super) fn add(&mut self, body: &Body) {
        let Some(map) = body.map else { return };
        for call in &body.calls {
            let live = call.site.and_then(|site| self.maps.sites.get(site)).map(|site| &site.1);
            let callee = call.target.is_function().then(|| self.number(call.target));
            self.safepoints.extend(live.map(|live| (map, callee, live)));
            if let Some(callee) = callee.filter(|_| !call.is_jump) {
                *self.callees.entry((map, callee)).or_insert(true) &=
                    live.is_some() && call.callee.collects == Collects::Maybe;
            }
        }
    }

    fn number(&mut self, callee: Value) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(callee).or_insert_with(|| {
            let name = callee.name();
            // The back end makes calls of its own to such functions.
            if !name.starts_with("__") && !name.starts_with("_Unwind_") && !library::has_name(&name) {
                self.names.insert(name.as_bytes().to_vec(), next);
            }
            next
        })
    }

    /// `unfinished` is the back end's object, in which each record's section still has its map's index.
    pub fn check_object(&self, unit: &Unit, unfinished: &[u8], object: &[u8]) -> Fallible {
        let (module, machine) = (&unit.module, &unit.target.processor().machine_code);
        let functions = read(machine, unfinished, object)
            .ok_or_else(|| Diagnostic::broken_rule("each marker must lead to a record of its own"))?;
        let broken = |map: usize, rule: &str| {
            let function = self.maps.functions.get(map).map(|function| function.name.clone());
            Box::new(Diagnostic { function, ..Diagnostic::broken_rule(rule) })
        };
        let marked = FxHashSet::from_iter(functions.iter().map(|code| code.map));
        let mut mapped =
            module.emitted_functions().into_iter().filter_map(|function| body::number(function, body::MAP));
        if let Some(map) = mapped.find(|map| !marked.contains(map)) {
            return Err(broken(map, "a function with a map must have its marker"));
        }
        let meant = FxHashSet::from_iter(self.maps.sites.iter().map(|(map, live)| (*map, live)));
        for code in functions {
            self.check_function(&code, machine, &meant).map_err(|rule| broken(code.map, &rule))?;
        }
        Ok(())
    }

    fn check_function(
        &self,
        code: &Code,
        machine: &MachineCode,
        meant: &FxHashSet<(usize, &SlotSet)>,
    ) -> Result<(), String> {
        let damaged = || "a record must say what its function's map does".to_owned();
        let record = Record::parse(code.record).map_err(|_| damaged())?;
        if self.maps.functions.get(code.map).is_none_or(|map| map.frame != record.frame) {
            return Err(damaged());
        }
        // The format has no way to repeat a return address.
        let mut safepoints = Vec::new();
        record.for_each(|safepoint| safepoints.push(safepoint.clone())).map_err(|_| damaged())?;
        for safepoint in &safepoints {
            if !meant.contains(&(code.map, &safepoint.live)) {
                return Err(damaged());
            }
            if !code
                .bytes
                .get(..safepoint.offset as usize)
                .is_some_and(|before| (machine.ends_in_call)(before))
            {
                return Err(format!("the safepoint at offset {:#x} must follow a call", safepoint.offset));
            }
        }
        for &(offset, name) in &code.calls {
            let callee = self.names.get(name).copied();
            if callee.is_none_or(|callee| self.callees.get(&(code.map, callee)) != Some(&true)) {
                continue;
            }
            let found = safepoints.binary_search_by_key(&offset, |safepoint| safepoint.offset).ok();
            // The optimizer may have found out the callee of an indirect call.
            let is_meant = |live| {
                [callee, None].into_iter().any(|callee| self.safepoints.contains(&(code.map, callee, live)))
            };
            if !found.is_some_and(|found| is_meant(&safepoints[found].live)) {
                let name = String::from_utf8_lossy(name);
                return Err(format!(
                    "the call of @{name} that returns to offset {offset:#x} must have its safepoint in the record"
                ));
            }
        }
        Ok(())
    }
}

/// Finds each function with a map by the relocation of its marker.
fn read<'a>(machine: &MachineCode, unfinished: &[u8], object: &'a [u8]) -> Option<Vec<Code<'a>>> {
    let header = FileHeader64::<LE>::parse(object).ok()?;
    let sections = header.sections(LE, object).ok()?;
    let placeholders: Sections = FileHeader64::<LE>::parse(unfinished).ok()?.sections(LE, unfinished).ok()?;
    let symbols = sections.symbols(LE, object, elf::SHT_SYMTAB).ok()?;
    let mut functions = FxHashMap::default();
    for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC) {
        if let Some(section) = symbols.symbol_section(LE, symbol, index).ok()? {
            functions.entry((section, symbol.st_value(LE))).or_insert(symbol);
        }
    }
    let mut found = Vec::new();
    for table in sections.iter().filter(|section| section.sh_type(LE) == elf::SHT_RELA) {
        let text = SectionIndex(table.sh_info(LE) as usize);
        let section = sections.section(text).ok()?;
        if !section.sh_flags(LE).contains(elf::SHF_EXECINSTR) {
            continue;
        }
        let bytes = section.data(LE, object).ok()?;
        let mut relocations = Vec::from_iter(table.rela(LE, object).ok()??.0);
        relocations.sort_by_key(|relocation| relocation.r_offset(LE));
        // The entry and the end of the last function with a marker.
        let mut extent = 0..0;
        for relocation in relocations {
            let Some(index) = relocation.symbol(LE, false) else { continue };
            let (at, symbol) = (relocation.r_offset(LE) as usize, symbols.symbol(index).ok()?);
            let target = symbols.symbol_section(LE, symbol, index).ok()?;
            let distance = symbol.st_value(LE).wrapping_add_signed(relocation.r_addend(LE));
            if let Some(call) = (machine.direct_call)(relocation.r_type(LE, false), bytes.get(..at)?) {
                // A local function is called by its section.
                let entry = distance.wrapping_add(call.addend_bias);
                let callee = target
                    .and_then(|target| functions.get(&(target, entry)))
                    .filter(|_| symbol.st_type() == elf::STT_SECTION);
                let name = symbols.symbol_name(LE, callee.unwrap_or(&symbol)).ok()?;
                if let Some(Code { calls, .. }) = found.last_mut().filter(|_| extent.contains(&at)) {
                    calls.push(((at + call.bytes_to_return - extent.start) as u32, name));
                }
            } else if let Some(target) =
                target.filter(|_| bytes.get(at..).and_then(<[u8]>::first_chunk).is_some_and(is_marker))
            {
                let map = sections.section(target).ok()?;
                if sections.section_name(LE, map).ok()? != record::SECTION.as_bytes() {
                    continue;
                }
                // The marker's distance counts from the entry, while its relocation counts from the marker.
                (distance.wrapping_add(MARKER_BYTES as u64) == 0).then_some(())?;
                let entry = at + MARKER_BYTES;
                let index = placeholders.section(target).ok()?.data(LE, unfinished).ok()?;
                // A private function has no symbol to say where it ends, so its calls are not looked at.
                let size = functions.get(&(text, entry as u64)).map(|symbol| symbol.st_size(LE) as usize);
                extent = entry..entry + size.unwrap_or(0);
                found.push(Code {
                    map: u32::from_le_bytes(index.try_into().ok()?) as usize,
                    record: map.data(LE, object).ok()?,
                    bytes: bytes.get(entry..size.map_or(bytes.len(), |size| entry + size))?,
                    calls: Vec::new(),
                });
            }
        }
    }
    Some(found)
}

fn is_marker(bytes: &[u8; MARKER_BYTES]) -> bool {
    record::read_marker(*bytes).is_some()
}

//! Finds the markers in a file's code, with no help from symbols.
//!
//! Bytes that merely look like a marker are left out, because they point into no map section.

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind};
use rootward_map::record::{self, MARKER_BYTES};

use crate::{Error, elf};

pub struct Marker {
    /// The function's section and address.
    pub entry: (SectionIndex, u64),
    /// The index of a map section, and an offset in it.
    pub record: (usize, u64),
}

pub fn find(file: &elf::File) -> Result<Vec<Marker>, Error> {
    if file.kind() == ObjectKind::Relocatable { in_relocations(file) } else { in_code(file) }
}

fn is_map<'a>(section: &impl ObjectSection<'a>) -> bool {
    section.name() == Ok(record::SECTION)
}

fn distance_at(code: &[u8], offset: usize) -> Option<i32> {
    record::read_marker(*code.get(offset..)?.first_chunk()?)
}

fn in_relocations(file: &elf::File) -> Result<Vec<Marker>, Error> {
    let mut markers = Vec::new();
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let code = section.data()?;
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let symbol = file.symbol_by_index(symbol)?;
            if let Some(target) = symbol.section_index()
                && distance_at(code, offset as usize).is_some()
                && is_map(&file.section_by_index(target)?)
            {
                // The relocation counts from the marker, while the marker's distance counts from the entry.
                let start = symbol.address().wrapping_add_signed(relocation.addend());
                let record = (target.0, start.wrapping_add(MARKER_BYTES as u64));
                markers.push(Marker { entry: (section.index(), offset + MARKER_BYTES as u64), record });
            }
        }
    }
    Ok(markers)
}

fn in_code(file: &elf::File) -> Result<Vec<Marker>, Error> {
    let maps: Vec<_> = file.sections().filter(is_map).collect();
    let mut markers = Vec::new();
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let code = section.data()?;
        for (offset, distance) in
            (0..code.len()).filter_map(|offset| Some((offset, distance_at(code, offset)?)))
        {
            let entry = section.address().wrapping_add((offset + MARKER_BYTES) as u64);
            let target = entry.wrapping_add_signed(distance.into());
            markers.extend(maps.iter().find_map(|map| {
                let offset = target.checked_sub(map.address()).filter(|&offset| offset < map.size())?;
                Some(Marker { entry: (section.index(), entry), record: (map.index().0, offset) })
            }));
        }
    }
    Ok(markers)
}

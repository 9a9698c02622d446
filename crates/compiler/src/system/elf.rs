//! Edits the back end's object: fills the map sections and takes out `.llvm_stackmaps`.
//!
//! A section that goes becomes a null section, so that no index changes.

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, pod};
use rootward_map::record;

const STACK_MAPS: &str = ".llvm_stackmaps";
const STACK_MAP_RELOCATIONS: &str = ".rela.llvm_stackmaps";
const STACK_MAP_SYMBOL: &str = "__LLVM_StackMaps";

pub fn text_section(function: &str) -> String {
    format!(".text.{function}")
}

/// Where a function goes that runs at the start, or at the end, of a program.
pub fn constructor_section(is_start: bool, priority: i64) -> String {
    let name = if is_start { ".init_array" } else { ".fini_array" };
    if priority < u16::MAX.into() { format!("{name}.{priority:05}") } else { name.to_owned() }
}

pub struct ObjectFile<'a> {
    bytes: &'a [u8],
    header: FileHeader64<LE>,
    sections: SectionTable<'a, FileHeader64<LE>>,
}

impl<'a> ObjectFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = *FileHeader64::<LE>::parse(bytes).ok()?;
        Some(Self { bytes, header, sections: header.sections(LE, bytes).ok()? })
    }

    pub fn stack_maps(&self) -> &'a [u8] {
        let section = self.sections.section_by_name(LE, STACK_MAPS.as_bytes());
        section.and_then(|(_, section)| section.data(LE, self.bytes).ok()).unwrap_or_default()
    }

    /// The file with each map section's index replaced by the record that it selects.
    pub fn with_records(&self, records: &[Vec<u8>]) -> Option<Vec<u8>> {
        let mut sections: Vec<(SectionHeader64<LE>, Vec<u8>)> = Vec::new();
        let mut names = Vec::new();
        for mut section in self.sections.iter().copied() {
            let name = std::str::from_utf8(self.sections.section_name(LE, &section).ok()?);
            let mut data = section.data(LE, self.bytes).ok()?.to_vec();
            if name == Ok(record::SECTION) {
                data = records.get(u32::from_le_bytes(data.try_into().ok()?) as usize)?.clone();
            } else if matches!(name, Ok(STACK_MAPS | STACK_MAP_RELOCATIONS)) {
                (section, data) =
                    (*pod::from_bytes(&[0; size_of::<SectionHeader64<LE>>()]).ok()?.0, Vec::new());
            } else if section.sh_type(LE) == elf::SHT_SYMTAB {
                let strings = self.sections.strings(LE, self.bytes, section.link(LE)).ok()?;
                for symbol in pod::slice_from_all_bytes_mut::<Sym64<LE>>(&mut data).ok()? {
                    if strings.get(symbol.st_name.get(LE)) == Ok(STACK_MAP_SYMBOL.as_bytes()) {
                        symbol.st_name.set(LE, 0);
                        symbol.st_shndx.set(LE, elf::SHN_ABS);
                    }
                    names.push(symbol.st_name.get(LE) as usize);
                }
            }
            names.push(section.sh_name(LE) as usize);
            sections.push((section, data));
        }
        // LLVM keeps the names of sections and of symbols in one table.
        let strings = &mut sections.get_mut(self.header.shstrndx(LE, self.bytes).ok()? as usize)?.1;
        [STACK_MAP_RELOCATIONS, STACK_MAP_SYMBOL]
            .into_iter()
            .for_each(|name| erase_name(strings, name, &names));
        Some(self.write(sections))
    }

    fn write(&self, mut sections: Vec<(SectionHeader64<LE>, Vec<u8>)>) -> Vec<u8> {
        let mut out = vec![0; size_of::<FileHeader64<LE>>()];
        for (section, data) in sections.iter_mut().filter(|(section, _)| section.sh_type(LE) != elf::SHT_NULL)
        {
            out.resize(out.len().next_multiple_of(section.sh_addralign(LE).max(1) as usize), 0);
            section.sh_offset.set(LE, out.len() as u64);
            if section.sh_type(LE) != elf::SHT_NOBITS {
                section.sh_size.set(LE, data.len() as u64);
            }
            out.append(data);
        }
        out.resize(out.len().next_multiple_of(align_of::<u64>()), 0);
        let mut header = self.header;
        header.e_shoff.set(LE, out.len() as u64);
        out.splice(..size_of_val(&header), pod::bytes_of(&header).iter().copied());
        sections.iter().for_each(|(section, _)| out.extend(pod::bytes_of(section)));
        out
    }
}

/// Clears a string, up to where one that is still `used` shares its tail.
fn erase_name(table: &mut [u8], name: &str, used: &[usize]) {
    let whole = format!("\0{name}\0");
    if let Some(before) = table.windows(whole.len()).position(|text| text == whole.as_bytes()) {
        let span = before + 1..before + 1 + name.len();
        let end = used.iter().copied().filter(|start| span.contains(start)).min().unwrap_or(span.end);
        table[span.start..end].fill(0);
    }
}

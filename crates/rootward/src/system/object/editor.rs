//! Adds sections and symbols to an ELF object, and changes those that it has.
//!
//! The original bytes stay where they are. New contents and new tables are appended, so every index
//! that a relocation holds keeps its meaning.

use std::mem::take;

use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{I64, LittleEndian as LE, Pod, SectionIndex, SymbolIndex, U16, U32, U64, pod};

/// Enough for the tables of the format, and for code.
const ALIGNMENT: usize = 16;

#[derive(Debug)]
pub struct Editor {
    bytes: Vec<u8>,
    sections: Vec<SectionHeader64<LE>>,
    symbols: Vec<Sym64<LE>>,
    /// The section of each symbol whose own 16-bit field is too narrow for it.
    extended_indices: Vec<U32<LE>>,
    /// The names of both symbols and sections.
    strings: Vec<u8>,
    symbol_table: SectionIndex,
    index_table: SectionIndex,
}

/// Where a symbol points: an offset in a section.
pub type Place = (SectionIndex, u64);

/// An offset in the section, the relocation's type, its symbol and its addend.
pub type Relocation = (u64, elf::RelocationType, SymbolIndex, i64);

impl Editor {
    pub fn new(file: &ElfFile64<LE>) -> Option<Self> {
        let (table, sections) = (file.elf_symbol_table(), file.elf_section_table());
        let contents = |index: usize| sections.iter().nth(index)?.data(LE, file.data()).ok();
        let section_names = contents(file.elf_header().shstrndx(LE, file.data()).ok()? as usize)?;
        let symbol_names = if table.is_empty() { &[0] } else { contents(table.string_section().0)? };
        let mut editor = Self {
            bytes: file.data().to_vec(),
            sections: sections.iter().copied().collect(),
            symbols: table.symbols().to_vec(),
            extended_indices: (0..table.len())
                .map(|index| U32::new(LE, table.shndx(LE, SymbolIndex(index)).unwrap_or(0)))
                .collect(),
            strings: [symbol_names, section_names].concat(),
            symbol_table: table.section(),
            index_table: table.shndx_section(),
        };
        for section in &mut editor.sections {
            section.sh_name.set(LE, section.sh_name.get(LE).checked_add(symbol_names.len() as u32)?);
        }
        if table.is_empty() {
            editor.add_symbol("", elf::STB_LOCAL, (SectionIndex(0), 0));
            editor.symbol_table = editor.add_table(".symtab", elf::SHT_SYMTAB, size_of::<Sym64<LE>>());
        }
        Some(editor)
    }

    pub fn add_section(&mut self, name: &str, flags: elf::SectionFlags, contents: &[u8]) -> SectionIndex {
        let index = self.add_table(name, elf::SHT_PROGBITS, 0);
        self.fill(index, contents).sh_flags.set(LE, flags | elf::SHF_ALLOC);
        index
    }

    pub fn relocate(&mut self, section: SectionIndex, relocations: &[Relocation]) {
        let entries = Vec::from_iter(relocations.iter().map(|&(offset, kind, symbol, addend)| Rela64 {
            r_offset: U64::new(LE, offset),
            r_info: Rela64::r_info(LE, false, symbol.0 as u32, kind),
            r_addend: I64::new(LE, addend),
        }));
        let (index, symbols) =
            (self.add_table(".rela", elf::SHT_RELA, size_of::<Rela64<LE>>()), self.symbol_table);
        let header = self.fill(index, &entries);
        header.sh_link.set(LE, symbols.0 as u32);
        header.sh_info.set(LE, section.0 as u32);
    }

    pub fn rename_section(&mut self, section: SectionIndex, name: &str) {
        self.sections[section.0].sh_name = self.add_string(name);
    }

    pub fn align_section(&mut self, section: SectionIndex, bytes: u64) {
        self.sections[section.0].sh_addralign.set(LE, bytes);
    }

    /// A local symbol may follow global ones: ORC goes by each symbol's own binding.
    pub fn add_symbol(&mut self, name: &str, binding: elf::SymbolBind, place: Place) -> SymbolIndex {
        let index = SymbolIndex(self.symbols.len());
        let st_name = self.add_string(name);
        self.symbols.push(Sym64 { st_name, st_info: binding | elf::STT_NOTYPE, ..Default::default() });
        self.extended_indices.push(U32::default());
        self.move_symbol(index, place);
        index
    }

    pub fn move_symbol(&mut self, index: SymbolIndex, (section, offset): Place) {
        let symbol = &mut self.symbols[index.0];
        symbol.st_shndx.set(LE, elf::SymbolSection::new(section.0 as u32));
        symbol.st_value.set(LE, offset);
        symbol.st_size.set(LE, 0);
        self.extended_indices[index.0].set(LE, section.0 as u32);
    }

    pub fn rename_symbol(&mut self, index: SymbolIndex, name: &str) {
        self.symbols[index.0].st_name = self.add_string(name);
    }

    pub fn symbol(&mut self, index: SymbolIndex) -> &mut Sym64<LE> {
        &mut self.symbols[index.0]
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.index_table.0 == 0 {
            self.index_table = self.add_table(".symtab_shndx", elf::SHT_SYMTAB_SHNDX, size_of::<u32>());
        }
        let (symbol_table, string_table) = (self.symbol_table, self.add_table(".strtab", elf::SHT_STRTAB, 0));
        let (strings, symbols, indices) =
            (take(&mut self.strings), take(&mut self.symbols), take(&mut self.extended_indices));
        self.fill(string_table, &strings);
        self.fill(symbol_table, &symbols).sh_link.set(LE, string_table.0 as u32);
        self.fill(self.index_table, &indices).sh_link.set(LE, symbol_table.0 as u32);

        // The null section holds the two numbers that may be too large for the file's header.
        let mut sections = take(&mut self.sections);
        let count = sections.len() as u64;
        sections[0].sh_size.set(LE, count);
        sections[0].sh_link.set(LE, string_table.0 as u32);
        let start = self.append(&sections);
        let (header, _) = pod::from_bytes_mut::<FileHeader64<LE>>(&mut self.bytes).expect("it was parsed");
        header.e_shoff.set(LE, start);
        header.e_shnum = U16::default();
        header.e_shstrndx.set(LE, elf::SHN_XINDEX);
        self.bytes
    }

    fn add_string(&mut self, text: &str) -> U32<LE> {
        let start = self.strings.len();
        self.strings.extend(text.bytes().chain([0]));
        U32::new(LE, start as u32)
    }

    fn add_table(&mut self, name: &str, kind: elf::SectionType, entry_size: usize) -> SectionIndex {
        let header = SectionHeader64 {
            sh_name: self.add_string(name),
            sh_type: U32::new(LE, kind),
            sh_flags: U64::new(LE, elf::SectionFlags(0)),
            sh_addr: U64::default(),
            sh_offset: U64::default(),
            sh_size: U64::default(),
            sh_link: U32::default(),
            sh_info: U32::default(),
            sh_addralign: U64::new(LE, ALIGNMENT as u64),
            sh_entsize: U64::new(LE, entry_size as u64),
        };
        self.sections.push(header);
        SectionIndex(self.sections.len() - 1)
    }

    fn fill<T: Pod>(&mut self, section: SectionIndex, contents: &[T]) -> &mut SectionHeader64<LE> {
        let start = self.append(contents);
        let header = &mut self.sections[section.0];
        header.sh_offset.set(LE, start);
        header.sh_size.set(LE, size_of_val(contents) as u64);
        header
    }

    fn append<T: Pod>(&mut self, contents: &[T]) -> u64 {
        let start = self.bytes.len().next_multiple_of(ALIGNMENT);
        self.bytes.resize(start, 0);
        self.bytes.extend(pod::bytes_of_slice(contents));
        start as u64
    }
}

//! Opens an ELF file and lists its functions.

use object::{Object, ObjectSymbol, SectionIndex, SymbolKind};

use crate::Error;

pub type File<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;

pub struct Symbol {
    pub name: String,
    pub section: SectionIndex,
    /// In an object, from the start of the section.
    pub address: u64,
    pub size: u64,
}

pub fn open(bytes: &[u8]) -> Result<File<'_>, Error> {
    if !bytes.starts_with(b"\x7fELF\x02\x01") {
        return Err(Error::NotElf);
    }
    Ok(File::parse(bytes)?)
}

/// The defined functions, in the order of their code.
pub fn functions(file: &File) -> Result<Vec<Symbol>, Error> {
    let mut functions = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        if let (SymbolKind::Text, Some(section)) = (symbol.kind(), symbol.section_index()) {
            let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
            functions.push(Symbol { name, section, address: symbol.address(), size: symbol.size() });
        }
    }
    functions.sort_by_key(|function| (function.section.0, function.address));
    Ok(functions)
}

//! ELF objects: what they were compiled for, and how they are made ready for ORC.

mod editor;
mod startup;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectComdat, ObjectKind, ObjectSection, ObjectSymbol};
use object::{SectionKind, SymbolIndex, elf};
use rootward_compiler::Target;
use rootward_compiler::jit::DESCRIPTOR;
use rootward_map::abi::symbol;

use crate::{Diagnostic, Error, Heap, Result};
use editor::Editor;
pub use startup::{Layout, Phase, Table};

/// Whether the bytes are an object, a shared library or an executable.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG) || other_format(bytes).is_some()
}

/// The target of an object that is no ELF file.
fn other_format(bytes: &[u8]) -> Option<Target> {
    match bytes {
        [0, b'a', b's', b'm', ..] => Some(Target::Wasm32),
        [0x64, 0x86, ..] | [b'M', b'Z', 0x90 | 0x78, 0, ..] => Some(Target::Windows),
        [0xcf, 0xfa, 0xed, 0xfe, ..] => Some(Target::MacOs),
        _ => None,
    }
}

/// Whether the bytes are a WebAssembly object with debug information.
pub fn has_webassembly_debug_info(bytes: &[u8]) -> bool {
    const SECTION: &[u8] = b".debug_info";
    other_format(bytes) == Some(Target::Wasm32) && bytes.windows(SECTION.len()).any(|name| name == SECTION)
}

pub fn is_shared_library(bytes: &[u8]) -> bool {
    let header = object::pod::from_bytes::<elf::FileHeader64<LittleEndian>>(bytes);
    bytes.starts_with(&elf::ELFMAG)
        && header.is_ok_and(|(header, _)| header.e_type.get(LittleEndian) == elf::ET_DYN)
}

/// Whether the bytes are an object that was not compiled with `--references=all`, and loads no library.
pub fn brings_no_plain_code(bytes: &[u8]) -> bool {
    let is_sign = |name| [symbol::CARD_TABLE, "dlopen", "dlmopen"].contains(&name);
    ElfFile64::<LittleEndian>::parse(bytes).is_ok_and(|file| {
        file.kind() == ObjectKind::Relocatable && !file.symbols().any(|it| it.name().is_ok_and(is_sign))
    })
}

/// What an input of the linker was compiled for, as far as it says.
#[derive(Default)]
pub struct Configuration {
    pub target: Option<Target>,
    /// The module's triple, if that names a C library other than glibc.
    pub other_triple: Option<String>,
    pub heap: Option<Heap>,
}

impl Configuration {
    pub fn of(bytes: &[u8]) -> Self {
        let Ok(file) = object::File::parse(bytes) else {
            return Self { target: other_format(bytes), ..Self::default() };
        };
        let target = Target::of_architecture(file.architecture());
        let other_triple = (file.section_by_name(Target::OTHER_LIBRARY_SECTION))
            .map(|section| String::from_utf8_lossy(section.data().unwrap_or_default()).into_owned());
        // The name of the guard's COMDAT starts with the heap.
        let has_comdat = |prefix: String| {
            file.comdats().any(|comdat| comdat.name().is_ok_and(|name| name.starts_with(&prefix)))
        };
        let heap = [Heap::Tracing, Heap::Counted]
            .into_iter()
            .find(|heap| has_comdat(format!("rootward.{}.", heap.name())));
        Self { target, other_triple, heap }
    }
}

/// A symbol that an object uses and does not define.
#[derive(Debug)]
pub struct Import {
    pub name: String,
    pub is_weak: bool,
    index: SymbolIndex,
}

/// An object on its way into the JIT.
#[derive(Debug)]
pub struct Loadable {
    /// The global symbols that it defines.
    pub exports: Vec<String>,
    pub imports: Vec<Import>,
    pub layout: Layout,
    editor: Editor,
}

impl Loadable {
    /// Reads an object, and gives it a table of this name.
    pub fn new(bytes: &[u8], table_name: &str) -> Result<Self> {
        let file = parse_for_jit(bytes)?;
        let mut editor = Editor::new(&file).ok_or_else(not_an_object)?;
        let layout = Layout::add(&file, &mut editor, table_name);
        // ORC drops the unwind entry of a definition that lost to another, and pads the next entry to its old
        // alignment. The unwinder would take those zeros for the end of the table.
        for table in file.sections().filter(|section| section.name() == Ok(".eh_frame")) {
            editor.align_section(table.index(), size_of::<u32>() as u64);
        }
        let (mut exports, mut imports) = (Vec::new(), Vec::new());
        for symbol in file.symbols() {
            let (index, name) =
                (symbol.index(), String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default()));
            if editor.symbol(index).st_bind() == elf::STB_LOCAL {
                continue;
            } else if symbol.is_undefined() {
                imports.push(Import { name: name.into_owned(), is_weak: symbol.is_weak(), index });
            } else if name.starts_with("DW.ref.") {
                // This pointer to a personality function is weak. If it were shared, the first module
                // with a landing pad could not be unloaded before all the others.
                editor.symbol(index).set_st_info(elf::STB_LOCAL, elf::STT_OBJECT);
            } else {
                exports.push(name.into_owned());
            }
        }
        Ok(Self { exports, imports, layout, editor })
    }

    /// Has the import with this position refer to another symbol.
    pub fn redirect(&mut self, import: usize, name: &str) {
        self.editor.rename_symbol(self.imports[import].index, name);
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.editor.finish()
    }
}

/// Refuses an object that would run wrongly in the JIT.
pub fn check_for_jit(bytes: &[u8]) -> Result<()> {
    parse_for_jit(bytes).map(drop)
}

fn parse_for_jit(bytes: &[u8]) -> Result<ElfFile64<'_, LittleEndian>> {
    let file = ElfFile64::parse(bytes).ok().filter(|file| file.kind() == ObjectKind::Relocatable);
    let file = file.ok_or_else(not_an_object)?;
    let has = |name| file.symbol_by_name(name).is_some();
    let registers = file.symbol_by_name(symbol::REGISTER).is_some_and(|symbol| symbol.is_undefined());
    let is_thread_local = |kind| matches!(kind, SectionKind::Tls | SectionKind::UninitializedTls);
    let (cause, remedy) = if has(symbol::THREAD) || has(symbol::GUARD) || registers && !has(DESCRIPTOR) {
        let remedy = "give the JIT the modules that it was made from, or link the program with `build`";
        ("the JIT cannot load what Rootward compiled for an executable", remedy)
    } else if file.sections().any(|section| is_thread_local(section.kind())) {
        let remedy = "give it as LLVM IR or as a shared library, or link the program with `build`";
        ("the JIT cannot load native objects with thread-local variables", remedy)
    } else {
        return Ok(file);
    };
    Err(Diagnostic::new("jit", cause, remedy).into())
}

fn not_an_object() -> Error {
    Diagnostic::new("jit", "this is not a whole 64-bit ELF object", "give what Jit::compile made").into()
}

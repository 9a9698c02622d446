//! What must run when an object is loaded and unloaded: ifunc resolvers, constructors and destructors.
//!
//! ORC runs none of these, and knows no ifuncs. So each object gets a table of addresses, which ORC
//! fills in as it links:
//!
//! ```text
//! word 0          nothing: the address of the table is the object's __dso_handle
//! word 1          the module's descriptor, or null in a native object
//! for each ifunc  the target of its stub, at first the resolver; the stub; the definition that won
//! for each array  the start of the section, such as .init_array.101
//! for each name   the address of that function or variable, for snapshots and profiles
//! ```

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use object::read::elf::ElfFile64;
use object::{
    LittleEndian as LE, Object, ObjectComdat, ObjectSection, ObjectSymbol, SectionIndex, SymbolIndex, elf,
};
use rootward_compiler::jit::DESCRIPTOR;
use rootward_map::abi::{Module, WORD};
use rootward_platform::arch::{self, STUB, STUB_RELOCATIONS};

use super::editor::Editor;

const HEAD_WORDS: usize = 2;
const IFUNC_WORDS: usize = 3;
const ADDRESS: elf::RelocationType = elf::RelocationType(arch::ADDRESS_RELOCATION);

/// When the functions of an array run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    BeforeConstructors,
    Constructors,
    Destructors,
}

/// A section that lists functions.
#[derive(Clone, Debug)]
pub struct Array {
    pub phase: Phase,
    /// The linker sorts sections by this, and keeps the order of the inputs among equals.
    pub rank: (u64, String),
    /// The linker keeps the sections of a COMDAT from the first object that has it.
    pub comdat: Option<String>,
    /// The old `.ctors` and `.dtors` count their priorities, and list their functions, backwards.
    is_backwards: bool,
    length: usize,
}

impl Array {
    fn of(name: &str, bytes: u64) -> Option<Self> {
        let stem = name.split('.').nth(1).filter(|_| name.starts_with('.'))?;
        let (phase, is_backwards) = match stem {
            "preinit_array" if name == ".preinit_array" => (Phase::BeforeConstructors, false),
            "init_array" | "ctors" => (Phase::Constructors, stem == "ctors"),
            "fini_array" | "dtors" => (Phase::Destructors, stem == "dtors"),
            _ => return None,
        };
        let rank = match name[1..].rsplit_once('.').map(|(_, suffix)| suffix.parse::<u32>()) {
            None => (u64::MAX, ""),
            Some(Err(_)) => (u64::MAX - 1, name),
            Some(Ok(priority)) if is_backwards => (u64::from(u16::MAX).saturating_sub(priority.into()), name),
            Some(Ok(priority)) => (priority.into(), name),
        };
        let (rank, length) = ((rank.0, rank.1.to_owned()), (bytes / WORD) as usize);
        Some(Self { phase, rank, comdat: None, is_backwards, length })
    }
}

/// Describes the table of an object.
#[derive(Clone, Debug)]
pub struct Layout {
    ifuncs: usize,
    arrays: Vec<Array>,
    /// Each with its size.
    names: Arc<[(String, usize)]>,
}

impl Layout {
    /// Adds the table under a global name, and turns each ifunc into a stub that jumps through it.
    pub fn add(file: &ElfFile64<LE>, editor: &mut Editor, table_name: &str) -> Self {
        let ifuncs = Vec::from_iter(file.symbols().filter_map(|symbol| {
            let is_ifunc = symbol.elf_symbol().st_type() == elf::STT_GNU_IFUNC;
            Some((symbol.index(), (symbol.section_index().filter(|_| is_ifunc)?, symbol.address())))
        }));
        let arrays = take_arrays(file, editor);
        let (named, names): (Vec<_>, Vec<_>) = functions_and_variables(file).unzip();
        let words = HEAD_WORDS + IFUNC_WORDS * ifuncs.len() + arrays.len() + names.len();
        let table = editor.add_section("rootward.table", elf::SHF_WRITE, &vec![0; words * WORD as usize]);
        let table_symbol = editor.add_symbol(table_name, elf::STB_GLOBAL, (table, 0));

        let mut addresses = vec![None; HEAD_WORDS];
        for symbol in file.symbols() {
            match symbol.name() {
                Ok(DESCRIPTOR) => addresses[1] = Some(symbol.index()),
                Ok("__dso_handle") => {
                    editor.move_symbol(symbol.index(), (table, 0));
                    editor.symbol(symbol.index()).set_st_info(elf::STB_LOCAL, elf::STT_OBJECT);
                }
                _ => {}
            }
        }
        if !ifuncs.is_empty() {
            addresses.extend(add_stubs(editor, &ifuncs, table_symbol).into_iter().map(Some));
        }
        addresses.extend(
            arrays.iter().map(|&(section, _)| Some(editor.add_symbol("", elf::STB_LOCAL, (section, 0)))),
        );
        addresses.extend(named.into_iter().map(Some));
        let relocations =
            (0..).zip(addresses).filter_map(|(word, symbol)| Some((word * WORD, ADDRESS, symbol?, 0)));
        editor.relocate(table, &Vec::from_iter(relocations));
        let arrays = arrays.into_iter().map(|(_, array)| array).collect();
        Self { ifuncs: ifuncs.len(), arrays, names: names.into() }
    }

    pub fn runs_nothing(&self) -> bool {
        self.ifuncs == 0 && self.arrays.is_empty()
    }
}

/// The symbols of the functions and variables that are loaded, each with its name and its size.
fn functions_and_variables(file: &ElfFile64<LE>) -> impl Iterator<Item = (SymbolIndex, (String, usize))> {
    file.symbols().filter_map(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let is_loaded = section.elf_section_header().sh_flags.get(LE).contains(elf::SHF_ALLOC);
        let is_named =
            matches!(symbol.elf_symbol().st_type(), elf::STT_FUNC | elf::STT_OBJECT) && symbol.size() > 0;
        let name = String::from_utf8_lossy(symbol.name_bytes().ok().filter(|_| is_loaded && is_named)?);
        Some((symbol.index(), (name.into_owned(), symbol.size() as usize)))
    })
}

/// Finds the arrays, and renames their sections so that ORC treats them as plain data.
fn take_arrays(file: &ElfFile64<LE>, editor: &mut Editor) -> Vec<(SectionIndex, Array)> {
    let mut comdats = HashMap::new();
    for comdat in file.comdats() {
        comdats.extend(comdat.sections().map(|section| (section, comdat.name().unwrap_or_default())));
    }
    let arrays = file.sections().filter_map(|section| {
        let (index, name) = (section.index(), section.name().ok()?);
        let array = Array::of(name, section.size())?;
        editor.rename_section(index, &format!("rootward.array.{}", index.0));
        Some((index, Array { comdat: comdats.get(&index).map(|&name| name.to_owned()), ..array }))
    });
    arrays.collect()
}

/// Moves each ifunc's symbol from its resolver to a stub, and gives the symbols for the table's words.
fn add_stubs(
    editor: &mut Editor,
    ifuncs: &[(SymbolIndex, (SectionIndex, u64))],
    table: SymbolIndex,
) -> Vec<SymbolIndex> {
    // The first stub is padding: with threads, callers read a marker that lies before a function.
    let stubs = editor.add_section("rootward.stubs", elf::SHF_EXECINSTR, &STUB.repeat(1 + ifuncs.len()));
    let (mut addresses, mut relocations) = (Vec::new(), Vec::new());
    for (number, &(symbol, resolver)) in ifuncs.iter().enumerate() {
        let stub = ((1 + number) * STUB.len()) as u64;
        let target = (HEAD_WORDS + IFUNC_WORDS * number) as i64 * WORD as i64;
        relocations.extend(
            STUB_RELOCATIONS
                .iter()
                .map(|&(at, kind, addend)| (stub + at, elf::RelocationType(kind), table, target + addend)),
        );
        editor.move_symbol(symbol, (stubs, stub));
        let binding = editor.symbol(symbol).st_bind();
        editor.symbol(symbol).set_st_info(binding, elf::STT_FUNC);
        addresses.extend([resolver, (stubs, stub)].map(|place| editor.add_symbol("", elf::STB_LOCAL, place)));
        addresses.push(symbol);
    }
    editor.relocate(stubs, &relocations);
    addresses
}

/// The table of an object that has been linked.
#[derive(Clone, Debug)]
pub struct Table {
    words: *mut usize,
    layout: Layout,
}

// SAFETY: the table is ordinary memory, which only `resolve_ifuncs` writes.
unsafe impl Send for Table {}

impl Table {
    /// # Safety
    /// The table with this layout is at `address`, and stays there while the result is in use.
    pub unsafe fn at(address: usize, layout: Layout) -> Self {
        Self { words: address as *mut usize, layout }
    }

    /// The `__dso_handle`, under which the C library keeps the object's exit handlers.
    pub fn handle(&self) -> *mut u8 {
        self.words.cast()
    }

    /// What the object's first constructor will register, unless the object is native.
    pub fn module(&self) -> Option<*const Module> {
        // SAFETY: `at` has this obligation.
        Some(unsafe { self.words.add(1).read() } as *const Module).filter(|module| !module.is_null())
    }

    /// # Safety
    /// The resolvers may run now, and have not run before.
    pub unsafe fn resolve_ifuncs(&self) {
        for number in 0..self.layout.ifuncs {
            // SAFETY: the table has these words, and the caller allows the call.
            unsafe {
                let words = self.words.add(HEAD_WORDS + IFUNC_WORDS * number);
                let [resolver, stub, winner] = words.cast::<[usize; IFUNC_WORDS]>().read();
                if stub == winner {
                    words.write(arch::resolve_ifunc(resolver));
                }
            }
        }
    }

    /// The addresses and the name of each function and variable.
    pub fn names(&self) -> impl Iterator<Item = (Range<usize>, &str)> {
        let first = HEAD_WORDS + IFUNC_WORDS * self.layout.ifuncs + self.layout.arrays.len();
        self.layout.names.iter().zip(first..).map(|((name, bytes), word)| {
            // SAFETY: the table has this word.
            let start = unsafe { self.words.add(word).read() };
            (start..start.saturating_add(*bytes), name.as_str())
        })
    }

    /// Each array, with its functions in the order in which the linker would lay them out.
    pub fn arrays(&self) -> impl Iterator<Item = (&Array, Vec<usize>)> {
        self.layout.arrays.iter().zip(HEAD_WORDS + IFUNC_WORDS * self.layout.ifuncs..).map(|(array, word)| {
            // SAFETY: the table has this word, and the section that it points to has this length.
            let read =
                |index| unsafe { (self.words.add(word).read() as *const usize).add(index).read_unaligned() };
            let mut functions = Vec::from_iter((0..array.length).map(read).filter(|&function| function != 0));
            if array.is_backwards {
                functions.reverse();
            }
            (array, functions)
        })
    }
}

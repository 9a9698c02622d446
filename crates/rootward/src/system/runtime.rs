//! Changes the symbols of the runtime's archive to suit what it is linked into.
//!
//! One archive serves executables and libraries alike, so that build systems can link it by themselves.
//! Knowing which of the two it makes, our linker can do better.

use std::collections::HashMap;
use std::path::Path;

use object::elf::{self, Sym64};
use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget, pod};
use rootward_map::abi::{THREAD_BYTES, symbol};

/// So many libraries of one native program can each have a tracing heap.
const HEAPS: usize = 8;

/// The symbols of the archive's member that holds the runtime, each with its position in the archive.
fn symbols(archive: &[u8]) -> Option<HashMap<&str, (usize, Sym64<LE>)>> {
    let file = ArchiveFile::parse(archive).ok()?;
    let entry = file.symbols().ok()??.flatten().find(|entry| entry.name() == symbol::REGISTER.as_bytes())?;
    let member = ElfFile64::<LE>::parse(file.member(entry.offset()).ok()?.data(archive).ok()?).ok()?;
    let located = member.symbols().filter_map(|it| {
        let position = std::ptr::from_ref(it.elf_symbol()).addr() - archive.as_ptr().addr();
        Some((it.name().ok().filter(|name| name.starts_with(symbol::PREFIX))?, (position, *it.elf_symbol())))
    });
    Some(located.collect())
}

fn overwrite(archive: &mut [u8], position: usize, symbol: &Sym64<LE>) {
    archive[position..][..size_of_val(symbol)].copy_from_slice(pod::bytes_of(symbol));
}

/// An exported function jumps to the copy of the runtime whose heap is in use, and in an executable that is
/// always its own. So each name moves to the function `NAME.direct`, and the linker drops the jumps.
pub fn for_executable(archive: &[u8]) -> Vec<u8> {
    let (symbols, mut changed) = (symbols(archive).expect("the archive is ours"), archive.to_vec());
    for (name, &(position, jump)) in &symbols {
        if let Some(&(_, direct)) = symbols.get(&*format!("{name}.direct")) {
            let Sym64 { st_shndx, st_value, st_size, .. } = direct;
            overwrite(&mut changed, position, &Sym64 { st_shndx, st_value, st_size, ..jump });
        }
    }
    changed
}

/// Whether a shared library keeps the thread state to itself. It then takes static thread-local storage
/// even if it shares another's heap, and a process has room for only about eight such libraries.
pub fn hides_thread_state(library: &Path) -> bool {
    let bytes = std::fs::read(library).unwrap_or_default();
    let Ok(file) = ElfFile64::<LE>::parse(&*bytes) else { return false };
    let (Some(symbols), Some(mut relocations)) = (file.dynamic_symbol_table(), file.dynamic_relocations())
    else {
        return false;
    };
    !relocations.any(|(_, relocation)| match relocation.target() {
        RelocationTarget::Symbol(index) => {
            symbols.symbol_by_index(index).is_ok_and(|it| it.name() == Ok(symbol::THREAD))
        }
        _ => false,
    })
}

/// A further input of the linker: a file with this text, named right after the flag.
pub struct Extra {
    pub flag: &'static str,
    pub extension: &'static str,
    pub text: String,
}

/// Ways to make the thread state a *unique* symbol, of which the loader uses one definition in the whole
/// process, whatever the user's flags hide. They all use the archive that comes with them. It lacks the
/// variable, because `--exclude-libs` hides all that an archive defines.
pub fn sharing_thread_state(archive: &[u8]) -> (Vec<u8>, [Vec<Extra>; 3]) {
    let name = symbol::THREAD;
    let ((position, variable), mut changed) =
        (symbols(archive).expect("the archive is ours")[name], archive.to_vec());
    let undefined =
        Sym64 { st_name: variable.st_name, st_info: elf::STB_GLOBAL | elf::STT_TLS, ..Default::default() };
    overwrite(&mut changed, position, &undefined);

    let (bytes, first, rest) = (HEAPS * THREAD_BYTES, THREAD_BYTES - 8, (HEAPS - 1) * THREAD_BYTES);
    let spare = HEAPS - 1;
    let definition = |version: &str| Extra {
        flag: "",
        extension: "s",
        text: format!(
            r#".section .note.GNU-stack, "", %progbits
            .section .tdata, "awT", %progbits
            .balign 16
            .globl "{name}{version}"
            .type "{name}{version}", %gnu_unique_object
            .size "{name}{version}", {bytes}
            "{name}{version}": .zero {first}
            .quad {spare}
            .zero {rest}
            "#
        ),
    };
    // In GNU ld and gold, a version script does not hide a name that states its version, even an empty one.
    let for_gnu = vec![definition("@@")];
    // lld refuses that, but takes a second version script, and a list of exceptions to `-Bsymbolic`.
    let list = |flag, scope| Extra { flag, extension: "list", text: format!("{{ {scope} {name}; }};") };
    let for_lld = vec![
        definition(""),
        list("-Wl,--version-script=", "global:"),
        list("-Wl,--export-dynamic-symbol-list=", ""),
    ];
    (changed, [vec![definition("")], for_gnu, for_lld])
}

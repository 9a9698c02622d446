//! Builds the static libraries with a nested Cargo, since a crate cannot depend on another's
//! `staticlib`. They are always optimized, and need no crate that the outer build has not fetched.

#[path = "src/package.rs"]
mod package;

use std::path::{Path, PathBuf};
use std::{env, fs};

use object::elf::SectionHeader64;
use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use package::{CRATES, CROSS_RUST, Result};

/// Each target, with the machine code of a function that returns zero.
const TARGETS: [(&str, &[u8]); 2] = [
    ("x86_64-unknown-linux-gnu", &[0x31, 0xc0, 0xc3]),
    ("aarch64-unknown-linux-gnu", &[0x00, 0x00, 0x80, 0x52, 0xc0, 0x03, 0x5f, 0xd6]),
];
/// Each is a variant of `Library`, and in lower case a feature of the package.
const LIBRARIES: [&str; 4] = ["Tracing", "Typed", "Counted", "Roots"];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-env-changed={CROSS_RUST}");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    // The package depends on the very sources that the outer build uses.
    let sources = CRATES.map(|name| env::var(format!("DEP_ROOTWARD_{}_SOURCE", name.to_uppercase())));
    let sources = sources.each_ref().map(|source| source.as_deref().expect("each crate says where it is"));
    for source in sources {
        println!("cargo::rerun-if-changed={source}/src");
        println!("cargo::rerun-if-changed={source}/Cargo.toml");
    }
    fs::write(out.join("sources.rs"), format!("({:?}, {sources:?})", package::digest(&sources)?))?;

    let mut table = String::from("&[\n");
    if env::var_os("CLIPPY_ARGS").is_none() {
        let (program, host) = (env::var("CARGO")?, env::var("TARGET")?);
        let cargo = |action| package::cargo(&program, &out, &sources, action);
        // Our locked versions are used if they are at hand, and otherwise the newest that are.
        if package::write(&out, &sources)?
            && !cargo("fetch").args(["--offline", "--target", &host]).output()?.status.success()
        {
            fs::remove_file(out.join("Cargo.lock"))?;
        }
        for (triple, empty_function) in TARGETS {
            let Some(rustc) = toolchain(triple)? else { continue };
            for library in LIBRARIES {
                let (target, feature) = (out.join(triple), library.to_lowercase());
                let archive = target.join(format!("{feature}.a"));
                package::build(
                    cargo("build").arg("--offline").env("RUSTC", &rustc),
                    &target,
                    triple,
                    &feature,
                    &archive,
                )?;
                if !package::strip(&archive, triple) {
                    println!(
                        "cargo::warning=no objcopy handles {triple}, so its runtime keeps its debug information"
                    );
                }
                drop_symbolizer(&archive, empty_function)?;
                table += &format!("(Library::{library}, {triple:?}, include_bytes!({archive:?})),\n");
            }
        }
    }
    Ok(fs::write(out.join("archives.rs"), table + "]")?)
}

/// A `rustc` that has the standard library of `triple`.
fn toolchain(triple: &str) -> Result<Option<PathBuf>> {
    for rustc in [PathBuf::from(env::var("RUSTC")?)].into_iter().chain(package::cross_rustc()) {
        if package::has_standard_library(&rustc, triple)? {
            return Ok(Some(rustc));
        }
    }
    match package::cross_rustc() {
        Some(rustc) => {
            Err(format!("{CROSS_RUST}: {} has no standard library for {triple}", rustc.display()).into())
        }
        None => Ok(None),
    }
}

/// Half of the runtime would be the standard library's reader of DWARF and its demangler, which print the frames
/// of a panic and which stable Rust cannot leave out. One function leads to all of it. This has that function return
/// `Ok` at once, so the linker drops the rest. If the function is not found, programs are merely larger.
fn drop_symbolizer(path: &Path, empty_function: &[u8]) -> Result<()> {
    let original = fs::read(path)?;
    let (mut changed, position) =
        (original.clone(), |part: *const u8| part.addr() - original.as_ptr().addr());
    for member in ArchiveFile::parse(&*original)?.members() {
        let Ok(file) = ElfFile64::<LittleEndian>::parse(member?.data(&*original)?) else { continue };
        for section in file.sections() {
            let name = section.name()?;
            if !name.contains("DisplayBacktrace") {
                continue;
            }
            if name.starts_with(".text.") {
                changed[position(section.data()?.as_ptr())..][..empty_function.len()]
                    .copy_from_slice(empty_function);
            } else if name.starts_with(".rela.text.") {
                let header: &SectionHeader64<_> = section.elf_section_header();
                changed[position((&raw const header.sh_size).cast())..][..8].fill(0);
            }
        }
    }
    Ok(fs::write(path, changed)?)
}

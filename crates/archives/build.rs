//! Builds the static libraries with a nested Cargo, since a crate cannot depend on another's
//! `staticlib`. They are always optimized, and need no crate that the outer build has not fetched.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use object::elf::SectionHeader64;
use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Each target, with the machine code of a function that does nothing.
const TARGETS: [(&str, &[u8]); 2] =
    [("x86_64-unknown-linux-gnu", &[0xc3]), ("aarch64-unknown-linux-gnu", &[0xc0, 0x03, 0x5f, 0xd6])];
/// Each is a variant of `Library`, and in lower case a feature of the package below.
const LIBRARIES: [&str; 3] = ["Tracing", "Counted", "Roots"];
/// The prefix of a second Rust toolchain, for a target whose standard library the first one lacks.
const CROSS_RUST: &str = "ROOTWARD_CROSS_RUST";

/// Panics unwind because the out-of-memory hook may unwind through the runtime. It is optimized for
/// size, since every program carries it; the hot loops are inlined by hand.
const MANIFEST: &str = r#"
[workspace]

[package]
name = "rootward_static"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["staticlib"]

[features]
tracing = ["runtime", "rootward-runtime/export-tracing"]
counted = ["runtime", "rootward-runtime/export-counted"]
runtime = ["dep:rootward-runtime"]
roots = ["rootward-roots/export"]

[profile.archive]
inherits = "release"
opt-level = "s"
lto = true
codegen-units = 1
debug = false
panic = "unwind"
"#;
/// The allocator is chosen here, since a Rust program that uses the runtime's crate may have its own.
const SOURCE: &str = r#"
use rootward_platform::os::allocator::{Checked, refused};
use rootward_roots as _;
#[cfg(feature = "runtime")]
use rootward_runtime as _;

#[global_allocator]
static ALLOCATOR: Checked = Checked(refused);
"#;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut table = String::from("&[\n");
    println!("cargo::rerun-if-env-changed={CROSS_RUST}");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_none() {
        write_package(&out)?;
        for (triple, empty_function) in TARGETS {
            let Some(rustc) = toolchain(triple)? else { continue };
            for library in LIBRARIES {
                let archive = build(&out, &rustc, triple, &library.to_lowercase())?;
                drop_symbolizer(&archive, empty_function)?;
                table += &format!("(Library::{library}, {triple:?}, include_bytes!({archive:?})),\n");
            }
        }
    }
    Ok(fs::write(out.join("archives.rs"), table + "]")?)
}

/// Writes a package that depends on the very sources that the outer build uses.
fn write_package(out: &Path) -> Result<()> {
    let (mut dependencies, mut patches) = (String::new(), String::new());
    for name in ["map", "platform", "roots", "runtime"] {
        let source = env::var(format!("DEP_ROOTWARD_{}_SOURCE", name.to_uppercase()))?;
        println!("cargo::rerun-if-changed={source}/src");
        println!("cargo::rerun-if-changed={source}/Cargo.toml");
        let path = source.replace('\\', "\\\\").replace('"', "\\\"");
        let optional = name == "runtime";
        dependencies += &format!("rootward-{name} = {{ path = \"{path}\", optional = {optional} }}\n");
        // Packaged crates name one another by version.
        patches += &format!("rootward-{name} = {{ path = \"{path}\" }}\n");
    }
    let manifest = format!("{MANIFEST}\n[dependencies]\n{dependencies}\n[patch.crates-io]\n{patches}");
    for (name, text) in [("Cargo.toml", manifest.as_str()), ("lib.rs", SOURCE)] {
        // Writing the same text again would make Cargo build again.
        if !fs::read_to_string(out.join(name)).is_ok_and(|old| old == text) {
            fs::write(out.join(name), text)?;
        }
    }
    // Our locked versions are used if they are at hand, and otherwise the newest that are.
    let here = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    if let Some(lock) = here.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.exists()) {
        fs::write(out.join("Cargo.lock"), fs::read(lock)?)?;
        let fetch = cargo(out, "fetch")?.args(["--target", &env::var("TARGET")?]).output()?;
        if !fetch.status.success() {
            fs::remove_file(out.join("Cargo.lock"))?;
        }
    }
    Ok(())
}

/// A `rustc` that has the standard library of `triple`.
fn toolchain(triple: &str) -> Result<Option<PathBuf>> {
    let cross = env::var_os(CROSS_RUST).filter(|prefix| !prefix.is_empty());
    let cross = cross.map(|prefix| Path::new(&prefix).join("bin/rustc"));
    for rustc in [PathBuf::from(env::var("RUSTC")?)].into_iter().chain(cross.clone()) {
        let folder = output(Command::new(&rustc).args(["--print", "target-libdir", "--target", triple]))?;
        if Path::new(folder.trim_end()).exists() {
            return Ok(Some(rustc));
        }
    }
    match cross {
        Some(rustc) => {
            Err(format!("{CROSS_RUST}: {} has no standard library for {triple}", rustc.display()).into())
        }
        None => Ok(None),
    }
}

fn build(out: &Path, rustc: &Path, triple: &str, feature: &str) -> Result<PathBuf> {
    let target = out.join(triple);
    output(
        cargo(out, "build")?
            .args(["--profile", "archive", "--target", triple, "--features", feature])
            .env("RUSTC", rustc)
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_BUILD_BUILD_DIR", &target),
    )?;
    let archive = target.join(format!("{feature}.a"));
    fs::copy(target.join(triple).join("archive/librootward_static.a"), &archive)?;
    strip(&archive, triple);
    Ok(archive)
}

/// The standard library brings debug information and bitcode that `rustc` leaves in an archive.
/// Its few global symbols become weak so that a program can link other Rust libraries too.
fn strip(archive: &Path, triple: &str) {
    let tools = [
        "llvm-objcopy-22",
        "llvm-objcopy",
        &format!("{}-objcopy", triple.replace("-unknown", "")),
        "objcopy",
    ];
    let flags = ["--strip-debug", "--remove-section=.llvmbc", "--wildcard", "-Wrust_eh_personality", "-W_R*"];
    if !tools.iter().any(|tool| output(Command::new(tool).args(flags).arg(archive)).is_ok()) {
        println!("cargo::warning=no objcopy handles {triple}, so its runtime keeps its debug information");
    }
}

/// Half of the runtime would be the standard library's reader of DWARF, which names the frames of a panic and
/// which stable Rust cannot leave out. One function leads to all of it. This empties that function, so it
/// finds no names and the linker drops the rest. If the function is not found, programs are merely larger.
fn drop_symbolizer(path: &Path, empty_function: &[u8]) -> Result<()> {
    let original = fs::read(path)?;
    let (mut changed, position) =
        (original.clone(), |part: *const u8| part.addr() - original.as_ptr().addr());
    for member in ArchiveFile::parse(&*original)?.members() {
        let Ok(file) = ElfFile64::<LittleEndian>::parse(member?.data(&*original)?) else { continue };
        for section in file.sections() {
            let name = section.name()?;
            if !["backtrace_rs", "with_global", "resolve"].iter().all(|part| name.contains(part)) {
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

/// The outer build's flags, such as `target-cpu=native`, are for the compiler and not for the
/// programs that it links.
fn cargo(package: &Path, action: &str) -> Result<Command> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(package).args([action, "--offline"]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "").env_remove("RUSTC_WORKSPACE_WRAPPER");
    Ok(cargo)
}

fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("{:?} failed", command.get_program()).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

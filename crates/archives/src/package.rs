//! The package that makes a static library of the runtime. The build script builds it for the embedded targets,
//! and [`crate::added`] for the others.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The crates that it is made of.
pub const CRATES: [&str; 4] = ["map", "platform", "roots", "runtime"];
/// The prefix of a second Rust toolchain, for a target whose standard library the first one lacks.
pub const CROSS_RUST: &str = "ROOTWARD_CROSS_RUST";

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
typed = ["tracing", "rootward-runtime/typed-only"]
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

/// Writes the package, given the folder of each of [`CRATES`]. Returns whether the sources have locked versions.
pub fn write(package: &Path, sources: &[&str]) -> Result<bool> {
    let (mut dependencies, mut patches) = (String::new(), String::new());
    for (name, source) in CRATES.iter().zip(sources) {
        let path = source.replace('\\', "\\\\").replace('"', "\\\"");
        let optional = *name == "runtime";
        dependencies += &format!("rootward-{name} = {{ path = \"{path}\", optional = {optional} }}\n");
        // Packaged crates name one another by version.
        patches += &format!("rootward-{name} = {{ path = \"{path}\" }}\n");
    }
    let manifest = format!("{MANIFEST}\n[dependencies]\n{dependencies}\n[patch.crates-io]\n{patches}");
    for (name, text) in [("Cargo.toml", manifest.as_str()), ("lib.rs", SOURCE)] {
        // Writing the same text again would make Cargo build again.
        if !fs::read_to_string(package.join(name)).is_ok_and(|old| old == text) {
            fs::write(package.join(name), text)?;
        }
    }
    let mut locks = Path::new(sources[0]).ancestors().map(|folder| folder.join("Cargo.lock"));
    let Some(lock) = locks.find(|lock| lock.exists()) else { return Ok(false) };
    fs::write(package.join("Cargo.lock"), fs::read(lock)?)?;
    Ok(true)
}

/// A name for these very sources.
pub fn digest(sources: &[&str]) -> io::Result<String> {
    let mut hasher = DefaultHasher::new();
    let mut pending = Vec::from_iter(sources.iter().map(|source| Path::new(source).join("src")));
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            let first = pending.len();
            pending
                .extend(fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?);
            pending[first..].sort();
        } else {
            fs::read(path)?.hash(&mut hasher);
        }
    }
    Ok(format!("{:016x}", hasher.finish()))
}

/// The `rustc` of [`CROSS_RUST`].
pub fn cross_rustc() -> Option<PathBuf> {
    env::var_os(CROSS_RUST)
        .filter(|prefix| !prefix.is_empty())
        .map(|prefix| Path::new(&prefix).join("bin/rustc"))
}

pub fn has_standard_library(rustc: &Path, triple: &str) -> Result<bool> {
    let folder = output(Command::new(rustc).args(["--print", "target-libdir", "--target", triple]))?;
    Ok(Path::new(folder.trim_end()).exists())
}

/// The outer build's flags, such as `target-cpu=native`, are for the compiler and not for the
/// programs that it links. Those should not have the paths of the `sources` either.
pub fn cargo(program: impl AsRef<Path>, package: &Path, sources: &[&str], action: &str) -> Command {
    let flags =
        sources.iter().zip(CRATES).map(|(source, name)| format!("--remap-path-prefix={source}/src={name}"));
    let mut cargo = Command::new(program.as_ref());
    cargo.current_dir(package).arg(action);
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", Vec::from_iter(flags).join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo
}

/// Runs a `cargo build` in the folder `target`, and copies its result to `archive`.
pub fn build(cargo: &mut Command, target: &Path, triple: &str, feature: &str, archive: &Path) -> Result<()> {
    cargo.args(["--profile", "archive", "--target", triple, "--features", feature]);
    output(cargo.env("CARGO_TARGET_DIR", target).env("CARGO_BUILD_BUILD_DIR", target))?;
    fs::copy(target.join(triple).join("archive/librootward_static.a"), archive)?;
    Ok(())
}

/// The standard library brings debug information and bitcode that `rustc` leaves in an archive.
/// Its few global symbols become weak so that a program can link other Rust libraries too.
///
/// Returns whether there was a tool for that.
pub fn strip(archive: &Path, triple: &str) -> bool {
    let tools = [
        "llvm-objcopy-22",
        "llvm-objcopy",
        &format!("{}-objcopy", triple.replace("-unknown", "")),
        "objcopy",
    ];
    let flags = ["--strip-debug", "--remove-section=.llvmbc", "--wildcard", "-Wrust_eh_personality", "-W_R*"];
    let succeeds = |tool: &&str| {
        Command::new(tool).args(flags).arg(archive).output().is_ok_and(|it| it.status.success())
    };
    tools.iter().any(succeeds)
}

pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run `{program}`: {error}"))?;
    if !output.status.success() {
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("`{program}` failed").into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

//! The runtimes of further targets, which are built on request and kept in the user's cache.
//!
//! Each lies in a folder that is named for its sources, so a Rootward never links one that was built for another.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Library;
use crate::package::{self, Result};

/// The digest of the sources that this crate was built from, and their folders.
const SOURCES: (&str, [&str; 4]) = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

fn folder(triple: &str) -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("rootward/runtimes").join(triple))
}

fn feature(library: Library) -> String {
    format!("{library:?}").to_lowercase()
}

fn path(library: Library, triple: &str) -> Option<PathBuf> {
    Some(folder(triple)?.join(SOURCES.0).join(feature(library)).with_extension("a"))
}

/// The bytes of a library that [`build`] has made for this Rust target.
pub fn archive(library: Library, triple: &str) -> Option<Vec<u8>> {
    fs::read(path(library, triple)?).ok()
}

/// Builds the libraries of both heaps with Cargo, unless they are there. An error is a cause and a remedy.
pub fn build(triple: &str) -> std::result::Result<(), (String, String)> {
    let libraries = [Library::Tracing, Library::Counted];
    let missing =
        libraries.into_iter().filter(|&library| !path(library, triple).is_some_and(|path| path.exists()));
    for library in missing {
        if package::digest(&SOURCES.1).ok().as_deref() != Some(SOURCES.0) {
            let cause = format!(
                "the sources that this Rootward was built from have changed or gone: {}",
                SOURCES.1[3]
            );
            return Err((cause, "build Rootward afresh, and keep its sources".to_owned()));
        }
        let Some((rustc, builds_std)) = toolchain(triple) else {
            return Err((
                format!("Rust has no standard library for {triple}"),
                format!("run `rustup target add {triple}`"),
            ));
        };
        build_one(library, triple, &rustc, builds_std).map_err(|error| {
            (format!("cannot build the runtime for {triple}: {error}"), "mend what is named above".to_owned())
        })?;
    }
    Ok(())
}

/// A `rustc` that has the target's standard library, or else one that has its sources and so must build it.
fn toolchain(triple: &str) -> Option<(PathBuf, bool)> {
    let all = || [PathBuf::from("rustc")].into_iter().chain(package::cross_rustc());
    let has_sources = |rustc: &PathBuf| {
        let root = package::output(Command::new(rustc).args(["--print", "sysroot"]));
        root.is_ok_and(|root| Path::new(root.trim_end()).join("lib/rustlib/src/rust/library").exists())
    };
    let ready = all().find(|rustc| package::has_standard_library(rustc, triple).unwrap_or(false));
    ready.map(|rustc| (rustc, false)).or_else(|| Some((all().find(has_sources)?, true)))
}

fn build_one(library: Library, triple: &str, rustc: &Path, builds_std: bool) -> Result<()> {
    let (folder, path) = folder(triple).zip(path(library, triple)).ok_or("there is no home folder")?;
    let (work, can_unwind) = (folder.join("build"), !triple.starts_with("wasm"));
    fs::create_dir_all(&work)?;
    fs::create_dir_all(folder.join(SOURCES.0))?;
    // Another Rootward may be building in the same folder.
    let lock = fs::File::create(work.join("lock"))?;
    lock.lock()?;
    package::write(&work, &SOURCES.1)?;
    let mut cargo = package::cargo(rustc.with_file_name("cargo"), &work, &SOURCES.1, "build");
    cargo.env("RUSTC", rustc).stderr(std::io::stderr());
    if !can_unwind {
        cargo.env("CARGO_PROFILE_ARCHIVE_PANIC", "abort");
    }
    if builds_std {
        cargo.env("RUSTC_BOOTSTRAP", "1").args(match can_unwind {
            true => ["-Zbuild-std=std,panic_unwind", "-Zbuild-std-features=panic-unwind"],
            false => ["-Zbuild-std=std,panic_abort", "-Zbuild-std-features="],
        });
    }
    let unfinished = work.join("unfinished.a");
    package::build(&mut cargo, &work.join("target"), triple, &feature(library), &unfinished)?;
    if triple.contains("linux") {
        package::strip(&unfinished, triple);
    }
    Ok(fs::rename(unfinished, path)?)
}

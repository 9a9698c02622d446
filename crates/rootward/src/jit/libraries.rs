//! Decides, as a linker would, which native library supplies each symbol that no module defines: the
//! first one that was added and has it. The rest is left to ORC, which searches the process.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use crate::system::archive::{self, Archive};
use crate::system::loader::{self, SharedLibrary};
use crate::system::{driver, libraries, object};
use crate::{Input, Result};

#[derive(Debug)]
pub enum Library {
    Static(Archive),
    Shared(SharedLibrary),
}

impl Library {
    /// The library at a path, or all those that a linker script there names.
    ///
    /// # Safety
    /// The constructors of shared libraries run.
    pub unsafe fn open(path: &Path) -> Result<Vec<Self>> {
        let (mut opened, mut pending, mut seen) = (Vec::new(), vec![path.to_owned()], HashSet::new());
        while let Some(path) = pending.pop().as_deref().map(libraries::locate) {
            if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                continue;
            }
            let bytes = read_unless_binary(&path).unwrap_or_default();
            let named = libraries::named_by_script(&path, &bytes);
            if archive::is_archive(&bytes) {
                opened.push(Self::Static(Archive::parse(&path, bytes)?));
            } else if named.is_empty() {
                // SAFETY: the caller's obligation.
                opened.push(Self::Shared(unsafe { SharedLibrary::open(&path) }?));
            } else {
                pending.extend(named.into_iter().rev());
            }
        }
        Ok(opened)
    }
}

/// A shared library may be large, and the loader reads it by itself.
fn read_unless_binary(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, vec![0; 4]);
    file.read_exact(&mut bytes)?;
    if !object::is_binary(&bytes) {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// What supplies a symbol.
pub enum Source {
    /// A shared library has it here. Zero means that a weak reference stays null.
    Address(usize),
    /// This member of a static library must be loaded.
    Member(Input),
    /// The process exports it, or nothing does.
    Process,
}

#[derive(Debug, Default)]
pub struct Libraries(Vec<Library>);

impl Libraries {
    pub fn add(&mut self, libraries: Vec<Library>) {
        self.0.extend(libraries);
    }

    /// A weak reference takes no member from an archive.
    pub fn source(&self, name: &str, is_weak: bool) -> Result<Source> {
        for library in &self.0 {
            match library {
                Library::Static(archive) if !is_weak && archive.defines(name) => {
                    return archive.member(name).map(Source::Member);
                }
                Library::Static(_) => {}
                Library::Shared(library) => {
                    if let Some(address) = library.own_symbol(name) {
                        return Ok(Source::Address(address));
                    }
                }
            }
        }
        if is_weak {
            return Ok(if loader::comes_with_llvm(name) { Source::Address(0) } else { Source::Process });
        }
        if driver::may_be_helper(name)
            && loader::process_symbol(name).is_none()
            && let Some(archive) = support_library().filter(|archive| archive.defines(name))
        {
            return archive.member(name).map(Source::Member);
        }
        Ok(Source::Process)
    }
}

fn support_library() -> Option<&'static Archive> {
    static LIBRARY: OnceLock<Option<Archive>> = OnceLock::new();
    let read =
        || driver::support_library().and_then(|path| Archive::parse(&path, std::fs::read(&path).ok()?).ok());
    LIBRARY.get_or_init(read).as_ref()
}

//! Static libraries, from which a linker takes only the members that it needs.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::archive::{ArchiveFile, ArchiveOffset};

use crate::{Diagnostic, Error, Input, Result};

pub fn is_archive(bytes: &[u8]) -> bool {
    [object::archive::MAGIC, object::archive::THIN_MAGIC].iter().any(|magic| bytes.starts_with(magic))
}

#[derive(Debug)]
pub struct Archive {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The first member that defines each symbol.
    index: HashMap<String, ArchiveOffset>,
}

impl Archive {
    pub fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let (file, mut index) = (ArchiveFile::parse(&*bytes).map_err(damaged)?, HashMap::new());
        for symbol in file.symbols().map_err(damaged)?.into_iter().flatten() {
            let symbol = symbol.map_err(damaged)?;
            index.entry(String::from_utf8_lossy(symbol.name()).into_owned()).or_insert(symbol.offset());
        }
        Ok(Self { path: path.to_owned(), bytes, index })
    }

    pub fn defines(&self, symbol: &str) -> bool {
        self.index.contains_key(symbol)
    }

    /// The member that defines a symbol, of which [`Self::defines`] is true.
    pub fn member(&self, symbol: &str) -> Result<Input> {
        let damaged = |cause| damaged(cause).in_file(&self.path.to_string_lossy());
        let member = ArchiveFile::parse(&*self.bytes).and_then(|file| file.member(self.index[symbol]));
        let member = member.map_err(damaged)?;
        let name = OsStr::from_bytes(member.name());
        if member.is_thin() {
            return Input::read(self.path.with_file_name(name));
        }
        let bytes = member.data(&*self.bytes).map_err(damaged)?;
        Ok(Input::new(format!("{}({})", self.path.display(), name.display()), bytes))
    }
}

fn damaged(cause: object::Error) -> Error {
    Diagnostic::new("jit", format!("cannot read the archive: {cause}"), "make it again with `ar`").into()
}

//! A buffered file whose failure is reported once, and otherwise changes nothing for the program.
//!
//! It is written as a draft beside its place, and replaces an older file only when it is whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rootward_platform::os::{output, process};

const BUFFER_BYTES: usize = 64 << 10;
/// Debian's wasi-libc has neither `realpath` nor `fchmod`, so a program that named them would not link.
const HAS_LINKS_AND_MODES: bool = !cfg!(target_os = "wasi");

pub struct Output<'a> {
    /// What the file is, for the message.
    kind: &'static str,
    path: &'a Path,
    /// The first error takes the file's place.
    file: io::Result<File>,
    /// The file's length before this output.
    start: u64,
    buffer: Vec<u8>,
    /// The draft's path, and that of the file which it is to replace.
    draft: Option<(PathBuf, PathBuf)>,
}

pub fn report(kind: &str, path: &Path, error: &io::Error) {
    say!("cannot write the {kind} to {:?}: {error}", path.to_string_lossy());
}

pub fn create(path: &Path) -> io::Result<File> {
    output::open(path, OpenOptions::new().write(true).create(true).truncate(true))
}

/// Opens a draft and notes its paths, or else opens what cannot be replaced.
fn open(path: &Path, draft: &mut Option<(PathBuf, PathBuf)>) -> io::Result<File> {
    // Such a path stands for a descriptor, whose file may hold other output.
    let is_descriptor = ["/dev/std", "/dev/fd/", "/proc/"]
        .iter()
        .any(|start| path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()));
    let older = match output::open(path, OpenOptions::new().append(true)) {
        Ok(file) => match file.metadata() {
            Ok(older) if older.is_file() && !is_descriptor => Some(older),
            _ => return Ok(file),
        },
        Err(error) if error.kind() == ErrorKind::NotFound && !path.as_os_str().is_empty() => None,
        Err(error) => return Err(error),
    };
    // A symbolic link stays one.
    let place = if HAS_LINKS_AND_MODES { fs::canonicalize(path).ok() } else { None };
    let place = place.unwrap_or_else(|| path.to_owned());
    let mut name = place.clone().into_os_string();
    name.push(format!(".{}.part", process::id()));
    _ = fs::remove_file(&name);
    match output::open(name.as_ref(), OpenOptions::new().write(true).create_new(true)) {
        Ok(file) => {
            if HAS_LINKS_AND_MODES && let Some(older) = older {
                _ = file.set_permissions(older.permissions());
            }
            *draft = Some((name.into(), place));
            Ok(file)
        }
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidFilename) => {
            create(path)
        }
        Err(error) => Err(error),
    }
}

impl<'a> Output<'a> {
    pub fn create(kind: &'static str, path: &'a Path) -> Self {
        let mut draft = None;
        let file = open(path, &mut draft);
        let start = file.as_ref().map_or(0, |file| file.metadata().map_or(0, |it| it.len()));
        Self { kind, path, file, start, buffer: Vec::with_capacity(2 * BUFFER_BYTES), draft }
    }

    pub fn has_failed(&self) -> bool {
        self.file.is_err()
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    /// Writes each in decimal, with commas between. A large snapshot has hundreds of millions.
    pub fn numbers(&mut self, numbers: &[usize]) {
        for &(mut number) in numbers {
            let start = self.buffer.len();
            while self.buffer.len() == start || number > 0 {
                self.buffer.push(b'0' + (number % 10) as u8);
                number /= 10;
            }
            self.buffer[start..].reverse();
            self.buffer.push(b',');
        }
        self.buffer.pop();
    }

    /// Writes any bytes as a string of JSON, in ASCII.
    pub fn string(&mut self, text: &[u8]) {
        self.buffer.push(b'"');
        for unit in String::from_utf8_lossy(text).encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ b' '..=b'~') if byte != b'"' && byte != b'\\' => self.buffer.push(byte),
                _ => self.bytes(format!("\\u{unit:04x}").as_bytes()),
            }
        }
        self.buffer.push(b'"');
    }

    fn flush(&mut self) {
        if let Ok(file) = &self.file
            && let Err(error) = output::write(file, &self.buffer)
        {
            // A part of the file is of no use, and may be what has filled the disk.
            _ = file.set_len(self.start);
            self.file = Err(error);
        }
        self.buffer.clear();
    }

    /// Returns whether all has been written.
    pub fn finish(mut self) -> bool {
        self.flush();
        let mut result = self.file.map(drop);
        if let Some((draft, place)) = &self.draft {
            result = result.and_then(|()| fs::rename(draft, place));
            if result.is_err() {
                _ = fs::remove_file(draft);
            }
        }
        result.map_err(|error| report(self.kind, self.path, &error)).is_ok()
    }
}

//! A buffered file whose failure is reported once, and otherwise changes nothing for the program.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use rootward_platform::os::output;

const BUFFER_BYTES: usize = 64 << 10;

pub struct Output<'a> {
    /// What the file is, for the message.
    kind: &'static str,
    path: &'a Path,
    /// The first error takes the file's place.
    file: io::Result<File>,
    buffer: Vec<u8>,
}

pub fn report(kind: &str, path: &Path, error: &io::Error) {
    say!("cannot write the {kind} to {:?}: {error}", path.to_string_lossy());
}

pub fn create(path: &Path) -> io::Result<File> {
    output::open(path, OpenOptions::new().write(true).create(true).truncate(true))
}

impl<'a> Output<'a> {
    pub fn create(kind: &'static str, path: &'a Path) -> Self {
        Self { kind, path, file: create(path), buffer: Vec::with_capacity(2 * BUFFER_BYTES) }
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
            _ = file.set_len(0);
            self.file = Err(error);
        }
        self.buffer.clear();
    }

    /// Returns whether all has been written.
    pub fn finish(mut self) -> bool {
        self.flush();
        self.file.map_err(|error| report(self.kind, self.path, &error)).is_ok()
    }
}

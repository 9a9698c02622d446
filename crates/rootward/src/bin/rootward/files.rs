//! Reads and writes the files that the user names, of which `-` is a standard stream.

use std::fs;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rootward::{Diagnostic, Error, Input, Result};

pub fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn read(path: &Path) -> Result<Input> {
    if !is_stream(path) {
        return Input::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|cause| Error::cannot_read(path, cause))?;
    Ok(Input::new("<stdin>", bytes))
}

/// Whether an input is for the linker, and not a module.
pub fn is_machine_code(input: &Input) -> bool {
    [&b"\x7fELF"[..], b"!<arch>\n", b"!<thin>\n"].iter().any(|magic| input.bytes().starts_with(magic))
}

/// Writes the whole file or none of it.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if is_stream(path) {
        return print(bytes);
    }
    let mut file = fs::File::create(path).map_err(|cause| Error::cannot_write(path, cause))?;
    file.write_all(bytes.as_ref()).map_err(|cause| {
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
            let _ = fs::remove_file(path);
        }
        Error::cannot_write(path, cause)
    })
}

pub fn write_in(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::cannot_write(folder, cause))?;
    write(&folder.join(name), bytes)
}

pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout();
    let written = out.write_all(bytes.as_ref()).and_then(|()| out.flush());
    written.map_err(|cause| Error::cannot_write(Path::new("<stdout>"), cause))
}

/// Refuses, before any work is done, an output that would destroy an input.
pub fn spare_inputs(inputs: &[impl AsRef<Path>], output: &Path) -> Result<()> {
    let identity = |path: &Path| {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file() && !is_stream(path))?;
        Some((metadata.dev(), metadata.ino()))
    };
    if identity(output)
        .is_some_and(|output| inputs.iter().any(|input| identity(input.as_ref()) == Some(output)))
    {
        let refusal =
            Diagnostic::new("io", "the output would overwrite an input", "name another file with -o");
        return Err(refusal.in_file(&output.to_string_lossy()).into());
    }
    Ok(())
}

/// Refuses to send binary output to a terminal.
pub fn spare_terminal(output: &Path) -> Result<()> {
    if is_stream(output) && io::stdout().is_terminal() {
        let remedy = "name a file with -o, or ask for text with -S";
        return Err(Diagnostic::new("io", "the output is binary, and would go to a terminal", remedy).into());
    }
    Ok(())
}

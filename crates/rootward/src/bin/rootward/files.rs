//! Reads and writes the files that the user names, of which `-` is a standard stream.

use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::Path;

use rootward::{Diagnostic, Error, Input, Result, internal};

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

/// Writes the whole file or none of it.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if is_stream(path) {
        return print(bytes);
    }
    internal::write(path, bytes.as_ref())
}

pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let out = io::stdout().as_fd().try_clone_to_owned();
    let written = out.and_then(|out| internal::write_to(&mut out.into(), bytes.as_ref()));
    written.map_err(|cause| Error::cannot_write(Path::new("<stdout>"), cause))
}

/// Refuses, before any work is done, an output that would destroy an input.
pub fn spare_inputs(inputs: &[impl AsRef<Path>], output: &Path) -> Result<()> {
    let is_output =
        |input: &Path| !is_stream(input) && !is_stream(output) && internal::are_same(input, output);
    if inputs.iter().map(AsRef::as_ref).any(is_output) {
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

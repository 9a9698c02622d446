//! Reads what C passes. A null where a value is needed is an error, so a failed step may feed the next.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use rootward::{Diagnostic, Error, Result};

pub fn misuse(cause: String, remedy: &str) -> Error {
    Diagnostic::new("usage", cause, remedy).into()
}

pub fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| misuse(format!("`{name}` is null"), "see whether the call that made it failed"))
}

pub unsafe fn os_text<'a>(text: *const c_char, name: &str) -> Result<&'a OsStr> {
    given(unsafe { text.as_ref() }, name)?;
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()))
}

pub unsafe fn text(text: *const c_char, name: &str) -> Result<String> {
    Ok(unsafe { os_text(text, name) }?.to_string_lossy().into_owned())
}

pub unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    given(unsafe { start.as_ref() }, name)?;
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

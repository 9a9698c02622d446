//! Errors and warnings as C sees them.

use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use rootward::{Result, Severity};

/// The errors and warnings of one call.
pub struct Report {
    text: CString,
    diagnostics: Vec<Diagnostic>,
    _strings: Vec<CString>,
}

/// One finding. A string that is not known is null, and a number 0. Releases may add fields at the end.
#[repr(C)]
pub struct Diagnostic {
    /// Otherwise it is a warning.
    pub is_error: bool,
    /// The kind of finding, such as "untyped-memory".
    pub code: *const c_char,
    /// What is wrong.
    pub cause: *const c_char,
    /// What to do about it.
    pub remedy: *const c_char,
    /// The input's name.
    pub input: *const c_char,
    /// The function's symbol.
    pub function: *const c_char,
    /// The instruction, as LLVM prints it.
    pub instruction: *const c_char,
    /// The front end's source file, from debug information.
    pub source_file: *const c_char,
    /// The line in that file.
    pub source_line: u32,
    /// The column in that line.
    pub source_column: u32,
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

impl Report {
    fn new(findings: &[rootward::Diagnostic]) -> Self {
        let mut strings = Vec::new();
        let mut keep = |text: Option<&str>| {
            let Some(text) = text.filter(|text| !text.is_empty()) else { return null() };
            strings.push(c_string(text));
            strings[strings.len() - 1].as_ptr()
        };
        let describe = |finding: &rootward::Diagnostic| Diagnostic {
            is_error: finding.severity == Severity::Error,
            code: keep(Some(finding.code)),
            cause: keep(Some(&finding.cause)),
            remedy: keep(Some(&finding.remedy)),
            input: keep(Some(&finding.file)),
            function: keep(finding.function.as_deref()),
            instruction: keep(finding.instruction.as_deref()),
            source_file: keep(finding.source.as_ref().map(|source| source.file.as_str())),
            source_line: finding.source.as_ref().map_or(0, |source| source.line),
            source_column: finding.source.as_ref().map_or(0, |source| source.column),
        };
        let diagnostics = findings.iter().map(describe).collect();
        let text = c_string(&findings.iter().map(|finding| format!("{finding}\n")).collect::<String>());
        Self { text, diagnostics, _strings: strings }
    }
}

/// Does the work of a C function, which adds its warnings to the list that it is given.
pub unsafe fn reporting<T>(
    report: *mut *mut Report,
    work: impl FnOnce(&mut Vec<rootward::Diagnostic>) -> Result<T>,
) -> Option<T> {
    let mut findings = Vec::new();
    let result = catch_unwind(AssertUnwindSafe(|| work(&mut findings))).unwrap_or_else(|_| {
        Err(rootward::Diagnostic::new(
            "internal",
            "Rootward failed an internal check",
            "report this as a bug",
        )
        .into())
    });
    let value = result.map_err(|error| findings.extend_from_slice(error.diagnostics())).ok();
    if !report.is_null() {
        let made =
            if findings.is_empty() { null_mut() } else { Box::into_raw(Box::new(Report::new(&findings))) };
        unsafe { report.write(made) };
    }
    value
}

/// All findings as the command prints them, or "" for null. It lasts as long as the report.
#[unsafe(no_mangle)]
pub extern "C" fn rootward_report_text(report: Option<&Report>) -> *const c_char {
    report.map_or(c"", |report| &report.text).as_ptr()
}

/// A finding, from 0, or null past the last. It lasts as long as the report.
#[unsafe(no_mangle)]
pub extern "C" fn rootward_report_get(report: Option<&Report>, index: usize) -> Option<&Diagnostic> {
    report?.diagnostics.get(index)
}

#[unsafe(no_mangle)]
pub extern "C" fn rootward_report_free(report: Option<Box<Report>>) {
    drop(report);
}

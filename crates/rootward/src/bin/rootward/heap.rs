//! `rootward heap`.

use std::fs::File;
use std::io;
use std::path::Path;

use rootward::{Diagnostic, Error, Result};
use rootward_inspect::heap::{Heap, Progress, ReadError};

use crate::arguments::{Format, Snapshots};
use crate::{files, progress};

pub fn heap(arguments: &Snapshots) -> Result<()> {
    let (is_json, top) = (arguments.json || arguments.format == Format::Json, arguments.top.get());
    // A mistyped second name should not have to wait for the first file.
    let (first, later) = (open(&arguments.file)?, arguments.later.as_deref().map(open).transpose()?);
    let progress = Progress::default();
    let read = |(path, file): (&Path, Option<File>)| {
        let heap = match file {
            Some(file) => Heap::read(&file, file.metadata().map_or(0, |it| it.len()), &progress),
            None => Heap::read(io::stdin(), 0, &progress),
        };
        heap.map_err(|error| unreadable(path, error))
    };
    let Some(later) = later else {
        let summary = progress::showing(|| progress.bar(), || read(first).map(|heap| heap.summary(top)))?;
        return files::print(if is_json { summary.to_json() } else { summary.to_text(top) });
    };
    let status = |part| format!("file {part} of 2 {}", progress.bar());
    let before = progress::showing(|| status(1), || read(first).map(Heap::into_census))?;
    let growth = progress::showing(|| status(2), || read(later).map(|heap| heap.growth(&before, top)))?;
    files::print(if is_json { growth.to_json() } else { growth.to_text(top) })
}

/// There is no file for standard input.
fn open(path: &Path) -> Result<(&Path, Option<File>)> {
    let file = (!files::is_stream(path)).then(|| File::open(path)).transpose();
    Ok((path, file.map_err(|cause| Error::cannot_read(path, cause))?))
}

fn unreadable(path: &Path, error: ReadError) -> Error {
    match error {
        ReadError::Io(cause) => Error::cannot_read(path, cause),
        _ => Diagnostic::new("snapshot", error.to_string(), error.remedy())
            .in_file(&path.to_string_lossy())
            .into(),
    }
}

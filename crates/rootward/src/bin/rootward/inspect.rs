//! The subcommands that report: `check`, `diff`, `map` and `explain`.

use std::process::ExitCode;

use rootward::{Diagnostic, Error, Result, Severity, internal};
use rootward_inspect::{explain, map, objects};
use serde_json::{Value, json};

use crate::arguments::{Check, Diff, Explain, Format, Map};
use crate::sources::FrontEnd;
use crate::{build, files, progress};

fn status(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn check(arguments: &Check) -> Result<ExitCode> {
    let front_end = FrontEnd::for_any_image(&arguments.code, &arguments.clang);
    let options = front_end.options()?.for_rewrite(arguments.rewrite);
    let results = arguments.inputs.iter().map(|path| rootward::check(front_end.read(path)?, &options));
    let findings: Vec<_> =
        results.flat_map(|result| result.unwrap_or_else(|error| error.diagnostics().to_vec())).collect();
    match arguments.format {
        Format::Text => internal::warn(&findings),
        Format::Json => files::print(format!("{}\n", findings.iter().map(to_json).collect::<Value>()))?,
    }
    Ok(status(findings.iter().all(|finding| finding.severity != Severity::Error)))
}

fn to_json(finding: &Diagnostic) -> Value {
    json!({
        "severity": finding.severity.to_string(),
        "code": finding.code,
        "cause": finding.cause,
        "remedy": finding.remedy,
        "file": finding.file,
        "function": finding.function,
        "instruction": finding.instruction,
        "source": finding.source.as_ref().map(|at| json!({ "file": at.file, "line": at.line, "column": at.column })),
    })
}

pub fn diff(arguments: &Diff) -> Result<ExitCode> {
    let front_end = FrontEnd::for_any_image(&arguments.code, &arguments.clang);
    let first = front_end.read(&arguments.input)?;
    let second = match &arguments.other {
        Some(path) => front_end.read(path)?,
        None => internal::rebuild(first.clone())?,
    };
    let options = front_end.options()?.keep_stages(arguments.dump.is_some());
    let sides = build::compile_all(vec![first, second], None, |input| rootward::compile(input, &options))?;
    if let Some(folder) = &arguments.dump {
        for (side, output) in ["first", "second"].into_iter().zip(&sides) {
            internal::dump_stages(folder, side, output)?;
            internal::write_in(folder, &format!("{side}.o"), &output.bytes)?;
        }
    }
    let difference = objects::compare(&sides[0].bytes, &sides[1].bytes)
        .map_err(|cause| unreadable(&sides[0].name, &cause))?;
    files::print(match &difference {
        None => format!("OK: both objects are the same {} bytes\n", sides[0].bytes.len()),
        Some(difference) => format!("MISMATCH: {difference}\n"),
    })?;
    Ok(status(difference.is_none()))
}

pub fn map(arguments: &Map) -> Result<()> {
    let file = files::read(&arguments.file)?;
    let maps = map::read(file.bytes()).map_err(|cause| unreadable(file.name(), &cause))?;
    let json = arguments.json || arguments.format == Format::Json;
    let text = if json { maps.to_json() } else { maps.to_text(arguments.all) };
    files::print(format!("{}\n", text.trim_end()))
}

fn unreadable(file: &str, error: &rootward_inspect::Error) -> Error {
    Diagnostic::new("map", error.to_string(), error.remedy()).in_file(file).into()
}

pub fn explain(arguments: &Explain) -> Result<()> {
    let front_end = FrontEnd::for_any_image(&arguments.code, &arguments.clang);
    files::spare_inputs(&[&arguments.input], &arguments.output)?;
    let input = front_end.read(&arguments.input)?;
    let (file, options) = (input.name().to_owned(), front_end.options()?);
    let (mut functions, warnings) =
        progress::showing(|| "analysing".to_owned(), || internal::explain(input, &options))?;
    internal::warn(&warnings);

    let wanted: Vec<_> =
        arguments.function.iter().map(|name| name.strip_prefix('@').unwrap_or(name)).collect();
    if let Some(missing) = wanted.iter().find(|&&name| functions.iter().all(|function| function.name != name))
    {
        let remedy = "leave out --function to see them all; -O0 keeps those that the optimizer inlines";
        let cause = format!("there is no function @{missing} to explain");
        return Err(Diagnostic::new("explain", cause, remedy).in_file(&file).into());
    }
    functions.retain(|function| wanted.is_empty() || wanted.contains(&function.name.as_str()));
    let html = arguments.html || arguments.output.extension().is_some_and(|extension| extension == "html");
    let text = if html { explain::to_html(&file, &functions) } else { explain::to_text(&functions) };
    files::write(&arguments.output, text)
}

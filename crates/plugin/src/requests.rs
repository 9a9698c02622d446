//! What the plugin can be asked to do, and the command's flags as its options.

use clap::{CommandFactory, Parser};
use rootward::internal::{self, Code, Reports};
use rootward::{Diagnostic, Input, Result};

/// The flags of the command that the host has in its own spelling.
const OF_THE_HOST: [&str; 3] = ["target", "cpu", "features"];

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Flags {
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    reports: Reports,
}

/// The same as `Action` in `host.cpp`.
#[derive(Clone, Copy)]
#[repr(C)]
#[expect(dead_code, reason = "the host makes the values")]
pub enum Action {
    Compile,
    Rewrite,
    Check,
    CheckForRewrite,
}

/// The name and the help of each flag that the host should take as `-rootward-NAME`.
pub fn options() -> Vec<(String, String)> {
    let command = Flags::command();
    let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
    let options = flags.filter_map(|flag| Some((flag.get_long()?.to_owned(), flag.get_help()?.to_string())));
    options.filter(|(name, _)| !OF_THE_HOST.contains(&name.as_str())).collect()
}

/// Gives the object or the bitcode, and prints warnings. `flags` are spelled as for the command.
pub fn serve(action: Action, input: Input, flags: &[String]) -> Result<Vec<u8>> {
    let Flags { code, reports } = Flags::try_parse_from(flags).map_err(|error| {
        let message = error.to_string().replace("'--", "'-rootward-");
        let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        Diagnostic::new("usage", cause, "see the flags in `rootward compile --help`").in_file(input.name())
    })?;
    let options = reports.ask(code.options(|path| Input::read(path))?);
    let output = match action {
        Action::Compile => rootward::compile(input, &options)?,
        Action::Rewrite => rootward::rewrite(input, &options)?,
        Action::Check | Action::CheckForRewrite => {
            let options = options.for_rewrite(matches!(action, Action::CheckForRewrite));
            internal::warn(&rootward::check(input, &options)?);
            return Ok(Vec::new());
        }
    };
    reports.show(std::slice::from_ref(&output))?;
    Ok(output.bytes)
}

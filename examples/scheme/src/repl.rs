//! The prompt. Each form becomes a module, which links to the globals of those before it.

use std::collections::HashSet;
use std::io::{IsTerminal, stdin};

use anyhow::Result;
use rootward::Jit;

use crate::expander::Expander;
use crate::layout::Platform;
use crate::reader::{self, Located, Unfinished};
use crate::tree::Expr;
use crate::{codegen, execute, report};

struct Session<'j> {
    jit: &'j Jit,
    expander: Expander,
    /// The symbols of the loaded modules.
    exported: HashSet<String>,
    modules: usize,
}

/// Goes on after an error, but then gives 1 at the end.
pub fn run(jit: &Jit) -> Result<u8> {
    let mut session =
        Session { jit, expander: Expander::new(Platform::HOST)?, exported: HashSet::new(), modules: 0 };
    let (mut text, mut line, mut status) = (String::new(), 1, 0);
    loop {
        if stdin().is_terminal() {
            eprint!("{}", if text.is_empty() { "> " } else { "  " });
        }
        let has_ended = stdin().read_line(&mut text)? == 0;
        let mut note = |outcome: Result<u8>| status |= outcome.inspect_err(report).unwrap_or(1);
        match reader::read("input", &text, line) {
            Ok(forms) => forms.into_iter().for_each(|form| note(session.evaluate(form))),
            Err(error) if error.is::<Unfinished>() && !has_ended => continue,
            Err(error) => note(Err(error)),
        }
        if has_ended {
            return Ok(status);
        }
        line += std::mem::take(&mut text).lines().count();
    }
}

impl Session<'_> {
    fn evaluate(&mut self, form: Located) -> Result<u8> {
        let value = self.expander.interaction(&[form])?;
        let program = &self.expander.program;
        let shown = Expr::call(Expr::Global(program.prelude["%show"]), vec![value]);
        self.modules += 1;
        let (entry, mut exported) = (format!("input.{}", self.modules), self.exported.clone());
        let status = execute(
            self.jit,
            codegen::generate(Platform::HOST, program, shown, &entry, Some(&mut exported))?,
        )?;
        self.exported = exported;
        Ok(status)
    }
}

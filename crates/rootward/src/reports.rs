//! What a compilation prints besides its output: warnings, times and the IR after each stage.

use std::path::Path;
use std::time::Duration;

use crate::flags::Reports;
use crate::system::files;
use crate::{Diagnostic, Options, Output, Result};

impl Reports {
    /// Has the compiler keep what these reports need.
    pub fn ask(&self, options: Options) -> Options {
        options.keep_stages(self.dump.is_some() || !self.print_after.is_empty())
    }

    /// Times are summed over the inputs.
    pub fn show(&self, outputs: &[Output]) -> Result<()> {
        let mut totals: Vec<(_, Duration)> = Vec::new();
        for (index, output) in outputs.iter().enumerate() {
            warn(&output.warnings);
            for (stage, text) in output.stages.iter().filter(|(stage, _)| self.print_after.contains(stage)) {
                eprint!("; *** {:?} after {} ***\n{text}", output.name, stage.name());
            }
            if let Some(folder) = &self.dump {
                let stem = Path::new(&output.name).file_stem().unwrap_or_default().display();
                // Inputs from different folders may have one name.
                let number = if outputs.len() > 1 { format!("{}-", index + 1) } else { String::new() };
                dump_stages(folder, &format!("{number}{stem}"), output)?;
            }
            for &(stage, time) in &output.times {
                match totals.iter_mut().find(|(known, _)| *known == stage) {
                    Some((_, total)) => *total += time,
                    None => totals.push((stage, time)),
                }
            }
        }
        totals.into_iter().for_each(|(stage, time)| self.show_time(&stage.name(), time));
        Ok(())
    }

    /// Prints one line of `--time`.
    pub fn show_time(&self, stage: &str, time: Duration) {
        if self.time {
            eprintln!("{stage}\t{:.6}", time.as_secs_f64());
        }
    }
}

/// Prints findings on standard error.
pub fn warn(warnings: &[Diagnostic]) {
    warnings.iter().for_each(|warning| eprintln!("{warning}"));
}

/// Writes the IR after each stage to a numbered file.
pub fn dump_stages(folder: &Path, stem: &str, output: &Output) -> Result<()> {
    (output.stages.iter().zip(1..)).try_for_each(|((stage, text), step)| {
        files::write_in(folder, &format!("{stem}.{step}-{}.ll", stage.name()), text)
    })
}

//! Maps as text.

use std::cmp::Reverse;

use rootward_map::record::{MARKER_BYTES, Safepoint};

use super::{Function, Maps, live_runs, register_name, spell_state};
use crate::printable::printable;

const COSTLIEST: usize = 10;

impl Maps {
    /// Totals and the costliest functions, then if asked every safepoint of every function.
    pub fn to_text(&self, all_safepoints: bool) -> String {
        let (functions, safepoints, bytes) = (self.functions.len(), self.safepoints(), self.bytes());
        if functions == 0 {
            return "no GC maps: Rootward did not compile this file, its frames are linked, or none of its \
                    functions keeps a reference over a call\n"
                .to_owned();
        }
        let mut text =
            format!("functions     {functions}\nsafepoints    {safepoints}\nmap bytes     {bytes}");
        if safepoints > 0 {
            text += &format!(" ({:.2} a safepoint)", bytes as f64 / safepoints as f64);
        }
        text += &format!(
            "\nmarker bytes  {}\n\n   bytes  safepoints   slots  function\n",
            functions * MARKER_BYTES
        );

        let mut by_cost: Vec<_> = self.functions.iter().collect();
        by_cost.sort_by_key(|function| Reverse(function.record.len()));
        for function in by_cost.iter().take(COSTLIEST) {
            let Function { record, safepoints, frame, .. } = function;
            text += &format!("{:8}{safepoints:12}{:8}  {}\n", record.len(), frame.slots, function.title());
        }
        if functions > COSTLIEST {
            text += &format!("{:30}and {} more\n", "", functions - COSTLIEST);
        }
        if all_safepoints {
            text.extend(self.functions.iter().map(Function::details));
        }
        text
    }
}

impl Function {
    fn title(&self) -> String {
        match (&self.name, self.address) {
            (Some(name), _) => printable(name),
            (None, Some(address)) => format!("<function at {address:#x}>"),
            (None, None) => "<discarded function>".to_owned(),
        }
    }

    fn details(&self) -> String {
        let mut text = format!("\n{}:\n", self.title());
        if self.frame.pinning_slots > 0 {
            text += &format!("  slots below {} pin their objects\n", self.frame.pinning_slots);
        }
        for run in &self.frame.memory {
            text +=
                &format!("  always roots: {} from word {}, stride {}\n", run.count, run.offset, run.stride);
        }
        if let Some(word) = self.frame.dynamic_list {
            text += &format!("  word {word} lists the variable-sized allocas\n");
        }
        let always_has_roots = !self.frame.memory.is_empty() || self.frame.dynamic_list.is_some();
        text + &self
            .map_safepoints(|safepoint| line(safepoint, always_has_roots) + &state_line(safepoint))
            .concat()
    }
}

fn line(safepoint: &Safepoint, always_has_roots: bool) -> String {
    let Safepoint { offset, location, live, .. } = safepoint;
    if live.is_empty() && !always_has_roots {
        return format!("  +{offset:<#8x} no roots\n");
    }
    let spell =
        |[first, last]: [u32; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let slots: Vec<_> = live_runs(safepoint).into_iter().map(spell).collect();
    let slots = if slots.is_empty() { "none".to_owned() } else { slots.join(", ") };
    format!(
        "  +{offset:<#8x} frame at {}{:+}, live slots: {slots}\n",
        register_name(location.register),
        location.offset
    )
}

fn state_line(safepoint: &Safepoint) -> String {
    spell_state(safepoint)
        .map_or(String::new(), |values| format!("            deopt({})\n", values.join(", ")))
}

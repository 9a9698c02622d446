//! The code with comments under its calls, which also serves as a test format.

use super::Function;
use crate::printable::printable;

/// Each function's code, with a verdict under every call.
pub fn to_text(functions: &[Function]) -> String {
    functions.iter().map(function).collect::<Vec<_>>().join("\n")
}

fn function(function: &Function) -> String {
    let mut text = format!("; {}: {}\n", printable(&function.name), function.summary());
    for line in &function.lines {
        // LLVM prints a switch or an invoke on several lines.
        let mut indent = if line.is_label { "" } else { "  " };
        for part in line.text.lines() {
            text += &format!("{indent}{}\n", printable(part.trim()));
            indent = "      ";
        }
        for note in line.call.iter().flat_map(|call| function.notes(call)) {
            text += &format!("    ; {}\n", printable(&note));
        }
    }
    text
}

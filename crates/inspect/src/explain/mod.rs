//! A function's code with what is live at each call, as text or as a page.
//!
//! The compiler fills these types. Every index in them must be in range.

mod html;
mod text;

use std::ops::Range;

pub use html::to_html;
pub use text::to_text;

/// One function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Its symbol.
    pub name: String,
    /// Its code.
    pub lines: Vec<Line>,
    /// The references that it handles.
    pub references: Vec<Reference>,
}

/// An instruction or a block's label.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// As LLVM prints it.
    pub text: String,
    /// Whether it starts a block.
    pub is_label: bool,
    /// Present if it is a call.
    pub call: Option<Call>,
}

/// What was decided about a call.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Whether the heap may be collected during it.
    pub is_safepoint: bool,
    /// The reason, as a clause.
    pub why: String,
    /// The [`Function::references`] that are live across it.
    pub live: Vec<usize>,
}

/// A value that points to an object, or is derived from one that does.
#[derive(Clone, Debug)]
pub struct Reference {
    /// As LLVM prints it.
    pub name: String,
    /// The one of [`Function::references`] that it is derived from.
    pub base: Option<usize>,
    /// Where it is kept.
    pub home: Home,
    /// The [`Function::lines`] at which it is live.
    pub live_lines: Vec<Range<usize>>,
}

/// Where a reference is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In this slot of the frame.
    Slot(u32),
    /// Wherever the register allocator likes.
    Register,
}

impl Function {
    fn summary(&self) -> String {
        let calls = || self.lines.iter().filter_map(|line| line.call.as_ref());
        let slots = self.references.iter().map(|reference| match reference.home {
            Home::Slot(slot) => u64::from(slot) + 1,
            Home::Register => 0,
        });
        let (safepoints, slots) =
            (calls().filter(|call| call.is_safepoint).count(), slots.max().unwrap_or(0));
        format!(
            "calls {}, safepoints {safepoints}, references {}, slots {slots}",
            calls().count(),
            self.references.len()
        )
    }

    fn describe(&self, reference: &Reference) -> String {
        let name = &reference.name;
        match (reference.base.map(|base| &self.references[base].name), reference.home) {
            (None, Home::Slot(slot)) => format!("{name} (slot {slot})"),
            (None, Home::Register) => format!("{name} (register)"),
            (Some(base), Home::Slot(slot)) => format!("{name} (from {base}, slot {slot})"),
            (Some(base), Home::Register) => format!("{name} (from {base})"),
        }
    }

    /// The verdict on a call, and for a safepoint a second line with what is live.
    fn notes(&self, call: &Call) -> Vec<String> {
        if !call.is_safepoint {
            return vec![format!("not a safepoint: {}", call.why)];
        }
        let live: Vec<_> = call.live.iter().map(|&index| self.describe(&self.references[index])).collect();
        let live = if live.is_empty() { "nothing".to_owned() } else { live.join(", ") };
        vec![format!("safepoint: {}", call.why), format!("live: {live}")]
    }
}

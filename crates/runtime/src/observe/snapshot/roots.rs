//! The roots of a snapshot, grouped by what holds them: a variable, a frame, or a table of the runtime.
//!
//! `rootward heap` groups the frames of a function by the part of their names before `, frame`.

use super::graph::Reference;
use crate::observe::numbering::Numbering;
use crate::observe::symbols::{self, Symbols};
use crate::shape::WORD;

pub struct Roots<'a> {
    pub symbols: &'a mut Symbols,
    /// The name of each holder, and its roots with their indices.
    pub(super) holders: Numbering,
    pub(super) held: Vec<Vec<(usize, Reference)>>,
    /// Objects that are roots only if nothing else reaches them, each with the name of a holder.
    pub(super) otherwise: Vec<(&'static str, usize)>,
}

/// A position in a walk of a stack. Frames are numbered as in a debugger, from the first outside the runtime.
#[derive(Clone, Copy)]
pub struct Frame {
    /// Such as `("thread", 1)`.
    stack: (&'static str, usize),
    /// It stays zero for linked frames, which do not tell their functions.
    pc: usize,
    number: Option<usize>,
}

impl Frame {
    /// What comes before the innermost frame.
    pub fn above(kind: &'static str, number: usize) -> Self {
        Self { stack: (kind, number), pc: 0, number: None }
    }

    pub fn step(&mut self, pc: usize, symbols: &mut Symbols) {
        let first = || (!symbols::is_runtime(&symbols.function(pc))).then_some(0);
        (self.pc, self.number) = (pc, self.number.map(|number| number + 1).or_else(first));
    }

    pub fn is_in_runtime(&self) -> bool {
        self.number.is_none()
    }
}

impl<'a> Roots<'a> {
    pub fn new(symbols: &'a mut Symbols) -> Self {
        Self { symbols, holders: Numbering::new(), held: Vec::new(), otherwise: Vec::new() }
    }

    fn add_at(&mut self, holder: &str, index: Option<usize>, reference: Reference) {
        let holder = self.holders.number(holder.as_bytes());
        self.held.resize_with(self.holders.len(), Vec::new);
        let held = &mut self.held[holder];
        held.push((index.unwrap_or(held.len()), reference));
    }

    pub fn add(&mut self, holder: &str, reference: Reference) {
        self.add_at(holder, None, reference);
    }

    pub fn add_otherwise(&mut self, holder: &'static str, object: usize) {
        self.otherwise.push((holder, object));
    }

    pub fn add_in_frame(&mut self, Frame { stack: (kind, stack), pc, number }: Frame, reference: Reference) {
        if pc == 0 {
            return self.add(&format!("the frames of {kind} {stack}"), reference);
        }
        let (function, number) = (self.symbols.function(pc), number.unwrap_or(0));
        self.add(&format!("function {function}, frame {number} of {kind} {stack}"), reference);
    }

    /// Adds the root at an address, if a variable has that. Returns whether one has.
    pub fn add_in_variable(&mut self, address: usize, reference: Reference) -> bool {
        let Some((name, offset)) = self.symbols.find(address) else { return false };
        self.add_at(&format!("global {name}"), Some(offset / WORD), reference);
        true
    }
}

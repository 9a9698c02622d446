//! Forward dataflow over a function's blocks, with a row of words as the state.

use std::collections::BTreeSet;

use super::body::{Block, Body};
use crate::diagnostic::Fallible;

pub struct Dataflow<'b, Meet> {
    body: &'b Body,
    /// Combines a word of the states of two edges.
    meet: Meet,
    /// The state at the start of each block.
    states: Vec<u64>,
    state: Vec<u64>,
    /// The blocks whose state has changed since they were visited.
    due: BTreeSet<usize>,
}

impl<'b, Meet: Fn(u64, u64) -> u64> Dataflow<'b, Meet> {
    /// The state at the entry is all zeros. `neutral` is the identity of `meet`.
    pub fn new(body: &'b Body, width: usize, neutral: u64, meet: Meet) -> Self {
        let mut states = vec![neutral; width * body.blocks.len()];
        states[..width].fill(0);
        Self { body, meet, states, state: vec![0; width], due: BTreeSet::new() }
    }

    /// Takes the states through every block once, and returns whether they have settled.
    pub fn pass(&mut self, transfer: &mut impl FnMut(&Block, &mut [u64]) -> Fallible) -> Fallible<bool> {
        self.due.clear();
        for block in 0..self.body.blocks.len() {
            self.visit(block, block, transfer)?;
        }
        Ok(self.due.is_empty())
    }

    /// Goes on until the states have settled, and visits only the blocks whose state has changed.
    pub fn solve(mut self, mut transfer: impl FnMut(&Block, &mut [u64]) -> Fallible) -> Fallible {
        self.pass(&mut transfer)?;
        let mut last = 0;
        while let Some(&block) = self.due.range(last + 1..).next().or(self.due.first()) {
            self.due.remove(&block);
            self.visit(block, usize::MAX, &mut transfer)?;
            last = block;
        }
        Ok(())
    }

    /// Blocks after `visited` are not queued, because the current pass will reach them anyway.
    fn visit(
        &mut self,
        block: usize,
        visited: usize,
        transfer: &mut impl FnMut(&Block, &mut [u64]) -> Fallible,
    ) -> Fallible {
        let width = self.state.len();
        self.state.copy_from_slice(&self.states[block * width..][..width]);
        transfer(&self.body.blocks[block], &mut self.state)?;
        for &next in self.body.successors(block) {
            let mut has_changed = false;
            for (known, &edge) in self.states[next * width..].iter_mut().zip(&self.state) {
                let met = (self.meet)(*known, edge);
                has_changed |= std::mem::replace(known, met) != met;
            }
            if has_changed && next <= visited {
                self.due.insert(next);
            }
        }
        Ok(())
    }
}

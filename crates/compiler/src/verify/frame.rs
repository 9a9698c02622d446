//! A function's block of roots, as its map describes it.

use std::ops::Range;

use rootward_map::{SlotSet, record};
use rustc_hash::FxHashSet;

use super::body::{Body, Call, Id};
use super::require;
use super::types::{Class, Types};
use crate::diagnostic::Fallible;
use crate::llvm::{op, word_bytes};
use crate::maps::Maps;

static NO_FRAME: record::Frame =
    record::Frame { slots: 0, pinning_slots: 0, memory: Vec::new(), dynamic_list: None };

pub struct Frame<'a> {
    body: &'a Body,
    maps: &'a Maps,
    pub layout: &'a record::Frame,
    /// The slots that any safepoint lists, 64 to an element.
    listed: Vec<u64>,
    /// The groups of 64 words that the dataflow follows. Large arrays may lie between them.
    pub groups: Vec<usize>,
    /// The loads and stores of the block, in the order of the function.
    pub accesses: Vec<Access>,
    /// For each instruction, its index in `accesses`, or `u32::MAX`.
    access_of: Vec<u32>,
}

/// A load or store of the block, through an address that was made for it.
pub struct Access {
    pub words: Range<usize>,
    /// `None` for a load.
    pub stored: Option<Id>,
}

impl<'a> Frame<'a> {
    pub fn new(body: &'a Body, maps: &'a Maps, types: &mut Types) -> Fallible<Self> {
        let layout = body.map.and_then(|map| maps.functions.get(map)).map_or(&NO_FRAME, |map| &map.frame);
        let (mut listed, mut seen) = (Vec::new(), FxHashSet::default());
        for call in &body.calls {
            let Some(site) = call.site.filter(|&site| seen.insert(site)) else { continue };
            let is_ours = maps.sites.get(site).is_some_and(|site| Some(site.0) == body.map);
            require(
                is_ours,
                body.nodes[call.node].value,
                "a safepoint's ID must be one of its function's map",
            )?;
            let live = maps.sites[site].1.as_bits();
            listed.resize(listed.len().max(live.len()), 0);
            listed.iter_mut().zip(live).for_each(|(any, live)| *any |= live);
        }
        let groups = Vec::from_iter((0..listed.len()).filter(|&group| listed[group] != 0));
        let (accesses, access_of) = (Vec::new(), vec![u32::MAX; body.nodes.len()]);
        let mut frame = Self { body, maps, layout, listed, groups, accesses, access_of };
        for id in body.ids().take_while(|_| body.roots.is_some()) {
            if let Some(access) = frame.read_access(id, types) {
                frame.access_of[id] = frame.accesses.len() as u32;
                frame.accesses.push(access);
            }
        }
        if frame.is_reentered() {
            let words = frame.accesses.iter().flat_map(|access| access.words.clone());
            frame.groups.extend(words.map(|word| word / 64));
            frame.groups.sort_unstable();
            frame.groups.dedup();
        }
        Ok(frame)
    }

    /// Whether the function has a call such as `setjmp`, over which values are kept in the frame's memory.
    pub fn is_reentered(&self) -> bool {
        self.body.calls.iter().any(|call| call.callee.returns_twice)
    }

    pub fn live(&self, call: &Call) -> Option<&'a SlotSet> {
        call.site.map(|site| &self.maps.sites[site].1)
    }

    /// The words from which a call's deoptimization state takes its references.
    pub fn state_roots(&self, call: &Call) -> impl Iterator<Item = u32> {
        call.site.and_then(|site| self.maps.states.get(&site)).into_iter().flatten().flatten().copied()
    }

    /// Whether any safepoint lists this word.
    pub fn is_slot(&self, word: usize) -> bool {
        self.listed.get(word / 64).is_some_and(|group| group >> (word % 64) & 1 != 0)
    }

    pub fn is_pinning(&self, word: usize) -> bool {
        word < self.layout.pinning_slots as usize
    }

    /// The index of a word among those that the dataflow follows.
    pub fn bit(&self, word: usize) -> Option<usize> {
        Some(self.groups.binary_search(&(word / 64)).ok()? * 64 + word % 64)
    }

    /// The index of the word at an address that is the block, or one `getelementptr` from it. Slots are
    /// addressed in this way, while the fields of a variable in the block take a second `getelementptr`.
    pub fn word_at(&self, address: Id) -> Option<usize> {
        let (body, block) = (self.body, self.body.roots?);
        let is_direct = address == block || body.is(address, op::Gep) && body.operand(address, 0) == block;
        let offset = body.nodes[address].place.offset.filter(|_| is_direct)?;
        Some(usize::try_from(offset).ok()? / word_bytes() as usize)
    }

    pub fn access(&self, id: Id) -> Option<&Access> {
        self.accesses.get(self.access_of[id] as usize)
    }

    fn read_access(&self, id: Id, types: &mut Types) -> Option<Access> {
        let body = self.body;
        let (address, stored) = match body.nodes[id].opcode? {
            op::Load => (body.operand(id, 0), None),
            op::Store => (body.operand(id, 1), Some(body.operand(id, 0))),
            _ => return None,
        };
        let first = self.word_at(address)?;
        let instruction = body.nodes[id].value;
        let ty = || if stored.is_some() { instruction.operand(0).ty() } else { instruction.ty() };
        let count = match body.nodes[stored.unwrap_or(id)].class {
            Class::Reference | Class::Pointer | Class::Word => 1,
            // A vector's size may have padding beyond its lanes.
            _ if ty().is_reference() => ty().lanes().into(),
            _ => types.size(ty())?.div_ceil(word_bytes()),
        };
        Some(Access { words: first..first + count as usize, stored })
    }

    /// The words that a call of `llvm.memset` clears.
    pub fn cleared(&self, call: &Call) -> Option<Range<usize>> {
        let fill = Some(call.node).filter(|_| call.callee.role == super::callees::Role::Fills)?;
        let (first, fill) = (self.word_at(self.body.operand(fill, 0))?, self.body.nodes[fill].value);
        let bytes = fill.operand(2).integer().filter(|_| fill.operand(1).integer() == Some(0))?;
        Some(first..first + usize::try_from(bytes).ok()? / word_bytes() as usize)
    }
}

//! With `--roots=linked`, a frame is on the list at each safepoint at which it has roots, with a link that names
//! exactly those. However control leaves the function, the list is as it was at the entry.

use rootward_map::abi::linked::{INLINE, MASK_SHIFT};
use rootward_map::{SlotSet, record};

use super::body::{Block, Body, Call, Id, Place};
use super::dataflow::Dataflow;
use super::require;
use crate::diagnostic::Fallible;
use crate::llvm::{Tail, Value, op, word_bytes};
use crate::maps::Maps;

/// The metadata on each load and store of the list's head.
const HEAD: &str = "rootward.head";

/// What the head of the list may be known to be. Zero stands for anything, here and in the other facts.
const CALLERS: u64 = 1;
const OURS: u64 = 2;

struct Links<'a> {
    body: &'a Body,
    maps: &'a Maps,
    /// The places of the link's two words.
    words: Option<[Place; 2]>,
    /// The distinct values that are stored as the link's `site`. A fact has an index into this, plus one.
    site_words: Vec<Value>,
    indices: rustc_hash::FxHashMap<Value, u64>,
}

pub fn check(body: &Body, maps: &Maps) -> Fallible {
    let words = body.roots.map(|root| {
        let block = (2 * word_bytes()).max(body.nodes[root].value.alignment().into());
        [2, 1].map(|below| Place { root, offset: Some((block - below * word_bytes()) as i64) })
    });
    let mut links = Links { body, maps, words, site_words: Vec::new(), indices: Default::default() };
    let meet = |known, edge| if known == edge || known == u64::MAX { edge } else { 0 };
    Dataflow::new(body, 3, u64::MAX, meet).solve(|block, facts| links.pass(block, facts))
}

impl Links<'_> {
    fn is_word(&self, address: Id, index: usize) -> bool {
        self.words.is_some_and(|words| self.body.nodes[address].place == words[index])
    }

    fn is_head(&self, access: Id) -> bool {
        let instruction = self.body.nodes[access].value;
        instruction.has_metadata() && instruction.metadata(HEAD).is_some()
    }

    fn pass(&mut self, block: &Block, facts: &mut [u64]) -> Fallible {
        let (body, [head, has_next, site]) = (self.body, facts) else {
            unreachable!("there are three facts")
        };
        if block.nodes.start == body.ids().start {
            *head = CALLERS;
        }
        for id in block.nodes.clone() {
            let (instruction, first, second) =
                (body.nodes[id].value, body.operand(id, 0), body.operand(id, 1));
            match body.nodes[id].opcode {
                Some(op::Load) if self.is_head(id) => {
                    require(*head == CALLERS, instruction, "a frame must not be linked twice")?;
                }
                Some(op::Store) if self.is_head(id) => {
                    let is_load = body.is(first, op::Load);
                    *head = match () {
                        () if self.is_word(first, 0) => OURS * *has_next,
                        () if is_load && self.is_head(first) => CALLERS,
                        () if is_load && self.is_word(body.operand(first, 0), 0) => CALLERS * *has_next,
                        () => 0,
                    };
                    // A watermark from an earlier linking must not last.
                    *site = 0;
                }
                Some(op::Store) if self.is_word(second, 0) => {
                    *has_next = (body.is(first, op::Load) && self.is_head(first)).into();
                }
                Some(op::Store) if self.is_word(second, 1) => {
                    *site = *self.indices.entry(instruction.operand(0)).or_insert_with(|| {
                        self.site_words.push(instruction.operand(0));
                        self.site_words.len() as u64
                    });
                }
                Some(op::LandingPad) => {
                    let catches_all =
                        || instruction.operands().any(|it| !it.ty().is_aggregate() && it.is_zero());
                    let is_skipped = *head == OURS && !instruction.is_cleanup() && !catches_all();
                    require(!is_skipped, instruction, "an exception must not pass a linked frame")?;
                    *head = 0;
                }
                Some(op::CatchPad | op::CleanupPad) => *head = 0,
                Some(op::CatchSwitch)
                    if instruction.unwinds_to_caller() && instruction.parent_pad().is_none() =>
                {
                    require(*head != OURS, instruction, "an exception must not pass a linked frame")?;
                }
                Some(op::CleanupRet) if !instruction.unwinds_to_caller() => {}
                Some(op::Ret | op::Resume | op::CleanupRet) => {
                    require(*head == CALLERS, instruction, "a function must leave the list as it found it")?;
                }
                _ => {}
            }
            if let Some(call) = body.call(id) {
                self.check_call(call, *head, *site)?;
                if call.callee.returns_twice {
                    *head = 0;
                }
            }
        }
        Ok(())
    }

    fn check_call(&self, call: &Call, head: u64, site: u64) -> Fallible {
        let instruction = self.body.nodes[call.node].value;
        if instruction.tail() == Tail::Must {
            return require(head == CALLERS, instruction, "a function must leave the list as it found it");
        }
        let may_unwind = || {
            let is_promised = [instruction, self.body.function].iter().any(|it| it.has_attribute("nounwind"));
            !(is_promised
                || call.callee.returns_twice
                || call.target.is_inline_assembly()
                || instruction.calls("llvm."))
        };
        // A call in a funclet unwinds as that does.
        let is_passed = head == OURS
            && instruction.is(op::Call)
            && may_unwind()
            && instruction.bundle("funclet").is_none();
        require(!is_passed, instruction, "an exception must not pass a linked frame")?;
        let Some((function, live)) = call.site.and_then(|site| self.maps.sites.get(site)) else {
            return Ok(());
        };
        let layout = &self.maps.functions[*function].frame;
        let has_roots = !live.is_empty() || !layout.memory.is_empty() || layout.dynamic_list.is_some();
        let rule = "a safepoint must have its frame, if it has roots, and its callers' on the list";
        require(head == OURS || head == CALLERS && !has_roots, instruction, rule)?;
        let word = self.site_words.get((site as usize).wrapping_sub(1));
        let is_right = head != OURS || word.is_some_and(|&word| says(word, layout, live).unwrap_or(false));
        require(is_right, instruction, "a linked frame must name the roots of its safepoint")
    }
}

/// Whether the runtime would find these roots from this value of `site`.
fn says(word: Value, layout: &record::Frame, live: &SlotSet) -> Option<bool> {
    let slots =
        |first: u32, bits: i64| (0..32).filter(move |bit| bits >> bit & 1 != 0).map(move |bit| first + bit);
    if let Some(mask) = word.integer() {
        return Some(
            mask % (1 << MASK_SHIFT) == INLINE as i64
                && slots(0, mask >> MASK_SHIFT).eq(live.iter())
                && live.iter().all(|slot| slot >= layout.pinning_slots)
                && layout.memory.is_empty()
                && layout.dynamic_list.is_none(),
        );
    }
    let table =
        word.is(op::Gep).then(|| word.operand(0)).filter(|table| table.is_variable())?.initializer()?;
    let element = |index: u32| Some(table.constant_lane(index)?.integer()? as u32);
    let entry = word.operand(1).integer()? as u32 / 4;
    let head =
        [layout.pinning_slots, layout.dynamic_list.map_or(0, |word| word + 1), layout.memory.len() as u32];
    let runs = layout.memory.iter().flat_map(|run| [run.offset, run.count, run.stride]);
    let listed =
        (0..element(entry + 1)?).flat_map(|at| slots(32 * at, element(entry + 2 + at).unwrap_or(0).into()));
    Some(
        (0..).zip(head.into_iter().chain(runs)).all(|(index, number)| element(index) == Some(number))
            && element(entry)? == entry
            && listed.eq(live.iter()),
    )
}

//! Builds the cleanups that release a frame's references when an exception passes through it.

use std::collections::{BTreeMap, BTreeSet};

use rootward_analysis::ownership::{Cleanup, Ownership};
use rootward_analysis::{IndexVec, Node};
use rootward_map::abi::{Run, symbol};
use rustc_hash::FxHashMap;

use super::runtime::release;
use crate::llvm::{Block, Builder, Value, word_bytes};
use crate::transform::rooted::Rooted;
use crate::transform::{landing_pads, regions};

/// A chain of cleanup blocks costs nothing until an exception is thrown. But the chains grow quadratically
/// if references die in the order in which they were defined. If both of these limits are exceeded, a table
/// is used instead.
const MAX_CHAINED: usize = 256;
const MAX_BLOCKS_PER_REFERENCE: usize = 4;
/// A table is also used beyond this many references, since the back end's time grows with references times
/// blocks.
const MAX_CHAINED_REFERENCES: usize = 512;

/// Builds the plan's cleanups, and returns the landing pad for each call that needs one. With `always`,
/// every call that may unwind gets a pad, so that stack memory can be released there.
pub fn build_cleanups(rooted: &Rooted, plan: &Ownership, always: bool) -> Vec<(Value, Block)> {
    let calls = plan.unwinding.iter().filter(|(_, cleanup)| always || cleanup.is_some());
    let calls: Vec<_> = calls.map(|&(call, cleanup)| (rooted.values[call], cleanup)).collect();
    let Some(function) = calls.first().map(|(call, _)| call.function()) else { return Vec::new() };
    let module = rooted.module;
    function.ensure_personality(module);
    let ty = landing_pads::pad_type(module, function);
    let exception = Builder::at_entry(module, function).alloca(ty);
    let end = function.add_block();
    let builder = Builder::at_end(module, end);
    builder.resume(builder.load(ty, exception));

    let references = held(plan).len();
    let holds_many = references > MAX_CHAINED_REFERENCES
        || plan.cleanups.len() > MAX_CHAINED.max(MAX_BLOCKS_PER_REFERENCE * references);
    let mut go_on: Box<dyn FnMut(Cleanup)> = match holds_many {
        true => Box::new(release_by_table(rooted, plan, &builder, end)),
        false => Box::new(release_in_chains(rooted, plan, &builder, end)),
    };
    let mut pads = FxHashMap::default();
    let mut new_pad = |cleanup: Option<Cleanup>| {
        builder.go_to(function.add_block());
        builder.store(builder.landing_pad(ty, None), exception);
        cleanup.map_or_else(|| _ = builder.jump(end), &mut go_on);
        builder.block()
    };
    calls
        .into_iter()
        .map(|(call, cleanup)| (call, *pads.entry(cleanup).or_insert_with(|| new_pad(cleanup))))
        .collect()
}

/// The references that any cleanup releases.
fn held(plan: &Ownership) -> BTreeSet<Node> {
    plan.cleanups.iter().map(|&(head, _)| head).collect()
}

/// Builds a block for each list of references, which releases the head and jumps to the tail's block.
/// Returns a function that ends a landing pad with the jump into such a chain.
fn release_in_chains(
    rooted: &Rooted,
    plan: &Ownership,
    builder: &Builder,
    end: Block,
) -> impl FnMut(Cleanup) {
    let mut blocks: IndexVec<Cleanup, Block> = IndexVec::new();
    for &(head, tail) in &plan.cleanups {
        builder.go_to(end.terminator().function().add_block());
        release(builder, rooted.values[head]);
        builder.jump(tail.map_or(end, |tail| blocks[tail]));
        blocks.push(builder.block());
    }
    move |cleanup| _ = builder.jump(blocks[cleanup])
}

/// Copies each reference to an array where it is defined. A landing pad then only names the runs of the
/// array to release.
fn release_by_table(rooted: &Rooted, plan: &Ownership, builder: &Builder, end: Block) -> impl FnMut(Cleanup) {
    let (module, function) = (rooted.module, end.terminator().function());
    let (mut words_of, mut length) = (BTreeMap::new(), 0);
    for node in held(plan) {
        let start = length;
        length += u64::from(rooted.values[node].ty().lanes());
        words_of.insert(node, start..length);
    }
    let array = Builder::at_entry(module, function).alloca(module.word().array(length));
    for (&node, words) in &words_of {
        let builder = Builder::after(module, rooted.values[node]);
        builder
            .store(rooted.values[node], builder.offset(array, words.start * word_bytes()))
            .aligned(word_bytes() as u32);
    }
    let shared = function.add_block();
    builder.go_to(shared);
    let (table, run_count) = (builder.phi(module.pointer()), builder.phi(module.word()));
    let region = [array, module.usize(1), module.usize(length), table, run_count];
    regions::call_with(builder, symbol::RELEASE_REGION, &region);
    builder.jump(end);
    move |cleanup| {
        let lists = std::iter::successors(Some(cleanup), |&list| plan.cleanups[list].1);
        let mut words = Vec::from_iter(lists.flat_map(|list| words_of[&plan.cleanups[list].0].clone()));
        words.sort_unstable();
        let run = |words: &[u64]| Run { offset: words[0] as u32, count: words.len() as u32, stride: 1 };
        let runs = Vec::from_iter(words.chunk_by(|word, next| word + 1 == *next).map(run));
        table.add_incoming(regions::table(module, &runs), builder.block());
        run_count.add_incoming(module.usize(runs.len() as u64), builder.block());
        builder.jump(shared);
    }
}

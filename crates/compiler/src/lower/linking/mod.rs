//! For `--roots=linked`: puts a function's frame on its thread's list while it holds roots over a call.
//!
//! - Needs: the optimizer has finished, and safepoints have the bundles and IDs of [`super::sites`].
//! - Ensures: no bundle is left. At each safepoint the list has the frame if that has roots, and its link says
//!   which. A return or an exception leaves the list as the function found it. A pad and a second return
//!   of `setjmp` set the list afresh, since the frames that were left may not have unlinked themselves.
//!
//! ```diff
//! -call void @may_collect() [ "deopt"(ptr %roots) ]
//! +store ptr FRAMES, ptr %link
//! +store ptr %link, FRAMES
//! +store i64 LIVE_SLOTS, ptr %link.site
//! +call void @may_collect()
//! +store ptr (load ptr %link), FRAMES
//! ```

mod region;
mod site_words;

use std::mem::offset_of;

use rootward_map::abi::linked::Link;
use rootward_map::abi::{Thread, symbol};
use rustc_hash::FxHashMap;

use self::region::Region;
use super::frame;
use crate::diagnostic::Fallible;
use crate::fast_paths::poll;
use crate::fast_paths::thread_state::State;
use crate::ir::{calls, timeline};
use crate::llvm::{Block, Builder, Call, Position, Value, in_words, op, word_bytes};
use crate::maps::Maps;
use crate::options::Step;
use crate::transform::{edges, landing_pads};
use crate::unit::Unit;

/// The verifier recognizes the loads and stores of the list's head by this metadata.
const HEAD: &str = "rootward.head";

struct Site {
    /// What the link's `site` must be if the frame is linked.
    word: Value,
    has_roots: bool,
}

struct Linker<'a> {
    unit: &'a Unit,
    link: Value,
    sites: FxHashMap<Value, Site>,
    /// The calls that may unwind while the frame is linked, in order.
    unwinding: Vec<Value>,
}

pub fn run(unit: &Unit, maps: &Maps, function: Value) -> Fallible {
    let module = &unit.module;
    edges::remove_unreachable(module, function)?;
    let (mut block, mut sites) = (None, Vec::new());
    for call in function.instructions().into_iter().filter(|call| call.is_call()) {
        let id = call.own_attribute(Position::Function, "statepoint-id");
        let Some(site) = id.and_then(|id| maps.sites.get(id.text().parse::<usize>().ok()?)) else { continue };
        let mut plain = Call::of(call);
        let named = plain.take_bundle("deopt").and_then(|operands| operands.first().copied());
        block = block.or(named);
        sites.push((plain.replace(module, call), site, named.is_some()));
    }
    let Some(block) = block else {
        restore_list(unit, function);
        return Ok(());
    };
    let link = add_link(unit, block);
    let layout = &maps.functions[sites[0].1.0].frame;
    let words =
        site_words::find(&Builder::at_entry(module, function), layout, sites.iter().map(|it| &it.1.1));
    let sites =
        sites.into_iter().map(|(call, (_, live), has_roots)| (call, Site { word: words[live], has_roots }));
    Linker { unit, link, sites: sites.collect(), unwinding: Vec::new() }.run(function)
}

/// Makes room for a link just before the block of roots, and returns its address.
fn add_link(unit: &Unit, block: Value) -> Value {
    let (module, function) = (&unit.module, block.function());
    let element = module.size_of(block.allocated_type()).expect("the block has a size");
    let bytes = element * block.operand(0).integer().expect("the block has a size") as u64;
    let link_bytes = in_words(size_of::<Link>());
    let before = link_bytes.max(block.alignment().into());
    let frame = Builder::before(module, block).alloca(module.int(8).array(before + bytes));
    frame.aligned(block.alignment().max(word_bytes() as u32)).set_name("frame");
    frame.set_metadata(frame::METADATA, Some(module.empty_node()));
    let builder = Builder::before(module, function.entry().first_point()).unlocated();
    block.replace(builder.field(frame, before));
    builder.field(frame, before - link_bytes)
}

/// For a function with no roots. Control may come back to it past frames that are still on the list.
fn restore_list(unit: &Unit, function: Value) {
    let module = &unit.module;
    let is_reentry = |&at: &Value| at.is(op::LandingPad) || at.is_funclet_pad() || calls::returns_twice(at);
    let reentries = Vec::from_iter(function.instructions().into_iter().filter(is_reentry));
    if !reentries.is_empty() && unit.takes(Step::RestoredLists) {
        edges::isolate_returns(module, &reentries);
        let frames = load_head(unit, &Builder::before(module, function.entry().first_point()).unlocated());
        reentries.into_iter().for_each(|at| store_head(unit, &Builder::after(module, at), frames));
    }
}

fn load_head(unit: &Unit, builder: &Builder) -> Value {
    let load = State::new(unit, builder).load(unit.module.pointer(), offset_of!(Thread, frames));
    load.set_metadata(HEAD, Some(unit.module.empty_node()));
    load
}

fn store_head(unit: &Unit, builder: &Builder, frames: Value) {
    let store = builder.store(frames, State::new(unit, builder).field(offset_of!(Thread, frames)));
    store.set_metadata(HEAD, Some(unit.module.empty_node()));
}

/// Such a call is so rare that it is best to link the frame for it alone.
fn is_cold(call: Value) -> bool {
    call.calls_exactly(symbol::REFILL) || calls::is_allocation(call) || poll::is_poll(call)
}

impl Linker<'_> {
    fn run(mut self, function: Value) -> Fallible {
        let module = &self.unit.module;
        if self.unit.takes(Step::UnlinkingPads) {
            landing_pads::stop_at_every_pad(module, function);
        }
        let reentries =
            Vec::from_iter(function.instructions().into_iter().filter(|&at| calls::returns_twice(at)));
        edges::isolate_returns(module, &reentries);

        let region = Region::new(function, |call| self.is_hot(call));
        let entered =
            timeline::dominators_first(function).into_iter().map(|block| (block, region.entering(block)));
        let entered = Vec::from_iter(entered);
        // What `site` holds at the bottom of each block, if that is known.
        let mut known = FxHashMap::default();
        for &(block, (is_linked, _)) in &entered {
            let word = block.only_predecessor().and_then(|from| *known.get(&from)?);
            known.insert(block, self.visit_block(block, is_linked, region.is_linked_below(block), word));
        }
        for (block, (is_linked, changing)) in entered.into_iter().filter(|(_, (_, edges))| !edges.is_empty())
        {
            let detours = Vec::from_iter(changing.into_iter().map(|from| (from, block.add_before())));
            block.add_detours(module, &detours);
            detours.into_iter().for_each(|(_, detour)| self.change(detour.terminator(), is_linked));
        }
        // The handler may be native code, which would not set the list afresh.
        if self.unit.takes(Step::UnlinkingPads) {
            let exit = landing_pads::add_cleanup(module, function, std::mem::take(&mut self.unwinding))?;
            exit.into_iter().for_each(|exit| self.change(exit, false));
        }
        Ok(())
    }

    fn is_hot(&self, call: Value) -> bool {
        let has_roots = || self.sites.get(&call).is_some_and(|site| site.has_roots);
        call.is_call() && (call.is(op::Invoke) || has_roots() && !is_cold(call) || calls::returns_twice(call))
    }

    /// `word` is what `site` is known to hold at the top, and the result is the same for the bottom.
    fn visit_block(
        &mut self,
        block: Block,
        mut is_linked: bool,
        is_linked_below: bool,
        mut word: Option<Value>,
    ) -> Option<Value> {
        let module = &self.unit.module;
        let calls = Vec::from_iter(block.instructions().filter(|call| call.is_call()));
        let last_hot = calls.iter().copied().rfind(|&call| self.is_hot(call));
        let is_reentered = block.pad().is_some_and(|pad| !pad.is(op::CatchSwitch))
            || block.only_predecessor().is_some_and(|from| calls::returns_twice(from.terminator()));
        if last_hot.is_none() && is_linked && !is_linked_below {
            self.change(block.first_point(), false);
            is_linked = false;
        } else if is_reentered {
            self.restore(block.first_point());
            word = None;
        }
        for call in calls {
            let site = self.sites.get(&call);
            let links = !is_linked && (self.is_hot(call) || site.is_some_and(|site| site.has_roots));
            if links {
                self.change(call, true);
                (is_linked, word) = (true, None);
            }
            if !is_linked {
                continue;
            }
            if let Some(site) = site
                && word.replace(site.word) != Some(site.word)
                && self.unit.takes(Step::SiteWords)
            {
                let builder = Builder::before(module, call);
                builder.store(site.word, builder.field(self.link, in_words(offset_of!(Link, site))));
            }
            if call.is_terminator() {
                break;
            }
            if self.may_unwind(call) {
                self.unwinding.push(call);
            }
            if links && !self.is_hot(call) || last_hot == Some(call) && !is_linked_below {
                self.change(call.first_point_of_use(), false);
                is_linked = false;
            } else if calls::returns_twice(call) {
                self.restore(call.first_point_of_use());
                word = None;
            }
        }
        if is_linked_below && !is_linked {
            self.change(block.terminator(), true);
            word = None;
        }
        word
    }

    /// Links or unlinks the frame before an instruction.
    fn change(&self, at: Value, links: bool) {
        let (unit, builder) = (self.unit, Builder::before(&self.unit.module, at));
        if at.is(op::Unreachable) {
            return;
        }
        if links && unit.takes(Step::Links) {
            builder.store(load_head(unit, &builder), self.link);
            store_head(unit, &builder, self.link);
        } else if !links && unit.takes(Step::Unlinks) {
            store_head(unit, &builder, builder.load(unit.module.pointer(), self.link));
        }
    }

    /// Makes the frame the innermost again. Its link still leads to the same caller.
    fn restore(&self, at: Value) {
        if self.unit.takes(Step::RestoredLists) {
            store_head(self.unit, &Builder::before(&self.unit.module, at), self.link);
        }
    }

    /// `pthread_exit` and cancellation unwind even through `nounwind` calls, and the thread goes on to run
    /// destructors.
    fn may_unwind(&self, call: Value) -> bool {
        let is_promised = call.has_attribute("nounwind") || call.function().has_attribute("nounwind");
        let is_forced = self.unit.options.threads && self.sites.contains_key(&call) && !is_cold(call);
        (!is_promised || is_forced)
            && !(call.callee().is_inline_assembly() || call.calls("llvm.") || calls::returns_twice(call))
    }
}

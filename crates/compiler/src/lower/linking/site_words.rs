//! The value of a link's `site` at each safepoint: a mask if one can say it all, or else an entry of a table.

use rootward_map::SlotSet;
use rootward_map::abi::linked::{self, INLINE, INLINE_SLOTS, MASK_SHIFT};
use rootward_map::record;
use rustc_hash::FxHashMap;

use crate::llvm::{Builder, Module, Value};

pub fn find<'a>(
    builder: &Builder,
    layout: &record::Frame,
    sets: impl Iterator<Item = &'a SlotSet>,
) -> FxHashMap<&'a SlotSet, Value> {
    let module = builder.module;
    let mut table = linked::start_table(layout.pinning_slots, layout.dynamic_list, &layout.memory);
    let (mut words, mut entries) = (FxHashMap::default(), FxHashMap::default());
    for live in sets {
        match mask(module, layout, live) {
            Some(mask) => _ = words.insert(live, mask),
            None => _ = entries.entry(live).or_insert_with(|| linked::add_entry(&mut table, live.as_bits())),
        }
    }
    if !entries.is_empty() {
        let elements = Vec::from_iter(table.into_iter().map(|element| module.i32(element)));
        let table = module.add_constant("rootward.sites", module.int(32).array_of(&elements)).aligned(4);
        words
            .extend(entries.into_iter().map(|(live, index)| (live, builder.offset(table, 4 * index as u64))));
    }
    words
}

fn mask(module: &Module, layout: &record::Frame, live: &SlotSet) -> Option<Value> {
    let fits = layout.memory.is_empty()
        && layout.dynamic_list.is_none()
        && live.iter().all(|slot| (layout.pinning_slots..INLINE_SLOTS).contains(&slot));
    fits.then(|| module.usize(live.as_bits().first().unwrap_or(&0) << MASK_SHIFT | INLINE as u64))
}

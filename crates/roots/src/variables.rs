//! The roots of global or thread-local variables. Several modules may list one variable, even with
//! different types, and still each word is visited once.

use std::collections::BinaryHeap;
use std::ops::Range;

use rootward_map::abi::{Region, Run};

/// Visits the address of each reference word of a region.
///
/// # Safety
/// The region's runs can be read.
#[inline]
pub unsafe fn visit_region(region: &Region, mut visit: impl FnMut(*mut usize)) {
    // SAFETY: the caller's obligation.
    let runs = unsafe { runs(region) };
    for element in (0..region.count).map(|index| region.start.wrapping_add(index * region.stride)) {
        for run in runs {
            run.words().for_each(|word| visit(element.wrapping_add(word)));
        }
    }
}

unsafe fn runs(region: &Region) -> &[Run] {
    match region.run_count {
        0 => &[],
        // SAFETY: the caller's obligation, as for `visit_region`.
        count => unsafe { std::slice::from_raw_parts(region.runs, count) },
    }
}

/// Tells apart modules that were loaded at the same address.
pub type ModuleId = u64;

#[derive(Debug, Default)]
pub struct Variables {
    listed: Vec<(ModuleId, Region)>,
    /// Worked out at the first visit after a change.
    merged: Option<Merged>,
}

#[derive(Debug, Default)]
struct Merged {
    /// Each with its end.
    disjoint: Vec<(Region, usize)>,
    /// The references of regions that overlap.
    words: Vec<*mut usize>,
}

impl Variables {
    pub const fn new() -> Self {
        Self { listed: Vec::new(), merged: None }
    }

    pub fn add(&mut self, module: ModuleId, regions: &[Region]) {
        // A weak variable that nothing defines is at null.
        let defined = regions.iter().filter(|region| !region.start.is_null());
        self.listed.extend(defined.map(|&region| (module, region)));
        self.merged = None;
    }

    pub fn retain(&mut self, is_loaded: impl Fn(ModuleId) -> bool) {
        self.listed.retain(|&(module, _)| is_loaded(module));
        self.merged = None;
    }

    /// # Safety
    /// Every module that was added and retained is still loaded.
    pub unsafe fn visit(
        &mut self,
        is_read: &dyn Fn(Range<usize>) -> bool,
        mut visit: impl FnMut(*mut usize),
    ) {
        // SAFETY: a loaded module's runs can be read.
        unsafe {
            let merged = self.merged.get_or_insert_with(|| merge(&self.listed));
            let unread = merged.disjoint.iter().filter(|(region, end)| !is_read(region.start.addr()..*end));
            unread.for_each(|(region, _)| visit_region(region, &mut visit));
            merged.words.iter().copied().for_each(visit);
        }
    }
}

/// # Safety
/// The regions' runs can be read.
unsafe fn merge(listed: &[(ModuleId, Region)]) -> Merged {
    // SAFETY: the caller's obligation.
    let runs = |region| unsafe { runs(region) };
    let end = |region| {
        let element = runs(region).iter().map(|run| run.end() as usize).max().unwrap_or(0);
        region.start.wrapping_add(region.count.saturating_sub(1) * region.stride + element)
    };
    // A heap sort is a tenth of the code of `sort_unstable`, which every program would carry.
    let starts: BinaryHeap<_> =
        listed.iter().enumerate().map(|(index, (_, region))| (region.start, index)).collect();
    let mut regions: Vec<&Region> =
        starts.into_sorted_vec().into_iter().map(|(_, index)| &listed[index].1).collect();
    regions.dedup_by_key(|region| (region.start, region.count, region.stride, runs(region)));

    let mut merged = Merged::default();
    let mut covered = std::ptr::null_mut();
    for (index, &region) in regions.iter().enumerate() {
        if region.start < covered || regions.get(index + 1).is_some_and(|next| next.start < end(region)) {
            // SAFETY: the caller's obligation.
            unsafe { visit_region(region, |word| merged.words.push(word)) };
        } else {
            merged.disjoint.push((*region, end(region).addr()));
        }
        covered = covered.max(end(region));
    }
    merged.words = BinaryHeap::from(merged.words).into_sorted_vec();
    merged.words.dedup();
    merged
}

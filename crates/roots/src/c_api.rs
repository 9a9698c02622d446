//! The functions of `rootward_roots.h`, and those that compiled modules call. There is one registry
//! for the process, and one walker for each thread that walks.

use std::cell::RefCell;
use std::ffi::{c_uint, c_void};
use std::fmt::Display;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{
    Anchor, DeoptValue, Heap, Module, Region, Registry, RootKind, Tags, ThreadLocals, WalkError, Walker, flag,
};

type Visitor = unsafe extern "C" fn(slot: *mut usize, flags: c_uint, data: *mut c_void);

const PINNING: c_uint = 1;
const INTERIOR: c_uint = 2;
const BEFORE_WRITES: c_uint = 4;
const AFTER_WRITES: c_uint = 8;
const ON_READS: c_uint = 16;

/// Apart from the registry, so that a visitor can ask while that is locked.
static TAGS: OnceLock<Tags> = OnceLock::new();

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| Mutex::new(Registry::new(Heap::External)));
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn stop(reason: impl Display) -> ! {
    eprintln!("rootward: {reason}");
    std::process::abort()
}

/// Runs a walk, and stops the program if it fails.
fn with_walker<T>(mut walk: impl FnMut(&mut Walker) -> Result<T, WalkError>) -> T {
    thread_local!(static WALKER: RefCell<Walker> = const { RefCell::new(Walker::new()) });
    // The thread's walker is gone in exit handlers, and busy if a visitor walks another stack.
    let usual = WALKER.try_with(|walker| walker.try_borrow_mut().map(|mut walker| walk(&mut walker)).ok());
    usual.ok().flatten().unwrap_or_else(|| walk(&mut Walker::new())).unwrap_or_else(|error| stop(error))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_roots_visit_stack(
    from: Option<&Anchor>,
    end: usize,
    visit: Visitor,
    data: *mut c_void,
) {
    let from = from.copied().unwrap_or(Anchor::here());
    // SAFETY: the header asks for a live anchor, and for a visitor that takes these arguments.
    let walk = |walker: &mut Walker| unsafe {
        walker.walk(from, (end != 0).then_some(end), |slot, kind| {
            visit(slot, if kind == RootKind::Pinning { PINNING } else { 0 }, data)
        })
    };
    with_walker(walk);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_roots_read_deopt(
    from: &mut Anchor,
    values: *mut DeoptValue,
    capacity: usize,
) -> isize {
    let mut next = *from;
    // SAFETY: the header asks for a live anchor.
    let Some(state) = with_walker(|walker| unsafe { walker.next_deopt_state(&mut next) }) else { return -1 };
    if state.len() <= capacity {
        // SAFETY: the header asks for room for `capacity` values.
        state.iter().enumerate().for_each(|(index, &value)| unsafe { values.add(index).write(value) });
        *from = next;
    }
    state.len() as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_roots_visit_globals(visit: Visitor, data: *mut c_void) {
    // SAFETY: the header asks for a visitor that takes these arguments.
    registry().visit_globals(|slot| unsafe { visit(slot, 0, data) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_roots_visit_thread_locals(visit: Visitor, data: *mut c_void) {
    let (registry, mut roots) = (registry(), ThreadLocals::new());
    roots.update(&registry);
    // SAFETY: it is the same registry, and the visitor is as above.
    unsafe { roots.visit(&registry, |slot| visit(slot, 0, data)) };
}

#[unsafe(no_mangle)]
extern "C" fn rootward_roots_flags() -> c_uint {
    let flags = registry().flags();
    let translate = |theirs, ours| if flags & theirs != 0 { ours } else { 0 };
    translate(flag::PINNING_FRAMES, PINNING)
        | translate(flag::INTERIOR_POINTERS, INTERIOR)
        | translate(flag::BARRIER_BEFORE_WRITES, BEFORE_WRITES)
        | translate(flag::BARRIER_AFTER_WRITES, AFTER_WRITES)
        | translate(flag::BARRIER_ON_READS, ON_READS)
}

#[unsafe(no_mangle)]
extern "C" fn rootward_roots_address(word: u64) -> u64 {
    TAGS.get().map_or(word, |tags| tags.address(word).unwrap_or(0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_abi_register(module: *const Module) {
    let mut registry = registry();
    // SAFETY: compiled code passes its own description.
    unsafe { registry.register(module) }.unwrap_or_else(|mismatch| stop(mismatch));
    let (tags, first) = (*registry.tags(), *TAGS.get_or_init(|| *registry.tags()));
    if tags != first {
        stop(crate::Mismatch::Tags(tags, first));
    }
}

#[unsafe(no_mangle)]
extern "C" fn rootward_abi_unregister(module: *const Module) {
    registry().unregister(module);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_abi_add_region(region: &Region) {
    // SAFETY: compiled code passes a fresh coroutine frame, and constant runs.
    unsafe { registry().add_region(*region) }
}

#[unsafe(no_mangle)]
extern "C" fn rootward_abi_remove_region(start: *mut usize) {
    registry().remove_region(start);
}

//! Explores the interleavings of the handshake that stops the world. The heap is one cell, and `loom`
//! reports any access of a collector to it that is not ordered with those of running threads.

#[allow(dead_code, reason = "attachment happens under the heap's lock, which is not modelled")]
#[path = "../src/tracing/threads/handshake.rs"]
mod handshake;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use handshake::{Handshake, State};
use loom::cell::UnsafeCell;

/// What the handshake is built from, in `loom`'s terms.
mod sync {
    use std::sync::atomic::Ordering::{self, SeqCst};

    use loom::sync::atomic::{self, fence};
    pub use loom::sync::{Condvar, Mutex, MutexGuard};

    /// `loom` treats `SeqCst` accesses as acquire and release, so the total order is restored by a fence
    /// between such a store and such a load. A weaker ordering on either side gets none.
    macro_rules! atomics {
        ($($name:ident($ty:ty)),*) => {$(
            #[derive(Default)]
            pub struct $name(atomic::$name);

            #[allow(dead_code, reason = "the handshake does not use every operation of every type")]
            impl $name {
                pub fn load(&self, order: Ordering) -> $ty {
                    if order == SeqCst && HAS_STORED.with(|stored| stored.replace(false)) {
                        fence(SeqCst);
                    }
                    self.0.load(order)
                }

                pub fn store(&self, value: $ty, order: Ordering) {
                    // A swap keeps one order of stores to the variable, which `loom` otherwise does not.
                    self.swap(value, order);
                }

                pub fn swap(&self, value: $ty, order: Ordering) -> $ty {
                    HAS_STORED.with(|stored| stored.set(stored.get() || order == SeqCst));
                    self.0.swap(value, order)
                }
            }
        )*};
    }
    atomics!(AtomicBool(bool), AtomicU8(u8), AtomicUsize(usize));

    loom::thread_local!(static HAS_STORED: std::cell::Cell<bool> = std::cell::Cell::new(false));

    /// The wait times out at once.
    pub fn wait_briefly<'a, T>(
        _: &Condvar,
        mutex: &'a Mutex<T>,
        guard: MutexGuard<'a, T>,
    ) -> MutexGuard<'a, T> {
        drop(guard);
        loom::thread::yield_now();
        mutex.lock().unwrap()
    }
}

struct World {
    handshake: Handshake,
    threads: [State; 2],
    /// The number of collections. Running threads read it, and a collector writes it.
    heap: UnsafeCell<usize>,
}

// SAFETY: that the handshake guards `heap` is what `loom` checks.
unsafe impl Sync for World {}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Collect,
    CallForeignCode,
    /// Loops with a poll until there has been a collection.
    Spin,
}

impl World {
    fn read_heap(&self) -> usize {
        // SAFETY: `loom` reports a race before the access.
        self.heap.with(|heap| unsafe { *heap })
    }

    fn resume(&self, me: &State) {
        if self.handshake.resume(me) {
            self.handshake.wait_for_restart(me);
        }
        self.read_heap();
    }

    fn suspend(&self, me: &State) {
        self.read_heap();
        if self.handshake.suspend(me) {
            self.handshake.wake_collector();
        }
    }

    fn run(&self, index: usize, action: Action) {
        let (me, other) = (&self.threads[index], &self.threads[1 - index]);
        self.resume(me);
        match action {
            Action::Collect => {
                while self.handshake.stop(|| other.request_stop().then_some(())).is_none() {
                    self.handshake.wait_for_restart(me);
                }
                // SAFETY: as in `read_heap`.
                self.heap.with_mut(|heap| unsafe { *heap += 1 });
                self.handshake.restart(self.handshake.gate());
            }
            Action::CallForeignCode => {
                self.suspend(me);
                self.resume(me);
            }
            Action::Spin => {
                while self.read_heap() == 0 {
                    if me.may_run.load(Relaxed) == 0 {
                        self.handshake.wait_for_restart(me);
                    }
                    loom::thread::yield_now();
                }
            }
        }
        self.suspend(me);
    }
}

fn explore_a_collector_and(action: Action) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let (stopping, gate, progress, restarted) = Default::default();
        let handshake = Handshake { stopping, gate, progress, restarted };
        let world = Arc::new(World { handshake, threads: Default::default(), heap: UnsafeCell::new(0) });
        let shared = world.clone();
        let other = loom::thread::spawn(move || shared.run(1, action));
        world.run(0, Action::Collect);
        other.join().unwrap();
        assert_eq!(world.read_heap(), 1 + usize::from(action == Action::Collect));
    });
}

#[test]
fn a_thread_that_returns_from_foreign_code_waits_for_the_collection() {
    explore_a_collector_and(Action::CallForeignCode);
}

#[test]
fn a_loop_stops_at_its_poll() {
    explore_a_collector_and(Action::Spin);
}

#[test]
fn two_collectors_take_turns() {
    explore_a_collector_and(Action::Collect);
}

//! The program's threads. Each is running, or is stopped with an anchor from which its stack can be walked.
//! A collection waits until none is running.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, MutexGuard};

use mmtk::util::{Address, OpaquePointer, VMMutatorThread, VMThread};
use mmtk::{Mutator, memory_manager};

use super::Rootward;
use crate::roots::{Anchor, Roots, rootward_roots_capture};

/// The thread-local variable `mmtk_thread`. It starts as zeros, which sends a new thread down the slow paths.
#[repr(C)]
pub struct Shared {
    pub cursor: AtomicUsize,
    pub limit: AtomicUsize,
    may_run: AtomicUsize,
}

// Stable Rust can export no thread-local variable.
std::arch::global_asm!(
    ".section .tbss.mmtk_thread,\"awT\",@nobits",
    ".globl mmtk_thread",
    ".p2align 3",
    "mmtk_thread: .zero {size}",
    ".text",
    ".globl mmtk_own_thread",
    "mmtk_own_thread:",
    "mov rax, fs:0",
    "add rax, [rip + mmtk_thread@GOTTPOFF]",
    "ret",
    size = const size_of::<Shared>(),
);

unsafe extern "C" {
    safe fn mmtk_own_thread() -> &'static Shared;
}

/// While the thread is stopped, the collector may use all of this.
pub struct Thread {
    pub shared: &'static Shared,
    pub mutator: Option<Box<Mutator<Rootward>>>,
    is_running: bool,
    /// All zeros if no managed frame is on its stack.
    anchor: Anchor,
    thread_locals: Vec<usize>,
}

struct World {
    threads: Vec<usize>,
    running: usize,
    /// How many want all others to stay stopped: the collector, and at most one thread.
    stoppers: usize,
    collections: u64,
}

static WORLD: Mutex<World> =
    Mutex::new(World { threads: Vec::new(), running: 0, stoppers: 0, collections: 0 });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static CURRENT: Cell<*mut Thread> = const { Cell::new(std::ptr::null_mut()) };
    static IS_STOPPER: Cell<bool> = const { Cell::new(false) };
}

type Guard = MutexGuard<'static, World>;

fn lock() -> Guard {
    WORLD.lock().expect("a panic aborts")
}

fn wait(world: Guard, until: impl Fn(&World) -> bool) -> Guard {
    CHANGED.wait_while(world, |world| !until(world)).expect("a panic aborts")
}

impl World {
    fn threads(&self) -> impl Iterator<Item = &'static mut Thread> {
        // SAFETY: a thread leaves the list before it is freed.
        self.threads.iter().map(|&thread| unsafe { &mut *(thread as *mut Thread) })
    }

    fn request_stop(&mut self) {
        self.stoppers += 1;
        self.threads().for_each(|thread| thread.shared.may_run.store(0, Relaxed));
    }
}

impl Thread {
    /// The calling thread, which is running afterwards if it is new.
    pub fn current() -> &'static mut Self {
        // SAFETY: it is freed only as the thread exits.
        unsafe { CURRENT.get().as_mut() }.unwrap_or_else(Self::attach)
    }

    #[cold]
    fn attach() -> &'static mut Self {
        let (mmtk, thread_locals) = (Rootward::mmtk(), Roots::of_own_thread_locals().movable);
        let shared = mmtk_own_thread();
        let thread = Self { shared, mutator: None, is_running: false, anchor: [0; 4], thread_locals };
        let thread = Box::leak(Box::new(thread));
        let mut world = wait(lock(), |world| world.stoppers == 0);
        thread.mutator = Some(memory_manager::bind_mutator(mmtk, thread.handle()));
        world.threads.push(&raw mut *thread as usize);
        thread.run(world);
        CURRENT.set(thread);
        // SAFETY: the key has `detach` as its destructor.
        unsafe { libc::pthread_setspecific(exit_key(), (&raw const *thread).cast()) };
        thread
    }

    pub fn handle(&self) -> VMMutatorThread {
        VMMutatorThread(VMThread(OpaquePointer::from_address(Address::from_ref(self))))
    }

    pub fn of(VMMutatorThread(VMThread(handle)): VMMutatorThread) -> &'static mut Self {
        // SAFETY: MMTk has only the handles of threads that are attached.
        unsafe { handle.to_address().as_mut_ref() }
    }

    pub fn mutator(&mut self) -> &mut Mutator<Rootward> {
        self.mutator.as_mut().expect("it is bound as the thread attaches")
    }

    /// The thread is stopped, or is the caller and has just set its anchor.
    pub fn roots(&self) -> Roots {
        // SAFETY: the anchor's frame lasts until the thread runs again.
        let mut roots =
            if self.anchor == [0; 4] { Roots::default() } else { unsafe { Roots::of_stack(&self.anchor) } };
        roots.movable.extend(&self.thread_locals);
        roots
    }

    fn stop(&mut self, world: &mut World, anchor: Anchor) {
        self.anchor = anchor;
        self.shared.may_run.store(0, Relaxed);
        world.running -= usize::from(std::mem::replace(&mut self.is_running, false));
        if world.stoppers > 0 {
            CHANGED.notify_all();
        }
    }

    fn run(&mut self, world: Guard) {
        let own = usize::from(IS_STOPPER.get());
        let mut world = wait(world, |world| world.stoppers == own);
        world.running += usize::from(!std::mem::replace(&mut self.is_running, true));
        self.shared.may_run.store(1, Relaxed);
    }

    /// Stops here while any collection is under way, and first until one has ended if `awaits_collection`.
    #[inline(never)]
    pub fn park(&mut self, awaits_collection: bool) {
        let mut anchor = [0; 4];
        rootward_roots_capture(&mut anchor);
        // A library that was loaded since may have brought more.
        let thread_locals = Roots::of_own_thread_locals().movable;
        let mut world = lock();
        let wanted = world.collections + u64::from(awaits_collection);
        self.thread_locals = thread_locals;
        self.stop(&mut world, anchor);
        self.run(wait(world, |world| world.collections >= wanted));
        // This frame must outlast the wait, so the call above may not be a jump.
        std::hint::black_box(&anchor);
    }

    /// Runs `work` while all other threads are stopped.
    #[inline(never)]
    pub fn alone(&mut self, work: impl FnOnce()) {
        let mut world = lock();
        while world.stoppers > 0 {
            drop(world);
            self.park(false);
            world = lock();
        }
        world.request_stop();
        IS_STOPPER.set(true);
        drop(wait(world, |world| world.running == 1));
        rootward_roots_capture(&mut self.anchor);
        work();
        IS_STOPPER.set(false);
        lock().stoppers -= 1;
        CHANGED.notify_all();
    }
}

fn exit_key() -> libc::pthread_key_t {
    extern "C" fn detach(_: *mut libc::c_void) {
        let thread = Thread::current();
        // A running thread keeps collections from starting while its barrier is flushed.
        rootward_abi_resume();
        memory_manager::destroy_mutator(thread.mutator());
        let mut world = lock();
        thread.stop(&mut world, [0; 4]);
        thread.shared.limit.store(0, Relaxed);
        world.threads.retain(|&other| other != CURRENT.get() as usize);
        // SAFETY: `attach` has leaked it, and nothing refers to it now.
        drop(unsafe { Box::from_raw(CURRENT.replace(std::ptr::null_mut())) });
    }
    static KEY: std::sync::OnceLock<libc::pthread_key_t> = std::sync::OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the pointer is to a local.
        unsafe { libc::pthread_key_create(&mut key, Some(detach)) };
        key
    })
}

pub fn all() -> Vec<&'static mut Thread> {
    lock().threads().collect()
}

pub fn stop_all() {
    let mut world = lock();
    world.request_stop();
    drop(wait(world, |world| world.running == 0));
}

pub fn resume_all() {
    let mut world = lock();
    (world.stoppers, world.collections) = (world.stoppers - 1, world.collections + 1);
    CHANGED.notify_all();
}

#[unsafe(no_mangle)]
extern "C" fn rootward_abi_wait() {
    Thread::current().park(false);
}

/// The saved state is whether the thread was running, and the anchor that it had otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn rootward_abi_enter(state: &mut [Anchor; 2]) -> bool {
    let is_new = CURRENT.get().is_null();
    let thread = Thread::current();
    let was_running = thread.is_running && !is_new;
    *state = [[was_running.into(); 4], thread.anchor];
    rootward_abi_resume();
    !was_running
}

#[unsafe(no_mangle)]
pub extern "C" fn rootward_abi_leave([was_running, anchor]: &[Anchor; 2]) {
    if was_running[0] == 0 {
        suspend(anchor);
    }
}

/// Writes its caller's anchor to the spare words.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn rootward_abi_suspend(spare: &mut Anchor) {
    std::arch::naked_asm!(
        "mov rax, [rsp]",
        "mov [rdi], rax",
        "lea rax, [rsp + 8]",
        "mov [rdi + 8], rax",
        "mov [rdi + 16], rbp",
        "mov [rdi + 24], rbx",
        "jmp {}",
        sym suspend,
    )
}

pub extern "C" fn suspend(anchor: &Anchor) {
    Thread::current().stop(&mut lock(), *anchor);
}

#[unsafe(no_mangle)]
pub extern "C" fn rootward_abi_resume() {
    let thread = Thread::current();
    if thread.is_running { thread.park(false) } else { thread.run(lock()) }
}

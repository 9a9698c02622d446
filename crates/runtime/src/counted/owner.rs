//! The one thread that may use the heap. It is the first to do so, until it exits or every module is
//! unloaded. Checking takes a register read and a comparison.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A thread pointer, or one of the two values below.
static OWNER: AtomicUsize = AtomicUsize::new(UNUSED);
const UNUSED: usize = 0;
const RESIGNED: usize = 1;

/// The thread pointer, which no two living threads share.
#[inline(always)]
fn this_thread() -> usize {
    let pointer;
    // SAFETY: both ABIs keep the thread pointer here.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, preserves_flags, readonly, pure));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, preserves_flags, nomem, pure));
    }
    pointer
}

#[inline(always)]
pub fn is_this_thread() -> bool {
    OWNER.load(Relaxed) == this_thread()
}

/// Takes the heap, which is not this thread's yet, or stops the program.
#[cold]
pub fn claim() {
    if OWNER.swap(this_thread(), Acquire) > RESIGNED {
        fatal!("a second thread used the counted heap, which serves only one; use --gc=tracing --threads");
    }
}

/// Has `at_exit` called if this thread exits before the process does.
pub fn on_thread_exit(at_exit: unsafe extern "C" fn(*mut std::ffi::c_void)) {
    static KEY: std::sync::OnceLock<libc::pthread_key_t> = std::sync::OnceLock::new();
    // SAFETY: the key is created before it is used. Any value but null has its destructor called.
    unsafe {
        let key = KEY.get_or_init(|| {
            let mut key = 0;
            libc::pthread_key_create(&mut key, Some(at_exit));
            key
        });
        libc::pthread_setspecific(*key, std::ptr::dangling());
    }
}

/// Lets another thread take the heap.
pub fn resign() {
    OWNER.store(RESIGNED, Release);
}

/// Whether the heap may hold objects, but belongs to no thread.
pub fn has_resigned() -> bool {
    OWNER.load(Relaxed) == RESIGNED
}

pub fn is_another_thread() -> bool {
    OWNER.load(Relaxed) > RESIGNED && !is_this_thread()
}

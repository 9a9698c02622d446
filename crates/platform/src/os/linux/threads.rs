//! The ends of threads, and `fork`.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::os::process::keeping_errno;
use crate::os::{images, loader};

/// `PTHREAD_KEYS_MAX`.
const MAX_KEYS: libc::pthread_key_t = if cfg!(target_env = "musl") { 128 } else { 1024 };

/// A function that runs as a thread exits, among the destructors of the program's own pthread keys.
///
/// The C library calls destructors in the order in which their keys were made. It repeats that, for at
/// most four rounds, while any destructor sets a key again.
pub struct ExitHook(libc::pthread_key_t);

impl ExitHook {
    /// Fails if the process has run out of keys.
    pub fn new(hook: extern "C" fn(usize)) -> Option<Self> {
        let mut key = 0;
        // SAFETY: a pointer and a word are passed alike.
        unsafe {
            let hook = std::mem::transmute::<extern "C" fn(usize), unsafe extern "C" fn(*mut c_void)>(hook);
            (libc::pthread_key_create(&mut key, Some(hook)) == 0).then_some(Self(key))
        }
    }

    /// Has the hook called once with `argument` when the calling thread exits, or with zero cancels that.
    /// Returns whether there was memory for it. The hook's code must stay loaded: see [`stay_loaded`].
    #[must_use]
    pub fn arm(&self, argument: usize) -> bool {
        // SAFETY: the key is valid.
        unsafe { libc::pthread_setspecific(self.0, argument as *const c_void) == 0 }
    }

    /// Cancels the hook in all threads, as its code is being unloaded.
    pub fn delete(&self) {
        // SAFETY: the key is valid.
        unsafe { libc::pthread_key_delete(self.0) };
    }

    /// Whether the calling thread, which is exiting, may still call a destructor of another key.
    pub fn others_may_follow(&self) -> bool {
        // SAFETY: the C library gives null for a key that does not exist.
        (0..MAX_KEYS).any(|key| key != self.0 && !unsafe { libc::pthread_getspecific(key) }.is_null())
    }
}

/// Whether the calling thread may use a thread-local variable that has a destructor. The first use registers
/// the destructor for good, so it must not come while its code may be about to be unloaded.
#[inline]
pub fn may_have_destructors() -> bool {
    thread_local!(static HAS_ANY: Cell<bool> = const { Cell::new(false) });
    HAS_ANY.set(HAS_ANY.get() || !loader::is_unloading());
    HAS_ANY.get()
}

/// Keeps this code loaded until the calling thread has exited, unless it is too late for that.
pub fn stay_loaded() {
    // `dlclose` leaves a library loaded while a thread has a thread-local destructor in it. Registering
    // one takes the loader's lock, so an executable goes without.
    thread_local!(static DESTRUCTOR: Vec<u8> = const { Vec::new() });
    if !may_have_destructors() {
        MAY_OUTLAST_CODE.store(true, Relaxed);
    } else if images::is_in_library() {
        _ = DESTRUCTOR.try_with(|_| ());
    }
}

static MAY_OUTLAST_CODE: AtomicBool = AtomicBool::new(false);

/// Whether any thread has called [`stay_loaded`] too late.
pub fn may_outlast_code() -> bool {
    MAY_OUTLAST_CODE.load(Relaxed)
}

/// The kernel's name for a thread, which can be asked about after the thread's memory is gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(libc::c_long);

impl ThreadId {
    /// The calling thread's.
    pub fn current() -> Self {
        // SAFETY: this call has no arguments, and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) })
    }

    /// What a debugger or a profiler shows for it.
    pub fn number(self) -> u64 {
        self.0 as u64
    }

    /// Whether the thread is certainly gone.
    pub fn has_ended(self) -> bool {
        // SAFETY: signal 0 is not delivered.
        keeping_errno(|| unsafe {
            libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0, 0) != 0
                && *libc::__errno_location() == libc::ESRCH
        })
    }
}

/// A thread of the runtime's own. It takes no signal, and does not call `malloc` to start or to end.
pub struct Worker(libc::pthread_t);

// SAFETY: any thread may join it. On musl the handle is a pointer.
unsafe impl Send for Worker {}

impl Worker {
    /// Fails if the system allows no more threads.
    pub fn start(work: fn()) -> Option<Self> {
        extern "C" fn run(work: *mut c_void) -> *mut c_void {
            // SAFETY: this is the function below, and the name is short enough.
            unsafe {
                libc::prctl(libc::PR_SET_NAME, c"rootward-gc".as_ptr());
                std::mem::transmute::<*mut c_void, fn()>(work)();
            }
            std::ptr::null_mut()
        }
        // SAFETY: each set and attribute is initialized before it is read. A thread inherits its creator's mask.
        unsafe {
            let (mut thread, mut attributes, mut all, mut before) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, 2 << 20);
            let error = libc::pthread_create(&mut thread, &attributes, run, work as *mut c_void);
            libc::pthread_attr_destroy(&mut attributes);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            (error == 0).then_some(Self(thread))
        }
    }

    /// Waits for its end.
    pub fn join(self) {
        // SAFETY: the thread is joinable, and this happens once.
        unsafe { libc::pthread_join(self.0, std::ptr::null_mut()) };
    }
}

/// Whether the calling thread is the one that started the process.
pub fn is_main_thread() -> bool {
    ThreadId::current().0 == std::process::id().into()
}

/// Has the forking thread call `before`, and then `in_parent` or `in_child`. Returns whether there was
/// memory to register them.
#[must_use]
pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) -> bool {
    // SAFETY: the C library forgets the handlers when it unloads their code.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) == 0 }
}

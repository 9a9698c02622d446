//! Holding back signals, so that no handler runs during a pause.

use std::mem::MaybeUninit;

/// If a thread faults while the fault's signal is held back, the kernel ends the process.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// With no handler, these stay free to end a program, even one that is stuck in a pause.
const ENDINGS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

fn has_handler(signal: libc::c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, and all zeros is the default one.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init_ref().sa_sigaction != libc::SIG_DFL
    }
}

/// Holds back the calling thread's signals until it is dropped.
pub struct HeldSignals {
    before: MaybeUninit<libc::sigset_t>,
}

/// Holds back all signals but those of faults and those that would end the program.
pub fn hold() -> HeldSignals {
    let (mut held, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both sets are ours, and the first is filled before it is read.
    unsafe {
        libc::sigfillset(held.as_mut_ptr());
        FAULTS.iter().for_each(|&fault| _ = libc::sigdelset(held.as_mut_ptr(), fault));
        for ending in ENDINGS.into_iter().filter(|&ending| !has_handler(ending)) {
            libc::sigdelset(held.as_mut_ptr(), ending);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, held.as_ptr(), before.as_mut_ptr());
    }
    HeldSignals { before }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        // SAFETY: `hold` filled the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, self.before.as_ptr(), std::ptr::null_mut()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_that_would_end_the_program_is_not_held_back() {
        let _held = hold();
        let mut mask = MaybeUninit::uninit();
        // SAFETY: the first call only reads the mask, and fills the set.
        let is_held = unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), mask.as_mut_ptr());
            [libc::SIGUSR1, libc::SIGTERM].map(|signal| libc::sigismember(mask.as_ptr(), signal) == 1)
        };
        assert_eq!(is_held, [true, false]);
    }
}

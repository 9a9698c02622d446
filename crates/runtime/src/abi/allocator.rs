//! The call that the compiler adds to a program's own `malloc`, with `--threads`.

use std::sync::atomic::Ordering::Relaxed;

use crate::tracing::threads::Thread;

exports! {
    feature = "export-tracing", prefix = "rootward_abi_";

    // The allocator then runs just as it does when the runtime calls it.
    extern "C" fn ignore_safepoints(ignores: usize) -> usize {
        let flag = &Thread::current().is_in_runtime;
        let outer = flag.load(Relaxed);
        flag.store(ignores != 0, Relaxed);
        outer.into()
    }
}

//! How large a heap may grow, and what happens when it cannot. Both heaps share this.

use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::settings::settings;

/// The largest payload. Anything larger is taken for a negative or overflowed size.
pub const MAX_OBJECT_BYTES: usize = 1 << 40;

/// `rootward_oom_hook`.
pub type OomHook = unsafe extern "C-unwind" fn(bytes: usize, data: *mut c_void);

static CHOSEN: AtomicUsize = AtomicUsize::new(0);
static HOOK: Mutex<Option<(OomHook, usize)>> = Mutex::new(None);

/// The most bytes that the heap may hold.
pub fn max_heap() -> usize {
    static DEFAULT: LazyLock<usize> = LazyLock::new(|| settings().max_heap.unwrap_or_else(share_of_memory));
    match CHOSEN.load(Relaxed) {
        0 => *DEFAULT,
        bytes => bytes,
    }
}

/// Zero restores the default.
pub fn set_max_heap(bytes: usize) {
    CHOSEN.store(bytes, Relaxed);
}

pub fn set_oom_hook(hook: Option<OomHook>, data: *mut c_void) {
    *HOOK.lock().unwrap_or_else(PoisonError::into_inner) = hook.map(|hook| (hook, data as usize));
}

/// Calls the language's hook, if there is one. It may unwind or `longjmp`, so the heap must be in
/// order, and no caller may hold a lock or anything else that needs dropping.
#[cold]
pub fn call_oom_hook(bytes: usize) {
    let hook = *HOOK.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((hook, data)) = hook {
        // SAFETY: the program gave this function and its argument for this purpose.
        unsafe { hook(bytes, data as *mut c_void) }
    }
}

#[cold]
pub fn out_of_memory(bytes: usize) -> ! {
    give_up!(
        "out of memory: no room for {bytes} more bytes in a heap of at most {} KiB (see ROOTWARD_MAX_HEAP)",
        max_heap() >> 10
    )
}

/// The size in words of `head` bytes and `count` elements of `element` bytes, and at least 1.
/// An impossible size goes to the hook, and ends the program if that returns.
#[inline]
pub fn payload_words(head: usize, count: usize, element: usize) -> usize {
    #[cold]
    fn refuse(count: usize, element: usize) -> ! {
        call_oom_hook(usize::MAX);
        give_up!("cannot allocate {} x {element} bytes: the size is negative or too large", count as isize)
    }
    match count.checked_mul(element).and_then(|tail| tail.checked_add(head)) {
        Some(bytes @ ..=MAX_OBJECT_BYTES) => bytes.div_ceil(size_of::<usize>()).max(1),
        _ => refuse(count, element),
    }
}

/// Three quarters of the machine's or the cgroup's memory, which leaves room for stacks and `malloc`.
/// Those reserve more addresses than they use, so the share of a `ulimit -v` is smaller.
fn share_of_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let physical =
        unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let memory =
        cgroup_limit(Path::new("/sys/fs/cgroup"), &groups).map_or(physical, |limit| limit.min(physical));
    (memory / 4 * 3).min(address_space_limit() / 8 * 5)
}

/// The `ulimit -v` of the process.
pub fn address_space_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur as usize
}

/// The tightest memory limit of the listed groups and their ancestors, in either cgroup version.
fn cgroup_limit(mount: &Path, groups: &str) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (tree, file) = match controllers {
            "" => ("", "memory.max"),
            "memory" => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| std::fs::read_to_string(mount.join(tree).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_enclosing_cgroup_sets_the_limit() {
        let mount = std::env::temp_dir().join(format!("rootward-cgroup-{}", std::process::id()));
        for (file, text) in [
            ("a/memory.max", "1000\n"),
            ("a/b/memory.max", "max\n"),
            ("memory/c/memory.limit_in_bytes", "70\n"),
        ] {
            std::fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            std::fs::write(mount.join(file), text).unwrap();
        }
        assert_eq!(cgroup_limit(&mount, "0::/a/b\n"), Some(1000));
        assert_eq!(cgroup_limit(&mount, "3:cpu:/a\n4:memory:/c\n"), Some(70));
        assert_eq!(cgroup_limit(&mount, "0::/\n"), None);
        std::fs::remove_dir_all(mount).unwrap();
    }
}

//! How much memory, and how many cores, the process may use.

use std::path::Path;

/// The bytes of the machine's memory, or of the cgroup's if that is less.
pub fn memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, page) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let physical = usize::try_from(pages * page).unwrap_or(usize::MAX);
    own_cgroup_limit("memory", memory_of).map_or(physical, |limit| limit.min(physical))
}

/// The bytes that may be mapped, touched or not: the lower of `ulimit -v` and `ulimit -d`.
pub fn address_space() -> usize {
    let limit = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur as usize
    };
    limit(libc::RLIMIT_AS).min(limit(libc::RLIMIT_DATA))
}

/// How many cores the process's affinity and its cgroup allow. The standard library's answer would add 10 KB to
/// every program.
pub fn cores() -> usize {
    // SAFETY: the set is plain bits, and the call is told its size.
    let allowed = unsafe {
        let mut set = std::mem::zeroed();
        match libc::sched_getaffinity(0, size_of_val(&set), &mut set) {
            0 => libc::CPU_COUNT(&set).into(),
            _ => libc::sysconf(libc::_SC_NPROCESSORS_ONLN),
        }
    };
    own_cgroup_limit("cpu", cores_of).unwrap_or(usize::MAX).min(allowed.max(1) as usize).max(1)
}

/// Reads the limit of one group from its folder, in either cgroup version.
type Limit = fn(&Path) -> Option<usize>;

#[inline(never)]
fn number(group: &Path, file: &str, index: usize) -> Option<usize> {
    std::fs::read_to_string(group.join(file)).ok()?.split_ascii_whitespace().nth(index)?.parse().ok()
}

fn memory_of(group: &Path) -> Option<usize> {
    number(group, "memory.max", 0).or_else(|| number(group, "memory.limit_in_bytes", 0))
}

fn cores_of(group: &Path) -> Option<usize> {
    match number(group, "cpu.max", 0) {
        Some(quota) => quota.checked_div(number(group, "cpu.max", 1)?),
        None => number(group, "cpu.cfs_quota_us", 0)?.checked_div(number(group, "cpu.cfs_period_us", 0)?),
    }
}

#[inline(never)]
fn own_cgroup_limit(controller: &str, limit: Limit) -> Option<usize> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    cgroup_limit(Path::new("/sys/fs/cgroup"), &groups, controller, limit)
}

/// The tightest limit of the listed groups and their ancestors.
fn cgroup_limit(mount: &Path, groups: &str, controller: &str, limit: Limit) -> Option<usize> {
    let tightest = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let tree = match controllers {
            "" => "",
            _ => controllers.split(',').find(|&name| name == controller)?,
        };
        Path::new(group.strip_prefix('/')?)
            .ancestors()
            .filter_map(|group| limit(&mount.join(tree).join(group)))
            .min()
    };
    groups.lines().filter_map(tightest).min()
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
            ("a/cpu.max", "250000 100000\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/c/cpu.cfs_quota_us", "300\n"),
            ("cpu/c/cpu.cfs_period_us", "100\n"),
        ] {
            std::fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            std::fs::write(mount.join(file), text).unwrap();
        }
        assert_eq!(cgroup_limit(&mount, "0::/a/b\n", "memory", memory_of), Some(1000));
        assert_eq!(cgroup_limit(&mount, "3:cpu:/a\n4:memory:/c\n", "memory", memory_of), Some(70));
        assert_eq!(cgroup_limit(&mount, "0::/\n", "memory", memory_of), None);
        assert_eq!(cgroup_limit(&mount, "0::/a/b\n", "cpu", cores_of), Some(2));
        assert_eq!(cgroup_limit(&mount, "3:cpu,cpuacct:/c\n", "cpu", cores_of), Some(3));
        assert_eq!(cgroup_limit(&mount, "3:cpu:/\n2:cpuset:/c\n", "cpu", cores_of), None);
        assert_eq!(cores(), std::thread::available_parallelism().unwrap().get());
        std::fs::remove_dir_all(mount).unwrap();
    }
}

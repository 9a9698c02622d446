//! How much memory the process may use.

use std::path::Path;

/// The bytes of the machine's memory, or of the cgroup's if that is less.
pub fn memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, page) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let physical = usize::try_from(pages * page).unwrap_or(usize::MAX);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(Path::new("/sys/fs/cgroup"), &groups).map_or(physical, |limit| limit.min(physical))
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

/// The tightest memory limit of the listed groups and their ancestors, in either cgroup version.
fn cgroup_limit(mount: &Path, groups: &str) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (tree, file) = match controllers {
            "" => ("", "memory.max"),
            "memory" => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| std::fs::read_to_string(mount.join(tree).join(group).join(file)).ok();
        Path::new(group.strip_prefix('/')?)
            .ancestors()
            .filter_map(|group| read(group)?.trim().parse().ok())
            .min()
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

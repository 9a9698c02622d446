//! How much memory the process may use.

/// `MEMORYSTATUSEX`.
#[derive(Default)]
#[repr(C)]
struct Status {
    length: u32,
    load: u32,
    physical: u64,
    free_physical: u64,
    commit_limit: u64,
    others: [u64; 4],
}

fn status() -> Status {
    unsafe extern "system" {
        safe fn GlobalMemoryStatusEx(status: &mut Status) -> i32;
    }
    let mut status = Status { length: size_of::<Status>() as u32, ..Status::default() };
    GlobalMemoryStatusEx(&mut status);
    status
}

pub fn memory() -> usize {
    status().physical as usize
}

/// Windows does not overcommit, so even untouched memory counts against this.
pub fn address_space() -> usize {
    status().commit_limit as usize
}

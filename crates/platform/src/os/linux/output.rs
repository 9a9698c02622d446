//! Files that the runtime writes beside the program. A failure is an error, and never a signal or a wait.

use std::ffi::{CStr, OsStr};
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The path that C means by a string.
pub fn path_of(name: &CStr) -> PathBuf {
    OsStr::from_bytes(name.to_bytes()).into()
}

/// Opens a file for writing. A named pipe that nobody reads is an error.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let descriptor = file.as_raw_fd();
    // SAFETY: the descriptor is open.
    unsafe {
        libc::fcntl(descriptor, libc::F_SETFL, libc::fcntl(descriptor, libc::F_GETFL) & !libc::O_NONBLOCK)
    };
    Ok(file)
}

/// Writes all the bytes. A broken pipe and `ulimit -f` raise signals too, which this takes back.
pub fn write(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    // SAFETY: each set is filled before it is read, and the thread's mask ends up as it was.
    unsafe {
        let (mut signals, mut before) = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGPIPE);
        libc::sigaddset(&mut signals, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, &mut before);
        let written = file.write_all(bytes);
        if written
            .as_ref()
            .is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EPIPE | libc::EFBIG)))
        {
            libc::sigtimedwait(&signals, std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        written
    }
}

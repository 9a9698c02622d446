//! Writes files so that each is whole or absent: a new file is made under another name, and then takes
//! the place of the old one. Devices, pipes and open descriptors such as `/dev/stdout` are written directly.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Error, Result};

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// Writes the whole file, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes).map_err(|cause| Error::cannot_write(path, cause))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let Some(target) = regular_file(path) else { return overwrite(path, bytes) };
    // Renaming would get around the old file's protection, so see first that it may be written.
    let old = match File::options().write(true).open(&target) {
        Ok(file) => Some(file.metadata()?.permissions()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let created = temporary().make_in(folder_of(&target), |path| File::create_new(path));
    let mut new = match created {
        Err(error) if old.is_some() && is_fixed_in_place(&error) => return overwrite(path, bytes),
        created => created?,
    };
    write_to(new.as_file_mut(), bytes)?;
    if let Some(permissions) = old {
        // Some file systems have no permissions.
        let _ = new.as_file().set_permissions(permissions);
    }
    match new.persist(target) {
        Err(failure) if is_fixed_in_place(&failure.error) => overwrite(path, bytes),
        renamed => renamed.map(drop).map_err(|failure| failure.error),
    }
}

/// Whether an error says that a file cannot be replaced, though it may be writable: its folder is
/// protected, or the file is a mount point.
fn is_fixed_in_place(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::EROFS | libc::EBUSY))
}

/// Writes into the file itself. If that is a regular one, the room is secured before it is changed.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    write_to(&mut file, bytes)?;
    if file.metadata()?.is_file() { file.set_len(bytes.len() as u64) } else { Ok(()) }
}

/// Writes to an open file. A regular file that has no room for all the bytes gets none of them.
pub fn write_to(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    let metadata = file.metadata()?;
    if metadata.is_file() && !bytes.is_empty() {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: these only query the process and the file.
        let appends = unsafe {
            libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
            libc::fcntl(file.as_raw_fd(), libc::F_GETFL) & libc::O_APPEND != 0
        };
        let start = if appends { metadata.len() } else { file.stream_position()? };
        // Going over the limit would also raise a signal that ends the process.
        if start + bytes.len() as u64 > limit.rlim_cur {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        // SAFETY: this reserves blocks, and changes neither the contents nor the length.
        let reserved = unsafe {
            libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, start as i64, bytes.len() as i64)
        };
        let error = io::Error::last_os_error();
        if reserved != 0 && matches!(error.raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT)) {
            return Err(error);
        }
    }
    file.write_all(bytes)
}

/// A place for another program to write a file, which then becomes the output.
pub struct Staged {
    /// It has the output's own file name, which linkers record in some libraries.
    pub path: PathBuf,
    output: PathBuf,
    is_beside_output: bool,
    _folder: TempDir,
}

impl Staged {
    pub fn new(output: &Path) -> Result<Self> {
        let beside = regular_file(output).map(|_| temporary().tempdir_in(folder_of(output)));
        let (folder, is_beside_output) = match beside {
            Some(Ok(folder)) => (folder, true),
            Some(Err(cause)) if !(output.exists() && is_fixed_in_place(&cause)) => {
                // The message of `tempfile` names its own folder.
                return Err(Error::cannot_write(output, cause.kind().into()));
            }
            _ => (scratch_folder()?, false),
        };
        let path = folder.path().join(output.file_name().unwrap_or("a.out".as_ref()));
        Ok(Self { path, output: output.to_owned(), is_beside_output, _folder: folder })
    }

    /// Moves the file into place, if one was written. As linkers do, it replaces a symbolic link.
    pub fn commit(self) -> Result<()> {
        if !self.path.exists() || self.is_beside_output && fs::rename(&self.path, &self.output).is_ok() {
            return Ok(());
        }
        let copied = fs::read(&self.path).and_then(|bytes| overwrite(&self.output, &bytes));
        copied.map_err(|cause| Error::cannot_write(&self.output, cause))?;
        if let (Ok(old), Ok(new)) = (self.output.metadata(), self.path.metadata())
            && old.is_file()
        {
            // Only the file's owner can make it executable.
            let _ =
                fs::set_permissions(&self.output, Permissions::from_mode(old.mode() | new.mode() & 0o111));
        }
        Ok(())
    }
}

/// A folder that is removed when the value is dropped.
pub fn scratch_folder() -> Result<TempDir> {
    tempfile::tempdir().map_err(|cause| Error::cannot_write(&std::env::temp_dir(), cause))
}

/// Whether two paths lead to the same regular file.
pub fn are_same(first: &Path, second: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    identity(first).is_some() && identity(first) == identity(second)
}

/// Follows symbolic links to a regular file, or to a name that is free. The links of `/proc` do not
/// count, since they stand for open descriptors and not for names.
fn regular_file(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => {
                let folder =
                    folder_of(&path).canonicalize().ok().filter(|folder| !folder.starts_with("/proc"))?;
                path = folder.join(path.read_link().ok()?);
            }
            Ok(found) => return found.is_file().then_some(path),
            Err(_) => return Some(path),
        }
    }
    None
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".rootward-");
    builder
}

/// Like [`write`], into a folder that is made if it is missing.
pub fn write_in(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::cannot_write(folder, cause))?;
    write(&folder.join(name), bytes.as_ref())
}

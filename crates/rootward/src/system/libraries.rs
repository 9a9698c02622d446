//! Finds libraries by name for the JIT, where the linker or the dynamic loader would find them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::driver;

/// The process has these libraries already, even where their development files are not installed. Those
/// with no file of their own are part of another.
const PRESENT: [(&str, Option<&str>); 8] = [
    ("c", Some("libc.so.6")),
    ("m", Some("libm.so.6")),
    ("stdc++", Some("libstdc++.so.6")),
    ("gcc_s", Some("libgcc_s.so.1")),
    ("gcc", None),
    ("dl", None),
    ("rt", None),
    ("pthread", None),
];

/// The file for `-l NAME`, or `None` if there is nothing to add. If there is no such file, the
/// result is a bare name, which the dynamic loader may still know.
pub fn find(name: &OsStr, folders: &[PathBuf]) -> Option<PathBuf> {
    let files = match name.as_bytes().strip_prefix(b":") {
        Some(file) => vec![OsStr::from_bytes(file).to_owned()],
        None => {
            [".so", ".a"].map(|ending| OsString::from_iter(["lib".as_ref(), name, ending.as_ref()])).into()
        }
    };
    first_in(folders, &files).or_else(|| match PRESENT.iter().find(|(present, _)| name == *present) {
        Some((_, file)) => file.map(PathBuf::from),
        None => search(&files, folders).or_else(|| Some(files[0].clone().into())),
    })
}

/// The file that a path means. A bare name, such as `libz.so.1`, is searched for.
pub fn locate(path: &Path) -> PathBuf {
    let is_bare = path.file_name() == Some(path.as_os_str());
    let is_archive_here = path.extension().is_some_and(|ending| ending == "a") && path.exists();
    let found = (is_bare && !is_archive_here).then(|| search(&[path.into()], &[])).flatten();
    found.unwrap_or_else(|| path.to_owned())
}

/// Asking the C compiler takes a process, so its folders come after the loader's.
fn search(files: &[OsString], user_folders: &[PathBuf]) -> Option<PathBuf> {
    let folders = loader_folders();
    first_in(&folders, &files[..1])
        .or_else(|| first_in(&driver::library_folders(), files))
        .or_else(|| first_in(&folders, files))
        .or_else(|| user_folders.iter().chain(&folders).find_map(|folder| newest_version(folder, &files[0])))
}

pub fn first_in(folders: &[PathBuf], files: &[OsString]) -> Option<PathBuf> {
    let paths =
        folders.iter().flat_map(|folder| files.iter().map(|file| Path::new(".").join(&*folder).join(file)));
    paths.into_iter().find(|path| path.is_file())
}

/// Where the dynamic loader usually looks.
pub fn loader_folders() -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
    folders.retain(|folder| !folder.as_os_str().is_empty());
    for prefix in ["/usr/local", "", "/usr"] {
        let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
        folders
            .extend([&multiarch, "lib64", "lib"].map(|folder| PathBuf::from(format!("{prefix}/{folder}"))));
    }
    folders
}

/// For `libz.so`, a file such as `libz.so.1`: the plain name comes only with the development files.
fn newest_version(folder: &Path, file: &OsStr) -> Option<PathBuf> {
    let versions = folder.read_dir().ok()?.flatten().filter_map(|entry| {
        let name = entry.file_name();
        let version = name.to_str()?.strip_prefix(file.to_str()?)?.strip_prefix('.')?;
        let numbers: Option<Vec<u32>> = version.split('.').map(|number| number.parse().ok()).collect();
        Some((numbers?, Path::new(".").join(entry.path())))
    });
    versions.max().map(|(_, path)| path)
}

/// The libraries that a linker script stands for, as in `INPUT(libncurses.so.6 -ltinfo)`. There are
/// none if the file is anything else.
pub fn named_by_script(script: &Path, bytes: &[u8]) -> Vec<PathBuf> {
    let mut pieces = std::str::from_utf8(bytes).unwrap_or_default().split("/*");
    let first = pieces.next().unwrap_or_default();
    let after_comments = pieces.map(|piece| piece.split_once("*/").unwrap_or_default().1);
    let text = Vec::from_iter([first].into_iter().chain(after_comments)).join(" ");
    let text = text.replace('(', " ( ").replace(')', " ) ").replace([',', '"'], " ");

    let beside = Vec::from_iter(script.parent().map(Path::to_owned));
    let (mut libraries, mut depth, mut command) = (Vec::new(), 0, "");
    for word in text.split_whitespace() {
        match word {
            "(" => depth += 1,
            ")" => depth -= 1,
            _ if depth == 0 => command = word,
            _ if word == "AS_NEEDED" || !["INPUT", "GROUP"].contains(&command) => {}
            _ => libraries.extend(match word.strip_prefix("-l") {
                Some(name) => find(name.as_ref(), &beside),
                None => first_in(&beside, &[word.into()]).or(Some(word.into())),
            }),
        }
    }
    libraries
}

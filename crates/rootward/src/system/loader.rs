//! Shared libraries for the JIT, through glibc's dynamic loader.
//!
//! This process has LLVM, and with it zlib, libxml2, libedit and others. They stand early in the
//! loader's search order, whereas a linked program would not have them at all. So a name that the user's
//! library defines must be kept from binding to them, both in modules and in the library itself.

use std::collections::HashSet;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null_mut};
use std::sync::LazyLock;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, elf};

use super::libraries;
use crate::{Diagnostic, Result};

/// The C library has bound its own uses of these, and memory passes between it and the program. So the
/// program must use the same ones, even if a library that is loaded later has others.
const ALLOCATOR: [&str; 11] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "free",
    "aligned_alloc",
    "posix_memalign",
    "memalign",
    "valloc",
    "pvalloc",
    "malloc_usable_size",
];

static LLVM: LazyLock<Option<SharedLibrary>> = LazyLock::new(|| {
    // SAFETY: `dladdr` takes any address, and after a success gives the name of a file.
    unsafe {
        let mut found = std::mem::zeroed();
        let is_found = libc::dladdr(llvm_sys::core::LLVMContextCreate as *const c_void, &mut found) != 0;
        is_found.then(|| SharedLibrary::already_loaded(CStr::from_ptr(found.dli_fname)))?
    }
});

/// The start of the loader's record of a library, as in `<link.h>`.
#[repr(C)]
struct LinkMap {
    _before: [usize; 4],
    previous: *const LinkMap,
}

/// The record of the library or executable that holds an address, or null.
fn owner(address: usize) -> *const LinkMap {
    const RTLD_DL_LINKMAP: c_int = 2;
    let mut map = null_mut();
    // SAFETY: the call takes any address, and writes one pointer.
    unsafe { libc::dladdr1(address as *const c_void, &mut std::mem::zeroed(), &mut map, RTLD_DL_LINKMAP) };
    map.cast()
}

/// A library that stays loaded for good.
#[derive(Debug)]
pub struct SharedLibrary(NonNull<c_void>);

// SAFETY: any thread may pass a handle to the loader.
unsafe impl Send for SharedLibrary {}
// SAFETY: likewise.
unsafe impl Sync for SharedLibrary {}

impl SharedLibrary {
    /// Loads a library, and adds its symbols to those of the process.
    ///
    /// # Safety
    /// The library's constructors run.
    pub unsafe fn open(path: &Path) -> Result<Self> {
        // With deep binding a library prefers itself and its dependencies to the process. That also
        // bypasses a preloaded `malloc`, so it is used only where it is needed.
        let binding = if shares_names_with_llvm(path) { libc::RTLD_DEEPBIND } else { 0 };
        // SAFETY: the caller's obligation. `dlerror` gives a C string after a failure.
        unsafe {
            Self::with_flags(&c_string(path.as_os_str()), libc::RTLD_GLOBAL | binding).ok_or_else(|| {
                let cause =
                    format!("cannot load the library: {}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
                Diagnostic::new("jit", cause, "install the library, or name its folder with -L").into()
            })
        }
    }

    unsafe fn with_flags(path: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the caller allows the constructors to run.
        NonNull::new(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | flags) }).map(Self)
    }

    fn already_loaded(path: &CStr) -> Option<Self> {
        // SAFETY: nothing is loaded.
        unsafe { Self::with_flags(path, libc::RTLD_NOLOAD) }
    }

    /// The address of a symbol that the library itself defines, and not one of its dependencies. If the
    /// executable or a preloaded library overrides it, the address is theirs.
    pub fn own_symbol(&self, name: &str) -> Option<usize> {
        let address = self
            .symbol(name)
            .filter(|&address| !ALLOCATOR.contains(&name) && owner(address) == self.link_map())?;
        let overrides = |&bound: &usize| {
            bound != address
                && LLVM.as_ref().is_some_and(|llvm| {
                    llvm.symbol(name) != Some(bound) && llvm.is_loaded_after(owner(bound))
                })
        };
        process_symbol(name).filter(overrides).or(Some(address))
    }

    fn link_map(&self) -> *const LinkMap {
        let mut map = std::ptr::null::<LinkMap>();
        // SAFETY: the call writes one pointer.
        unsafe { libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) };
        map
    }

    fn is_loaded_after(&self, other: *const LinkMap) -> bool {
        // SAFETY: each record leads to the one before it, and the first to null.
        let previous = |&map: &*const LinkMap| unsafe { map.as_ref() }.map(|map| map.previous);
        !other.is_null() && std::iter::successors(Some(self.link_map()), previous).any(|map| map == other)
    }

    /// The address of a symbol of the library or of one of its dependencies.
    pub fn symbol(&self, name: &str) -> Option<usize> {
        lookup(self.0.as_ptr(), name)
    }
}

/// The address that the loader would bind a name to.
pub fn process_symbol(name: &str) -> Option<usize> {
    lookup(libc::RTLD_DEFAULT, name)
}

/// Whether the process has a name only because it has LLVM.
pub fn comes_with_llvm(name: &str) -> bool {
    // This stands for the C and maths libraries too, as it depends on them.
    static STANDARD: LazyLock<Option<SharedLibrary>> =
        LazyLock::new(|| SharedLibrary::already_loaded(c"libstdc++.so.6"));
    let [in_llvm, in_standard] = [&LLVM, &STANDARD].map(|library| move || library.as_ref()?.symbol(name));
    in_llvm().is_some_and(|address| in_standard().is_none() && process_symbol(name) == Some(address))
}

/// Whether the library, or a dependency that is not loaded yet, exports a name that comes with LLVM.
fn shares_names_with_llvm(library: &Path) -> bool {
    let (mut pending, mut seen) = (vec![library.to_owned()], HashSet::new());
    while let Some(path) = pending.pop() {
        if !seen.insert(path.canonicalize().ok())
            || SharedLibrary::already_loaded(&c_string(path.as_os_str())).is_some()
        {
            continue;
        }
        let bytes = std::fs::read(&path).unwrap_or_default();
        let Ok(file) = ElfFile64::<LittleEndian>::parse(&*bytes) else { continue };
        // Linkers define `_end`, `_init` and the like in every library, and C++ repeats its templates.
        let exports = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        if exports
            .filter_map(|symbol| symbol.name().ok())
            .any(|name| !name.starts_with('_') && comes_with_llvm(name))
        {
            return true;
        }
        pending.extend(dependencies(&path, &file));
    }
    false
}

fn dependencies(path: &Path, file: &ElfFile64<LittleEndian>) -> Vec<PathBuf> {
    let Ok(table) = file.elf_dynamic_table() else { return Vec::new() };
    let strings = |tags: &[elf::DynamicTag]| {
        let entries = table.iter().filter(|entry| tags.contains(&entry.tag));
        Vec::from_iter(entries.filter_map(|entry| table.string(entry).ok()).map(OsStr::from_bytes))
    };
    let origin = path.parent().unwrap_or(path).to_string_lossy();
    let run_path = strings(&[elf::DT_RUNPATH, elf::DT_RPATH]).join(":".as_ref());
    let run_path = run_path.to_string_lossy().replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
    let folders = Vec::from_iter(run_path.split(':').map(PathBuf::from).chain(libraries::loader_folders()));
    strings(&[elf::DT_NEEDED])
        .into_iter()
        .filter_map(|name| libraries::first_in(&folders, &[name.into()]))
        .collect()
}

fn lookup(handle: *mut c_void, name: &str) -> Option<usize> {
    // SAFETY: the handle is the loader's, and the name is a C string.
    Some(unsafe { libc::dlsym(handle, c_string(name.as_ref()).as_ptr()) } as usize)
        .filter(|&address| address != 0)
}

/// Text with a NUL becomes a name that nothing has.
fn c_string(text: &OsStr) -> CString {
    CString::new(text.as_bytes()).unwrap_or_else(|_| c"?".into())
}

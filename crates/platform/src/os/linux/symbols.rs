//! The symbols of the loaded images. They are read from the files, since the loader maps only the exported ones.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const THIS_EXECUTABLE: &str = "/proc/self/exe";
const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const STT_OBJECT: u8 = 1;
const STT_FUNC: u8 = 2;
const STT_TLS: u8 = 6;

/// The executable or a shared library, as it was loaded. It stays valid if the image is unloaded.
#[derive(Default)]
pub struct LoadedFile {
    /// Where the file is.
    pub path: PathBuf,
    /// The addresses that it spans.
    pub range: Range<usize>,
    /// Those of its code.
    pub code: Range<usize>,
    /// Where the code starts in the file.
    pub code_offset: u64,
    /// What the loader adds to the addresses in the file.
    pub bias: usize,
    /// The thread-local variables of the thread that listed it.
    pub thread_locals: Range<usize>,
    is_executable: bool,
    /// Its program headers, which tell whether the file is still the same.
    segments: Vec<u8>,
}

/// The loaded files, starting with the executable. This takes the loader's lock, so no pause may call it.
pub fn loaded_files() -> Vec<LoadedFile> {
    unsafe extern "C" fn add(image: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader describes an image, and passes the list below.
        unsafe { (*list.cast::<Vec<LoadedFile>>()).push(LoadedFile::of(&*image)) };
        0
    }
    let mut list = Vec::new();
    // SAFETY: `add` expects this list.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

impl LoadedFile {
    /// # Safety
    /// The image is loaded.
    unsafe fn of(image: &libc::dl_phdr_info) -> Self {
        // SAFETY: the caller's obligation.
        let (name, segments, bytes) = unsafe {
            let segments = std::slice::from_raw_parts(image.dlpi_phdr, image.dlpi_phnum.into());
            (CStr::from_ptr(image.dlpi_name), segments, segments.align_to::<u8>().1)
        };
        let path = match name.is_empty() {
            true => std::fs::read_link(THIS_EXECUTABLE).unwrap_or_default(),
            false => OsStr::from_bytes(name.to_bytes()).into(),
        };
        let (bias, is_executable) = (image.dlpi_addr as usize, name.is_empty());
        let mut file = Self { path, bias, is_executable, segments: bytes.to_vec(), ..Self::default() };
        for &Elf64_Phdr { p_type, p_flags, p_offset, p_vaddr, p_memsz, .. } in segments {
            let from = |start: usize| start..start + p_memsz as usize;
            let range = from(bias.wrapping_add(p_vaddr as usize));
            if p_type == libc::PT_TLS && !image.dlpi_tls_data.is_null() {
                file.thread_locals = from(image.dlpi_tls_data as usize);
            } else if p_type == libc::PT_LOAD {
                file.range = if file.range.is_empty() { range.start } else { file.range.start }..range.end;
                if p_flags & libc::PF_X != 0 {
                    (file.code, file.code_offset) = (range, p_offset);
                }
            }
        }
        file
    }

    /// Visits the addresses and the name of each function and variable. A stripped file has only those that it
    /// exports, and one that cannot be read, or has been replaced, has none.
    pub fn for_each_symbol(&self, visit: &mut dyn FnMut(Range<usize>, &[u8])) -> Option<()> {
        let file =
            File::open(if self.is_executable { Path::new(THIS_EXECUTABLE) } else { &self.path }).ok()?;
        let length = file.metadata().ok()?.len();
        let read = |offset: u64, bytes: u64| {
            let mut buffer = (offset.checked_add(bytes)? <= length).then(|| vec![0; bytes as usize])?;
            file.read_exact_at(&mut buffer, offset).ok().map(|()| buffer)
        };
        let header = records::<Elf64_Ehdr>(&read(0, size_of::<Elf64_Ehdr>() as u64)?).next()?;
        read(header.e_phoff, self.segments.len() as u64).filter(|segments| *segments == self.segments)?;

        let sections = read(header.e_shoff, u64::from(header.e_shnum) * size_of::<Elf64_Shdr>() as u64)?;
        let of_type = |kind| records::<Elf64_Shdr>(&sections).find(|section| section.sh_type == kind);
        let table = of_type(SHT_SYMTAB).or_else(|| of_type(SHT_DYNSYM))?;
        let names = records::<Elf64_Shdr>(&sections).nth(table.sh_link as usize)?;
        let (table, names) = (read(table.sh_offset, table.sh_size)?, read(names.sh_offset, names.sh_size)?);
        for symbol in
            records::<Elf64_Sym>(&table).filter(|symbol| symbol.st_shndx != 0 && symbol.st_size != 0)
        {
            let base = match symbol.st_info & 0xf {
                STT_OBJECT | STT_FUNC => self.bias,
                STT_TLS if !self.thread_locals.is_empty() => self.thread_locals.start,
                _ => continue,
            };
            let start = base.wrapping_add(symbol.st_value as usize);
            let name = CStr::from_bytes_until_nul(names.get(symbol.st_name as usize..)?).ok()?;
            visit(start..start.wrapping_add(symbol.st_size as usize), name.to_bytes());
        }
        Some(())
    }
}

/// Reads bytes as an array of one of ELF's structures.
fn records<T>(bytes: &[u8]) -> impl Iterator<Item = T> {
    // SAFETY: each chunk is large enough, and those structures hold only integers.
    bytes.chunks_exact(size_of::<T>()).map(|chunk| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() })
}

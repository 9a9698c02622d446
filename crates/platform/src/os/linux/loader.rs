//! The dynamic loader's view of the images, through which the copies of the runtime in a process find
//! one another. All of this takes the loader's locks, so a pause may use it only if no thread can be stopped with them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;

use libc::{Elf64_Phdr, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, PT_NOTE};

use super::images::is_in_library;
use super::unwind;
use crate::arch::THREAD_OFFSET_RELOCATION;

/// Lets other images find the static `$variable` by [`Image::advertised`], whatever the linker hides.
#[macro_export]
macro_rules! advertise {
    ($variable:path) => {
        std::arch::global_asm!(
            ".hidden {variable}",
            ".pushsection .note.rootward, \"a\", %note",
            ".balign 4",
            ".long 9, 4, 1",
            ".asciz \"Rootward\"",
            ".balign 4",
            ".long {variable} - .",
            ".popsection",
            variable = sym $variable,
        );
    };
}

/// Has `$function` called as the image is loaded: after its modules have registered, and before the
/// program's constructors.
#[macro_export]
macro_rules! at_load {
    ($function:path) => {
        #[used]
        #[unsafe(link_section = ".init_array.00001")]
        static AT_LOAD: extern "C" fn() = $function;
    };
}

/// Has `$function` called as `dlclose` unloads the image, after the program's destructors. It is not called
/// at exit, when other threads may still be running.
#[macro_export]
macro_rules! at_unload {
    ($function:path) => {
        #[used]
        #[unsafe(link_section = ".fini_array.00001")]
        static AT_UNLOAD: extern "C" fn() = {
            extern "C" fn destructor() {
                if $crate::os::loader::is_unloading() {
                    $function();
                }
            }
            destructor
        };
    };
}

/// Whether this code is in a library, and was called by a destructor that `dlclose` is running. The loader
/// has then decided what to unload, and nothing can keep a library any more.
///
/// It tells nobody, so this looks at the stack. The walk cannot pass the frame that calls `__cxa_finalize`,
/// which has no unwind information, so that function counts too.
#[cold]
pub fn is_unloading() -> bool {
    unsafe extern "C" {
        fn __cxa_finalize(handle: *mut c_void);
    }
    let unloaders = [libc::dlclose as *const () as usize, __cxa_finalize as *const () as usize];
    let mut found = false;
    if is_in_library() {
        unwind::backtrace(&mut |[pc, ..]| {
            found = unwind::find_fde(pc.wrapping_sub(1)).is_some_and(|it| unloaders.contains(&it.1.function));
            !found
        });
    }
    found
}

/// The executable or a shared library. It is valid while the loader's lock is held, as it is in a constructor.
#[derive(Clone, Copy)]
pub struct Image {
    /// What the loader adds to the addresses in the file.
    bias: usize,
    path: *const c_char,
    segments: &'static [Elf64_Phdr],
}

/// Visits the loaded images, starting with the executable. None is unloaded meanwhile.
fn visit_images(mut visit: &mut dyn FnMut(Image)) {
    unsafe extern "C" fn call(image: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes an image, and passes the closure below.
        unsafe {
            let segments = std::slice::from_raw_parts((*image).dlpi_phdr, (*image).dlpi_phnum.into());
            let (bias, path) = ((*image).dlpi_addr as usize, (*image).dlpi_name);
            (*visit.cast::<&mut dyn FnMut(Image)>())(Image { bias, path, segments });
        }
        0
    }
    // SAFETY: `call` expects this closure.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// The loaded images, starting with the executable.
pub fn images() -> Vec<Image> {
    let mut list = Vec::new();
    visit_images(&mut |image| list.push(image));
    list
}

/// Visits the memory that each image may still write, which holds its variables.
pub fn visit_variables(visit: &mut dyn FnMut(Range<usize>)) {
    visit_images(&mut |image| {
        let constant = image.ranges(PT_GNU_RELRO).next().map_or(0..0, |(range, _)| range);
        for segment in image.segments.iter().filter(|it| it.p_type == PT_LOAD && it.p_flags & libc::PF_W != 0)
        {
            let Range { start, end } = image.range(segment);
            visit(if constant.contains(&start) { constant.end.min(end) } else { start }..end);
        }
    });
}

/// The calling thread's own stack.
pub fn own_stack() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut bytes) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read only once they have been filled.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0).then(|| {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            start.addr()..start.addr() + bytes
        })
    }
}

/// Where the system's C and C++ libraries lie, unless they are linked statically.
pub fn system_code() -> Vec<Range<usize>> {
    let is_system = |image: &Image| {
        // SAFETY: the loader gives each image a C string.
        let path = unsafe { CStr::from_ptr(image.path) }.to_string_lossy();
        ["/libc.so.", "/libm.so.", "/libgcc_s.so.", "/libstdc++.so."].iter().any(|name| path.contains(name))
    };
    let images = Vec::from_iter(images().into_iter().filter(is_system));
    images.iter().flat_map(|image| image.ranges(PT_LOAD)).map(|(range, _)| range).collect()
}

/// Naming `dlopen` would draw a warning from every static link.
fn open(path: *const c_char, flags: c_int) -> *mut c_void {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: that is the function's type, and with `RTLD_NOLOAD` it runs no code.
    unsafe {
        let open: Option<Open> = std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr()));
        open.map_or(libc::RTLD_DEFAULT, |open| open(path, flags | libc::RTLD_LAZY | libc::RTLD_NOLOAD))
    }
}

/// The definition that a call from this image reaches, unless the linker has bound the call. The loader
/// then keeps that definition loaded for as long as this image.
pub fn definition(name: &CStr) -> usize {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) as usize }
}

/// The same for a name that may have none, which leaves no error for the program's `dlerror`.
pub fn optional_definition(name: &CStr) -> usize {
    let address = definition(name);
    if address == 0 {
        // SAFETY: it takes nothing, and its result is not read.
        unsafe { libc::dlerror() };
    }
    address
}

/// The first definition in the executable and in the libraries whose names all images see.
pub fn global_definition(name: &CStr) -> usize {
    // SAFETY: the handle is the program's, and the name is a C string.
    unsafe { libc::dlsym(open(std::ptr::null(), 0), name.as_ptr()) as usize }
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

impl Image {
    fn ranges(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, usize)> {
        let segments = self.segments.iter().filter(move |segment| segment.p_type == kind);
        segments.map(|segment| (self.range(segment), segment.p_align as usize))
    }

    fn range(&self, segment: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }

    /// Whether an address lies in the image.
    pub fn contains(&self, address: usize) -> bool {
        self.ranges(PT_LOAD).any(|(range, _)| range.contains(&address))
    }

    /// The address of each variable of `advertise!` in the image.
    pub fn advertised(&self) -> Vec<usize> {
        let mut found = Vec::new();
        for (Range { mut start, end }, align) in self.ranges(PT_NOTE) {
            while start + 12 <= end && self.contains(start) {
                // SAFETY: the segment is a loaded sequence of notes, each of which starts with these sizes.
                unsafe {
                    let [name_bytes, bytes, kind] = *(start as *const [u32; 3]);
                    let contents = (start + 12 + name_bytes as usize).next_multiple_of(align.max(4));
                    if (name_bytes, kind) == (9, 1) && *((start + 12) as *const [u8; 9]) == *b"Rootward\0" {
                        found.push(contents.wrapping_add_signed(*(contents as *const i32) as isize));
                    }
                    start = (contents + bytes as usize).next_multiple_of(align.max(4));
                }
            }
        }
        found
    }

    /// Makes `dlclose` leave the image loaded.
    pub fn keep_loaded(&self) {
        open(self.path, libc::RTLD_NODELETE);
    }

    /// The value of an entry of the dynamic section.
    fn dynamic(&self, tag: usize) -> Option<usize> {
        let (range, _) = self.ranges(PT_DYNAMIC).next()?;
        // SAFETY: the segment is an array of such pairs.
        let entries =
            unsafe { std::slice::from_raw_parts(range.start as *const [usize; 2], range.len() / 16) };
        entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// Has the image's code use the thread-local variable at the offset `new` in place of that at `old`.
    /// Returns whether the system allowed it.
    ///
    /// # Safety
    /// The variables are alike, and the code has not used the old one yet.
    #[must_use]
    pub unsafe fn rebind_thread_local(&self, old: isize, new: isize) -> bool {
        const DT_RELA: usize = 7;
        const DT_RELASZ: usize = 8;
        let (Some(table), Some(bytes)) = (self.dynamic(DT_RELA), self.dynamic(DT_RELASZ)) else {
            return true;
        };
        // The loader relocates this entry unless the section is read-only.
        let table = if self.contains(table) { table } else { self.bias + table };
        // SAFETY: the entries give the table's place and size. Each relocation of this kind names a word
        // of the global offset table, which the loader may have protected, in whole pages.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let table =
                std::slice::from_raw_parts(table as *const Relocation, bytes / size_of::<Relocation>());
            let words = table.iter().filter(|relocation| relocation.kind == THREAD_OFFSET_RELOCATION);
            let words = words.map(|relocation| (self.bias + relocation.offset) as *mut isize);
            words.filter(|&word| *word == old && old != new).all(|word| {
                let start = word as usize / page * page;
                let is_protected =
                    self.ranges(PT_GNU_RELRO).any(|(range, _)| range.contains(&(start + page - 1)));
                let protect = |flags| !is_protected || libc::mprotect(start as *mut c_void, page, flags) == 0;
                protect(libc::PROT_READ | libc::PROT_WRITE) && {
                    word.write_volatile(new);
                    protect(libc::PROT_READ)
                }
            })
        }
    }
}

//! One heap for all the copies of the runtime in a process.
//!
//! Each shared library has a copy. The loader would send all calls to one of them, but `-Bsymbolic`, a
//! version script or `RTLD_LOCAL` prevents that. So each copy offers itself in a way that no linker hides,
//! and [`leader`] has a library use another's heap where it can.

#[cfg(any(feature = "export-tracing", feature = "export-counted"))]
mod leader;

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Release;

use rootward_map::abi::{Module, symbol};

use crate::{abi, api};

/// What a copy offers to the others. They may be of any release, so fields may only be added at the end.
#[repr(C)]
pub struct Runtime {
    /// Whether a module could join this heap. It is null for a library with no module. A library is related
    /// to the runtime if it could have been bound to it by name.
    admits: unsafe extern "C" fn(module: *const Module, is_related: bool) -> bool,
    /// The address of the function whose C name is these bytes, or zero.
    find: unsafe extern "C" fn(name: *const u8, length: usize) -> usize,
    /// Where the thread state is, from the thread pointer. It is zero if there is none, or none yet.
    thread_offset: extern "C" fn() -> isize,
}

#[cfg(any(feature = "export-tracing", feature = "export-counted"))]
static OFFERED: AtomicPtr<Runtime> = AtomicPtr::new((&raw const leader::THIS_COPY).cast_mut());
#[cfg(not(any(feature = "export-tracing", feature = "export-counted")))]
static OFFERED: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

rootward_platform::advertise!(OFFERED);

/// One of the two heaps of this copy.
pub trait Heap: Sized {
    /// The C name and the address of each function.
    fn symbols() -> Vec<(&'static str, usize)>;
    /// # Safety
    /// The module is null or valid.
    unsafe extern "C" fn admits(module: *const Module, is_related: bool) -> bool;
    extern "C" fn thread_offset() -> isize;

    /// # Safety
    /// The bytes can be read.
    unsafe extern "C" fn find(name: *const u8, length: usize) -> usize {
        // SAFETY: the caller's obligation.
        let name = unsafe { std::slice::from_raw_parts(name, length) };
        Self::symbols().iter().find(|symbol| symbol.0.as_bytes() == name).map_or(0, |symbol| symbol.1)
    }

    /// Offers a JIT's heap to the libraries that are loaded from now on.
    fn offer() {
        let runtime =
            const { &Runtime { admits: Self::admits, find: Self::find, thread_offset: Self::thread_offset } };
        OFFERED.store(std::ptr::from_ref(runtime).cast_mut(), Release);
    }
}

pub struct Tracing;
pub struct Counted;

impl Heap for Tracing {
    fn symbols() -> Vec<(&'static str, usize)> {
        let register = vec![(symbol::REGISTER, abi::tracing::register as *const () as usize)];
        let abi = [abi::tracing::stubs::symbols(), abi::tracing::symbols(), abi::allocator::symbols()];
        [
            register,
            abi.concat(),
            api::tracing_exports::symbols(),
            #[cfg(not(feature = "typed-only"))]
            [abi::plain::symbols(), crate::boehm::symbols()].concat(),
        ]
        .concat()
    }

    unsafe extern "C" fn admits(module: *const Module, is_related: bool) -> bool {
        // SAFETY: the caller's obligation.
        unsafe { if module.is_null() { is_related } else { abi::tracing::admits(module, is_related) } }
    }

    extern "C" fn thread_offset() -> isize {
        crate::tracing::threads::thread_offset()
    }
}

impl Heap for Counted {
    fn symbols() -> Vec<(&'static str, usize)> {
        let register = vec![(symbol::REGISTER, abi::counted::register as *const () as usize)];
        [register, abi::counted::symbols(), api::counted_exports::symbols()].concat()
    }

    unsafe extern "C" fn admits(module: *const Module, is_related: bool) -> bool {
        // The heap serves one thread, and unrelated libraries may each be meant for another.
        // SAFETY: the caller's obligation.
        is_related && (module.is_null() || unsafe { crate::counted::roots::modules::modules().fits(module) })
    }

    extern "C" fn thread_offset() -> isize {
        0
    }
}

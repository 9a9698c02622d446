//! The functions of `rootward.h` that the safe types are made of, from one heap or another.

#![allow(clippy::missing_transmute_annotations, reason = "the table's fields give the types")]

use std::ffi::c_void;
use std::mem::transmute;
use std::sync::OnceLock;

use crate::tracing::api;

macro_rules! calls {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Calls {
            $(pub $name: unsafe extern "C-unwind" fn($($parameter),*) $(-> $result)?,)*
        }

        unsafe extern "C-unwind" {
            $(fn $name($(_: $parameter),*) $(-> $result)?;)*
        }

        /// Inlined, so that only a program which asks for them needs the C names.
        #[inline(always)]
        pub fn linked() -> &'static Calls {
            &Calls { $($name,)* }
        }

        // SAFETY: these are the same C functions, which spell some pointers with other types.
        pub static HOSTED: Calls = unsafe { Calls { $($name: transmute(api::$name as *const ()),)* } };
    };
}

pub type Finalizer = unsafe extern "C" fn(usize, *mut c_void);
pub type Callback = unsafe extern "C-unwind" fn(*mut c_void);

calls! {
    fn rootward_alloc(usize, u64) -> usize;
    fn rootward_alloc_bytes(usize) -> usize;
    fn rootward_shape_new(usize, *const u64, usize, *const u64) -> usize;
    fn rootward_alloc_shaped(usize, usize) -> usize;
    fn rootward_collect();
    fn rootward_retain(usize);
    fn rootward_release(usize);
    fn rootward_tag(usize) -> usize;
    fn rootward_address(usize) -> usize;
    fn rootward_load(usize, usize) -> usize;
    fn rootward_store(usize, usize, usize);
    fn rootward_handle_new(usize) -> usize;
    fn rootward_handle_get(usize) -> usize;
    fn rootward_handle_free(usize);
    fn rootward_pin(usize) -> usize;
    fn rootward_unpin(usize);
    fn rootward_weak_new(usize) -> usize;
    fn rootward_weak_get(usize) -> usize;
    fn rootward_ephemeron_new(usize, usize) -> usize;
    fn rootward_ephemeron_key(usize) -> usize;
    fn rootward_ephemeron_value(usize) -> usize;
    fn rootward_set_finalizer(usize, Option<Finalizer>, *mut c_void);
    fn rootward_run_finalizers() -> usize;
    fn rootward_identity_hash(usize) -> u64;
    fn rootward_enter(*mut [usize; 8]);
    fn rootward_leave(*const [usize; 8]);
    fn rootward_call_blocking(Callback, *mut c_void);
    fn rootward_set_max_heap(usize);
    fn rootward_report_external_memory(i64);
    fn rootward_stat(u32) -> u64;
}

/// A process uses one heap through these types, so no reference can reach the wrong one.
static CHOSEN: OnceLock<&'static Calls> = OnceLock::new();

pub fn choose(calls: &'static Calls) {
    let chosen = CHOSEN.get_or_init(|| calls);
    let same = std::ptr::fn_addr_eq(chosen.rootward_alloc, calls.rootward_alloc);
    assert!(same, "a process cannot use both Heap::linked and Heap::hosted");
}

#[inline]
pub fn calls() -> &'static Calls {
    CHOSEN.get().expect("every value of these types comes from a Heap")
}

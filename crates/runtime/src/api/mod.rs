//! The calls of `rootward.h`, which is their contract, defined once for both heaps.
//!
//! To add a call, add a row to the table below. Give it a body there if both heaps do the same, and
//! otherwise one in `tracing.rs` and one in `counted.rs`. The C functions, the JIT's symbols and the calls
//! of `native` follow from the table, and a test prints the prototype that the header then lacks.

mod counted;
mod tracing;

use std::ffi::{c_char, c_int, c_void};

use crate::callbacks::{Callback, Finalizer, OomHook, Tracer, TypeNamer};
use crate::observe::snapshot;
use crate::{Shape, Stat, limit};

// The header's name for each type is in the test at the end of this file.
pub type Ref = usize;
pub type Address = usize;
pub type Data = *mut c_void;
pub type Handle = *mut usize;
pub type ConstHandle = *const usize;
pub type Fiber = *mut c_void;
pub type Entry = [usize; 8];

unsafe extern "C" {
    safe fn calloc(count: usize, bytes: usize) -> Address;
    fn free(memory: Address);
}

/// Makes the trait `Api` of the table, one heap's C functions for each implementation of it, and `Calls`.
/// A row starts with its calling convention, which is "C-unwind" if an exception may pass through it.
macro_rules! table {
    (@exports $module:ident, $feature:literal, $heap:ty;
        $($convention:literal $name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?;)*
    ) => {
        pub mod $module {
            use super::*;

            exports! {
                feature = $feature, prefix = "rootward_";
                $(extern $convention fn $name($($parameter: $ty),*) $(-> $result)? {
                    // SAFETY: only the program calls this, and it keeps the header's contract.
                    unsafe { <$heap>::called().$name($($parameter),*) }
                })*
            }
        }
    };
    ($(
        $convention:literal $(unsafe $($never:lifetime)?)? fn $name:ident(&mut $self:ident $(, $parameter:ident: $ty:ty)* $(,)?)
        $(-> $result:ty)? $($body:block)?;
    )*) => {
        #[allow(unused_variables, reason = "a call that does nothing on one heap has an empty body here")]
        trait Api {
            /// # Safety
            /// The program is calling the runtime, so no other result of this function is in use.
            unsafe fn called<'a>() -> &'a mut Self;
            fn figure(&mut self, stat: Stat) -> Option<u64>;
            /// Fills the object that `allocate` gives with as much of `old` as fits, and gives it the same tag.
            ///
            /// # Safety
            /// `old` is null, or refers to the start of an object whose layout agrees with the new one's.
            unsafe fn resize(&mut self, old: Ref, allocate: impl FnOnce(&mut Self) -> Ref) -> Ref;
            $(table!(@method [$(unsafe $($never)?)? fn $name(&mut $self $(, $parameter: $ty)*) $(-> $result)?] $($body)?);)*
        }

        table!(@exports tracing_exports, "export-tracing", tracing::Tracing; $($convention $name($($parameter: $ty),*) $(-> $result)?;)*);
        table!(@exports counted_exports, "export-counted", crate::counted::mutator::Mutator; $($convention $name($($parameter: $ty),*) $(-> $result)?;)*);

        /// The functions of one heap.
        #[allow(dead_code, reason = "`native` has no use for some")]
        pub struct Calls {
            $(pub $name: unsafe extern $convention fn($($ty),*) $(-> $result)?,)*
        }

        /// Those of this crate's tracing heap.
        pub static HOSTED: Calls = Calls { $($name: tracing_exports::$name,)* };

        /// Those that have the C names. This is inlined, so that only a program which calls it needs them.
        #[inline(always)]
        pub fn linked() -> &'static Calls {
            $(unsafe extern $convention {
                #[allow(improper_ctypes, reason = "C sees a shape only through a pointer")]
                #[link_name = concat!("rootward_", stringify!($name))]
                fn $name($($parameter: $ty),*) $(-> $result)?;
            })*
            &Calls { $($name,)* }
        }

        /// The name, the result type and the parameters of each call.
        #[cfg(test)]
        const ROWS: &[(&str, &str, &[(&str, &str)])] =
            &[$((stringify!($name), stringify!($($result)?), &[$((stringify!($parameter), stringify!($ty))),*])),*];
    };
    (@method [$($signature:tt)*]) => { $($signature)*; };
    (@method [$($signature:tt)*] $body:block) => { #[inline] $($signature)* $body };
}

table! {
    "C-unwind" fn alloc(&mut self, bytes: usize, ref_mask: u64) -> Ref;
    "C-unwind" fn alloc_refs(&mut self, count: usize) -> Ref;
    "C-unwind" fn alloc_bytes(&mut self, bytes: usize) -> Ref;
    "C-unwind" fn alloc_buffer(&mut self, bytes: usize) -> Ref;
    "C" unsafe fn shape_new(
        &mut self, head_words: usize, head_refs: *const u64, element_words: usize, element_refs: *const u64,
    ) -> &'static Shape {
        // SAFETY: the program passes masks of these lengths.
        unsafe { Shape::from_c(head_words, head_refs, element_words, element_refs) }
    };
    "C-unwind" fn alloc_shaped(&mut self, shape: &'static Shape, elements: usize) -> Ref;
    "C-unwind" fn alloc_array(&mut self, count: usize, element_bytes: usize, element_mask: u64) -> Ref {
        self.alloc_shaped(Shape::of_array(element_bytes, element_mask), count)
    };
    "C" fn shape_traced(&mut self, tracer: Tracer) -> &'static Shape;

    "C" unsafe fn size(&mut self, object: Ref) -> usize;
    "C-unwind" unsafe fn resize_refs(&mut self, object: Ref, count: usize) -> Ref {
        // SAFETY: the program passes an object of this kind.
        unsafe { self.resize(object, |heap| heap.alloc_refs(count)) }
    };
    "C-unwind" unsafe fn resize_bytes(&mut self, object: Ref, bytes: usize) -> Ref {
        // SAFETY: as above.
        unsafe { self.resize(object, |heap| heap.alloc_bytes(bytes)) }
    };
    "C-unwind" unsafe fn resize_array(&mut self, object: Ref, count: usize, element_bytes: usize, element_mask: u64) -> Ref {
        // SAFETY: as above.
        unsafe { self.resize(object, |heap| heap.alloc_array(count, element_bytes, element_mask)) }
    };
    "C-unwind" unsafe fn resize_shaped(&mut self, object: Ref, shape: &'static Shape, elements: usize) -> Ref {
        // SAFETY: as above.
        unsafe { self.resize(object, |heap| heap.alloc_shaped(shape, elements)) }
    };
    "C-unwind" fn frame_new(&mut self, bytes: usize) -> Address;
    "C" unsafe fn frame_adopt(&mut self, frame: Address) -> Ref;

    "C" fn collect(&mut self);
    "C" fn disable_collection(&mut self);
    "C" fn enable_collection(&mut self);
    "C" fn collect_cycles(&mut self) -> i64;
    "C" fn enable_cycle_collection(&mut self) {};
    "C" fn disable_cycle_collection(&mut self) {};
    "C" fn keep_alive(&mut self, object: Ref) {};
    "C" fn retain(&mut self, object: Ref) {};
    "C" fn release(&mut self, object: Ref) {};

    "C" fn tag(&mut self, address: Ref) -> Ref;
    "C" fn address(&mut self, word: Ref) -> Address;
    "C" unsafe fn load(&mut self, object: Ref, index: usize) -> Ref;
    "C" unsafe fn store(&mut self, object: Ref, index: usize, value: Ref);
    "C" fn handle_new(&mut self, value: Ref) -> Handle;
    "C" unsafe fn handle_get(&mut self, handle: ConstHandle) -> Ref;
    "C" unsafe fn handle_set(&mut self, handle: Handle, value: Ref);
    "C" unsafe fn handle_free(&mut self, handle: Handle);
    "C" unsafe fn pin(&mut self, object: Ref) -> Address;
    "C" unsafe fn unpin(&mut self, address: Address);
    "C" unsafe fn add_roots(&mut self, start: *mut Ref, count: usize);
    "C" unsafe fn remove_roots(&mut self, start: *mut Ref);
    "C" fn malloc(&mut self, bytes: usize) -> Address;
    "C" unsafe fn free(&mut self, memory: Address);

    // A weak reference is an ephemeron with no value. Word 0 of an ephemeron is its key, and word 1 its value.
    "C-unwind" unsafe fn weak_new(&mut self, target: Ref) -> Ref {
        // SAFETY: the program passes a current word.
        unsafe { self.ephemeron_new(target, 0) }
    };
    "C" unsafe fn weak_get(&mut self, weak: Ref) -> Ref {
        // SAFETY: the program passes a weak reference.
        unsafe { self.ephemeron_key(weak) }
    };
    "C-unwind" unsafe fn ephemeron_new(&mut self, key: Ref, value: Ref) -> Ref;
    "C" unsafe fn ephemeron_key(&mut self, ephemeron: Ref) -> Ref {
        // SAFETY: the program passes an ephemeron.
        unsafe { self.load(ephemeron, 0) }
    };
    "C" unsafe fn ephemeron_value(&mut self, ephemeron: Ref) -> Ref {
        // SAFETY: the program passes an ephemeron.
        unsafe { self.load(ephemeron, 1) }
    };
    "C" unsafe fn set_finalizer(&mut self, object: Ref, finalizer: Option<Finalizer>, data: Data);
    "C" fn run_finalizers(&mut self) -> usize { 0 };
    "C" unsafe fn identity_hash(&mut self, object: Ref) -> u64;

    "C" unsafe fn enter(&mut self, entry: *mut Entry) {};
    "C" unsafe fn leave(&mut self, entry: *const Entry) {};
    "C-unwind" unsafe fn call_blocking(&mut self, function: Callback, data: Data);
    "C" fn fiber_new(&mut self) -> Fiber;
    "C" unsafe fn fiber_switch(&mut self, from: Fiber, swap: Callback, data: Data);
    "C" unsafe fn fiber_free(&mut self, fiber: Fiber);

    "C" fn set_max_heap(&mut self, bytes: usize) { limit::set_max_heap(bytes) };
    "C" fn set_soft_limit(&mut self, bytes: usize) { limit::SOFT_LIMIT.set(bytes) };
    "C" fn set_growth(&mut self, percent: usize) { limit::GROWTH.set(percent) };
    "C" fn set_pause_target(&mut self, microseconds: usize) { limit::PAUSE_TARGET.set(microseconds) };
    "C" unsafe fn set_oom_hook(&mut self, hook: Option<OomHook>, data: Data) { limit::set_oom_hook(hook, data) };
    "C" fn report_external_memory(&mut self, change: i64);
    "C" fn stat(&mut self, which: u32) -> u64 {
        Stat::from_id(which).and_then(|stat| self.figure(stat)).unwrap_or(0)
    };

    "C" unsafe fn write_snapshot(&mut self, path: *const c_char) -> c_int;
    "C" unsafe fn set_type_namer(&mut self, namer: Option<TypeNamer>, data: Data) { snapshot::set_namer(namer, data) };
}

#[cfg(test)]
mod tests {
    use super::ROWS;

    /// How the header declares a name of a type of the table.
    fn declare(name: &str, ty: &str) -> String {
        let ty = match ty {
            "Callback" => return format!("void (*{name})(void *)"),
            "" => "void ",
            "c_int" => "int ",
            "*const c_char" => "const char *",
            "usize" => "size_t ",
            "u64" => "uint64_t ",
            "i64" => "int64_t ",
            "u32" => "rootward_stat_id ",
            "Ref" => "rootward_ref ",
            "*mut Ref" => "rootward_ref *",
            "*const u64" => "const uint64_t *",
            "Address" | "Data" => "void *",
            "&'static Shape" => "const rootward_shape *",
            "Handle" => "rootward_handle *",
            "ConstHandle" => "const rootward_handle *",
            "Fiber" => "rootward_fiber *",
            "*mut Entry" => "rootward_entry *",
            "*const Entry" => "const rootward_entry *",
            "Option<Finalizer>" => "rootward_finalizer ",
            "Tracer" => "rootward_tracer ",
            "Option<TypeNamer>" => "rootward_type_namer ",
            "Option<OomHook>" => "rootward_oom_hook ",
            _ => panic!("this test has no C name for the type {ty}"),
        };
        format!("{ty}{name}")
    }

    #[test]
    fn the_header_declares_the_table_and_nothing_else() {
        let prototypes = Vec::from_iter(ROWS.iter().map(|(name, result, parameters)| {
            let list = Vec::from_iter(parameters.iter().map(|(name, ty)| declare(name, ty))).join(", ");
            declare(&format!("rootward_{name}({})", if list.is_empty() { "void" } else { &list }), result)
        }));
        let c_part = crate::HEADER.split("namespace").next().unwrap();
        let code =
            String::from_iter(c_part.split("/*").map(|part| part.split_once("*/").unwrap_or(("", part)).1));
        let code = Vec::from_iter(
            code.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace),
        )
        .join(" ");
        let declared =
            code.split(';').map(str::trim).filter(|item| item.ends_with(')') && !item.starts_with("typedef"));
        let declared = Vec::from_iter(declared.map(str::to_owned));
        let only_in = |one: &[String], other: &[String]| {
            Vec::from_iter(one.iter().filter(|item| !other.contains(item)).cloned())
        };
        assert_eq!(only_in(&prototypes, &declared), [""; 0], "add these to rootward.h");
        assert_eq!(only_in(&declared, &prototypes), [""; 0], "add these to the table");
    }
}

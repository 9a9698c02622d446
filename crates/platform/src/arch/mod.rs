//! The processor. A new one needs nothing here until its stacks are to be walked. Then write a file with the
//! same items as `x86_64.rs`, and list it below and in `build.rs`.
//!
//! The macros are the bodies of naked functions, for the entry points whose calling convention Rust
//! cannot express. Each has unwind information, because stack walks and exceptions pass through it.

#[cfg(all(target_arch = "aarch64", not(portable)))]
mod aarch64;
#[cfg(portable)]
mod portable;
#[cfg(all(target_arch = "x86_64", not(portable)))]
mod x86_64;

#[cfg(all(target_arch = "aarch64", not(portable)))]
pub use aarch64::*;
#[cfg(portable)]
pub use portable::*;
#[cfg(all(target_arch = "x86_64", not(portable)))]
pub use x86_64::*;

/// A function that the trampolines of this module call.
pub type Callback = unsafe extern "C-unwind" fn(*mut std::ffi::c_void);

/// The unwinder looks up the byte before a return address, so so many bytes precede the first thunk.
pub const FIRST_THUNK: usize = 4;

/// Defines a zeroed variable in static thread-local storage. `thread_offset!` finds it.
#[cfg(not(portable))]
#[macro_export]
macro_rules! static_thread_local {
    ($name:expr, $bytes:expr) => {
        std::arch::global_asm!(
            ".pushsection .tbss.rootward_thread, \"awT\", %nobits",
            ".balign 64",
            concat!(".globl ", $name),
            concat!(".type ", $name, ", %tls_object"),
            concat!(".size ", $name, ", {size}"),
            concat!($name, ": .zero {size}"),
            ".popsection",
            size = const $bytes,
        );
    };
}

/// The `$jump_bytes` of a `thunk_table!`, if `rule` is its DWARF expression for the return address.
pub fn thunk_jump_bytes(rule: &[u8]) -> Option<u8> {
    let &[pc, bytes, ..] = rule else { return None };
    (rule == [pc, bytes, 6, pc, bytes, 0x22, 6]).then_some(bytes)
}

/// The part of `watermark_thunks!` that all processors share. Each thunk is the code `$jump`, of
/// `$jump_bytes`, and then the distance to its entry in `$targets`. The code `$shared` follows them all.
#[doc(hidden)]
#[macro_export]
macro_rules! thunk_table {
    (
        $targets:path, $count:expr, $personality:path,
        jump: $jump:literal, jump_bytes: $jump_bytes:literal, return_column: $column:literal $(, shared: $shared:literal)?
    ) => {
        std::arch::naked_asm!(
            ".hidden {targets}, {personality}",
            ".cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            ".cfi_def_cfa_offset 0",
            // The return address is `*(p + *p)`, where `p` is this frame's pc plus `$jump_bytes`.
            // `p` is computed twice, because Valgrind warns of `DW_OP_dup`.
            concat!(".cfi_escape 0x16, ", $column, ", 7"),
            concat!(".cfi_escape 0x70 + ", $column, ", ", $jump_bytes, ", 6"),
            concat!(".cfi_escape 0x70 + ", $column, ", ", $jump_bytes, ", 0x22, 6"),
            ".zero {first}",
            ".set .Lrootward_target, 0",
            ".rept {count}",
            $jump,
            ".quad {targets} + .Lrootward_target - .",
            ".set .Lrootward_target, .Lrootward_target + 8",
            ".endr",
            ".cfi_endproc",
            $($shared,)?
            targets = sym $targets,
            personality = sym $personality,
            first = const $crate::arch::FIRST_THUNK,
            count = const $count,
        )
    };
}

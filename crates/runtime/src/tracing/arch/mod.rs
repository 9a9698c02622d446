//! All that the tracing heap knows of each processor: the thread-local variable, and the entry
//! points whose calling convention Rust cannot spell. Each has unwind information, because the
//! stack walker and the out-of-memory hook's exceptions pass through them.

/// The name of the thread-local [`super::thread::Thread`]. A JIT host keeps the C name free.
#[cfg(feature = "export-tracing")]
macro_rules! thread_symbol {
    () => {
        "rootward_abi_thread"
    };
}
#[cfg(not(feature = "export-tracing"))]
macro_rules! thread_symbol {
    () => {
        concat!("rootward.thread.", env!("CARGO_PKG_VERSION"))
    };
}

std::arch::global_asm!(
    ".pushsection .tbss.rootward_thread, \"awT\", %nobits",
    ".balign 64",
    concat!(".globl ", thread_symbol!()),
    concat!(".type ", thread_symbol!(), ", %tls_object"),
    concat!(".size ", thread_symbol!(), ", {size}"),
    concat!(thread_symbol!(), ": .zero {size}"),
    ".popsection",
    size = const size_of::<super::thread::Thread>(),
);

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod target;

pub use target::*;

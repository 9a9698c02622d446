//! Linux: its triples, and the names of its cross compilers.

/// The C library that the runtime is built for.
pub const C_LIBRARY: &str = "glibc";

/// Whether a triple names 64-bit Linux, with any C library.
pub fn is_supported(triple: &str) -> bool {
    triple.split('-').any(|part| part == "linux") && !triple.ends_with("32")
}

/// Whether a triple names [`C_LIBRARY`], or no C library at all.
pub fn has_runtime(triple: &str) -> bool {
    let environment = triple.split('-').skip_while(|&part| part != "linux").nth(1).unwrap_or_default();
    environment.starts_with("gnu") || ["", "unknown", "elf"].contains(&environment)
}

pub fn triple(processor: &str) -> String {
    format!("{processor}-unknown-linux-gnu")
}

pub fn cross_linker(processor: &str) -> String {
    format!("{processor}-linux-gnu-gcc")
}

/// The Debian package that has the [`cross_linker`].
pub fn cross_linker_package(processor: &str) -> String {
    format!("gcc-{}-linux-gnu", processor.replace('_', "-"))
}

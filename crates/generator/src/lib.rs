//! Seeded whole programs in LLVM IR, made to expose a lost root. [`managed_c`] makes programs in C and C++.
//! Internal to Rootward.
//!
//! A program has no undefined behaviour, runs on its [`Platform`] with only libc and libgcc,
//! and ends after a few hundred allocations. It prints checksums of all it can reach, which never
//! depend on an address: every collector must give the output of [`CALLOC_RUNTIME`].

#![forbid(unsafe_code)]

#[macro_use]
mod builder;
mod functions;
mod kind;
pub mod managed_c;
mod operands;
mod options;
mod random;
mod routines;
mod signature;
mod statements;

pub use options::{Options, Platform, Tags};

/// C source of the contract's calls on `calloc`: the reference build.
pub const CALLOC_RUNTIME: &str = include_str!("../c/calloc_runtime.c");

/// C source of a moving collector for x86-64 that reads only `.llvm_stackmaps`. It serves programs
/// made with [`Options::statepoints`], and collects at every allocation.
pub const STACKMAP_COLLECTOR: &str = include_str!("../c/stackmap_collector.c");

/// The text of a module with a `main`. It depends only on the arguments.
pub fn generate(seed: u64, options: &Options) -> String {
    let mut random = random::Random::new(seed);
    let functions = functions::generate(&mut random, options);
    let layout =
        if options.platform == Platform::Wasm32 { "target datalayout = \"e-p:32:32-i64:64\"\n" } else { "" };
    format!("; seed {seed}, {options:?}\n{layout}\n{}", routines::complete(functions, &mut random, options))
}

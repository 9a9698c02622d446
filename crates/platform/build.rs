//! Tells `rootward-archives`, which compiles this crate into static libraries, where it is. Also decides whether
//! the target is *portable*, and tells the crates that depend on this one.

use std::env::var;

fn main() {
    println!("cargo::metadata=source={}", var("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
    let [arch, os, library] =
        ["ARCH", "OS", "ENV"].map(|key| var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default());
    println!("cargo::rustc-check-cfg=cfg(portable)");
    if !matches!((&*arch, &*os, &*library), ("x86_64" | "aarch64", "linux", "gnu")) {
        println!("cargo::rustc-cfg=portable");
        println!("cargo::metadata=portable=1");
    }
}

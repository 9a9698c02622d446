//! Tells `rootward-archives`, which compiles this crate into static libraries, where it is. Also takes
//! over `cfg(portable)` from `rootward-platform`.

fn main() {
    println!("cargo::metadata=source={}", std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(portable)");
    if std::env::var_os("DEP_ROOTWARD_PLATFORM_PORTABLE").is_some() {
        println!("cargo::rustc-cfg=portable");
    }
}

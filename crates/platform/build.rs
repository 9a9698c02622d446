//! Tells `rootward-archives`, which compiles this crate into static libraries, where it is.

fn main() {
    println!("cargo::metadata=source={}", std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
}

//! Says what to do if `llvm-sys` found no LLVM 22, and otherwise records where its tools are.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match std::env::var("DEP_LLVM_22_LIBDIR") {
        Ok(libraries) => println!("cargo::rustc-env=LLVM_TOOLS={}/../bin", libraries.trim_end()),
        Err(_) => println!(
            "cargo::error=Rootward needs LLVM 22, and found none or another version. Install it (on Debian: \
             apt install llvm-22-dev), or set LLVM_SYS_221_PREFIX to the folder that has its bin/llvm-config."
        ),
    }
}

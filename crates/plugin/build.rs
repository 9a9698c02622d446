//! Compiles the part of the plugin that needs LLVM's C++ interface.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/host.cpp");
    // Without LLVM, the build script of `rootward` says what to install.
    let Some(config) = std::env::var_os("DEP_LLVM_22_CONFIG_PATH") else { return };
    let ask = |question| {
        let answer = Command::new(&config).arg(question).output().expect("llvm-sys has run llvm-config");
        String::from_utf8_lossy(&answer.stdout).trim().to_owned()
    };
    let mut build = cc::Build::new();
    // As a system folder, so that LLVM's headers give no warnings.
    build.cpp(true).file("src/host.cpp").opt_level(0).flag("-isystem").flag(ask("--includedir"));
    build.flags(ask("--cxxflags").split_whitespace().filter(|flag| flag.starts_with('-'))).compile("host");
}

//! What needs none of another target's tools: compiling for it, and the messages about what is missing. Its programs
//! run in `targets.rs`.

mod support;

use rootward_generator::{Options, Platform, generate};
use support::{Ended, ROOTWARD, Scratch};

const TARGETS: [(&str, Platform); 5] = [
    ("x86_64-linux-musl", Platform::Linux),
    ("riscv64-linux-gnu", Platform::RiscV64),
    ("wasm32-wasip1", Platform::Wasm32),
    ("x86_64-w64-windows-gnu", Platform::Windows),
    ("arm64-apple-macos", Platform::Linux),
];
const MAIN: &str = "define i32 @main() { ret i32 0 }";

#[test]
fn text_and_builder_give_the_same_object() {
    support::for_each(&TARGETS, |(target, platform)| {
        for seed in support::seeds(2) {
            let scratch = Scratch::new();
            scratch.write("generated.ll", generate(seed, &Options::for_seed(seed).on(*platform)));
            scratch.rootward(&["diff", "generated.ll", "--target", target]).ok();
        }
    });
}

#[test]
fn a_missing_runtime_comes_with_the_command_that_adds_it() {
    let scratch = Scratch::new();
    scratch.write("main.ll", MAIN);
    for (target, _) in TARGETS {
        let mut command = scratch.command(ROOTWARD);
        command.args(["build", "main.ll", "--target", target, "--linker", "true"]);
        Ended::of(command.env("XDG_CACHE_HOME", scratch.path("empty")))
            .refused(&[&format!("rootward add-target {target}")]);
    }
}

#[test]
fn a_missing_sdk_comes_with_the_command_that_finds_it() {
    let scratch = Scratch::new();
    let mut command = scratch.write("main.ll", MAIN).command(ROOTWARD);
    command.args(["build", "main.ll", "--target", "arm64-apple-darwin"]).env_remove("SDKROOT");
    Ended::of(&mut command).refused(&["SDKROOT", "xcrun --show-sdk-path"]);
}

#[test]
fn what_a_target_lacks_is_refused() {
    let scratch = Scratch::new();
    scratch.write("main.ll", MAIN);
    for (target, _) in TARGETS {
        let refuses = |arguments: &[&str], phrase| {
            scratch.rootward(&[arguments, &["main.ll", "--target", target]].concat()).refused(&[phrase]);
        };
        refuses(&["compile", "--roots=maps"], "GC maps");
        refuses(&["build", "--gc=external", "--linker", "true"], "--gc=external");
        if !target.contains("windows") {
            refuses(&["build", "--shared"], "share a heap");
        }
        if !target.contains("musl") {
            refuses(&["run"], "error[target]");
        }
    }
    for target in ["x86_64-pc-windows-msvc", "i686-linux-gnu", "wasm64-wasip1", "x86_64-unknown-freebsd"] {
        scratch.rootward(&["compile", "main.ll", "--target", target]).refused(&[target, "wasm32-wasip1"]);
    }
}

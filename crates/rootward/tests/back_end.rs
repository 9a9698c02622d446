//! Roots survive all that the back end does to a frame: calling conventions, hardening and signals.

mod support;

use support::{AARCH64, Ended, MINOR_STRESS, STRESS, Scratch, checkout, for_each, has_aarch64};

const X86_64: &str = "x86_64-unknown-linux-gnu";
const LEVELS: [&str; 2] = ["-O0", "-O2"];

fn source(name: &str) -> String {
    checkout(&format!("crates/rootward/tests/back_end/{name}"))
}

fn can_run(target: &str) -> bool {
    if target == AARCH64 { has_aarch64() } else { cfg!(target_arch = "x86_64") }
}

fn run(scratch: &Scratch, target: &str, arguments: &[&str], settings: &[(&str, &str)]) -> Ended {
    match target {
        AARCH64 => scratch.emulate("a.out", arguments, settings),
        _ => scratch.run("a.out", arguments, settings),
    }
}

/// The IR of one of our C files.
fn module(scratch: &Scratch, name: &str, target: &str, flags: &str) -> String {
    let flags = Vec::from_iter(["-w", "-target", target].into_iter().chain(flags.split_whitespace()));
    scratch.managed_c(source(name), &flags)
}

fn survives(scratch: &Scratch, target: &str, inputs: &[&str]) {
    for level in LEVELS {
        scratch.rootward(&[&["build", level], inputs].concat()).ok();
        run(scratch, target, &[], STRESS).ok();
    }
}

/// Runs `frames.c` with each set of clang's flags.
fn frames_survive(target: &str, variants: &[&str]) {
    if can_run(target) {
        for_each(variants, |flags| {
            let scratch = Scratch::new();
            survives(&scratch, target, &[&module(&scratch, "frames.c", target, flags)]);
        });
    }
}

#[test]
fn loops_over_local_arrays_leave_the_roots_in_reach() {
    [X86_64, AARCH64].into_iter().for_each(|target| frames_survive(target, &["", "-fomit-frame-pointer"]));
}

#[test]
fn callees_may_have_any_convention() {
    let common = ["preserve_nonecc", "preserve_mostcc", "tailcc", "swifttailcc", "win64cc"];
    let own: [(_, &[_]); 2] =
        [(X86_64, &["ghccc", "preserve_allcc", "x86_regcallcc"]), (AARCH64, &["aarch64_vector_pcs"])];
    for (target, own) in own.into_iter().filter(|(target, _)| can_run(target)) {
        for_each(&[&common[..], own].concat(), |&convention| {
            let scratch = Scratch::new();
            let arguments = if convention == "ghccc" { "-DREGISTERS_ONLY" } else { "" };
            let flags = format!("-DCALLEE=__attribute__((swiftcall)) -fno-omit-frame-pointer {arguments}");
            let name = module(&scratch, "frames.c", target, &flags);
            let text = String::from_utf8(scratch.read(&name)).unwrap();
            assert!(text.contains("swiftcc"));
            scratch.write(&name, text.replace("swiftcc", convention));
            survives(&scratch, target, &[&name]);
        });
    }
}

#[test]
fn callers_may_keep_no_registers_either() {
    let flags = "-DCALLEE=__attribute__((preserve_none)) -DCALLER=CALLEE";
    [X86_64, AARCH64].into_iter().for_each(|target| frames_survive(target, &[flags]));
}

#[test]
fn calls_that_are_no_safepoints_keep_the_base_register() {
    for target in [X86_64, AARCH64].into_iter().filter(|target| can_run(target)) {
        let scratch = Scratch::new();
        let name = module(&scratch, "frames.c", target, "-DCALLEE=__attribute__((preserve_none)) -DCOLLECT=");
        survives(&scratch, target, &["--gc=rc", &name]);
        // Only an exact definition can be seen not to collect.
        let text = String::from_utf8(scratch.read(&name)).unwrap();
        assert!(text.contains("weak dso_local preserve_nonecc"));
        scratch.write(&name, text.replace("weak dso_local preserve_nonecc", "dso_local preserve_nonecc"));
        survives(&scratch, target, &[&name]);
    }
}

#[test]
fn a_lost_frame_pointer_is_found_again() {
    if can_run(X86_64) {
        let scratch = Scratch::new();
        // LLVM saves the frame pointer around this call, and says so with an expression.
        let native = r#"declare ghccc void @haskell()
            define void @native() uwtable "frame-pointer"="all" { call ghccc void @haskell() ret void }"#;
        scratch.write("native.ll", native).tool("clang-22", &["-w", "-c", "-fPIC", "native.ll"]).ok();
        for level in LEVELS {
            scratch.rootward(&["build", level, &source("losing.ll"), "native.o"]).ok();
            scratch.run("a.out", &[], STRESS).exits(42);
        }
    }
}

#[test]
fn hardened_x86_64_code_runs() {
    frames_survive(
        X86_64,
        &[
            "-mretpoline",
            "-mretpoline -fno-plt",
            "-mlvi-hardening",
            "-mspeculative-load-hardening",
            "-fstack-protector-all -fstack-clash-protection -fcf-protection=full -mharden-sls=all",
            "-fsanitize=address",
        ],
    );
}

#[test]
fn hardened_aarch64_code_runs() {
    frames_survive(
        AARCH64,
        &[
            "-mbranch-protection=standard",
            "-mbranch-protection=pac-ret+b-key",
            "-mbranch-protection=pac-ret+leaf+pc",
            "-mspeculative-load-hardening",
            "-fstack-protector-all -fstack-clash-protection -mharden-sls=all -ffixed-x18 -ffixed-x20",
            "-fsanitize=memtag-stack -march=armv8.5-a+memtag",
        ],
    );
}

#[test]
fn hardening_stays_in_the_code() {
    let scratch = Scratch::new();
    let assembly = |flags| {
        let name = module(&scratch, "frames.c", X86_64, flags);
        scratch.rootward(&["compile", &name, "--emit=asm", "-o", "-"]).ok()
    };
    let is_hardened = |text: String| !text.contains("callq\t*") && text.contains("lfence");
    assert!(!is_hardened(assembly("")));
    assert!(is_hardened(assembly("-mretpoline")));
    let text = assembly("-mspeculative-load-hardening");
    let plain = text.split_once("\nplain:").and_then(|(_, rest)| rest.split_once(".cfi_endproc")).unwrap().0;
    assert!(is_hardened(plain.to_owned()));
}

#[test]
fn roots_stay_on_the_safe_stack() {
    for target in [X86_64, AARCH64].into_iter().filter(|target| can_run(target)) {
        let scratch = Scratch::new();
        let frames = module(&scratch, "frames.c", target, "-fsanitize=safe-stack");
        scratch.rootward(&["build", &frames]).refused(&["__safestack_", "-fsanitize=safe-stack"]);
        survives(&scratch, target, &[&frames, &module(&scratch, "unsafe_stack.c", target, "")]);
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    let refused = |target, text: &str, phrases: &[&str]| {
        scratch.write("bad.ll", format!("declare void @rootward_collect()\n{text}"));
        let ended = scratch.rootward(&["compile", "-O0", "--target", target, "bad.ll"]);
        assert!(!ended.refused(&[&["bad.ll", "@f"], phrases].concat()).contains("bug"));
    };
    let collects = "{ call void @rootward_collect() ret void }";
    refused(X86_64, &format!(r#"define void @f() "split-stack" {collects}"#), &["-fsplit-stack"]);
    refused(AARCH64, &format!("define void @f() shadowcallstack {collects}"), &["x18"]);
    refused(X86_64, "define void @f(ptr %g) { call anyregcc void %g(i64 1) ret void }", &["anyregcc"]);
    refused(
        AARCH64,
        "define void @f(ptr byval([5 x i64]) %s) { musttail call void @f(ptr byval([5 x i64]) %s) ret void }",
        &["byval", "plain pointer"],
    );
    refused(
        AARCH64,
        "define ghccc void @f(ptr addrspace(1) %r) {
           call void @rootward_collect() store i64 0, ptr addrspace(1) %r ret void }",
        &["ghccc", "tailcc"],
    );
}

#[test]
fn no_program_is_linked_for_an_unknown_c_library() {
    if !can_run(X86_64) {
        return;
    }
    let scratch = Scratch::new();
    let main = "define i32 @main() { ret i32 7 }";
    scratch.write("plain.ll", main);
    for triple in ["x86_64-pc-linux-gnu", "x86_64-linux", "x86_64-redhat-linux", "x86_64-suse-linux"] {
        scratch.rootward(&["build", "--target", triple, "plain.ll"]).ok();
        scratch.run("a.out", &[], &[]).exits(7);
    }
    for triple in ["x86_64-linux-uclibc", "x86_64-linux-android24"] {
        let phrases = [triple, "glibc", "--static"];
        scratch.rootward(&["build", "--target", triple, "plain.ll"]).refused(&phrases);
        scratch.rootward(&["runtime", "--target", triple, "sdk"]).refused(&phrases);
        scratch.write("other.ll", format!("target triple = \"{triple}\"\n{main}"));
        scratch.rootward(&["compile", "other.ll"]).ok();
        for input in ["other.ll", "other.o"] {
            scratch.rootward(&["build", input]).refused(&[input, triple, "glibc"]);
            scratch.rootward(&["build", "--target", X86_64, input]).ok();
            scratch.run("a.out", &[], &[]).exits(7);
        }
    }
}

fn with_signals(target: &str) -> Option<Scratch> {
    let scratch = can_run(target).then(Scratch::new)?;
    scratch.rootward(&["build", &module(&scratch, "signals.c", target, "")]).ok();
    Some(scratch)
}

#[test]
fn a_handler_may_store_after_any_instruction() {
    if let Some(scratch) = with_signals(X86_64) {
        scratch.run("a.out", &["stepping"], MINOR_STRESS).ok();
    }
}

#[test]
fn a_handler_may_store_while_its_thread_collects() {
    for target in [X86_64, AARCH64] {
        if let Some(scratch) = with_signals(target) {
            run(&scratch, target, &["timed"], MINOR_STRESS).ok();
            run(&scratch, target, &["timed"], &[("ROOTWARD_STRESS", "minor")]).ok();
        }
    }
}

#[test]
fn a_handler_that_needs_the_runtime_stops_the_program() {
    if let Some(scratch) = with_signals(X86_64) {
        for case in ["collecting", "reentering"] {
            assert!(scratch.run("a.out", &[case], &[]).exits(134).stderr.contains("signal handler"));
        }
    }
}

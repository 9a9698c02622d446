//! The fast paths of the user's own collector.

mod support;

use rootward_generator::Options;
use support::{Scratch, checkout};

const HOOKS: &str = "crates/rootward/tests/fast_paths/hooks.c";
const AUDITOR: &str = "crates/rootward/tests/fast_paths/auditor.c";

#[test]
fn generated_programs_miss_no_barrier() {
    let built = Scratch::new();
    let auditor = built.path(built.native_c(checkout(AUDITOR), &[]));
    let hooks = format!("--fast-paths={}", checkout(HOOKS));
    support::for_each(&support::seeds(12), |&seed| {
        let scratch = Scratch::new();
        let expected = scratch.generate(seed, &Options::for_seed(seed));
        let level = ["-O0", "-O2", "-O3", "--lower-first"][seed as usize % 4];
        scratch
            .rootward(&["build", "--gc=external", level, &hooks, "generated.ll", auditor.to_str().unwrap()])
            .ok();
        assert_eq!(scratch.run("a.out", &[], &[]).ok(), expected);
    });
}

#[test]
fn the_auditor_notices_each_missing_barrier() {
    let scratch = Scratch::new();
    let auditor = scratch.native_c(checkout(AUDITOR), &[]);
    let expected = scratch.generate(1, &Options::for_seed(1));
    let hooks = std::fs::read_to_string(checkout(HOOKS)).unwrap();
    for call in
        ["sees_overwrite(slot, 8, object)", "sees_write(slot, 8, object)", "sees_load(slot, value, object)"]
    {
        scratch.write("hooks.c", hooks.replace(call, "value"));
        scratch
            .rootward(&["build", "--gc=external", "-O0", "--fast-paths=hooks.c", "generated.ll", &auditor])
            .ok();
        assert_ne!(scratch.run("a.out", &[], &[]).stdout, expected, "without {call}");
    }
}

#[test]
fn a_modules_own_hook_is_inlined_and_folded() {
    let scratch = Scratch::new();
    scratch.write(
        "in.c",
        "#include <rootward.h>
         extern char *cursor, *limit;
         static char *bump(size_t bytes) { return cursor + bytes > limit ? 0 : (cursor += bytes) - bytes; }
         void *rootward_fast_alloc_bytes(size_t bytes) { return bytes > 64 ? 0 : bump(bytes); }
         rootward_ref small(void) { return rootward_alloc_bytes(16); }",
    );
    let lowered =
        scratch.rootward(&["compile", "--gc=external", "-g", "--emit=llvm-ir", "in.c", "-o", "-"]).ok();
    let small = lowered.split("@small(").nth(1).unwrap().split("\n}").next().unwrap();
    assert!(small.contains("@cursor") && small.contains("@rootward_alloc_bytes("), "{small}");
    assert!(!small.contains(", 64") && !lowered.contains("@rootward_fast"), "{lowered}");
}

#[test]
fn modules_with_and_without_barriers_do_not_run_together() {
    let scratch = Scratch::new();
    let auditor = scratch.native_c(checkout(AUDITOR), &[]);
    scratch.write("other.ll", "define void @other() { ret void }");
    scratch.rootward(&["compile", "--gc=external", "other.ll"]).ok();
    let (hooks, list) = (checkout(HOOKS), checkout("examples/list.ll"));
    scratch.rootward(&["build", "--gc=external", "--fast-paths", &hooks, &list, "other.o", &auditor]).ok();
    assert!(
        scratch.run("a.out", &[], &[]).exits(128 + libc::SIGABRT).stderr.contains("the same --fast-paths")
    );
}

#[test]
fn hooks_that_break_the_contract_are_refused() {
    let (scratch, list) = (Scratch::new(), checkout("examples/list.ll"));
    let compile = |heap| scratch.rootward(&["compile", heap, "--fast-paths=hooks.ll", &list]);
    for (hooks, phrase) in [
        ("define void @rootward_fast_polls() { ret void }", "no fast path has this name"),
        ("define void @rootward_fast_poll() { ret void }", "give it the type `i1 ()`"),
        ("define ptr @rootward_fast_load(ptr, ptr, ptr) { ret ptr null }", "@rootward_fast_before_read too"),
        (
            "declare void @rootward_collect()
             define i1 @rootward_fast_poll() { call void @rootward_collect()  ret i1 0 }",
            "@rootward_collect, which may collect",
        ),
        (
            "define void @rootward_fast_expose(ptr %p) { load ptr addrspace(1), ptr %p  ret void }",
            "handles references",
        ),
        ("define void @unrelated() { ret void }", "hooks.ll defines no fast path"),
        ("define i32 @main() { ret i32 0 }", "multiply defined"),
        ("target triple = \"wasm32\"", "they are for wasm32"),
        ("nonsense", "cannot use the fast paths of hooks.ll"),
    ] {
        scratch.write("hooks.ll", hooks);
        compile("--gc=external").refused(&["error[fast-paths]", phrase]);
    }
    compile("--gc=tracing").refused(&["add --gc=external"]);
}

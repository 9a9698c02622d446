//! With `--threads`, where polls and transitions go and where they must not. The programs are in `polling/`.
//! In each, one thread collects all the time, so a missing poll or suspension shows as a hang.

mod support;

use support::{AARCH64, MINOR_STRESS, STRESS, Scratch, checkout, for_each, has_aarch64};

fn source(name: &str) -> String {
    checkout(&format!("crates/rootward/tests/polling/{name}"))
}

/// Builds the files and `native.c` at two levels and for both processors, and runs them while objects move.
fn passes(files: &[&str], options: &[&str]) {
    let mut builds = vec![("-O0", None), ("-O2", None)];
    builds.extend(has_aarch64().then_some(("-O2", Some(AARCH64))));
    for_each(&builds, |&(level, target)| {
        let scratch = Scratch::new();
        let target = Vec::from_iter(target.map(|target| format!("--target={target}")));
        let target = Vec::from_iter(target.iter().map(String::as_str));
        let inputs = files.iter().chain(&["native.c"]).map(|&file| match file {
            _ if file.ends_with(".ll") => source(file),
            _ if file.contains("native") => scratch.native_c(source(file), &target),
            "own_library.c" => scratch.managed_c(source(file), &[&target[..], &["-fno-builtin"]].concat()),
            _ => scratch.managed_c(source(file), &target),
        });
        let inputs = Vec::from_iter(inputs);
        let inputs = Vec::from_iter(inputs.iter().map(String::as_str));
        scratch
            .rootward(
                &[&["build", "--threads", level, "-o", "program"], &target[..], &inputs, options].concat(),
            )
            .ok();
        let run = if target.is_empty() { Scratch::run } else { Scratch::emulate };
        for settings in [STRESS, MINOR_STRESS] {
            assert_eq!(run(&scratch, "program", &[], settings).ok(), "ok\n");
        }
    });
}

#[test]
fn tail_calls_let_others_collect_and_keep_the_stack_bounded() {
    passes(&["tail_calls.c", "other_module.ll", "tail_calls_native.c"], &[]);
}

#[test]
fn native_code_may_replace_a_weak_definition_and_block() {
    passes(&["overrides.cc", "overrides_native.cc"], &["-lstdc++"]);
}

#[test]
fn a_program_may_interpose_a_definition_of_a_library_and_block() {
    let scratch = Scratch::new();
    let library = scratch.managed_c(source("library.c"), &["-fPIC"]);
    let native = scratch.native_c(source("native.c"), &[]);
    scratch.rootward(&["build", "--threads", "--shared", &library, "-o", "libmain.so"]).ok();
    scratch.tool("cc", &[&native, "./libmain.so", "-o", "program"]).ok();
    assert_eq!(scratch.run("program", &[], STRESS).ok(), "ok\n");
}

#[test]
fn leaf_code_has_no_polls_and_its_helpers_keep_theirs() {
    passes(&["leaves.ll", "leaves_native.c"], &[]);
}

#[test]
fn resolvers_do_not_touch_the_thread() {
    passes(&["resolvers.c"], &[]);
    passes(&["resolvers.c"], &["--static"]);
}

#[test]
fn a_program_may_define_what_the_library_and_the_back_end_call() {
    passes(&["own_library_user.c", "own_library.c"], &[]);
}

#[test]
fn a_thread_never_stops_with_its_allocators_lock_held() {
    passes(&["locking_allocator.c", "own_lock.c"], &[]);
    passes(&["inlined_allocator.c"], &[]);
}

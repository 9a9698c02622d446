//! What is particular to `--roots=linked`. The other suites run their programs with it too.

mod support;

use support::{LINKED, MINOR_STRESS, STRESS, Scratch, checkout};

const HOLDS: &str = "declare void @rootward_collect()
    define ptr addrspace(1) @holds(ptr addrspace(1) %a) { call void @rootward_collect()  ret ptr addrspace(1) %a }";

fn leaving(flags: &[&str]) -> Scratch {
    let (scratch, folder) = (Scratch::new(), checkout("crates/rootward/tests/linked"));
    let (native, managed) =
        (scratch.native_c(format!("{folder}/native.cc"), &[]), format!("{folder}/leaving.cc"));
    scratch.rootward(&[&["build", LINKED, &managed, &native], flags].concat()).ok();
    scratch
}

#[test]
fn frames_leave_the_list_however_they_end() {
    for flags in ["-O0", "-O2", "--threads"] {
        let scratch = leaving(&[flags]);
        // With threads, the runtime sees each jump out of a function that native code has called.
        let scenes = ["native_handler", "native_setjmp_within_entry", "rootless_setjmp"];
        for scene in scenes.into_iter().chain((flags == "--threads").then_some("native_setjmp")) {
            for settings in [STRESS, MINOR_STRESS] {
                assert_eq!(scratch.run("a.out", &[scene], settings).ok(), "ok\n", "{flags}");
            }
        }
    }
}

#[test]
fn a_frame_that_was_left_on_the_list_stops_the_program() {
    let message = leaving(&[]).run("a.out", &["forgotten_frames"], STRESS).exits(134).stderr;
    assert!(message.contains("linked frame") && message.contains("rootward_enter"), "{message}");
}

#[test]
fn no_unwind_table_is_needed() {
    let scratch = Scratch::new();
    scratch.write("native.c", "int relay(int (*function)(void)) { return function() + 1; }");
    let native = scratch.native_c(scratch.path("native.c"), &["-fno-asynchronous-unwind-tables"]);
    let main = "#include <rootward.h>
        int relay(int (*)(void));
        static int collects(void) { return rootward_collect(), 1; }
        int main(void) { int ROOTWARD_GC *box = rootward_alloc_bytes(4); *box = 40; int more = relay(collects); return *box + more; }";
    scratch.write("main.c", main).rootward(&["build", "main.c", &native, LINKED]).ok();
    scratch.run("a.out", &[], STRESS).exits(42);
    scratch.jit(&["main.c", &native, LINKED], STRESS).exits(42);
    scratch.rootward(&["build", "main.c", &native]).ok();
    scratch.run("a.out", &[], STRESS).exits(134);
}

#[test]
fn what_does_not_go_with_it_is_refused() {
    let scratch = Scratch::new();
    scratch.write("holds.ll", HOLDS).write("main.ll", "define i32 @main() { ret i32 0 }");
    for other in ["--gc=external", "--deopt"] {
        scratch.rootward(&["compile", "holds.ll", LINKED, other]).refused(&["linked frames", "--roots=maps"]);
    }
    scratch.rootward(&["compile", "holds.ll", LINKED]).ok();
    scratch.rootward(&["build", "main.ll", "holds.o"]).refused(&["--roots", "alike"]);
}

//! C and C++ as inputs of the command.

mod support;

use support::{AARCH64, STRESS, Scratch, checkout};

const MAIN: &str = r#"
    #include <rootward.h>
    #include <stdio.h>
    #include "base.h"
    long calls;
    int main(void) {
      long ROOTWARD_GC *box = rootward_alloc_bytes(sizeof *box);
      *box = BASE + EXTRA;
      rootward_collect();
      printf("%ld %s %ld\n", *box + calls++, WORDS, __STDC_VERSION__);
    }"#;
const FLAGS: [&str; 6] = ["-Imy headers", "-D", "EXTRA=2", "-DWORDS=\"a; $b\"", "-std=c11", "./-main.c"];
const PRINTED: &str = "42 a; $b 201112\n";

fn project() -> Scratch {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("my headers")).unwrap();
    scratch.write("-main.c", MAIN).write("my headers/base.h", "#define BASE 40");
    scratch
}

#[test]
fn c_is_built_compiled_run_and_checked() {
    let scratch = project();
    let rootward = |words: &[&str]| scratch.rootward(&[words, &FLAGS].concat()).ok();
    rootward(&["build", "-O0", "-g"]);
    assert_eq!(scratch.run("a.out", &[], STRESS).ok(), PRINTED);
    assert_eq!(scratch.jit(&FLAGS, STRESS).ok(), PRINTED);
    rootward(&["check", "--strict"]);
    rootward(&["build", "--shared", "-o", "main.so"]);

    // The object goes into any image, and has no trace of the run that made it.
    for object in ["first.o", "second.o"] {
        rootward(&["compile", "-g", "--cpu=native", "-o", object]);
    }
    assert!(scratch.read("first.o") == scratch.read("second.o"));
    scratch.rootward(&["build", "--shared", "first.o"]).ok();
}

#[test]
fn the_target_reaches_clang() {
    if support::has_aarch64() {
        let scratch = project();
        scratch.rootward(&[&["build", "--target", AARCH64, "--cpu=cortex-a72"][..], &FLAGS].concat()).ok();
        assert_eq!(scratch.emulate("a.out", &[], STRESS).ok(), PRINTED);
    }
}

#[test]
fn cxx_gets_its_library() {
    let (scratch, program) = (Scratch::new(), checkout("crates/rootward/tests/constructs/exceptions.cpp"));
    scratch.rootward(&["build", &program]).ok();
    assert_eq!(scratch.run("a.out", &[], STRESS).ok(), "42\n");
    assert_eq!(scratch.jit(&[&program], STRESS).ok(), "42\n");
}

#[test]
fn each_language_gets_its_own_standard() {
    let scratch = project();
    scratch.write("other.cc", "static_assert(__cplusplus == 201402);");
    assert_eq!(scratch.jit(&[&FLAGS[..], &["-std=c++14", "-Wall", "other.cc"]].concat(), &[]).ok(), PRINTED);
}

#[test]
fn instrumentation_that_would_not_run_is_refused() {
    for flag in ["-fsanitize=bounds,address", "--coverage"] {
        project()
            .rootward(&[&["build", "--clang-arg", flag][..], &FLAGS].concat())
            .refused(&[flag, "main.c"]);
    }
}

#[test]
fn failures_of_clang_name_the_file() {
    let scratch = Scratch::new();
    scratch.write("@bad.c", "int main(void) { return missing; }");
    scratch.rootward(&["build", "@bad.c"]).refused(&["undeclared identifier", "error[clang]", "--> @bad.c"]);
    scratch.rootward(&["build", "@bad.c", "--clang=./absent"]).refused(&["cannot run `./absent`", "--clang"]);
    assert!(!scratch.path("a.out").exists());
}

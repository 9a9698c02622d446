//! `rootward run` does what the executable would, while objects move.

mod support;

use support::{STRESS, Scratch};

/// Runs the inputs as an executable and in the JIT, which must agree, and gives the status and output.
#[track_caller]
fn both_ways(scratch: &Scratch, inputs: &[&str], arguments: &[&str]) -> (i32, String) {
    scratch.rootward(&[&["build"], inputs].concat()).ok();
    let built = scratch.run("a.out", arguments, STRESS);
    let jitted = scratch.jit(&[inputs, &["--"], arguments].concat(), STRESS).exits(built.status);
    assert_eq!(jitted.stdout, built.stdout);
    (built.status, built.stdout)
}

fn program(name: &str) -> String {
    support::checkout(&format!("crates/rootward/tests/run/{name}"))
}

#[test]
fn generated_programs_print_what_a_calloc_build_prints() {
    support::for_each(&support::seeds(8), |&seed| {
        let (scratch, options) = (Scratch::new(), rootward_generator::Options::for_seed(seed));
        let expected = scratch.generate(seed, &options);
        let level = format!("-O{}", seed % 4);
        assert_eq!(scratch.jit(&["generated.ll", &level], STRESS).ok(), expected);
    });
}

#[test]
fn cases_that_run_as_executables_run_in_the_jit() {
    let Some(folder) = support::shared("cases") else { return };
    let harness = format!("{folder}/harness.ll");
    let (cases, ran) = (support::files_in(&folder, ".ll"), std::sync::Mutex::new(0));
    support::for_each(&cases, |case| {
        let scratch = Scratch::new();
        if scratch.jit(&[case, &harness], STRESS).status == 0 {
            *ran.lock().unwrap() += 1;
        } else if scratch.rootward(&["build", case, &harness]).status == 0 {
            assert_ne!(scratch.run("a.out", &[], STRESS).status, 0, "only the JIT fails");
        }
    });
    assert!(ran.into_inner().unwrap() >= 70);
}

#[test]
fn a_program_starts_and_ends_as_usual() {
    let scratch = Scratch::new();
    for code_model in ["-fPIC", "-fPIE"] {
        let module = scratch.managed_c(program("life.c"), &[code_model]);
        for (heap, ending) in [("--gc=tracing", "return"), ("--gc=tracing", "exit"), ("--gc=rc", "exit")] {
            let expected = format!("early\nlate\n{ending} -O9 1\nhandler 1\ndestructor 1\n");
            assert_eq!(both_ways(&scratch, &[&module, heap], &[ending, "-O9"]), (7, expected));
        }
    }
}

#[test]
fn code_that_was_not_made_position_independent_reaches_the_host() {
    let scratch = Scratch::new();
    let module = scratch.managed_c(program("life.c"), &["-fno-pic"]);
    assert!(scratch.jit(&[&module, "--", "exit", "x"], STRESS).exits(7).stdout.ends_with("destructor 1\n"));
}

#[test]
fn threads_have_roots_of_their_own() {
    let scratch = Scratch::new();
    let module = scratch.managed_c(program("threads.c"), &[]);
    for level in ["-O0", "-O2"] {
        assert_eq!(
            both_ways(&scratch, &[&module, level, "--threads"], &[]),
            (0, "1005 2005 3005 5\n".into())
        );
    }
}

#[test]
fn thread_local_addresses_may_be_constants() {
    let scratch = Scratch::new();
    scratch.write("owner.ll", "@shared = thread_local global [2 x i32] [i32 1, i32 40]").write(
        "user.ll",
        "@shared = external thread_local global [2 x i32]
         define i32 @main(i32 %count) {
         start:
           store i32 2, ptr @shared
           switch i32 %count, label %end [ i32 1, label %end ]
         end:
           %at = phi ptr [ getelementptr (i32, ptr @shared, i64 1), %start ], [ getelementptr (i32, ptr @shared, i64 1), %start ]
           %first = load i32, ptr @shared
           %second = load i32, ptr %at
           %sum = add i32 %first, %second
           ret i32 %sum
         }",
    );
    assert_eq!(both_ways(&scratch, &["user.ll", "owner.ll", "-O0"], &[]).0, 42);
}

#[test]
fn exceptions_and_collections_cross_native_frames() {
    let scratch = Scratch::new();
    let (module, native) =
        (scratch.managed_c(program("catcher.cpp"), &[]), scratch.native_c(program("relay.cpp"), &[]));
    scratch.tool("c++", &["-shared", &native, "-o", "librelay.so"]).ok();
    scratch.tool("ar", &["rc", "librelay_static.a", &native]).ok();
    let expected = "relay unwound\ncaught 3 holding 11\nstatic destroyed\n";
    assert_eq!(both_ways(&scratch, &[&module, &native, "-lstdc++"], &[]), (0, expected.into()));
    for library in [&["librelay.so"][..], &["-L.", "-lrelay"], &["-L.", "-lrelay_static"]] {
        assert_eq!(scratch.jit(&[&[module.as_str()], library].concat(), STRESS).ok(), expected);
    }
}

#[test]
fn what_cannot_run_is_refused() {
    let scratch = Scratch::new();
    scratch.write(
        "lonely.ll",
        "declare void @absent()\ndefine i32 @main() {\n call void @absent()\n ret i32 0\n}",
    );
    scratch.write("other.ll", "define void @absent() { ret void }");
    scratch.write("tagged.ll", "@rootward_tags = constant [6 x i8] c\"low:1\\00\"");
    scratch.rootward(&["compile", "other.ll"]).ok();
    scratch.rootward(&["build", "other.ll", "-shared", "-o", "other.so"]).ok();
    scratch.write("cut.o", b"\x7fELF\x02\x01");
    let foreign = if cfg!(target_arch = "x86_64") { support::AARCH64 } else { "x86_64-linux-gnu" };
    for (arguments, phrases) in [
        (&["lonely.ll"][..], ["lonely.ll", "nothing defines @absent"]),
        (&["other.ll"], ["@main", "define it"]),
        (&["other.ll", "other.ll"], ["absent", "define the symbol once"]),
        (&["lonely.ll", "other.o"], ["other.o", "modules that it was made from"]),
        (&["lonely.ll", "other.so"], ["other.so", "a heap of its own"]),
        (&["lonely.ll", "cut.o"], ["cut.o", "whole"]),
        (&["lonely.ll", "-labsent"], ["libabsent.so", "-L"]),
        (&["lonely.ll", "other.ll", "tagged.ll"], ["tagged.ll", "low:1"]),
        (&["other.ll", "--target", foreign], [foreign, "emulator"]),
    ] {
        scratch.jit(arguments, &[]).refused(&phrases);
    }
}

#[test]
fn key_destructors_still_have_their_threads_variables() {
    let scratch = Scratch::new();
    let module = scratch.managed_c(program("keys.c"), &[]);
    assert_eq!(both_ways(&scratch, &[&module, "--threads"], &[]), (0, "20 threads\n".into()));
}

#[test]
fn the_main_thread_may_end_before_the_others() {
    let scratch = Scratch::new();
    let module = scratch.managed_c(program("main_exits.c"), &[]);
    assert_eq!(both_ways(&scratch, &[&module, "--threads"], &[]), (0, "outlived 7\nexit handler\n".into()));
}

#[test]
fn the_functions_beside_an_overridden_one_can_collect() {
    let scratch = Scratch::new();
    // Unwind entries of both sizes, modulo eight, come before that of `main`.
    for body in ["return 1;", "rootward_collect(); return 1;"] {
        let source = format!(
            "#include <rootward.h>
             __attribute__((weak)) int choice(void) {{ {body} }}
             int main(void) {{
               volatile int ROOTWARD_GC *box = rootward_alloc_bytes(4);
               *box = 40;
               rootward_collect();
               return choice() + *box;
             }}"
        );
        let weak = scratch.write("weak.c", source).managed_c("weak.c", &[]);
        scratch.write("strong.ll", "define i32 @choice() { ret i32 2 }");
        assert_eq!(both_ways(&scratch, &[&weak, "strong.ll"], &[]).0, 42);
    }
}

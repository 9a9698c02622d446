//! `--deopt` keeps the values of bundles, and the `roots` library reads them after objects have moved.

mod support;

use support::{AARCH64, Scratch, checkout};

const STATES: &str = " 51 61 ff 3f800000 4000000000000000 1 ffffffff fffffffffffffffe 123456789a 0 |
 3c00 ff ff |
 |

 *a0 *a1 d0 0 |
 *b1 *a1 d0 1 |
 *b0 |
 *a0 | *c0 |
";

/// Builds the module with each set of flags, and links each of its stored objects.
fn states_are_read(target: &str, variants: &[&str]) {
    let (scratch, states) = (Scratch::new(), checkout("crates/rootward/tests/deopt/states.ll"));
    let [reader, collector] = ["crates/rootward/tests/deopt/reader.c", "examples/semispace/semispace.c"]
        .map(|source| scratch.native_c(checkout(source), &["-target", target]));
    let ending = format!("{}.o", &target[..target.find('-').unwrap()]);
    let stored = support::files_in(&checkout("crates/rootward/tests/stored/deopt"), &ending);
    let inputs =
        variants.iter().map(|&flags| (&states, flags)).chain(stored.iter().map(|object| (object, "-O2")));
    for (input, flags) in inputs {
        let build = ["build", "--deopt", "--gc=external", "--target", target, input, &reader, &collector];
        scratch.rootward(&Vec::from_iter(build.into_iter().chain(flags.split(' ')))).ok();
        let run = if target == AARCH64 { Scratch::emulate } else { Scratch::run };
        let printed = run(&scratch, "a.out", &[], &[("SEMISPACE_STRESS", "1")]).exits(42).stdout;
        assert_eq!(printed, STATES, "{input} {flags}");
    }
}

#[test]
fn on_x86_64() {
    states_are_read("x86_64-linux-gnu", &["-O0", "-O1", "-O2", "-O3 --lower-first"]);
}

#[test]
fn on_aarch64() {
    if support::has_aarch64() {
        states_are_read(AARCH64, &["-O0", "-O2"]);
    }
}

#[test]
fn the_map_shows_the_state_with_threads_too() {
    let scratch = Scratch::new();
    let states = checkout("crates/rootward/tests/deopt/states.ll");
    let count = |flag| {
        scratch.rootward(&["compile", "--deopt", "-O0", flag, &states]).ok();
        let map = scratch.rootward(&["map", "--all", "states.o"]).ok();
        assert!(map.contains("deopt(2, slot 0)"), "{map}");
        map.matches("deopt(").count()
    };
    assert_eq!([count("--gc=tracing"), count("--threads")], [8, 8]);
}

#[test]
fn a_failed_guard_does_not_return_from_a_caller_without_state() {
    let scratch = Scratch::new();
    let module = r#"
        define i32 @__llvm_deoptimize(i32 %result) { ret i32 %result }
        define i32 @guesses(i32 %count) alwaysinline {
          %holds = icmp eq i32 %count, 5
          call void (i1, ...) @llvm.experimental.guard(i1 %holds, i32 21) [ "deopt"() ]
          ret i32 0
        }
        define i32 @apply(ptr %callee, i32 %count) {
          %result = call i32 %callee(i32 %count)
          ret i32 %result
        }
        define i32 @main(i32 %count) {
          %result = CALL
          %twice = shl i32 %result, 1
          ret i32 %twice
        }"#;
    for call in ["call i32 @guesses(i32 %count)", "call i32 @apply(ptr @guesses, i32 %count)"] {
        scratch.write("in.ll", module.replace("CALL", call));
        for level in ["-O0", "-O2"] {
            scratch.jit(&["--deopt", level, "in.ll"], &[]).exits(42);
        }
    }
}

#[test]
fn a_module_without_state_is_unchanged() {
    let (scratch, list) = (Scratch::new(), checkout("examples/list.ll"));
    scratch.rootward(&["compile", &list]).ok();
    scratch.rootward(&["compile", "--deopt", &list, "-o", "kept.o"]).ok();
    assert!(scratch.read("list.o") == scratch.read("kept.o"));
}

#[test]
fn what_a_map_cannot_hold_is_refused() {
    let scratch = Scratch::new();
    for (body, flag, phrase) in [
        (r#"call void %p(ptr %p, REF %a) [ "deopt"(i128 1) ]"#, "--deopt", "wider than a word"),
        (r#"%n = ptrtoint REF %a to i64  call void %p() [ "deopt"(i64 %n) ]"#, "--deopt", "as a number"),
        (r#"musttail call void %p(ptr %p, REF %a) [ "deopt"() ]"#, "--deopt", "leaves no frame"),
        (r#"call void (...) @llvm.experimental.deoptimize.isVoid() [ "deopt"() ]"#, "-O2", "with --deopt"),
    ] {
        let module = format!("define void @f(ptr %p, REF %a) {{ {body}  ret void }}");
        scratch.write("in.ll", module.replace("REF", "ptr addrspace(1)"));
        scratch.rootward(&["compile", flag, "in.ll"]).refused(&["in.ll, in @f", phrase]);
    }
    scratch.rootward(&["compile", "--deopt", "--gc=rc", "in.ll"]).refused(&["drop --deopt"]);
}

//! References where no type says so: behind raw pointers, in unions and buffers, and as integers.

mod support;

use support::{AARCH64, MINOR_STRESS, STRESS, Scratch, checkout, for_each};

const UNOPTIMIZED: [&str; 3] = ["-O2", "-Xclang", "-disable-llvm-passes"];

fn source(name: &str) -> String {
    checkout(&format!("crates/rootward/tests/untyped/{name}"))
}

fn emit(scratch: &Scratch, name: &str, flags: &[&str]) -> String {
    let (headers, module) = (format!("-I{}", checkout("crates/runtime/include")), format!("{name}.ll"));
    let rest = ["-S", "-emit-llvm", &headers, &source(name), "-o", &module];
    scratch.tool("clang-22", &[&UNOPTIMIZED, flags, &rest].concat()).ok();
    module
}

/// Runs a program under both stress modes, for each pair of flags of clang and of `build`.
fn runs_right(names: &[&str]) {
    let target = format!("--target={AARCH64}");
    let mut builds: Vec<(Vec<&str>, Vec<&str>)> = vec![
        (vec![], vec!["-O0"]),
        (vec![], vec!["-O2"]),
        (vec![], vec!["-O2", "--gc=rc"]),
        (vec![], vec!["-O2", "--threads"]),
        (vec![], vec!["-O2", "--lower-first"]),
        (vec!["-D_FORTIFY_SOURCE=2"], vec!["-O3"]),
        (vec!["-D_FORTIFY_SOURCE=2"], vec!["-O0", "--gc=rc"]),
        (vec!["-O0"], vec!["-O2"]),
        (vec!["-fno-strict-aliasing"], vec!["-O2"]),
    ];
    if support::has_aarch64() {
        let flags = [&["-O0"][..], &["-O2"], &["-O2", "--threads"], &["-O2", "--gc=rc"]];
        builds.extend(flags.map(|flags| (vec![&*target], flags.to_vec())));
    }
    for_each(&builds, |(clang, flags)| {
        let scratch = Scratch::new();
        let modules = Vec::from_iter(names.iter().map(|name| emit(&scratch, name, clang)));
        let modules = Vec::from_iter(modules.iter().map(String::as_str));
        scratch
            .rootward(&[&["build", "--strict", "-lstdc++", "-o", "program"], &modules[..], flags].concat())
            .ok();
        let run = if clang.contains(&&*target) { Scratch::emulate } else { Scratch::run };
        for settings in [STRESS, MINOR_STRESS] {
            run(&scratch, "program", &[], settings).ok();
        }
    });
}

#[test]
fn objects_are_written_through_raw_pointers() {
    runs_right(&["raw.c", "generic.c"]);
}

#[test]
fn references_travel_as_numbers() {
    runs_right(&["words.c"]);
}

#[test]
fn methods_and_algorithms_run_on_heap_objects() {
    runs_right(&["methods.cpp"]);
}

#[test]
fn what_is_dead_is_not_kept() {
    let scratch = Scratch::new();
    let module = emit(&scratch, "dead.c", &[]);
    for level in ["-O0", "-O2"] {
        scratch.rootward(&["build", level, &module, "-o", "program"]).ok();
        scratch.run("program", &[], &[]).ok();
    }
}

#[test]
fn an_intrinsic_that_fills_with_a_reference_is_handled_or_refused() {
    let scratch = Scratch::new();
    let module = "
        declare REF @rootward_alloc_refs(i64)
        declare void @rootward_collect()
        define weak void @fill(REF %array, REF %value) {
          call void @llvm.experimental.memset.pattern(REF %array, REF %value, i64 4, i1 false)
          ret void
        }
        define i32 @main() {
          %array = call REF @rootward_alloc_refs(i64 4)
          call void @rootward_collect()
          %young = call REF @rootward_alloc_refs(i64 1)
          call void @fill(REF %array, REF %young)
          %other = call REF @rootward_alloc_refs(i64 1)
          store volatile REF %other, REF %young
          %stored = load volatile REF, REF %array
          %is_same = icmp eq REF %stored, %young
          %status = select i1 %is_same, i32 42, i32 1
          ret i32 %status
        }";
    scratch.write("in.ll", module.replace("REF", "ptr addrspace(1)"));
    scratch.rootward(&["build", "in.ll", "-o", "program"]).ok();
    scratch.run("program", &[], MINOR_STRESS).exits(42);
    scratch.rootward(&["build", "--gc=rc", "in.ll", "-o", "program"]).refused(&["cannot count", "in @fill"]);
}

#[test]
fn a_word_is_followed_in_any_type_with_no_alias_tags() {
    let module = "
        declare REF @rootward_alloc_refs(i64)
        declare void @rootward_collect()
        define weak void @move(REF %to, REF %from) {
          %held = load TYPE, REF %from, align 8
          store REF null, REF %from
          call REF @rootward_alloc_refs(i64 1)
          store TYPE %held, REF %to, align 8
          ret void
        }
        define i32 @main() {
          %array = call REF @rootward_alloc_refs(i64 40)
          call void @rootward_collect()
          %young = call REF @rootward_alloc_refs(i64 1)
          store REF inttoptr (i64 42 to REF), REF %young
          store REF %young, REF %array
          %middle = getelementptr REF, REF %array, i64 20
          call void @move(REF %middle, REF %array)
          %other = call REF @rootward_alloc_refs(i64 1)
          store volatile REF %other, REF %array
          %moved = load REF, REF %middle
          %word = load REF, REF %moved
          %status = ptrtoint REF %word to i32
          ret i32 %status
        }";
    let returned = module
        .replace("%held = load TYPE, REF %from, align 8", "%held = call TYPE @get(REF %from)")
        + "define weak TYPE @get(REF %from) { %word = load TYPE, REF %from, align 8 ret TYPE %word }";
    let types = [
        "i64",
        "double",
        "ptr",
        "i128",
        "fp128",
        "<4 x float>",
        "<2 x ptr>",
        "[16 x i8]",
        "{ double, i64 }",
        "{ i8, [15 x i8] }",
    ];
    let packages = ["[2 x i64]", "{ i64, i8 }", "{ [8 x i8], i64 }", "i128", "<2 x i64>"];
    let cases =
        Vec::from_iter(types.map(|ty| (ty, module)).into_iter().chain(packages.map(|ty| (ty, &*returned))));
    for_each(&cases, |(ty, module)| {
        let scratch = Scratch::new();
        scratch.write("in.ll", module.replace("REF", "ptr addrspace(1)").replace("TYPE", ty));
        for flag in ["-O0", "-O2", "--gc=rc"] {
            scratch.rootward(&["build", flag, "in.ll", "-o", "program"]).ok();
            [STRESS, MINOR_STRESS]
                .iter()
                .for_each(|settings| _ = scratch.run("program", &[], settings).exits(42));
        }
    });
}

#[test]
fn loops_over_numbers_are_vectorized_and_have_no_barrier() {
    let scratch = Scratch::new();
    let source = "#define GC __attribute__((address_space(1)))
        void scale(double GC *to, double GC *from, double by, long n) { while (n--) to[n] = from[n] * by; }
        void copy(long GC *to, long GC *from, long n) { for (long i = 0; i < n; i++) to[i] = from[i]; }
        void fill(double GC *to, double with, long n) { for (long i = 0; i < n; i++) to[i] = with; }
        void text(char GC *to, char GC *from, long n) { for (long i = 0; i < n; i++) to[i] = from[i]; }";
    let module = scratch.write("loops.c", source).managed_c("loops.c", &[]);
    let lowered = scratch.rootward(&["compile", "--emit=llvm-ir", &module, "-o", "-"]).ok();
    let functions = Vec::from_iter(lowered.split("\ndefine ").skip(1).take(4));
    assert!(functions.iter().all(|function| function.contains("store <")), "{lowered}");
    assert!(!lowered.contains("rootward_abi_remember"), "{lowered}");
}

//! `rootward rewrite`: judged by LLVM's verifiers, by stock's counts, and by a collector that moves.

mod support;

use std::fs;
use std::path::Path;

use rootward_generator::{CALLOC_RUNTIME, Options, STACKMAP_COLLECTOR, generate};
use support::{Ended, ROOTWARD, Scratch, files_in, for_each, seeds, shared};

const RELOCATE: &str = "@llvm.experimental.gc.relocate";
const STATEPOINT: &str = "@llvm.experimental.gc.statepoint";

/// Spells out the short forms of this file's modules.
fn module(text: &str) -> String {
    let declarations = "
        declare void @collect()
        declare REF @new(i64)
        declare void @use(...) \"gc-leaf-function\"
        declare i32 @personality(...)";
    format!("{text}{declarations}")
        .replace(
            "POINT",
            &format!("token (i64, i32, ptr, i32, i32, ...) {STATEPOINT}.p0(i64 0, i32 0, CALLEE"),
        )
        .replace("CALLEE", "ptr elementtype(void ()) @collect, i32 0, i32 0, i32 0, i32 0)")
        .replace("RELOCATE", &format!("call REF {RELOCATE}.p1"))
        .replace("REF", "ptr addrspace(1)")
        .replace(" GC ", " gc \"statepoint-example\" ")
}

fn calls(text: &str, callee: &str) -> usize {
    text.lines().filter(|line| line.contains(callee) && !line.starts_with("declare")).count()
}

/// The output for a module, which has passed both of LLVM's verifiers.
#[track_caller]
fn rewritten(text: &str) -> String {
    let scratch = Scratch::new();
    rewritten_file(scratch.write("in.ll", module(text)).path("in.ll").to_str().unwrap())
        .replace("ptr addrspace(1)", "REF")
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in:\n{text}"));
}

/// The collector that reads only `.llvm_stackmaps`, and the runtime that never frees.
struct Runtimes(Scratch);

impl Runtimes {
    fn new() -> Self {
        let scratch = Scratch::new();
        scratch.write("moving.c", STACKMAP_COLLECTOR).write("calloc.c", CALLOC_RUNTIME);
        scratch.tool("cc", &["-O1", "-fno-omit-frame-pointer", "-c", "moving.c", "calloc.c"]).ok();
        Self(scratch)
    }

    #[track_caller]
    fn run(&self, scratch: &Scratch, modules: &[&str], level: &str, runtime: &str) -> Ended {
        let mut link = scratch.command("cc");
        for module in modules {
            let object = format!("{module}.o");
            scratch
                .tool("llc-22", &[level, "-frame-pointer=all", "-filetype=obj", module, "-o", &object])
                .ok();
            link.arg(object);
        }
        Ended::of(link.arg(self.0.path(runtime)).args(["-no-pie", "-o", "program"])).ok();
        scratch.run("program", &[], &[])
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn generated_programs_run_while_a_stack_map_collector_moves_everything() {
    let runtimes = Runtimes::new();
    for_each(&seeds(12), |&seed| {
        let scratch = Scratch::new();
        scratch.write("in.ll", generate(seed, &Options::statepoints()));
        let expected = runtimes.run(&scratch, &["in.ll"], "-O0", "calloc.o").ok();
        let warnings = scratch.rootward(&["rewrite", "in.ll", "-o", "out.bc"]).exits(0).stderr;
        assert_eq!(warnings, "");
        scratch.tool("opt-22", &["-passes=verify<safepoint-ir>", "-disable-output", "out.bc"]).ok();
        scratch.rootward(&["check", "--rewrite", "--strict", "out.bc"]).ok();
        let level = ["-O0", "-O2"][seed as usize % 2];
        assert_eq!(runtimes.run(&scratch, &["out.bc"], level, "moving.o").ok(), expected);

        // Relocate CSE, on statepoints that are already there, must not lose a root either.
        scratch.rootward(&["rewrite", "out.bc", "-o", "again.bc"]).ok();
        assert_eq!(runtimes.run(&scratch, &["again.bc"], "-O0", "moving.o").ok(), expected);
    });
}

/// Each case as it is written, and after the optimizer where its header says that the loss needs it.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_root_that_stock_loses_is_kept_or_named() {
    let Some(folder) = shared("cases") else { return };
    let (runtimes, table) = (Runtimes::new(), fs::read_to_string(format!("{folder}/stock.tsv")).unwrap());
    let lost = table.lines().filter_map(|row| row.split_once("\tLOST ROOT")).map(|(name, _)| name);
    let forms = |name| {
        let text = fs::read_to_string(format!("{folder}/{name}")).unwrap();
        let passes = text
            .split_once("(run ")
            .and_then(|(_, rest)| rest.split_once(" first"))
            .map(|(passes, _)| passes);
        ["verify"]
            .into_iter()
            .chain(passes)
            .map(|passes| (name, format!("-passes={passes}")))
            .collect::<Vec<_>>()
    };
    let cases = Vec::from_iter(lost.flat_map(forms));
    assert!(cases.len() > 24);
    for_each(&cases, |(name, passes)| {
        let scratch = Scratch::new();
        scratch.tool("opt-22", &[passes, &format!("{folder}/{name}"), "-o", "in.bc"]).ok();
        let report = scratch.rootward(&["check", "--rewrite", "in.bc"]).stderr;
        if report.contains("= help:") {
            return assert!(report.contains("in @") || report.contains("@root"), "{report}");
        }
        let output = scratch.rootward(&["rewrite", "in.bc", "-S"]).ok();
        if *name == "libcall_callback.ll" {
            // This collector cannot walk past the frames of the C library.
            return assert!(
                output.lines().any(|line| line.contains("@qsort") && line.contains("\"gc-live\""))
            );
        }
        scratch
            .write("out.ll", output)
            .rootward(&["rewrite", &format!("{folder}/harness.ll"), "-o", "harness.bc"])
            .ok();
        runtimes.run(&scratch, &["out.ll", "harness.bc"], "-O2", "moving.o").ok();
    });
}

#[test]
fn llvms_own_tests_need_no_more_than_stock_gives_them() {
    let Some(folder) = shared("llvm-tests") else { return };
    let table = fs::read_to_string(format!("{folder}/stock.tsv")).unwrap();
    let rows = Vec::from_iter(table.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))));
    assert_eq!(rows.len(), files_in(&format!("{folder}/rs4gc"), ".ll").len());
    let total = std::sync::Mutex::new(0);
    for_each(&rows, |row| {
        let [name, _, statepoints, relocates, bases, compiles, verifies, _] = row[..] else {
            panic!("{row:?}")
        };
        let scratch = Scratch::new();
        let output = scratch.rootward(&["rewrite", &format!("{folder}/rs4gc/{name}"), "-S"]).ok();
        assert_eq!(calls(&output, STATEPOINT), statepoints.parse::<usize>().unwrap());
        assert!(calls(&output, RELOCATE) <= relocates.parse::<usize>().unwrap());
        assert!(calls(&output, "!is_base_value") <= bases.parse::<usize>().unwrap());
        *total.lock().unwrap() += calls(&output, RELOCATE);
        let passes = if verifies == "yes" { "-passes=verify,verify<safepoint-ir>" } else { "-passes=verify" };
        scratch.write("out.ll", output).tool("opt-22", &[passes, "-disable-output", "out.ll"]).ok();
        if compiles == "yes" {
            scratch.tool("llc-22", &["-O2", "out.ll"]).ok();
        }
    });
    assert!(total.into_inner().unwrap() <= 230, "stock needs 330");
}

#[test]
fn llvms_tests_of_relocate_cse_shrink() {
    let Some(folder) = shared("llvm-tests/relocate-cse") else { return };
    for file in files_in(&folder, ".ll") {
        assert_eq!(calls(&fs::read_to_string(&file).unwrap(), RELOCATE), 16);
        assert_eq!(calls(&rewritten_file(&file), RELOCATE), 10);
    }
}

fn rewritten_file(path: &str) -> String {
    let scratch = Scratch::new();
    let output = scratch.rootward(&["rewrite", path, "-S"]).ok();
    scratch
        .write("out.ll", &output)
        .tool("opt-22", &["-passes=verify<safepoint-ir>", "-disable-output", "out.ll"])
        .ok();
    output
}

#[test]
fn real_modules_need_no_more_relocates_than_stock() {
    for_each(&support::real_modules(600_000), |file| {
        let scratch = Scratch::new();
        fs::copy(file, scratch.path("in.bc.xz")).unwrap();
        scratch.tool("xz", &["-d", "in.bc.xz"]).ok();
        let ours = scratch.rootward(&["rewrite", "in.bc", "-S"]).exits(0);
        assert!(ours.stderr.matches("warning[").count() <= 5, "{}", ours.stderr);
        scratch
            .write("out.ll", &ours.stdout)
            .tool("opt-22", &["-passes=verify", "-disable-output", "out.ll"])
            .ok();
        if file.contains("lodash") {
            // Stock does not finish this one within the time limit.
            return assert!(calls(&ours.stdout, RELOCATE) > 0);
        }
        let stock = scratch.tool("opt-22", &["-passes=rewrite-statepoints-for-gc", "-S", "in.bc"]).ok();
        let (ours, stock) = (calls(&ours.stdout, RELOCATE), calls(&stock, RELOCATE));
        println!("{}: {ours} relocates, stock {stock}", Path::new(file).file_name().unwrap().display());
        assert!(0 < ours && ours <= stock);
    });
}

#[test]
fn it_fits_between_opt_and_llc() {
    let scratch = Scratch::new();
    scratch.write("in.ll", module("define REF @f(REF %p) GC { call void @collect() \n ret REF %p }"));
    let pipeline = format!("set -o pipefail; opt-22 -O2 in.ll | '{ROOTWARD}' rewrite - -o - | llc-22");
    assert_has(&scratch.tool("bash", &["-c", &pipeline]).ok(), &[".llvm_stackmaps"]);
}

#[test]
fn a_statepoint_takes_over_what_its_call_said() {
    let output = rewritten(
        r#"declare fastcc i8 @callee(i8 signext, REF)
        declare REF @same(REF)
        define i8 @f(REF noalias dereferenceable(8) %p) nofree GC {
          %r = call fastcc zeroext i8 @callee(i8 1, REF nonnull %p) cold memory(none) "statepoint-id"="7" "statepoint-num-patch-bytes"="5"
          call void @collect() "deopt-lowering"="live-in" [ "deopt"(i32 3), "gc-transition"(i8 9) ]
          %q = call REF @same(REF returned %p)
          %v = load i8, REF %q, !invariant.load !{}
          ret i8 %r
        }"#,
    );
    assert_has(
        &output,
        &[
            "define i8 @f(REF %p) gc",
            "call fastcc token",
            "(i64 7, i32 5, ptr elementtype(i8 (i8, REF)) @callee, i32 2, i32 0, i8 signext 1, REF nonnull %p,",
            "%r = call zeroext i8 @llvm.experimental.gc.result",
            "(i64 2882400000, i32 0, ptr elementtype(void ()) @collect, i32 0, i32 3,",
            r#"[ "deopt"(i32 3), "gc-transition"(i8 9), "gc-live"(REF %p.relocated) ]"#,
            "= { cold }",
        ],
    );
    assert!(!output.contains("invariant.load") && !output.contains("statepoint-id"), "{output}");
}

#[test]
fn only_calls_that_may_collect_in_functions_with_a_strategy_change() {
    let output = rewritten(
        r#"declare i64 @strlen(ptr)
        define tailcc REF @jumps(REF %p, i1 %c) GC {
          call void asm sideeffect "", ""()
          call i64 @strlen(ptr null)
          call void @collect() "gc-leaf-function"
          callbr void asm "", "!i"() to label %must [label %may]
        must:
          %a = musttail call tailcc REF @jumps(REF %p, i1 %c)
          ret REF %a
        may:
          %b = tail call tailcc REF @jumps(REF %p, i1 %c)
          ret REF %b
        }
        define void @native() { call void @collect() ret void }
        define void @own_strlen() GC { call i64 @strlen(ptr null) nobuiltin ret void }"#,
    );
    assert_eq!(calls(&output, STATEPOINT), 1, "{output}");
    assert_eq!(calls(&output, "tail call tailcc"), 2, "{output}");
}

#[test]
fn derived_pointers_are_computed_again_or_follow_their_base() {
    let output = rewritten(
        "define void @f(REF %a, REF %b, i1 %c) GC {
          %field = getelementptr i8, REF %a, i64 8
          %other = getelementptr i8, REF %a, i64 16
          %same = select i1 %c, REF %field, REF %other
          %mixed = select i1 %c, REF %field, REF %b
          call void @collect()
          call void (...) @use(REF %field, REF %same, REF %mixed, REF %a)
          ret void
        }",
    );
    assert_has(
        &output,
        &["%field.remat = getelementptr i8, REF %a.relocated", "(%a, %same)", "(%mixed.base, %mixed)"],
    );
    assert_eq!((calls(&output, RELOCATE), calls(&output, "!is_base_value")), (3, 1), "{output}");
}

#[test]
fn deoptimization_state_is_relocated_once_with_its_base() {
    let output = rewritten(
        r#"define REF @f(REF %a) GC {
          %field = getelementptr i8, REF %a, i64 8
          call void @collect() [ "deopt"(REF %a, REF %field, REF %a, REF null) ]
          ret REF %a
        }"#,
    );
    assert_has(&output, &[r#""gc-live"(REF %a, REF %field)"#, "(%a, %a)", "(%a, %field)"]);
    assert_eq!(calls(&output, RELOCATE), 2);
}

#[test]
fn a_variable_follows_its_object() {
    let scratch = Scratch::new();
    let source = "#include <rootward.h>
        rootward_ref keep(rootward_ref kept) { rootward_collect(); return kept; }";
    let input = scratch.write("keep.c", source).managed_c("keep.c", &["-g"]);
    let promoted = scratch.tool("opt-22", &["-passes=sroa", "-S", &input]).ok();
    let managed = promoted.replace(" #0 !dbg", " #0 gc \"statepoint-example\" !dbg");
    let output = scratch.write("in.ll", managed).rootward(&["rewrite", "in.ll", "-S"]).ok();
    let relocate =
        output.lines().find(|line| line.contains(RELOCATE)).unwrap().split_whitespace().next().unwrap();
    assert_has(&output, &[&format!("#dbg_value(ptr addrspace(1) {relocate},")]);
}

#[test]
fn an_unread_landing_pad_becomes_a_token() {
    let output = rewritten(
        "define REF @f(REF %p) GC personality ptr @personality {
          %q = invoke REF @new(i64 1) to label %next unwind label %pad
        next:
          invoke void @collect() to label %done unwind label %pad
        pad:
          %either = phi REF [ %p, %0 ], [ %q, %next ]
          landingpad { ptr, i32 } catch ptr null
          br label %done
        done:
          %result = phi REF [ %p, %next ], [ %either, %pad ]
          ret REF %result
        }",
    );
    assert_eq!((calls(&output, "landingpad token"), calls(&output, "catch ptr null")), (2, 2), "{output}");
    assert_eq!(calls(&output, RELOCATE), 4, "{output}");
}

#[test]
fn what_a_statepoint_cannot_express_is_refused_where_it_stands() {
    let refused = [
        ("%r = call x86_fp80 %callee()", "x86_fp80"),
        ("%r = call <32 x i4> %callee()", "<32 x i4>"),
        ("%r = call [10 x i64] %callee()", "[10 x i64]"),
        ("%r = call i32 (...) %callee(i32 1) \n store i32 %r, REF %p", "variadic"),
        ("call void %callee() [ \"kcfi\"(i32 1) ]", "kcfi"),
        ("%e = alloca swifterror ptr \n call swiftcc void %callee(ptr swifterror %e)", "swifterror"),
        (
            "%v = load <vscale x 2 x REF>, REF %p \n call void %callee() \n store <vscale x 2 x REF> %v, REF %p",
            "scalable",
        ),
        (
            "invoke void %callee() to label %done unwind label %pad
            pad: %e = landingpad { ptr, i32 } cleanup \n store i8 0, REF %p \n resume { ptr, i32 } %e
            done:",
            "landing pad",
        ),
    ];
    for (body, cause) in refused {
        let scratch = Scratch::new();
        let text = format!(
            "define void @f(REF %p, ptr %callee) GC personality ptr @personality {{ {body} \n ret void }}"
        );
        let ended = scratch.write("in.ll", module(&text)).rootward(&["rewrite", "in.ll", "-o", "out.bc"]);
        ended.refused(&["error[inexpressible]", cause, "in.ll, in @f", "rootward compile"]);
        assert!(!scratch.path("out.bc").exists());
    }
}

#[test]
fn one_pass_clears_a_chain_of_duplicate_relocates() {
    let mut body = String::from("%a0 = freeze REF %p \n");
    for step in 1..=30 {
        let (a, b) =
            (format!("%a{}", step - 1), if step == 1 { "%a0".to_owned() } else { format!("%b{}", step - 1) });
        body += &format!(
            "%t{step} = call POINT [ \"gc-live\"(REF %unused, REF {a}, REF {b}, ptr %frame) ]
            %dead{step} = RELOCATE(token %t{step}, i32 1, i32 2)
            %a{step} = RELOCATE(token %t{step}, i32 1, i32 1)
            %b{step} = RELOCATE(token %t{step}, i32 2, i32 2)\n"
        );
    }
    let output = rewritten(&format!(
        "define void @f(REF %p, REF %unused) GC {{ %frame = alloca i64 \n {body} call void (...) @use(REF %a30, REF %b30) ret void }}"
    ));
    assert_eq!(calls(&output, RELOCATE), 30, "{output}");
    let lists = output.lines().filter_map(|line| line.split_once("\"gc-live\"(")).map(|(_, list)| list);
    assert_eq!(
        lists.filter(|list| list.matches("REF").count() == 1 && list.contains("ptr %frame")).count(),
        30
    );
}

#[test]
fn relocates_move_up_to_their_statepoint_and_merge_through_phis() {
    let output = rewritten(
        r#"define void @f(REF %p, i1 %c) GC {
        entry:
          br i1 %c, label %loop, label %join
        loop:
          %q = call REF @new(i64 0) "gc-leaf-function"
          %t = call POINT [ "gc-live"(REF %q, REF %q) ]
          br i1 %c, label %loop, label %exit
        exit:
          %a = RELOCATE(token %t, i32 0, i32 0)
          %b = RELOCATE(token %t, i32 1, i32 1)
          br label %join
        join:
          %x = phi REF [ %p, %entry ], [ %a, %exit ]
          %y = phi REF [ %p, %entry ], [ %b, %exit ]
          %u = call POINT [ "gc-live"(REF %x, REF %y) ]
          %x2 = RELOCATE(token %u, i32 0, i32 0)
          %y2 = RELOCATE(token %u, i32 1, i32 1)
          call void (...) @use(REF %x2, REF %y2)
          ret void
        }"#,
    );
    assert_eq!(calls(&output, RELOCATE), 2, "{output}");
    assert!(output.find("%a = ").unwrap() < output.find("exit:").unwrap(), "{output}");
}

#[test]
fn plain_calls_beside_statepoints_keep_the_bases_that_relocates_name() {
    let output = rewritten(
        r#"define void @f(REF %base, REF %interior, REF %other) GC {
          %t = call POINT [ "gc-live"(REF %base, REF %interior) ]
          %moved = RELOCATE(token %t, i32 0, i32 1)
          call void @collect()
          call void (...) @use(REF %moved, REF %other)
          ret void
        }"#,
    );
    assert_has(
        &output,
        &[r#""gc-live"(REF %base, REF %other)"#, r#""gc-live"(REF %base.relocated, REF %other.relocated)"#],
    );
}

#[test]
fn a_phi_reads_the_result_of_a_call_that_is_wrapped_after_it() {
    let output = rewritten(
        "define void @grow(REF %first) GC {
           br label %again
         again:
           %field = phi REF [ %first, %0 ], [ %inner, %again ]
           %fresh = call REF @new(i64 32)
           store i64 1, REF %field
           %inner = getelementptr i8, REF %fresh, i64 16
           br label %again
         }",
    );
    assert_has(&output, &["%field.base = phi REF [ %first, %0 ], [ %fresh, %again ]"]);
}

#[test]
fn a_library_function_is_a_leaf_only_with_its_own_prototype() {
    for (declaration, call, attributes, statepoints) in [
        ("i64 @pread(i32, ptr, i64, i64)", "i64 @pread(i32 0, ptr null, i64 0, i64 0)", "", 0),
        ("i32 @__isoc99_scanf(ptr, ...)", "i32 (ptr, ...) @__isoc99_scanf(ptr null)", "", 0),
        ("ptr @_Znwm(i64) nobuiltin", "ptr @_Znwm(i64 8) builtin", "", 0),
        ("float @sinf(float)", "float @sinf(float 0.0)", "", 0),
        ("float @sinf(float)", "float @sinf(float 0.0)", "\"no-builtin-cosf\"", 0),
        ("float @sinf(float)", "float @sinf(float 0.0)", "\"no-builtin-sinf\"", 1),
        ("float @sinf(float)", "float @sinf(float 0.0)", "\"no-builtins\"", 1),
        ("double @sinf(double)", "double @sinf(double 0.0)", "", 1),
        ("void @time(ptr, ptr)", "void @time(ptr null, ptr null)", "", 1),
    ] {
        let text =
            format!("declare {declaration} define void @f() {attributes} GC {{ call {call} ret void }}");
        assert_eq!(calls(&rewritten(&text), STATEPOINT), statepoints, "{text}");
    }
}

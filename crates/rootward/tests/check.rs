//! `rootward check`, and the same findings in `compile` and `rewrite`. Most faults stand beside a
//! harmless twin, which must pass in silence.

mod support;

use std::collections::BTreeSet;
use std::fs;

use rootward_generator::{Options, generate};
use serde_json::Value;
use support::{STRESS, Scratch, checkout, files_in, for_each, seeds, shared};

/// Spells out the short forms of this file's modules.
fn module(text: &str) -> String {
    let declarations = "
        declare void @rootward_collect()
        declare REF @rootward_alloc(i64, i64)
        declare REF @rootward_alloc_bytes(i64)
        declare REF @rootward_alloc_buffer(i64)
        declare ptr @rootward_pin(REF)
        declare void @rootward_add_roots(ptr, i64)
        declare ptr @malloc(i64)
        declare ptr @strchr(ptr, i32)
        declare ptr @__cxa_allocate_exception(i64)
        declare void @fill(ptr)
        @number = global i64 0
        @raw = global ptr null";
    let statepoint = "call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 0, i32 0, \
                      ptr elementtype(void ()) @rootward_collect, i32 0, i32 0, i32 0, i32 0)";
    format!("{text}{declarations}")
        .replace("; ", "\n")
        .replace("COLLECT", "call void @rootward_collect()")
        .replace("POINT", statepoint)
        .replace("RELOCATE", "call REF @llvm.experimental.gc.relocate.p1")
        .replace("REF", "ptr addrspace(1)")
        .replace(" GC ", " gc \"statepoint-example\" ")
}

fn function(body: &str) -> String {
    format!("define void @f(REF %p, REF %q, i1 %c) GC {{ {body}; ret void }}")
}

fn findings(path: &str, flags: &[&str]) -> Vec<Value> {
    let ended = Scratch::new().rootward(&[&["check", "--format", "json", path], flags].concat());
    let findings: Vec<Value> = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(ended.status == 1, findings.iter().any(|finding| finding["severity"] == "error"), "{ended:?}");
    findings
}

/// Asserts the findings for a module, each as `severity[code]`.
#[track_caller]
fn expect_with(flags: &[&str], text: &str, expected: &str) {
    let scratch = Scratch::new();
    let found = findings(scratch.write("in.ll", module(text)).path("in.ll").to_str().unwrap(), flags);
    let label = |finding: &Value| format!("{}[{}]", finding["severity"], finding["code"]).replace('"', "");
    let faults = found.iter().filter(|finding| finding["severity"] != "note");
    assert_eq!(Vec::from_iter(faults.map(label)).join(" "), expected, "{text}\n{found:#?}");
}

#[track_caller]
fn expect(body: &str, expected: &str) {
    expect_with(&[], &function(body), expected);
}

/// Asserts that `rewrite` alone would lose something.
#[track_caller]
fn expect_of_rewrite(flags: &[&str], text: &str, expected: &str) {
    expect_with(&[flags, &["--strict"]].concat(), text, "");
    expect_with(&[flags, &["--rewrite"]].concat(), text, expected);
}

const STALE: &str = "error[stale-address]";
const UNTYPED: &str = "error[untyped-memory]";
const ROUND_TRIP: &str =
    "%i = ptrtoint REF %p to i64; COLLECT; %r = inttoptr i64 %i to REF; store i8 0, REF %r";

#[test]
fn an_address_is_stale_once_it_is_used_as_one_after_a_safepoint() {
    expect(ROUND_TRIP, STALE);
    expect(
        "%r = addrspacecast REF %p to ptr; COLLECT; %g = getelementptr i8, ptr %r, i64 8; store i8 0, ptr %g",
        STALE,
    );
    expect(
        "%i = ptrtoint REF %p to i64; %j = add i64 %i, 8; COLLECT; %r = inttoptr i64 %j to ptr; call void @fill(ptr %r)",
        STALE,
    );
    expect(
        "%s = addrspacecast REF %p to ptr; br label %loop; loop:; %at = phi ptr [ %s, %0 ], [ %next, %loop ]; \
         store i8 0, ptr %at; COLLECT; %next = getelementptr i8, ptr %at, i64 1; br i1 %c, label %loop, label %end; end:",
        STALE,
    );

    expect("COLLECT; %r = addrspacecast REF %p to ptr; call void @fill(ptr %r)", "");
    expect("%hash = ptrtoint REF %p to i64; COLLECT; store i64 %hash, ptr @number", "");
    expect("%r = addrspacecast REF %p to ptr; COLLECT; %null = icmp eq ptr %r, null", "");
    expect(
        "%i = ptrtoint REF %p to i64; %j = ptrtoint REF %q to i64; %d = sub i64 %j, %i; COLLECT; \
         %r = getelementptr i8, REF %p, i64 %d; store i8 0, REF %r",
        "",
    );
}

#[test]
fn objects_that_stay_put_have_no_stale_addresses() {
    expect(
        "%b = call REF @rootward_alloc_buffer(i64 8); %r = addrspacecast REF %b to ptr; COLLECT; store i8 0, ptr %r",
        "",
    );
    expect(&format!("call ptr @rootward_pin(REF %p); {ROUND_TRIP}"), "");
    expect_with(&["--gc=rc"], &function(ROUND_TRIP), "");
}

#[test]
fn what_compile_does_on_the_reference_is_only_lost_by_rewrite() {
    let small_integer = "%i = ptrtoint REF %p to i64; COLLECT; %j = add i64 %i, 2; %r = inttoptr i64 %j to REF; store REF %r, REF %q";
    expect_of_rewrite(&[], &function(small_integer), "warning[stale-address]");
    expect_of_rewrite(&["--tags=low:1"], &function(ROUND_TRIP), "warning[stale-address]");
    let cast_for_call = "%r = addrspacecast REF %p to ptr; COLLECT; call void @fill(ptr %r)";
    expect_of_rewrite(&[], &function(cast_for_call), "warning[stale-address]");
}

#[test]
fn addresses_are_followed_through_calls_and_memory() {
    let callee = |before| {
        format!(
            "define internal void @g(i64 %i) GC {{ {before}; %r = inttoptr i64 %i to REF; store i8 0, REF %r; ret void }}"
        )
    };
    let caller = |between| function(&format!("%i = ptrtoint REF %p to i64; {between}; call void @g(i64 %i)"));
    expect_with(&[], &(callee("COLLECT") + &caller("")), STALE);
    expect_with(&["--tags=low:1"], &(callee("") + &caller("COLLECT")), STALE);
    expect_with(&[], &(callee("") + &caller("")), "");

    let data = "define internal ptr @data(REF %p) GC { %r = addrspacecast REF %p to ptr; ret ptr %r }";
    let user = |between| function(&format!("%r = call ptr @data(REF %p); {between}; store i8 0, ptr %r"));
    expect_with(&[], &(user("COLLECT") + data), STALE);
    expect_with(&[], &(user("") + data), "");
    expect_with(&[], &data.replace("internal ", ""), "warning[raw-pointer-escapes]");

    for loaded in ["%j = load i64, ptr @number; %r = inttoptr i64 %j to REF", "%r = load REF, ptr @number"] {
        let body = |between| {
            format!(
                "%i = ptrtoint REF %p to i64; store i64 %i, ptr @number; {between}; {loaded}; store i8 0, REF %r"
            )
        };
        expect(&body("COLLECT"), STALE);
        expect(&body(""), "");
    }
    expect("%r = addrspacecast REF %p to ptr; store ptr %r, ptr @raw", "error[raw-pointer-escapes]");
    expect(
        "%v = alloca { ptr, i64 }; %r = addrspacecast REF %p to ptr; store ptr %r, ptr %v; call void @fill(ptr %v)",
        "",
    );
}

/// Asserts that `template` has these findings with a safepoint for `GAP`, and none without.
#[track_caller]
fn expect_over_gap(template: &str, expected: &str) {
    expect_with(&[], &template.replace("GAP", "COLLECT"), expected);
    expect_with(&[], &template.replace("GAP", ""), "");
}

#[test]
fn addresses_are_followed_through_aggregates_vectors_and_wide_integers() {
    let slice =
        "%r = addrspacecast REF %p to ptr; %s = insertvalue { ptr, ptr } { ptr null, ptr @raw }, ptr %r, 0";
    let read = |field| format!("GAP; %f = extractvalue {{ ptr, ptr }} %s, {field}; store i8 0, ptr %f");
    expect_over_gap(&function(&format!("{slice}; {}", read(0))), STALE);
    expect_over_gap(&function(&format!("{slice}; {}", read(1))), "");
    let callee = format!("define internal void @g({{ ptr, ptr }} %s) GC {{ {}; ret void }}", read(0));
    expect_over_gap(&(callee + &function(&format!("{slice}; call void @g({{ ptr, ptr }} %s)"))), STALE);

    let lanes = "%v = load <2 x REF>, REF %p; %i = ptrtoint <2 x REF> %v to <2 x i64>; GAP";
    for rest in [
        "%w = inttoptr <2 x i64> %i to <2 x REF>",
        "%l = extractelement <2 x i64> %i, i32 1; %r = inttoptr i64 %l to REF",
    ] {
        expect_over_gap(&function(&format!("{lanes}; {rest}")), STALE);
    }
    expect_over_gap(&function("%i = ptrtoint REF %p to i128; GAP; %r = inttoptr i128 %i to REF"), STALE);
    expect_over_gap(&function("%i = ptrtoaddr REF %p to i64; GAP; %r = inttoptr i64 %i to REF"), STALE);
}

#[test]
fn addresses_come_from_library_searches_and_from_misdeclared_allocators() {
    let search =
        "%r = addrspacecast REF %p to ptr; %f = call ptr @strchr(ptr %r, i32 0); GAP; store i8 0, ptr %f";
    expect_over_gap(&function(search), STALE);
    let allocation = function("%r = call ptr @rootward_alloc_refs(i64 1); GAP; store i64 0, ptr %r");
    let text =
        module(&format!("declare ptr @rootward_alloc_refs(i64) {}", allocation.replace("GAP", "COLLECT")));
    let scratch = Scratch::new();
    scratch.write("in.ll", text.replace("declare ptr @rootward_pin(ptr addrspace(1))", ""));
    scratch.rootward(&["check", "in.ll"]).refused(&[STALE]);
}

#[test]
fn an_integer_is_an_address_once_it_is_stored_among_references_or_subtracted_from_one() {
    let stored = |mask| {
        function(&format!(
            "%o = call REF @rootward_alloc(i64 8, i64 {mask}); %i = ptrtoint REF %p to i64; GAP; store i64 %i, REF %o"
        ))
    };
    expect_over_gap(&stored(1), STALE);
    expect_over_gap(&stored(0), "");
    let difference = |other| {
        function(&format!(
            "%i = ptrtoint REF %p to i64; GAP; %j = ptrtoint REF {other} to i64; sub i64 %j, %i"
        ))
    };
    expect_of_rewrite(&[], &difference("%q").replace("GAP", "COLLECT"), "warning[stale-address]");
    expect_of_rewrite(&[], &difference("%q").replace("GAP", ""), "");
    expect_of_rewrite(&[], &difference("%p").replace("GAP", "COLLECT"), "");
}

#[test]
fn native_memory_is_suspected_through_variables_results_and_parameters() {
    const SUSPECT: &str = "warning[untyped-memory]";
    expect(
        "%m = call ptr @malloc(i64 8); store ptr %m, ptr @raw; %t = load ptr, ptr @raw; store REF %p, ptr %t",
        SUSPECT,
    );
    expect("%t = load ptr, ptr @raw; store REF %p, ptr %t", "");
    expect("%e = call ptr @__cxa_allocate_exception(i64 8); store REF %p, ptr %e", SUSPECT);
    let helpers = "define ptr @table() { %m = call ptr @malloc(i64 8); ret ptr %m }
        define void @put(ptr %t, REF %p) { store REF %p, ptr %t; ret void }";
    expect_with(
        &[],
        &(function("%t = call ptr @table(); call void @put(ptr %t, REF %p)") + helpers),
        SUSPECT,
    );
}

#[test]
fn correct_c_builds_and_runs_whether_or_not_clang_has_optimized_it() {
    let headers = format!("-I{}", checkout("crates/runtime/include"));
    for_each(&[("-O0", "-O0"), ("-O0", "-O2"), ("-O2", "-O0"), ("-O2", "-O2")], |&(clang, level)| {
        let (scratch, source) = (Scratch::new(), checkout("crates/rootward/tests/check/idioms.c"));
        scratch.tool("clang-22", &[clang, "-c", "-emit-llvm", &headers, &source, "-o", "in.bc"]).ok();
        scratch.rootward(&["check", "in.bc"]).exits(0);
        assert_eq!(scratch.rootward(&["build", level, "in.bc", "-o", "program"]).exits(0).stderr, "");
        assert_eq!(scratch.run("program", &[], STRESS).ok(), "");
    });
}

#[test]
fn a_reference_in_memory_that_is_not_scanned_is_lost() {
    expect("store REF %p, ptr @number", UNTYPED);
    expect("%m = call ptr @malloc(i64 8); store REF %p, ptr %m", UNTYPED);
    expect("%o = call REF @rootward_alloc_bytes(i64 8); atomicrmw xchg REF %o, REF %p seq_cst", UNTYPED);
    let field = |offset| {
        format!(
            "%o = call REF @rootward_alloc(i64 16, i64 2); %f = getelementptr i8, REF %o, i64 {offset}; store REF %p, REF %f"
        )
    };
    expect(&field(0), UNTYPED);
    expect_with(&["--gc=rc"], &function(&field(0)), UNTYPED);

    expect(&field(8), "");
    expect("store REF null, ptr @number", "");
    expect(
        "%m = call ptr @malloc(i64 8); call void @rootward_add_roots(ptr %m, i64 1); store REF %p, ptr %m",
        "",
    );
}

#[test]
fn untyped_stack_memory_may_hold_a_reference_between_safepoints() {
    let union = |steps: &str| {
        format!(
            "%u = alloca [8 x i8]; {}",
            steps.replace("PUT", "store REF %p, ptr %u").replace("GET", "load REF, ptr %u")
        )
    };
    expect(&union("PUT; COLLECT; GET"), UNTYPED);
    expect(&union("PUT; call void @fill(ptr %u)"), UNTYPED);
    expect(&union("call void @fill(ptr %u); COLLECT; GET"), UNTYPED);
    expect(&union("PUT; COLLECT; br i1 %c, label %a, label %b; a:; PUT; br label %b; b:; GET"), UNTYPED);
    expect(
        &union("PUT; %i = load i64, ptr %u; COLLECT; %r = inttoptr i64 %i to REF; store i8 0, REF %r"),
        STALE,
    );

    expect(&union("PUT; GET; COLLECT; PUT; GET"), "");
    expect(&union("call void @fill(ptr %u); GET; COLLECT"), "");
    expect(&union("PUT; GET; store i64 7, ptr %u; COLLECT; GET"), "");
}

#[test]
fn a_copy_through_bytes_is_lost_only_without_ambiguous_roots() {
    let copy = |first: &str, align| {
        format!(
            "%t = alloca [8 x i8]; {first}; call void @llvm.memcpy.p0.p1.i64(ptr %t, REF align {align} %p, i64 8, i1 false); \
             COLLECT; call void @llvm.memcpy.p1.p0.i64(REF %q, ptr %t, i64 8, i1 false)"
        )
    };
    expect_of_rewrite(&[], &function(&copy("load REF, REF %p", 8)), UNTYPED);
    expect_of_rewrite(&[], &function(&copy("", 8)), "warning[untyped-memory]");
    expect_of_rewrite(&[], &function(&copy("", 1)), "");
    expect_with(&["--gc=external"], &function(&copy("", 8)), "warning[untyped-memory]");
}

#[test]
fn a_reference_that_is_loaded_as_an_integer_is_found_by_its_use() {
    expect(
        "%i = load i64, REF %p; COLLECT; %r = inttoptr i64 %i to REF; store i8 0, REF %r",
        "error[integer-copy]",
    );
    expect_of_rewrite(
        &[],
        &function("store REF %q, REF %p; %i = load i64, REF %p; COLLECT; store i64 %i, REF %q"),
        "warning[integer-copy]",
    );
    expect("%i = load i64, REF %p; COLLECT; store i64 %i, REF %q", "");
}

#[test]
fn what_only_rewrite_loses_is_reported_only_for_rewrite() {
    let holds = "COLLECT; store i8 0, REF %p";
    let expect = |text: &str, expected| expect_of_rewrite(&[], text, expected);
    expect(&function("%v = alloca REF; store REF %p, ptr %v; COLLECT"), "warning[stack-root]");
    expect(&format!("@root = global REF null; {}", function(holds)), "warning[global-root]");
    expect(&function(holds).replace(" GC ", " "), "warning[no-strategy]");
    expect(&function("COLLECT").replace(" GC ", " "), "");
    expect(&function(holds).replace(" GC ", " nounwind GC "), "warning[no-unwind-table]");
    expect(&function(holds).replace(" GC ", " nounwind uwtable GC "), "");
    expect(&function(&format!("call void @fill(ptr null) returns_twice; {holds}")), "warning[setjmp]");
    expect_with(&["--rewrite"], &function(holds).replace(" GC ", " gc \"ocaml\" "), "error[no-strategy]");
    expect_with(&["--rewrite", "--strict"], &function(holds).replace(" GC ", " "), "error[no-strategy]");
}

#[test]
fn it_refuses_what_compile_refuses() {
    expect_with(&[], &function("").replace(" GC ", " gc \"ocaml\" "), "error[unsupported]");
    let outside = "%o = call REF @rootward_alloc_bytes(i64 8); %g = getelementptr i8, REF %o, i64 -64; store REF %g, REF %q";
    expect(outside, "error[unsupported]");
}

#[test]
fn a_raw_argument_is_pinned_until_its_call_returns() {
    let caller = function("%r = addrspacecast REF %p to ptr; call void @g(ptr %r)");
    let callee = |body| format!("{caller} define void @g(ptr %r) GC {{ COLLECT; {body}; ret void }}");
    expect_of_rewrite(&[], &callee("store i8 0, ptr %r"), STALE);
    expect_with(&[], &callee("store ptr %r, ptr @raw"), "error[raw-pointer-escapes]");
}

#[test]
fn references_in_containers_and_in_the_unions_of_globals_are_suspected() {
    let sources = [
        "#include <vector>\n void keep(std::vector<rootward_ref> &all, rootward_ref one) { all.push_back(one); }",
        "#include <map>\n void keep(std::map<int, rootward_ref> &all, rootward_ref one) { all.emplace(1, one); }",
        "struct Box { rootward_ref held; Box(rootward_ref one) : held(one) {} };
         Box *keep(rootward_ref one) { return new Box(one); }",
        "struct Value { int kind; union { double number; rootward_ref object; } as; } stack[8], *top = stack;
         void keep(rootward_ref one) { top++->as.object = one; }",
        "union Value { double number; rootward_ref object; } last;
         void keep(Value ROOTWARD_GC *value) { __builtin_memcpy(&last, (void *)value, 8); }",
    ];
    for_each(&sources, |source| {
        let scratch = Scratch::new();
        let input =
            scratch.write("in.cpp", format!("#include <rootward.h>\n{source}")).managed_c("in.cpp", &[]);
        assert!(scratch.rootward(&["check", &input]).exits(0).stderr.contains("warning[untyped-memory]"));
        scratch.rootward(&["compile", "--strict", &input, "-o", "out.o"]).refused(&[UNTYPED]);
    });
}

#[test]
fn a_note_names_the_line_that_turns_on_interior_lookup() {
    let scratch = Scratch::new();
    let source = "#include <rootward.h>
        long ROOTWARD_GC *same(long ROOTWARD_GC *numbers) { return numbers; }
        long ROOTWARD_GC *rest(long ROOTWARD_GC *numbers) { return numbers + 1; }";
    let input = scratch.write("rest.c", source).managed_c("rest.c", &["-g"]);
    let report = scratch.rootward(&["check", "--strict", &input]).exits(0).stderr;
    assert_eq!(report.matches("note[interior-pointer]").count(), 1, "{report}");
    assert!(report.contains("in @rest, from rest.c:3:"), "{report}");
    assert_eq!(scratch.rootward(&["compile", &input, "-o", "out.o"]).exits(0).stderr, "");
}

#[test]
fn a_use_after_a_statepoint_needs_its_relocate() {
    const UNRELOCATED: &str = "error[unrelocated]";
    let after = |rest: &str| {
        format!(
            "%t = POINT [ \"gc-live\"(REF %p) ]; {}",
            rest.replace("MOVED", "%m = RELOCATE(token %t, i32 0, i32 0)")
        )
    };
    expect(&after("MOVED; store i8 0, REF %m"), "");
    expect(&after("MOVED; store i8 0, REF %p"), UNRELOCATED);
    expect(&after("MOVED; icmp eq REF %m, %q"), UNRELOCATED);
    expect(&after("icmp eq REF %p, %q; icmp eq REF %p, null"), "");
    expect(&after("POINT; MOVED; store i8 0, REF %m"), UNRELOCATED);
    expect(
        &format!("%s = insertvalue {{ REF }} poison, REF %q, 0; {}", after("extractvalue { REF } %s, 0")),
        UNRELOCATED,
    );
    expect(
        &after("br i1 false, label %dead, label %end; dead:; store i8 0, REF %p; br label %end; end:"),
        "",
    );
}

#[test]
fn builds_refuse_and_other_collectors_are_warned_briefly() {
    let scratch = Scratch::new();
    let many =
        String::from_iter((0..40).map(|index| function(ROUND_TRIP).replace("@f", &format!("@f{index}"))));
    scratch.write("in.ll", module(&many));
    scratch.rootward(&["build", "in.ll", "-o", "program"]).refused(&[STALE, "in @f39"]);
    for command in [&["rewrite"][..], &["compile", "--gc=external"]] {
        let command = [command, &["in.ll", "-o", "out"]].concat();
        let warnings = scratch.rootward(&command).exits(0).stderr;
        assert_eq!(warnings.matches("warning[stale-address]").count(), 1, "{warnings}");
        assert!(warnings.contains("(and 39 more like it)"), "{warnings}");
        scratch.rootward(&[&command[..], &["--strict"]].concat()).refused(&[STALE]);
    }
}

#[test]
fn a_finding_names_the_source_line_the_instruction_the_cause_and_the_remedy() {
    let scratch = Scratch::new();
    let source = "#include <rootward.h>
        char first(rootward_ref object) {
          long address = (long)object;
          rootward_collect();
          return *(char ROOTWARD_GC *)address;
        }";
    let input = scratch.write("first.c", source).managed_c("first.c", &["-g"]);
    scratch.rootward(&["check", &input]).refused(&[
        "error[stale-address]: ",
        "over the call of @rootward_collect",
        "--> first.ll, in @first, from first.c:5:",
        "= inttoptr i64",
        "= help: keep the `ptr addrspace(1)`",
    ]);
}

#[test]
fn generated_programs_have_no_errors() {
    for_each(&seeds(60), |&seed| {
        let scratch = Scratch::new();
        let report = scratch
            .write("in.ll", generate(seed, &Options::for_seed(seed)))
            .rootward(&["check", "in.ll"])
            .exits(0);
        assert!(
            !report.stderr.contains("[untyped-memory]") && !report.stderr.contains("[integer-copy]"),
            "{report:?}"
        );
    });
}

#[test]
fn what_compile_lowers_uses_no_old_address() {
    for_each(&seeds(6), |&seed| {
        let scratch = Scratch::new();
        scratch.write("in.ll", generate(seed, &Options::for_seed(seed)));
        let level = ["-O0", "-O2"][seed as usize % 2];
        scratch.rootward(&["compile", level, "--emit=llvm-ir", "in.ll", "-o", "out.ll"]).ok();
        assert_eq!(scratch.rootward(&["check", "out.ll"]).exits(0).stderr, "");
    });
    let scratch = Scratch::new();
    scratch.write("in.ll", module("define REF @f(REF %p) { COLLECT; ret REF %p }"));
    let lowered = scratch.rootward(&["compile", "--emit=llvm-ir", "in.ll", "-o", "-"]).ok();
    let reloaded = lowered.lines().find(|line| line.contains("ret ptr addrspace(1)")).unwrap();
    scratch.write("broken.ll", lowered.replace(reloaded, "ret ptr addrspace(1) %p"));
    scratch.rootward(&["check", "broken.ll"]).refused(&["error[unrelocated]", "in @f"]);
}

#[test]
fn no_case_that_has_to_work_gets_an_error() {
    let Some(folder) = shared("cases") else { return };
    for_each(&files_in(&folder, ".ll"), |file| {
        if !fs::read_to_string(file).unwrap().contains("refused with a clear message") {
            Scratch::new().rootward(&["check", file]).ok();
        }
    });
}

#[test]
fn it_agrees_with_llvms_safepoint_verifier() {
    let Some(folder) = shared("llvm-tests/verifier") else { return };
    let table = fs::read_to_string(format!("{folder}/expected.tsv")).unwrap();
    let rows = Vec::from_iter(table.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))));
    assert_eq!(rows.len(), 35);
    for file in files_in(&folder, ".ll") {
        let is_illegal = |row: &&Vec<&str>| file.ends_with(&format!("/{}", row[0])) && row[2] == "illegal";
        let expected = BTreeSet::from_iter(rows.iter().filter(is_illegal).map(|row| row[1].to_owned()));
        let found =
            findings(&file, &[]).into_iter().map(|finding| finding["function"].as_str().unwrap().to_owned());
        assert_eq!(BTreeSet::from_iter(found), expected, "{file}");
    }
}

//! With each safety step switched off in turn, the verifier objects. With none, the same inputs pass.

use rootward_compiler::{Diagnostic, Heap, Input, Options, Outcome, References, Roots, Stage, Step, compile};

const TARGETS: [&str; 2] = ["x86_64-linux-gnu", "aarch64-linux-gnu"];

/// `REF` stands for the type of references.
const DECLARATIONS: &str = "
declare REF @rootward_alloc(i64, i64)
declare REF @make()
declare { REF, i64 } @make_pair()
declare void @work()
declare void @take(REF)
declare void @take_raw(ptr)
declare void @take_any(i32, ...)
declare i32 @personality(...)
declare i32 @setjmp(ptr) returns_twice
";
const TAGS: &str = r#"@rootward_tags = private constant [6 x i8] c"low:1\00""#;

const HELD: &str = "define REF @f(REF %a) { call void @work()  ret REF %a }";
const HELD_VECTOR: &str = "define <2 x REF> @f(<2 x REF> %a) { call void @work()  ret <2 x REF> %a }";
const HELD_OVER_INVOKE: &str = "define REF @f(REF %a) personality ptr @personality {
    invoke void @work() to label %done unwind label %pad
  done: ret REF null
  pad: %e = landingpad { ptr, i32 } cleanup  ret REF %a }";
const HELD_OVER_SETJMP: &str = "define REF @f(REF %a, ptr %b) { %r = call i32 @setjmp(ptr %b)  ret REF %a }";
const HELD_OVER_BACK_EDGE: &str = "define void @f(REF %a, i1 %c) { br label %loop
  loop: store volatile i8 0, REF %a  call void @work()  br i1 %c, label %loop, label %done
  done: ret void }";
const HELD_IN_PHI: &str = "define REF @f(REF %a, REF %b, i1 %c) { entry: br label %loop
  loop: %x = phi REF [%a, %entry], [%y, %loop]  %y = phi REF [%b, %entry], [%x, %loop]
    call void @work()  br i1 %c, label %loop, label %done
  done: ret REF %x }";
const HELD_OVER_ALLOCATION: &str =
    "define REF @f(REF %a) { %o = call REF @rootward_alloc(i64 8, i64 1)  store REF %a, REF %o  ret REF %o }";
const VARIABLE: &str = "define void @f(REF %a) {
    %v = alloca REF  store REF %a, ptr %v  call void @take_raw(ptr %v)  ret void }";
const RAW_ARGUMENT: &str =
    "define void @f(REF %a) { %p = addrspacecast REF %a to ptr  call void @take_raw(ptr %p)  ret void }";
const INTERIOR: &str = "define REF @f(REF %a) { %p = getelementptr i8, REF %a, i64 8  ret REF %p }";
const STORE: &str = "define void @f(REF %a, REF %b) { store REF %b, REF %a  ret void }";
const COPY: &str = "define void @f(REF %a, REF %b, i64 %n) {
    call void @llvm.memcpy.p1.p1.i64(REF %a, REF %b, i64 %n, i1 false)  ret void }";

fn compiled(module: &str, options: &Options) -> Outcome<Vec<u8>> {
    let bytes = format!("{DECLARATIONS}{module}").replace("REF", "ptr addrspace(1)").into_bytes();
    compile(Input { name: "test.ll".to_owned(), bytes }, options)
}

fn at(level: u8) -> Options {
    Options { level, ..Options::default() }
}

/// Asserts that `module` compiles, and that without `step` it breaks the rule that has these words.
#[track_caller]
fn objects(step: Step, options: &Options, module: &str, rule: &str) -> Diagnostic {
    let [finding, _] = TARGETS.map(|target| {
        let options = Options { target: Some(target.to_owned()), ..options.clone() };
        let whole = compiled(module, &options);
        assert!(whole.value.is_some(), "{module}\n{:#?}", whole.diagnostics);
        let mut broken = compiled(module, &Options { omitted: Some(step), ..options });
        assert!(broken.value.is_none(), "without {step:?}, for {target}, nothing objects to\n{module}");
        let finding = broken.diagnostics.pop().expect("a failure has its error");
        assert!(
            finding.code == "verifier" && finding.cause.contains(rule),
            "without {step:?}: {finding}\n{module}"
        );
        finding
    });
    finding
}

#[test]
fn a_finding_says_where_what_and_whose_bug() {
    let finding = objects(Step::Reloads, &at(0), HELD, "must be reloaded");
    assert_eq!(finding.function.as_deref(), Some("f"));
    assert_eq!(finding.instruction.as_deref(), Some("ret ptr addrspace(1) %a"));
    assert!(finding.cause.contains("no output was written") && finding.remedy.contains("bug in Rootward"));
}

#[test]
fn its_time_is_reported_once() {
    assert_eq!(compiled(HELD, &at(2)).times.iter().filter(|(stage, _)| *stage == Stage::Verify).count(), 1);
}

#[test]
fn slots() {
    for heap in [Heap::Tracing, Heap::External] {
        for level in [0, 2] {
            let options = Options { heap, ..at(level) };
            for module in [HELD, HELD_VECTOR, HELD_OVER_INVOKE, HELD_OVER_BACK_EDGE, HELD_IN_PHI] {
                objects(Step::SlotStores, &options, module, "must have been stored");
                objects(Step::LiveSets, &options, module, "stack memory that the map lists");
            }
            for module in [HELD, HELD_VECTOR, HELD_OVER_INVOKE, HELD_OVER_BACK_EDGE, HELD_OVER_SETJMP] {
                objects(Step::Reloads, &options, module, "must be reloaded");
            }
        }
    }
    objects(Step::ColdSpills, &at(2), HELD_OVER_ALLOCATION, "must have been stored on every path");
}

#[test]
fn plain_pointers() {
    let plain = |module: &str| module.replace("REF", "ptr");
    for level in [0, 2] {
        let options = Options { references: References::All, ..at(level) };
        for module in [HELD, HELD_OVER_INVOKE, HELD_OVER_BACK_EDGE, HELD_IN_PHI] {
            objects(Step::WordSlots, &options, &plain(module), "must have been stored");
            objects(Step::WordSlots, &options, module, "must have been stored");
        }
        objects(Step::LiveSets, &options, &plain(HELD), "in a slot that is listed");
        objects(Step::Cards, &options, &plain(STORE), "the marking of a card");
        objects(Step::UntypedMemory, &options, &plain(VARIABLE), "must be in the block of roots");
    }
}

#[test]
fn values() {
    let retagged = "define i8 @f(REF %a) { %i = ptrtoint REF %a to i64  %j = sub i64 %i, 1  call void @work()
        %p = inttoptr i64 %j to REF  %b = load i8, REF %p  ret i8 %b }";
    objects(
        Step::DerivedPointers,
        &at(0),
        &format!("{TAGS} {retagged}"),
        "must not be used after a safepoint",
    );
    // The optimizer sinks the `extractvalue` below the call.
    let pair =
        "define void @f(i1 %c) { %p = call { REF, i64 } @make_pair()  %a = extractvalue { REF, i64 } %p, 0
        call void @work()  br i1 %c, label %use, label %done
      use: call void @take(REF %a)  br label %done
      done: ret void }";
    objects(Step::SplitAggregates, &at(2), pair, "must be reloaded");
    let undefined = "define REF @f(REF %a, i1 %c) { %x = select i1 %c, REF %a, REF undef  call void @work()  ret REF %x }";
    objects(Step::DefinedReferences, &at(0), undefined, "undefined reference");
}

#[test]
fn interior_pointers_and_tags() {
    objects(Step::InteriorPointers, &at(0), INTERIOR, "pointer into an object");
    objects(Step::InteriorPointers, &at(0), &format!("{TAGS} {INTERIOR}"), "checked as it leaves");
    let new = "define REF @f() { %o = call REF @rootward_alloc(i64 8, i64 0)  call void @work()
        %t = getelementptr i8, REF %o, i64 1  ret REF %t }";
    objects(Step::TaggedObjects, &at(0), &format!("{TAGS} {new}"), "must get a tag");
}

#[test]
fn pins() {
    let variadic = "define void @f(REF %a) { call void (i32, ...) @take_any(i32 1, REF %a)  ret void }";
    let copied = "define void @f(REF %a, REF %b) { %w = load i64, REF %a  call void @work()  store i64 %w, REF %b  ret void }";
    let revived = "define REF @f(REF %a) { %w = load i64, REF %a  call void @work()  %r = inttoptr i64 %w to REF  ret REF %r }";
    for module in [RAW_ARGUMENT, variadic] {
        objects(Step::PinnedArguments, &at(0), module, "must be pinned while");
        objects(Step::PinningFlag, &at(0), module, "pinning slots must say so");
    }
    for module in [copied, revived] {
        objects(Step::PinnedWords, &at(0), module, "must be pinned at each safepoint");
    }
}

#[test]
fn stack_memory() {
    let by_value =
        "define REF @f(ptr byval({ REF }) %v) { call void @work()  %a = load REF, ptr %v  ret REF %a }";
    let dynamic = "define void @f(i64 %n) { %v = alloca REF, i64 %n  call void @take_raw(ptr %v)  ret void }";
    objects(Step::StackMemory, &at(0), VARIABLE, "must be in the map");
    objects(Step::StackMemory, &at(0), by_value, "`byval`");
    objects(Step::DynamicList, &at(0), dynamic, "must be in the map");
    for module in [VARIABLE, dynamic, HELD_OVER_SETJMP] {
        objects(Step::ClearedMemory, &at(0), module, "must be cleared");
    }
    for size in [64, 4096] {
        let buffer = format!(
            "define void @f(REF %a, REF %b, i64 %n) {{ %t = alloca [{size} x i8]
            call void @llvm.memcpy.p0.p1.i64(ptr %t, REF %a, i64 %n, i1 false)  call void @work()
            call void @llvm.memcpy.p1.p0.i64(REF %b, ptr %t, i64 %n, i1 false)  ret void }}"
        );
        objects(Step::AmbiguousMemory, &at(0), &buffer, "must be ambiguous roots");
    }
}

#[test]
fn barriers() {
    let writes = [
        "%old = atomicrmw xchg REF %a, REF %b seq_cst",
        "%old = cmpxchg REF %a, REF null, REF %b seq_cst seq_cst",
        "store <2 x REF> %v, REF %a",
        "call void @llvm.masked.store.v2p1.p1(<2 x REF> %v, REF %a, <2 x i1> %m)",
        "call void @llvm.masked.scatter.v2p1.v2p1(<2 x REF> %v, <2 x REF> %v, <2 x i1> %m)",
        "%w = load double, REF %b  store double %w, REF %a",
        "%w = load i128, REF %b  store i128 %w, REF %a",
        // The object is no longer sure to be young.
        "%o = call REF @rootward_alloc(i64 8, i64 1)  call void @work()  store REF %b, REF %o  call void @take(REF %o)",
    ];
    let function =
        |body| format!("define void @f(REF %a, REF %b, <2 x REF> %v, <2 x i1> %m) {{ {body}  ret void }}");
    for module in writes.map(function).iter().map(String::as_str).chain([STORE, COPY]) {
        for level in [0, 2] {
            objects(Step::Barriers, &at(level), module, "followed by its barrier");
        }
    }
    let pattern =
        function("call void @llvm.experimental.memset.pattern.p1.p1.i64(REF %a, REF %b, i64 9, i1 false)");
    objects(Step::Exposures, &at(0), &pattern, "followed by its barrier");
    objects(Step::Exposures, &at(0), RAW_ARGUMENT, "must be exposed");
}

#[test]
fn the_users_barriers() {
    let hooks = "define void @rootward_fast_before_store(ptr, ptr, ptr) { ret void }
        define void @rootward_fast_after_store(ptr, ptr, ptr) { ret void }
        define ptr @rootward_fast_load(ptr, ptr %value, ptr) { ret ptr %value }
        define void @rootward_fast_before_write(ptr, i64, ptr) { ret void }
        define void @rootward_fast_after_write(ptr, i64, ptr) { ret void }
        define void @rootward_fast_before_read(ptr, i64, ptr) { ret void }
        define void @rootward_fast_expose(ptr) { ret void }
        define ptr @rootward_fast_alloc(i64, i64) { ret ptr null }";
    let function = |body| format!("define REF @f(REF %a, REF %b) {{ {body}  ret REF %r }}");
    let exchange = function("%r = atomicrmw xchg REF %a, REF %b seq_cst");
    let load = function("%r = load REF, REF %a");
    let clear = function("store REF null, REF %a  %r = call REF @make()");
    let aged =
        function("%r = call REF @rootward_alloc(i64 8, i64 1)  call void @work()  store REF %b, REF %r");
    for (step, modules, rule) in [
        (Step::Barriers, &[STORE, COPY, &exchange, &aged][..], "followed by its barrier"),
        (Step::OverwriteBarriers, &[STORE, COPY, &exchange, &aged, &clear], "preceded by its barrier"),
        (Step::ReadBarriers, &[COPY, &exchange, &load], "go through its barrier"),
        (Step::Exposures, &[RAW_ARGUMENT], "must be exposed"),
    ] {
        for (module, level) in modules.iter().flat_map(|module| [(module, 0), (module, 2)]) {
            objects(step, &Options { heap: Heap::External, ..at(level) }, &format!("{hooks}{module}"), rule);
        }
    }
}

#[test]
fn safepoints() {
    objects(Step::Maps, &at(0), HELD, "safepoint with an ID");
    objects(Step::UnwindTables, &at(0), HELD, "unwind table");
    objects(Step::UnwindTables, &at(0), "define void @f() { call void @work()  ret void }", "unwind table");
    let pure = "declare void @pure() memory(none)  define REF @f(REF %a) { call void @pure()  ret REF %a }";
    objects(Step::StrippedAttributes, &at(0), pure, "leave any memory alone");
    let first = Options { lower_first: true, ..at(2) };
    objects(Step::NoInlining, &first, HELD, "must not be inlined");
    objects(Step::ExposedBlock, &first, HELD, "safepoints write the block");
}

#[test]
fn deoptimization_state() {
    let module = r#"define void @f(REF %a) { call void @work() [ "deopt"(i32 7, REF %a) ]  ret void }"#;
    objects(Step::StateRoots, &Options { deopt: true, ..at(2) }, module, "must be a root at its safepoint");
}

#[test]
fn threads() {
    let threads = Options { threads: true, ..at(0) };
    let entry =
        "define void @f() { %o = call REF @rootward_alloc(i64 8, i64 0)  call void @take(REF %o)  ret void }";
    objects(Step::Transitions, &threads, entry, "must enter");
    for jump in ["@take_raw(ptr %p)", "%p(ptr %p)"] {
        let module = format!("define void @f(ptr %p) {{ musttail call void {jump}  ret void }}");
        objects(Step::Transitions, &threads, &module, "path that suspends");
    }
    for leaf in [
        r#"define void @f() "gc-leaf-function" { call void @helper()  ret void }"#,
        r#"define void @f() { call void @helper() "gc-leaf-function"  ret void }"#,
        "@f = ifunc void (), ptr @choose  define ptr @choose() { call void @helper()  ret ptr @work }",
        "define void @free(ptr %p) { call void @helper()  ret void }",
        "define float @__extendhfsf2(half %h) { call void @helper()  ret float 0.0 }",
    ] {
        let module = format!("define void @helper() {{ call void @work()  ret void }}  {leaf}");
        objects(Step::LeafCode, &threads, &module, "must not poll");
    }
}

#[test]
fn registration() {
    for heap in [Heap::Tracing, Heap::Counted, Heap::External] {
        let options = Options { heap, ..at(0) };
        objects(Step::Registration, &options, HELD, "must register itself");
        for variable in ["@g = global { i64, REF } zeroinitializer", "@g = thread_local global REF null"] {
            objects(Step::GlobalRoots, &options, variable, "@g must be registered");
        }
    }
}

#[test]
fn the_object() {
    let local = "define internal void @g() noinline { call void @work()  ret void }
        define REF @f(REF %a) { call void @g()  ret REF %a }";
    for options in [at(0), at(2), Options { lower_first: true, ..at(2) }] {
        objects(Step::Markers, &options, HELD, "must have its marker");
        for module in [HELD, local] {
            objects(Step::Bundles, &options, module, "must have its safepoint in the record");
            objects(Step::Records, &options, module, "must have its safepoint in the record");
        }
    }
}

#[test]
fn linked_frames() {
    let linked = |level| Options { roots: Some(Roots::Linked), ..at(level) };
    for options in [linked(0), linked(2), Options { lower_first: true, ..linked(2) }] {
        for module in [HELD, HELD_OVER_BACK_EDGE, HELD_OVER_ALLOCATION, VARIABLE] {
            objects(Step::Links, &options, module, "must have its frame");
            objects(Step::SiteWords, &options, module, "must name the roots");
            objects(Step::UnlinkingPads, &options, module, "must not pass a linked frame");
        }
        objects(Step::Unlinks, &options, HELD, "leave the list as it found it");
    }
    let typed_handler = HELD_OVER_INVOKE.replace("cleanup", "catch ptr @work");
    objects(Step::UnlinkingPads, &linked(0), &typed_handler, "must not pass a linked frame");
    let rootless = "define void @f(ptr %b) { %r = call i32 @setjmp(ptr %b)  ret void }";
    objects(Step::RestoredLists, &linked(0), rootless, "leave the list as it found it");
    let jumping = HELD_OVER_SETJMP.replace("ret REF", "call void @work()  ret REF");
    objects(Step::RestoredLists, &linked(0), &jumping, "must have its frame");
}

#[test]
fn counts() {
    let counted = Options { heap: Heap::Counted, ..at(0) };
    let fill = "define void @f(REF %a, i64 %n) { call void @llvm.memset.p1.i64(REF %a, i8 0, i64 %n, i1 false)  ret void }";
    objects(Step::CountedStores, &counted, STORE, "must release what it overwrites");
    for module in [COPY, fill] {
        objects(Step::CountedCopies, &counted, module, "must count them");
    }
}

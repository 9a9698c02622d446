//! Each kind of thing that a front end emits, run while every allocation moves objects.

mod support;

use support::{AARCH64, LINKED, MINOR_STRESS, STRESS, Scratch};

fn source(name: &str) -> String {
    support::checkout(&format!("crates/rootward/tests/constructs/{name}"))
}

fn variants() -> Vec<&'static [&'static str]> {
    let mut variants: Vec<&[&str]> =
        vec![&["-O0"], &["-O2"], &["-O3", "--lower-first"], &["-O1", "--threads"]];
    variants.extend([&["-O0", "--gc=rc"][..], &["-O2", "--gc=rc"]]);
    variants.extend([&["-O0", LINKED][..], &["-O2", LINKED, "--threads"]]);
    if support::has_aarch64() {
        variants.extend([&["-O0", "--target", AARCH64][..], &["-O2", "--target", AARCH64]]);
        variants.push(&["-O2", "--gc=rc", "--target", AARCH64]);
    }
    variants
}

fn assert_prints(scratch: &Scratch, inputs: &[&str], flags: &[&str], expected: &str) {
    scratch.rootward(&[&["build", "-o", "program"], inputs, flags].concat()).ok();
    let run = if flags.contains(&AARCH64) { Scratch::emulate } else { Scratch::run };
    for settings in [STRESS, MINOR_STRESS] {
        assert_eq!(run(scratch, "program", &[], settings).ok(), expected, "{flags:?} {settings:?}");
    }
}

/// Runs every `@check_*` of a file. The program prints the names of those that return 42.
fn checks_pass(file: &str) {
    let read = |name| std::fs::read_to_string(source(name)).unwrap();
    let mut text = read("prelude.ll") + &read(file);
    let names = text
        .lines()
        .filter_map(|line| Some(line.strip_prefix("define i64 @check_")?.split_once('(')?.0.to_owned()));
    let names: Vec<String> = names.collect();
    assert!(!names.is_empty());
    let mut main = String::new();
    for name in &names {
        text += &format!("@name.{name} = constant [{} x i8] c\"{name}\\00\"\n", name.len() + 1);
        main += &format!(
            "%{name} = call i64 @check_{name}()\ncall void @report(i64 %{name}, ptr @name.{name})\n"
        );
    }
    let text =
        format!("{text}define i32 @main() {{\n{main}ret i32 0\n}}\n").replace("REF", "ptr addrspace(1)");
    // Frame pointers change the order of a frame's roots.
    let (scratch, expected) = (Scratch::new(), names.join("\n") + "\n");
    scratch
        .write("program.ll", &text)
        .tool("opt-22", &["-frame-pointer=all", "program.ll", "-o", "framed.bc"])
        .ok();
    for level in ["-O0", "-O2"] {
        assert_prints(&scratch, &["framed.bc"], &[level], &expected);
    }
    support::for_each(&variants(), |flags| {
        assert_prints(Scratch::new().write("program.ll", &text), &["program.ll"], flags, &expected);
    });
}

fn prints_42(file: &str, front_end: &[&str], libraries: &[&str]) {
    support::for_each(&variants(), |flags| {
        let scratch = Scratch::new();
        let target: &[&str] = if flags.contains(&AARCH64) { &["-target", AARCH64] } else { &[] };
        let module = scratch.managed_c(source(file), &[front_end, target].concat());
        assert_prints(&scratch, &[&[&*module], libraries].concat(), flags, "42\n");
    });
}

#[test]
fn values() {
    checks_pass("values.ll");
}

#[test]
fn memory() {
    checks_pass("memory.ll");
}

#[test]
fn calls() {
    checks_pass("calls.ll");
}

#[test]
fn control() {
    checks_pass("control.ll");
}

#[test]
fn combinations() {
    checks_pass("combinations.ll");
}

#[test]
fn an_element_wise_atomic_copy_is_a_plain_one_in_a_single_thread() {
    let copy = |to, from| {
        format!(
            "call void @llvm.memcpy.element.unordered.atomic.p1.p1.i64(REF align 8 %{to}, REF align 8 %{from}, i64 8, i32 8)"
        )
    };
    let new = |name| format!("%{name} = call REF @rootward_alloc_refs(i64 1)");
    let body =
        [new("a"), "store REF %a, REF %a".to_owned(), new("b"), copy("b", "a"), new("c"), copy("c", "b")]
            .join("\n");
    let text = format!(
        "declare REF @rootward_alloc_refs(i64)
        define i32 @main() {{
          {body}
          %copied = load volatile REF, REF %c
          %is_stale = icmp ne REF %copied, %a
          %status = zext i1 %is_stale to i32
          ret i32 %status
        }}"
    );
    let scratch = Scratch::new();
    scratch.write("in.ll", text.replace("REF", "ptr addrspace(1)"));
    ["-O0", "-O2"].iter().for_each(|level| assert_prints(&scratch, &["in.ll"], &[level], ""));
    scratch.rootward(&["compile", "--threads", "in.ll"]).refused(&["in @main", "loop of atomic loads"]);
}

#[test]
fn variadic_references() {
    prints_42("varargs.c", &[], &[]);
}

#[test]
fn cpp_exceptions() {
    prints_42("exceptions.cpp", &[], &["-lstdc++"]);
}

#[test]
fn low_tags() {
    prints_42("tags.c", &[], &[]);
}

#[test]
fn nan_boxing() {
    prints_42("tags.c", &["-DNAN_BOXING"], &[]);
}

#[test]
fn a_word_that_lost_its_tag_stops_the_program() {
    let scratch = Scratch::new();
    let module = scratch.managed_c(source("tags.c"), &[]);
    scratch.rootward(&["build", &module, "-o", "program"]).ok();
    let ended = scratch.run("program", &["untagged"], &[]);
    assert!(ended.status != 0 && ended.stderr.contains("tag it first"), "{ended:?}");
}

#[test]
fn what_cannot_be_lowered_is_refused_with_its_place() {
    let refusals = [
        ("%far = getelementptr i8, REF %new, i64 -8\ncall void @take(REF %far)", "", "outside it"),
        ("call void @take(REF %new)", "low:1", "no reference's tag"),
        ("call void (i64, i32, ...) @llvm.experimental.stackmap(i64 1, i32 0)", "", "LLVM's own stack maps"),
        ("%packed = alloca <{ i8, REF }>\ncall void @fill(ptr %packed)", "", "not 8-aligned"),
        ("%huge = alloca [200000000 x REF]\ncall void @fill(ptr %huge)", "", "over 1 GB"),
    ];
    for (body, tags, cause) in refusals {
        let declarations =
            "declare REF @rootward_alloc_refs(i64)\ndeclare void @take(REF)\ndeclare void @fill(ptr)";
        let text = format!(
            "{declarations}\ndefine void @culprit() {{\n%new = call REF @rootward_alloc_refs(i64 2)\n{body}\nret void\n}}"
        );
        let scratch = Scratch::new();
        scratch.write("input.ll", text.replace("REF", "ptr addrspace(1)"));
        let tags = if tags.is_empty() { "none" } else { tags };
        scratch
            .rootward(&["compile", "input.ll", "--tags", tags, "-o", "input.o"])
            .refused(&["input.ll", "@culprit", cause, "help:"]);
        assert!(!scratch.path("input.o").exists());
    }
}

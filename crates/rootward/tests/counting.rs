//! `--gc=rc`: the programs of `counting/`, which check themselves, and generated ones.

mod support;

use rootward_generator::{Options, generate};
use support::{AARCH64, Ended, STRESS, Scratch, checkout, files_in, for_each, has_aarch64, seeds, shared};

const LEVELS: [&str; 2] = ["-O0", "-O2"];
/// These check when each of their objects dies.
const PROMPT: [&str; 5] = ["prompt.c", "fast_paths.c", "disguises.c", "by_hand.c", "unwinding.cpp"];

fn source(file: &str) -> String {
    checkout(&format!("crates/rootward/tests/counting/{file}"))
}

/// Builds a file of `counting/` into `program`, and gives the name of its IR.
fn build(scratch: &Scratch, file: &str, level: &str) -> String {
    let ir = if file.ends_with(".ll") { source(file) } else { scratch.managed_c(source(file), &[]) };
    let libraries = if file.ends_with(".cpp") { &["-lstdc++"][..] } else { &[] };
    scratch.rootward(&[&["build", "--gc=rc", level, &ir, "-o", "program"], libraries].concat()).ok();
    ir
}

/// Runs `program` under a shell's `ulimit`.
fn limited(scratch: &Scratch, limit: &str, argument: &str) -> Ended {
    scratch.tool("sh", &["-c", &format!("ulimit {limit} && exec ./program {argument}")])
}

#[test]
fn garbage_is_counted_as_php_counts_it() {
    let table = "two nodes: 2\ndisabled: 2\nself: 1\ntail: 5\narray: 5\nheld tail: 2\n\
                 destructors: 2\nresurrected: 0\ndropped: 2\nweak: 2\n";
    for level in LEVELS {
        let scratch = Scratch::new();
        let ir = build(&scratch, "php.c", level);
        for settings in [&[], STRESS] {
            assert_eq!(scratch.run("program", &[], settings).ok(), table);
            assert_eq!(scratch.jit(&["--gc=rc", level, &ir], settings).ok(), table);
        }
    }
}

#[test]
fn ten_million_links_are_freed_on_a_small_stack() {
    let scratch = Scratch::new();
    build(&scratch, "long.c", "-O2");
    limited(&scratch, "-s 256", "10000000").ok();
}

#[test]
fn random_mutations_agree_with_reachability() {
    let scratch = Scratch::new();
    build(&scratch, "model.c", "-O2");
    for_each(&seeds(40), |seed| {
        scratch.run("program", &[&seed.to_string(), "6000"], if seed % 2 == 0 { &[] } else { STRESS }).ok();
    });
}

#[test]
fn objects_die_promptly_wherever_they_were_kept() {
    for (file, level) in PROMPT.into_iter().flat_map(|file| LEVELS.map(|level| (file, level))) {
        let scratch = Scratch::new();
        build(&scratch, file, level);
        scratch.run("program", &[], &[]).ok();
        scratch.run("program", &[], STRESS).ok();
    }
}

#[test]
fn the_same_holds_on_aarch64() {
    if !has_aarch64() {
        return;
    }
    for_each(&[&PROMPT[..], &["php.c"]].concat(), |file| {
        let scratch = Scratch::new();
        let ir = scratch.managed_c(source(file), &["-target", AARCH64]);
        scratch.rootward(&["build", "--gc=rc", "--target", AARCH64, &ir, "-lstdc++", "-o", "program"]).ok();
        scratch.emulate("program", &[], STRESS).ok();
    });
}

#[test]
fn references_copied_as_integers_are_counted() {
    Scratch::new().jit(&["--gc=rc", &source("optimized.ll")], STRESS).ok();
}

#[test]
fn immediates_are_not_counted() {
    let scratch = Scratch::new();
    let counts = |level| {
        let ir = scratch
            .rootward(&["compile", "--gc=rc", level, &source("immediates.ll"), "--emit=llvm-ir", "-o", "-"])
            .ok();
        ir.contains("call void @rootward_retain")
    };
    assert_eq!(LEVELS.map(counts), [true, false]);
}

#[test]
fn readers_and_constructors_count_nothing() {
    let scratch = Scratch::new();
    let ir = build(&scratch, "readers.ll", "-O2");
    limited(&scratch, "-s 256", "").ok();
    let counted = scratch.rootward(&["compile", "--gc=rc", &ir, "--emit=llvm-ir", "-o", "-"]).ok();
    assert!(!counted.contains("retain"), "{counted}");
}

#[test]
fn cleanups_grow_in_proportion_to_the_references() {
    let scratch = Scratch::new();
    let ir = scratch.managed_c(source("unwinding.cpp"), &[]);
    let counted = scratch.rootward(&["compile", "--gc=rc", "-O0", &ir, "--emit=llvm-ir", "-o", "-"]).ok();
    // Chains for the forty of `wide` would take 800.
    assert!((40..200).contains(&counted.matches("call void @rootward_release(").count()));
}

#[test]
fn the_collector_runs_when_it_pays() {
    let scratch = Scratch::new();
    build(&scratch, "policy.c", "-O2");
    limited(&scratch, "-v 1000000", "").ok();
}

#[test]
fn tail_calls_take_constant_stack_and_heap() {
    for (file, level) in
        ["tail_calls.c", "tailcc.ll"].into_iter().flat_map(|file| LEVELS.map(|level| (file, level)))
    {
        let scratch = Scratch::new();
        build(&scratch, file, level);
        limited(&scratch, "-s 256", "").ok();
    }
}

#[test]
fn misuse_stops_the_program_with_its_cause() {
    let scratch = Scratch::new();
    build(&scratch, "misuse.c", "-O2");
    for (misuse, cause) in [("thread", "a second thread"), ("release", "a freed object")] {
        assert!(scratch.run("program", &[misuse], &[]).exits(134).stderr.contains(cause));
    }
    limited(&scratch, "-v 300000", "memory").refused(&["out of memory"]);
    scratch.run("program", &["threads that take turns, or handle no references"], &[]).ok();
}

#[test]
fn what_cannot_be_counted_is_refused() {
    let scratch = Scratch::new();
    let refuses = |module: &str, options: &[&str], cause| {
        scratch.write("input.ll", module.replace("REF", "ptr addrspace(1)"));
        scratch
            .rootward(&[&["compile", "--gc=rc", "input.ll", "-o", "input.o"], options].concat())
            .refused(&[cause]);
    };
    refuses("declare void @f()", &["--threads"], "one thread");
    refuses(
        "declare void @g(REF, ...)\n declare REF @make()\n define void @f(REF %a, ...) {
           %b = call REF @make()\n musttail call void (REF, ...) @g(REF %b, ...)\n ret void }",
        &[],
        "nothing is left to keep the object alive",
    );
    refuses(
        "define {REF, REF} @f() { %both = call {REF, REF} asm \"\", \"=r,=r\"()\n ret {REF, REF} %both }",
        &[],
        "several results of assembly",
    );
}

#[test]
fn a_program_has_one_heap() {
    let scratch = Scratch::new();
    let ir = build(&scratch, "php.c", "-O2");
    let symbols = scratch.tool("nm", &["--demangle", "program"]).ok();
    // Generic code with the same bytes is merged under any one of its names, so a type argument says nothing.
    assert!(
        symbols.contains(" rootward_runtime::counted") && !symbols.contains(" rootward_runtime::tracing")
    );
    scratch.rootward(&["compile", "--gc=rc", &ir, "-o", "counted.o"]).ok();
    scratch.rootward(&["build", "counted.o", "-o", "mixed"]).exits(1);
}

/// Gives a module a `main` that runs the old one, clears the variables, collects cycles, and exits
/// with 0 only if no object is left.
fn with_leak_check(module: &str) -> String {
    let clear = |line: &str| {
        let (name, declaration) = line.split_once(" = ").filter(|_| line.starts_with('@'))?;
        let (space, value) = declaration.split_once("global ")?;
        let ty = value
            .split(" { [3 x i64] [")
            .next()?
            .trim_end_matches(" null")
            .trim_end_matches(" zeroinitializer");
        let pointer = if space.contains("addrspace") { "ptr addrspace(1)" } else { "ptr" };
        ty.contains("addrspace").then(|| format!("  store {ty} zeroinitializer, {pointer} {name}\n"))
    };
    format!(
        "{}\ndefine i32 @main() {{\n  call i32 @program()\n{}  call i64 @rootward_collect_cycles()
  %live = call i64 @rootward_stat(i32 2)\n  %leaks = icmp ne i64 %live, 0\n  %status = zext i1 %leaks to i32
  ret i32 %status\n}}\ndeclare i64 @rootward_stat(i32)\ndeclare i64 @rootward_collect_cycles()\n",
        module.replace("@main(", "@program(").replace("declare i64 @rootward_collect_cycles()", ""),
        module.lines().filter_map(clear).collect::<String>(),
    )
}

#[test]
fn generated_programs_give_the_calloc_answer_and_leave_nothing() {
    for_each(&seeds(12), |&seed| {
        let (scratch, options) = (Scratch::new(), Options::for_seed(seed));
        let (answer, module) = (scratch.generate(seed, &options), generate(seed, &options));
        // What the frames that a `longjmp` skips were holding is never released.
        scratch.write("counted.ll", if options.setjmp { module } else { with_leak_check(&module) });
        scratch
            .rootward(&["build", "--gc=rc", LEVELS[seed as usize % 2], "counted.ll", "-o", "counted"])
            .ok();
        for settings in [&[], STRESS] {
            assert_eq!(scratch.run("counted", &[], settings).ok(), answer);
        }
    });
}

/// Runs the cases that are for any target, and on AArch64 those that are for it alone.
fn shared_cases_are_right_or_refused(flags: &[&str]) {
    let Some(folder) = shared("cases") else { return };
    let (is_emulated, harness) = (flags.contains(&AARCH64), format!("{folder}/harness.ll"));
    for_each(&files_in(&folder, ".ll"), |case| {
        let text = std::fs::read_to_string(case).unwrap();
        let is_elsewhere = text.contains("target triple") && !(is_emulated && text.contains("aarch64"));
        if is_elsewhere || !text.contains("define i64 @test(") {
            return;
        }
        let (scratch, arguments) = (Scratch::new(), [&["--gc=rc", case, &harness], flags].concat());
        let ended = match is_emulated {
            true => scratch.rootward(&[&["build", "-o", "case"], &arguments[..]].concat()),
            false => scratch.jit(&arguments, STRESS),
        };
        if ended.status != 0 && text.contains("refused") {
            ended.refused(&["in @", "help:"]);
            return;
        }
        ended.ok();
        if is_emulated {
            scratch.emulate("case", &[], STRESS).ok();
        }
    });
}

#[test]
fn shared_cases() {
    shared_cases_are_right_or_refused(&["-O2"]);
}

#[test]
fn shared_cases_on_aarch64() {
    if has_aarch64() {
        shared_cases_are_right_or_refused(&["-O0", "--target", AARCH64]);
    }
}

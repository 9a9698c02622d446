//! The shared collection of constructs that stock LLVM gets wrong, and the output of real compilers.

mod support;

use support::{AARCH64, Ended, LINKED, STRESS, Scratch};

const HOST: &str = "x86_64-unknown-linux-gnu";
const MAPS: &str = "--roots=maps";
/// Their types or conventions exist on one target only.
const ONLY_ON: &[(&str, &str)] = &[("result_x86_fp80", HOST), ("_scalable", AARCH64)];
/// These are for other systems.
const REFUSED: [&str; 3] = ["funclet_", "target_wasm", "bundle_ptrauth"];
const VERIFIED_STRESS: &[(&str, &str)] = &[STRESS[0], ("ROOTWARD_VERIFY", "1")];

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn runnable_cases(folder: &str, target: &str) -> Vec<String> {
    let is_here = |case: &String| ONLY_ON.iter().all(|(name, only)| !case.contains(name) || *only == target);
    let is_runnable = |case: &String| {
        !REFUSED.iter().any(|name| case.contains(name)) && read(case).contains("define i64 @test(")
    };
    Vec::from_iter(support::files_in(folder, ".ll").into_iter().filter(is_here).filter(is_runnable))
}

/// Whether a case was built. Only one that says so may be refused.
fn is_built(case: &str, build: Ended) -> bool {
    if build.status != 0 && read(case).contains("is refused with a clear message") {
        build.refused(&[case, "in @", "help:"]);
        return false;
    }
    build.ok();
    true
}

fn cases_pass(target: &str, roots: &str) {
    let Some(folder) = support::shared("cases") else { return };
    let cases = runnable_cases(&folder, target);
    let harness = Scratch::new();
    for level in ["-O0", "-O2"] {
        harness
            .rootward(&[
                "compile",
                &format!("{folder}/harness.ll"),
                level,
                roots,
                "--target",
                target,
                "-o",
                "harness.o",
            ])
            .ok();
        support::for_each(&cases, |case| {
            let (scratch, harness) = (Scratch::new(), harness.path("harness.o"));
            let built = scratch.rootward(&[
                "build",
                case,
                harness.to_str().unwrap(),
                level,
                roots,
                "--target",
                target,
                "-o",
                "case",
            ]);
            let run = if target == AARCH64 { Scratch::emulate } else { Scratch::run };
            if is_built(case, built) {
                run(&scratch, "case", &[], VERIFIED_STRESS).ok();
            }
        });
    }
}

#[test]
fn on_x86_64() {
    cases_pass(HOST, MAPS);
}

#[test]
fn with_linked_frames() {
    cases_pass(HOST, LINKED);
}

#[test]
fn on_aarch64() {
    if support::has_aarch64() {
        cases_pass(AARCH64, MAPS);
    }
}

#[test]
fn through_clang_with_the_plugin() {
    let Some(folder) = support::shared("cases") else { return };
    let (plugin, common) = (format!("-fpass-plugin={}", support::plugin()), Scratch::new());
    let clang = |scratch: &Scratch, arguments: &[&str]| {
        scratch.tool(
            "clang-22",
            &[&["-O2", "-w", "-fuse-ld=lld", "-Wl,--gc-sections", &plugin], arguments].concat(),
        )
    };
    common.rootward(&["runtime", "."]).ok();
    clang(&common, &["-c", &format!("{folder}/harness.ll")]).ok();
    let [harness, runtime] =
        ["harness.o", "lib/librootward_tracing.a"].map(|name| common.path(name).display().to_string());
    support::for_each(&runnable_cases(&folder, HOST), |case| {
        let scratch = Scratch::new();
        if is_built(case, clang(&scratch, &[case, &harness, &runtime, "-lm"])) {
            scratch.run("a.out", &[], VERIFIED_STRESS).ok();
        }
    });
}

#[test]
fn funclets_are_refused_outside_windows() {
    let Some(folder) = support::shared("cases") else { return };
    let scratch = Scratch::new();
    let funclets = format!("{folder}/funclet_catch.ll");
    scratch.rootward(&["compile", &funclets, "-o", "case.o"]).refused(&["windows"]);
    scratch
        .rootward(&["compile", &funclets, "--target", HOST, "-o", "case.o"])
        .refused(&["funclets", "in @"]);
}

#[test]
fn checked_calls_stay_checked() {
    let Some(folder) = support::shared("cases") else { return };
    for (case, flags, instruction) in [
        ("kcfi", &["--target", HOST][..], "ud2"),
        ("ptrauth", &["--target", AARCH64, "--features", "+pauth"], "blraa"),
    ] {
        let case = format!("{folder}/bundle_{case}.ll");
        let assembly =
            Scratch::new().rootward(&[&["compile", &case, "--emit", "asm", "-o", "-"], flags].concat()).ok();
        assert!(assembly.contains(instruction), "{assembly}");
    }
}

#[test]
fn real_modules_compile_for_an_external_collector() {
    let Some(folder) = support::shared("real") else { return };
    support::for_each(&support::files_in(&folder, ".xz"), |module| {
        let scratch = Scratch::new();
        scratch
            .write("module.bc.xz", std::fs::read(module).unwrap())
            .tool("xz", &["-d", "module.bc.xz"])
            .ok();
        scratch.rootward(&["compile", "module.bc", "--gc=external", "-o", "module.o"]).ok();
        assert!(scratch.rootward(&["map", "module.o"]).ok().contains("safepoints"));
    });
}

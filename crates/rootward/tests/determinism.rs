//! An object depends on what its module means, and on nothing of how that was built or compiled.

mod support;

use rootward::{Input, Options, internal};
use support::Scratch;

const LEVELS: [&str; 4] = ["-O0", "-O1", "-O2", "-O3"];

/// Immediates that are computed from constants, and live over calls beside real references.
const SPELLED_OUT: &str = "
define void @f(ptr addrspace(1) %first, i1 %which) {
start:
  %shifted = shl i64 21, 3
  %fixnum = inttoptr i64 %shifted to ptr addrspace(1)
  %bits = or i64 %shifted, 6
  %nil = inttoptr i64 %bits to ptr addrspace(1)
  %same = bitcast ptr addrspace(1) %first to ptr addrspace(1)
  %second = call ptr addrspace(1) @pair(ptr addrspace(1) %fixnum, ptr addrspace(1) %same)
  store ptr addrspace(1) %nil, ptr addrspace(1) %second
  br i1 %which, label %more, label %last
more:
  %third = call ptr addrspace(1) @pair(ptr addrspace(1) %second, ptr addrspace(1) %first)
  br label %last
last:
  %either = phi ptr addrspace(1) [ %third, %more ], [ %nil, %start ]
  %fourth = call ptr addrspace(1) @pair(ptr addrspace(1) %nil, ptr addrspace(1) %same)
  call ptr addrspace(1) @pair(ptr addrspace(1) %either, ptr addrspace(1) %fixnum)
  call ptr addrspace(1) @pair(ptr addrspace(1) %fourth, ptr addrspace(1) %second)
  ret void
}
declare ptr addrspace(1) @pair(ptr addrspace(1), ptr addrspace(1))";

/// What LLVM's builder makes of [`SPELLED_OUT`].
fn folded() -> String {
    let is_folded = |line: &&str| ["%shifted", "%bits", "= bitcast"].iter().any(|mark| line.contains(mark));
    (SPELLED_OUT.lines().filter(|line| !is_folded(line)).collect::<Vec<_>>().join("\n"))
        .replace("%fixnum", "inttoptr (i64 168 to ptr addrspace(1))")
        .replace("%nil", "inttoptr (i64 174 to ptr addrspace(1))")
        .replace("%same", "%first")
}

fn generated(seed: u64) -> String {
    rootward_generator::generate(seed, &rootward_generator::Options::for_seed(seed))
}

#[test]
fn folding_leaves_no_trace_thanks_to_canonicalization() {
    let scratch = Scratch::new();
    scratch.write("spelled.ll", SPELLED_OUT).write("folded.ll", folded());
    for level in LEVELS {
        for mode in ["--gc=tracing", "--gc=rc", "--lower-first"] {
            assert!(
                scratch.rootward(&["diff", level, mode, "spelled.ll", "folded.ll"]).ok().starts_with("OK")
            );
        }
    }
    scratch.rootward(&["diff", "-O0", "--no-canonicalize", "spelled.ll", "folded.ll"]).exits(1);
    scratch.rootward(&["diff", "-O0", "--no-canonicalize", "spelled.ll"]).exits(1);
}

#[test]
fn the_pair_that_stock_llvm_tells_apart_agrees() {
    let Some(pair) = support::shared("determinism") else { return };
    let [folded, unfolded] = ["folded", "unfolded"].map(|name| format!("{pair}/{name}.ll"));
    for level in LEVELS {
        Scratch::new().rootward(&["diff", level, &folded, &unfolded]).ok();
    }
}

#[test]
fn a_real_difference_is_located() {
    let scratch = Scratch::new();
    scratch.write("one.ll", SPELLED_OUT).write("other.ll", SPELLED_OUT.replace("21, 3", "22, 3"));
    let report = scratch.rootward(&["diff", "one.ll", "other.ll", "--dump", "sides"]).exits(1).stdout;
    assert!(
        report.contains("section .text") && report.contains("first function that differs: f"),
        "{report}"
    );
    assert_ne!(scratch.read("sides/first.1-parse.ll"), scratch.read("sides/second.1-parse.ll"));
}

#[test]
fn form_names_use_lists_and_folder_do_not_matter() {
    support::for_each(&support::seeds(4), |&seed| {
        let (here, there, level) = (Scratch::new(), Scratch::new(), LEVELS[seed as usize % 4]);
        here.write("text.ll", generated(seed)).rootward(&["compile", level, "text.ll"]).ok();
        let text = here.path("text.ll").display().to_string();
        there.tool("llvm-as-22", &[&text, "-o", "same.bc"]).ok();
        there
            .tool(
                "opt-22",
                &["-passes=instnamer", "--preserve-ll-uselistorder", "-S", "same.bc", "-o", "named.ll"],
            )
            .ok();
        for other in ["same.bc", "named.ll"] {
            there.rootward(&["compile", level, other, "-o", "other.o"]).ok();
            assert!(there.read("other.o") == here.read("text.o"), "{other}");
        }
    });
}

#[test]
fn the_number_of_jobs_does_not_matter() {
    let scratch = Scratch::new();
    let names: Vec<_> = (0..6).map(|index| format!("{index}.ll")).collect();
    for (index, name) in names.iter().enumerate() {
        scratch
            .write(name, SPELLED_OUT.replace("@f", &format!("@f{index}")).replace("21", &index.to_string()));
    }
    for jobs in ["-j1", "-j6"] {
        let arguments =
            ["build", "-shared", jobs, "-o", &jobs[1..]].into_iter().chain(names.iter().map(String::as_str));
        scratch.rootward(&Vec::from_iter(arguments)).ok();
    }
    assert!(scratch.read("j1") == scratch.read("j6"));
}

/// What `rootward diff` does. Nothing if the module is refused.
fn agrees_with_its_rebuilt_self(input: Input, level: u64) -> Option<bool> {
    let options = Options::new().level(level as u8 % 4);
    let parsed = rootward::compile(input.clone(), &options).ok()?;
    Some(rootward::compile(internal::rebuild(input).unwrap(), &options).unwrap().bytes == parsed.bytes)
}

#[test]
fn generated_programs_agree_with_their_rebuilt_selves() {
    support::for_each(&support::seeds(8), |&seed| {
        assert_eq!(agrees_with_its_rebuilt_self(Input::new("generated", generated(seed)), seed), Some(true));
    });
}

#[test]
fn cases_agree_with_their_rebuilt_selves() {
    let Some(cases) = support::shared("cases") else { return };
    let cases = support::files_in(&cases, ".ll");
    let verdicts = cases.iter().flat_map(|case| [0, 2].map(|level| (case, level)));
    let compiled = verdicts.filter_map(|(case, level)| {
        agrees_with_its_rebuilt_self(Input::read(case).unwrap(), level)
            .map(|same| assert!(same, "{case} -O{level}"))
    });
    assert!(compiled.count() > cases.len() * 3 / 2);
}

#[test]
fn real_modules_agree_with_their_rebuilt_selves() {
    for packed in support::real_modules(70_000) {
        let scratch = Scratch::new();
        scratch
            .write("module.bc.xz", std::fs::read(&packed).unwrap())
            .tool("xz", &["-d", "module.bc.xz"])
            .ok();
        scratch.rootward(&["diff", "--gc=external", "module.bc"]).ok();
    }
}

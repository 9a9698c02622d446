//! Checks the generator and its two runtimes with stock LLVM alone.
//! `ROOTWARD_GENERATOR_SEEDS` sets how many seeds each test tries.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Output};

use rootward_generator::{CALLOC_RUNTIME, Options, STACKMAP_COLLECTOR, generate};

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("ROOTWARD_GENERATOR_SEEDS").map_or(4, |count| count.parse().expect("a number of seeds"))
}

struct Workshop(tempfile::TempDir);

impl Workshop {
    fn new() -> Self {
        let workshop = Self(tempfile::tempdir().unwrap());
        workshop.write("calloc.c", CALLOC_RUNTIME);
        workshop.write("collector.c", STACKMAP_COLLECTOR);
        workshop.run("clang-22 -O1 -Wall -Wextra -Werror -c calloc.c collector.c");
        workshop
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn attempt(&self, script: &str) -> Output {
        Command::new("sh").args(["-c", script]).current_dir(self.0.path()).output().unwrap()
    }

    fn run(&self, script: &str) -> String {
        let output = self.attempt(script);
        let (status, errors) = (output.status, String::from_utf8_lossy(&output.stderr));
        let program = fs::read_to_string(self.0.path().join("program.ll")).unwrap_or_default();
        assert!(
            status.success(),
            "{script}: {status}\n{}\n{errors}",
            program.lines().next().unwrap_or_default()
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn reference_output(&self, level: &str) -> String {
        self.run(&format!("clang-22 -w {level} program.ll calloc.o -o reference && ./reference"))
    }
}

#[test]
fn programs_are_valid_and_mean_the_same_once_optimized() {
    let workshop = Workshop::new();
    let mut outputs = BTreeSet::new();
    for seed in seeds() {
        workshop.write("program.ll", &generate(seed, &Options::for_seed(seed)));
        workshop.run("opt-22 -passes=verify -disable-output program.ll");
        let output = workshop.reference_output("-O0");
        assert_eq!(output, workshop.reference_output("-O2"), "seed {seed}");
        assert!(outputs.insert(output), "seed {seed} prints what another does");
    }
}

#[test]
fn the_collector_runs_stock_statepoints_and_exposes_lost_relocations() {
    const RUN: &str = "llc-22 -O2 -filetype=obj -o program.o && clang-22 -no-pie program.o collector.o -o moving \
                       && timeout 10 ./moving";
    let workshop = Workshop::new();
    for seed in seeds() {
        workshop.write("program.ll", &generate(seed, &Options { values: false, ..Options::statepoints() }));
        let expected = workshop.reference_output("-O0");
        workshop.run("opt-22 -passes=rewrite-statepoints-for-gc program.ll -o rewritten.bc");
        assert_eq!(workshop.run(&format!("cat rewritten.bc | {RUN}")), expected, "seed {seed}");

        workshop.run("opt-22 -passes=strip-gc-relocates rewritten.bc -o stripped.bc");
        let broken = workshop.attempt(&format!("cat stripped.bc | {RUN}"));
        assert_ne!(broken.stdout, expected.as_bytes(), "seed {seed} does not need its relocations");
    }
}

#[test]
fn a_few_dozen_seeds_cover_every_construct() {
    let text: String = (0..60).map(|seed| generate(seed, &Options::for_seed(seed))).collect();
    let constructs = "switch callbr invoke resume cmpxchg atomicrmw shufflevector musttail tailcc sret( byval( \
                      addrspacecast @llvm.stackrestore @llvm.masked.store @llvm.masked.scatter @llvm.memcpy \
                      @llvm.memmove @llvm.memset @llvm.va_start @qsort @longjmp @advance @has_bits low: nan:";
    for construct in constructs.split_whitespace() {
        assert!(text.contains(construct), "no program has {construct}");
    }
}

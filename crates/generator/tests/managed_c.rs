//! Checks the generator of C and C++ with clang alone.
//! `ROOTWARD_GENERATOR_SEEDS` sets how many seeds each test tries.

use std::fs;
use std::process::Command;

use rootward_generator::managed_c::{Limits, Program, construct_names};

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("ROOTWARD_GENERATOR_SEEDS")
        .map_or(usual, |count| count.parse().expect("a number of seeds"))
}

/// What a script prints in a folder with the program's sources.
fn output(program: &Program, seed: u64, script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    program.files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder.path()).output().unwrap();
    assert!(output.status.success(), "seed {seed}: {script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn programs_have_no_undefined_behaviour_that_sanitizers_or_the_optimizer_find() {
    for seed in seeds(3) {
        let program = Program::generate(seed, &Limits { statements: Some(20), ..Limits::default() }).unwrap();
        let (source, flags) = (format!("reference.{}", program.extension), &program.clang_flags);
        // GCC links, since its sanitizer library comes with it and clang's is a package apart.
        let sanitized = format!(
            "clang-22 -w -c -fsanitize=address,undefined -fsanitize-trap=undefined -fno-sanitize=vptr {source}
             c++ -fsanitize=address reference.o
             ASAN_OPTIONS=detect_leaks=0 ./a.out"
        );
        let flags = flags.replace("-Xclang -disable-llvm-passes", "-O2");
        let optimized = format!("clang-22 -w {flags} {source} -lstdc++; ./a.out");
        let expected = output(&program, seed, &sanitized);
        assert!(expected.lines().last().unwrap().starts_with("end "), "seed {seed}: {expected}");
        assert_eq!(output(&program, seed, &optimized), expected, "seed {seed}");
    }
}

#[test]
fn seeds_reach_every_construct() {
    let mut unseen = construct_names();
    for seed in 0..2000 {
        let program =
            Program::generate(seed, &Limits { is_plain: seed % 4 == 0, ..Limits::default() }).unwrap();
        unseen.retain(|name| program.statements.iter().all(|(_, used)| used != name));
    }
    assert_eq!(unseen, [""; 0]);
}

#[test]
fn omitting_a_statement_changes_no_other() {
    for seed in 0..50 {
        let whole = Program::generate(seed, &Limits::default()).unwrap();
        let part = Program::generate(seed, &Limits { omit: [2].into(), ..Limits::default() }).unwrap();
        assert!(part.statements.iter().all(|(number, _)| *number != 2));
        for ((_, whole), (_, part)) in whole.files.iter().zip(&part.files) {
            let mut lines = whole.lines();
            assert!(part.lines().all(|line| lines.any(|other| other == line)), "seed {seed}");
        }
    }
}

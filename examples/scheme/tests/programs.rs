//! The programs of `programs/`, standalone and in the JIT, on both heaps, and smaller under stress.
//! The executables are optimized, and to save time the JIT's code is not. The expected
//! output is what Guile 3.0 prints.

mod support;

use std::process::Command;

use support::{HEAPS, run, scheme};

fn check(name: &str, size: u32, small_size: u32) {
    let (program, folder) = (format!("programs/{name}.scm"), tempfile::tempdir().unwrap());
    let executable = folder.path().join(name);
    for heap in HEAPS {
        assert_eq!(
            run(scheme(heap).args(["build", &program, "-o"]).arg(&executable), ""),
            (0, "".into(), "".into())
        );
        for (size, stress) in [(size, "0"), (small_size, "1")] {
            let expected = std::fs::read_to_string(format!("tests/expected/{name}-{size}.txt")).unwrap();
            let mut in_jit = scheme(heap);
            in_jit.args(["run", &program, "-O0"]);
            for mut command in [Command::new(&executable), in_jit] {
                let outcome = run(command.env("ROOTWARD_STRESS", stress), &size.to_string());
                assert_eq!(outcome, (0, expected.clone(), "".into()), "{heap}: {command:?}");
            }
        }
    }
}

macro_rules! programs {
    ($($name:ident: $size:expr, $small_size:expr;)*) => {
        $(#[test]
        fn $name() {
            check(stringify!($name), $size, $small_size);
        })*
    };
}

programs! {
    derivatives: 9, 3;
    interpreter: 24, 6;
    orbits: 2000, 10;
    primes: 500000, 300;
    queens: 9, 5;
    shuffle: 20000, 60;
    tail_calls: 1000000, 200;
    tak: 7, 3;
    trees: 20000, 60;
    words: 20000, 50;
}

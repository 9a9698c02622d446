//! The language, its errors and the prompt.

mod support;

use support::{HEAPS, run, scheme};

/// Types a file's `FORM ;=> OUTPUT` and `FORM ;!! ERROR` lines, and all others, at one prompt.
fn transcript(command: &mut std::process::Command, text: &str) {
    let after = |mark| text.lines().filter_map(|line| line.split_once(mark)).collect::<Vec<_>>();
    let (status, output, errors) = run(command, text);
    for (expected, found) in [(after(";=> "), &output), (after(";!! "), &errors)] {
        let mut lines = found.lines();
        for (form, result) in expected {
            assert!(
                lines.next().is_some_and(|line| line.ends_with(result)),
                "{form}: no {result} in\n{found}"
            );
        }
        assert_eq!(lines.next(), None);
    }
    assert_eq!(status, i32::from(!errors.is_empty()));
}

#[test]
fn the_prompt_keeps_definitions_and_outlives_errors() {
    for heap in HEAPS {
        transcript(scheme(heap).env("ROOTWARD_STRESS", "1").arg("-O0"), include_str!("prompt.scm"));
    }
}

#[test]
fn forms_and_procedures() {
    let expected = include_str!("expected/language.txt");
    for heap in HEAPS {
        let outcome =
            run(scheme(heap).env("ROOTWARD_STRESS", "1").args(["-O0", "run", "tests/language.scm"]), "");
        assert_eq!(outcome, (0, expected.into(), "".into()));
    }
}

#[test]
fn endless_recursion_is_an_error() {
    for heap in HEAPS {
        let text = "(define (f n) (+ 1 (f n)))\n(f 0) ;!! does a recursion never end?\n(+ 1 2) ;=> 3\n";
        transcript(&mut scheme(heap), text);
    }
}

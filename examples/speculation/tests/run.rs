//! The interpreter goes on where the compiled code stopped, while objects move.

use std::process::Command;

fn sums(numbers: &str, settings: &[(&str, &str)]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_speculation"));
    let ended = command.args(numbers.split(' ')).envs(settings.iter().copied()).output().unwrap();
    assert!(ended.status.success(), "{ended:?}");
    String::from_utf8(ended.stdout).unwrap()
}

#[test]
fn a_right_guess_stays_in_compiled_code() {
    assert_eq!(sums("1 2", &[("ROOTWARD_STRESS", "1")]), "Integer(3)\nInteger(1)\nInteger(0)\n");
}

#[test]
fn a_wrong_guess_goes_on_in_the_interpreter() {
    let expected = "deoptimized after 6 steps, and 2 registers have moved since\n\
                    the interpreter ended after 13 steps\n\
                    Real(7.5)\nReal(3.5)\nInteger(3)\nInteger(1)\nInteger(0)\n";
    assert_eq!(sums("1 2 0.5 4", &[("ROOTWARD_STRESS", "1"), ("ROOTWARD_VERIFY", "1")]), expected);
}

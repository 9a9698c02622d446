//! Generated C and C++ programs print what they print on `calloc`, while every allocation collects.
//! `managed-c` in the generator's crate tries many more, and reduces a seed that fails here.

mod support;

use std::path::Path;

use rootward_generator::managed_c::{Limits, Program, Trial};

#[test]
fn in_the_configuration_of_each_seed() {
    try_seeds(40, &Limits::default());
}

#[test]
fn with_plain_pointers_and_boehms_calls() {
    try_seeds(12, &Limits { is_plain: true, ..Limits::default() });
}

fn try_seeds(count: u64, limits: &Limits) {
    let can_emulate = support::has_aarch64();
    support::for_each(&support::seeds(count), |&seed| {
        let program = Program::generate(seed, limits).unwrap();
        let mut trial = Trial::for_seed(seed, Path::new(support::ROOTWARD));
        trial.configurations.iter_mut().for_each(|configuration| configuration.emulated &= can_emulate);
        if let Err(failure) = trial.run(&program) {
            panic!("seed {seed}: {:?}\n{failure}", failure.verdict);
        }
    });
}

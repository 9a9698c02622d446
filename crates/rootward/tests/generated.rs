//! Generated programs print what they print on `calloc`, while every allocation moves everything.

mod support;

use rootward_generator::Options;
use support::{AARCH64, LINKED, MARKING_STRESS, MINOR_STRESS, PARALLEL_STRESS, STRESS, Scratch};

fn agree(seeds: &[u64], variants: &[&[&str]]) {
    support::for_each(seeds, |&seed| {
        let scratch = Scratch::new();
        let expected = scratch.generate(seed, &Options::for_seed(seed));
        for flags in variants {
            scratch.rootward(&[&["build", "generated.ll", "-o", "program"], *flags].concat()).ok();
            let run = if flags.contains(&AARCH64) { Scratch::emulate } else { Scratch::run };
            for settings in [STRESS, MINOR_STRESS, MARKING_STRESS, PARALLEL_STRESS] {
                assert_eq!(
                    run(&scratch, "program", &[], settings).ok(),
                    expected,
                    "seed {seed}, {flags:?}, {settings:?}"
                );
            }
        }
    });
}

#[test]
fn at_every_level() {
    agree(&support::seeds(24), &[&["-O0"], &["-O1"], &["-O2"], &["-O3"]]);
}

#[test]
fn with_polls_or_lowered_first() {
    agree(&support::seeds(10), &[&["--threads"], &["--lower-first"]]);
}

#[test]
fn with_linked_frames() {
    let variants: [&[&str]; 4] =
        [&[LINKED, "-O0"], &[LINKED], &[LINKED, "--threads"], &[LINKED, "--lower-first"]];
    agree(&support::seeds(6), &variants);
}

#[test]
fn on_aarch64() {
    if support::has_aarch64() {
        agree(&support::seeds(8), &[&["-O0", "--target", AARCH64], &["-O2", "--target", AARCH64]]);
    }
}

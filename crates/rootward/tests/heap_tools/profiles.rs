//! Allocation profiles, against programs whose true figures are known.

use crate::support::{Scratch, for_each};
use crate::{HEAPS, Settings, play, pprof, printed, scenes, source};

const PROFILE: (&str, &str) = ("ROOTWARD_PROFILE", "profile");

#[track_caller]
fn assert_near(estimate: u64, truth: u64, what: &str) {
    assert!(estimate.abs_diff(truth) <= truth / 20, "{what}: {estimate} is not within 5% of {truth}");
}

/// Checks the profile of the scene `allocates`.
fn check(scratch: &Scratch, rounds: u64, allocated: u64) {
    let flat = pprof::flat(scratch, "profile");
    let sizes = [("cycle", 24), ("garbage", 24), ("kept", 24), ("large", 3 << 16), ("medium", 384)];
    assert!(flat.keys().eq(sizes.map(|(name, _)| name)), "{flat:?}");
    for (name, size) in sizes {
        let truth = [rounds * 24 / size, rounds * 24];
        let truth = [truth, if name == "kept" { truth } else { [0, 0] }].concat();
        flat[name].into_iter().zip(truth).for_each(|(estimate, truth)| assert_near(estimate, truth, name));
    }
    assert_near(flat.values().map(|values| values[1]).sum(), allocated, "the total");
    assert!(
        pprof::samples(scratch, "profile").iter().all(|(stack, _)| stack.iter().any(|name| name == "main"))
    );
}

#[test]
fn estimates_are_within_five_percent_while_objects_move_and_die() {
    let runs: [(u64, Settings); 5] = [
        (1 << 20, &[("ROOTWARD_PROFILE_INTERVAL", "2K")]),
        (
            1 << 20,
            &[
                ("ROOTWARD_PROFILE_INTERVAL", "2K"),
                ("ROOTWARD_PAUSE_TARGET", "100us"),
                ("ROOTWARD_GROWTH", "10"),
            ],
        ),
        (1 << 13, &[("ROOTWARD_PROFILE_INTERVAL", "1"), ("ROOTWARD_STRESS", "200")]),
        (1 << 13, &[("ROOTWARD_PROFILE_INTERVAL", "1"), ("ROOTWARD_STRESS", "marking,10")]),
        (1 << 14, &[("ROOTWARD_PROFILE_INTERVAL", "32"), ("ROOTWARD_STRESS", "marking,parallel,50")]),
    ];
    for_each(&["--gc=tracing", "--threads", "--roots=linked", "--gc=rc"], |option| {
        let scratch = scenes(&[option]);
        for (rounds, settings) in runs {
            let allocated =
                printed(play(&scratch, &format!("allocates {rounds}"), &[settings, &[PROFILE]].concat()));
            check(&scratch, rounds, allocated);
        }
    });
}

#[test]
fn sampling_changes_no_figure_and_its_total_is_close() {
    for heap in HEAPS {
        let scratch = scenes(&[heap]);
        let allocated = printed(play(&scratch, "allocates 1000000", &[PROFILE]));
        assert_near(pprof::flat(&scratch, "profile").values().map(|values| values[1]).sum(), allocated, heap);
        assert_near(allocated, printed(play(&scratch, "allocates 1000000", &[])), heap);
    }
}

#[test]
fn the_functions_of_a_jit_have_names() {
    for heap in HEAPS {
        let scratch = Scratch::new();
        let arguments = [
            heap,
            &source("scenes.c"),
            &scratch.native_c(source("dawdle.c"), &[]),
            "--",
            "allocates",
            "8192",
        ];
        check(
            &scratch,
            8192,
            printed(scratch.jit(&arguments, &[PROFILE, ("ROOTWARD_PROFILE_INTERVAL", "1")])),
        );
    }
}

#[test]
fn threads_that_allocate_less_than_an_interval_are_counted_fairly() {
    let scratch = scenes(&["--threads"]);
    play(&scratch, "many_threads 4000 500", &[PROFILE, ("ROOTWARD_PROFILE_INTERVAL", "16K")]).ok();
    assert_near(pprof::flat(&scratch, "profile")["garbage"][1], 4000 * 500 * 24, "garbage");
}

#[test]
fn ever_new_stacks_are_cut_short_and_still_counted() {
    let scratch = scenes(&["-O0"]);
    play(&scratch, "many_stacks 50000", &[PROFILE, ("ROOTWARD_PROFILE_INTERVAL", "1")]).ok();
    let samples = pprof::samples(&scratch, "profile");
    assert!((30_000..40_000).contains(&samples.len()), "{}", samples.len());
    assert!(samples.iter().all(|(stack, _)| stack[0] == "garbage"));
    assert_eq!(samples.iter().map(|(_, values)| values[0]).sum::<u64>(), 50_000);
}

#[test]
fn a_forked_child_leaves_its_parents_files_alone() {
    for_each(&HEAPS, |heap| {
        let scratch = scenes(&[heap]);
        let total =
            |file: &str| pprof::flat(&scratch, file).values().map(|values| values[1]).sum::<u64>() >> 20;
        // The output ends only when the child does.
        play(&scratch, "forks", &[PROFILE, ("ROOTWARD_TRACE", "trace")]).ok();
        assert!(total("profile") < 20);
        serde_json::from_slice::<serde_json::Value>(&scratch.read("trace")).unwrap();

        play(&scratch, "forks", &[("ROOTWARD_PROFILE", "%p.pprof")]).ok();
        let files = crate::support::files_in(&scratch.path("").to_string_lossy(), ".pprof");
        assert!(files.len() == 2 && total(&files[0]).max(total(&files[1])) > 50, "{files:?}");
    });
}

#[test]
fn a_program_that_exits_in_a_signal_handler_has_a_profile() {
    for heap in HEAPS {
        let scratch = scenes(&[heap]);
        let settings = [PROFILE, ("ROOTWARD_PROFILE_INTERVAL", "256")];
        assert_eq!(play(&scratch, "exits_in_handler", &settings).exits(0).stderr, "");
        assert_near(pprof::flat(&scratch, "profile")["kept"][1], 100_000 * 24, heap);
    }
}

//! Ordinary programs that have lost a root, hung or crashed in some release.

mod support;

use support::{ROOTWARD, Scratch, files_in, for_each, shared};

fn all_are_right(folder: &str) {
    let (Some(script), Some(folder)) = (shared("faults/run"), shared(folder)) else { return };
    for_each(&files_in(&folder, ""), |input| {
        let report = Scratch::new().tool("python3", &[&script, ROOTWARD, input]).ok();
        assert!(report.starts_with("1/1 right"), "{report}");
    });
}

#[test]
fn no_root_is_lost() {
    all_are_right("faults/roots");
}

#[test]
fn the_runtime_neither_hangs_nor_crashes() {
    all_are_right("faults/runtime");
}

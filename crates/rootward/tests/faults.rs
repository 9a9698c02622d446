//! Ordinary programs that have lost a root in some release.

mod support;

use support::{ROOTWARD, Scratch, files_in, for_each, shared};

#[test]
fn no_root_is_lost() {
    let (Some(script), Some(folder)) = (shared("faults/run"), shared("faults/roots")) else { return };
    for_each(&files_in(&folder, ""), |input| {
        let report = Scratch::new().tool("python3", &[&script, ROOTWARD, input]).ok();
        assert!(report.starts_with("1/1 right"), "{report}");
    });
}

//! Objects that grow or change their layout, roots in containers, generators, and collection that is turned off.

mod support;

use support::{MARKING_STRESS, MINOR_STRESS, PARALLEL_STRESS, STRESS, Scratch};

fn build(flags: &[&str]) -> Scratch {
    let (scratch, source) = (Scratch::new(), support::checkout("crates/rootward/tests/layouts/layouts.cc"));
    scratch.rootward(&[&["build", &source, "--clang-arg=-std=c++20", "-o", "program"], flags].concat()).ok();
    scratch
}

fn runs(scratch: &Scratch, scene: &str, settings: &[(&str, &str)]) {
    assert_eq!(scratch.run("program", &Vec::from_iter(scene.split(' ')), settings).ok(), "ok\n");
}

#[test]
fn while_objects_move() {
    support::for_each(&[&["-O0"][..], &["-O2"], &["--threads"], &["--references=all"]], |flags| {
        let scratch = build(flags);
        for settings in [&[], STRESS, MINOR_STRESS, MARKING_STRESS, PARALLEL_STRESS] {
            for scene in ["growth", "disabling 1", "unions 200", "containers", "generators"] {
                runs(&scratch, scene, settings);
            }
        }
        // More than the nursery has addresses for, and enough rounds for markings.
        if flags == &["-O2"] {
            runs(&scratch, "disabling 300", &[]);
            runs(&scratch, "unions 100000", &[("ROOTWARD_PAUSE_TARGET", "100us")]);
        }
    });
}

#[test]
fn on_the_counted_heap() {
    let scratch = build(&["--gc=rc"]);
    for scene in ["growth", "disabling 1", "containers", "generators"] {
        [&[], STRESS].into_iter().for_each(|settings| runs(&scratch, scene, settings));
    }
    scratch.run("program", &["unions", "1"], &[]).refused(&["rootward_shape_traced", "declare tags"]);
}

//! Objects that a release made link with this runtime, and their maps can be read.

mod support;

use support::{MARKING_STRESS, MINOR_STRESS, STRESS, Scratch};

#[test]
fn objects_of_every_version_run() {
    let objects = support::files_in(&support::checkout("crates/rootward/tests/stored"), ".o");
    let has_aarch64 = support::has_aarch64();
    support::for_each(&objects, |object| {
        let (scratch, is_aarch64) = (Scratch::new(), object.contains("-aarch64-"));
        let is_counted = object.ends_with("-rc.o");
        let has_maps = !is_counted && !object.ends_with("-linked.o");
        assert_eq!(scratch.rootward(&["map", object]).ok().contains("safepoints"), has_maps);
        if is_aarch64 && !has_aarch64 {
            return;
        }
        let heap = if is_counted { "--gc=rc" } else { "--gc=tracing" };
        scratch.rootward(&["build", heap, object, "-o", "program"]).ok();
        let run = if is_aarch64 { Scratch::emulate } else { Scratch::run };
        for settings in [&[], STRESS, MINOR_STRESS, MARKING_STRESS] {
            run(&scratch, "program", &[], settings).exits(42);
        }
    });
}

#[test]
fn they_link_with_objects_of_this_version() {
    let objects = support::files_in(&support::checkout("crates/rootward/tests/stored"), ".o");
    let objects = Vec::from_iter(objects.into_iter().filter(|object| object.contains("-x86_64-")));
    support::for_each(&objects, |object| {
        let scratch = Scratch::new();
        // Its `main` runs first, as a constructor, on the heap that the old one then uses.
        let source = format!(
            "#define main(parameters) __attribute__((constructor)) before_main(parameters)
             #include \"{}\"",
            support::checkout("crates/rootward/tests/untyped/words.c")
        );
        let module = scratch.write("new.c", source).managed_c("new.c", &["-w"]);
        let flag = match object.rsplit('-').next() {
            Some("rc.o") => "--gc=rc",
            Some("threads.o") => "--threads",
            Some("linked.o") => "--roots=linked",
            _ => "--gc=tracing",
        };
        scratch.rootward(&["build", flag, object, &module, "-o", "program"]).ok();
        for settings in [STRESS, MINOR_STRESS, MARKING_STRESS] {
            scratch.run("program", &[], settings).exits(42);
        }
    });
}

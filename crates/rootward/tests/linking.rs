//! Maps and global roots hold in every kind of image, with both linkers.

mod support;

use support::{STRESS, Scratch};

const LINKERS: [&str; 2] = ["bfd", "lld"];

/// A folder with `main.ll` and `library.ll`.
fn modules(flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in ["main.c", "library.c"] {
        scratch.managed_c(
            support::checkout(&format!("crates/rootward/tests/linking/{name}")),
            &[&["-fPIC"], flags].concat(),
        );
    }
    scratch
}

fn build(scratch: &Scratch, linker: &str, arguments: &[&str]) {
    let built =
        scratch.rootward(&[&["build", "--fuse-ld", linker, "-Wl,-z,text"], arguments].concat()).exits(0);
    assert_eq!(built.stderr, "");
}

#[track_caller]
fn assert_runs(scratch: &Scratch) {
    assert_eq!(scratch.run("program", &[], &[STRESS[0], ("ROOTWARD_VERIFY", "1")]).ok(), "42\n");
}

fn times_mapped(scratch: &Scratch, file: &str, function: &str) -> usize {
    let map = scratch.rootward(&["map", "--json", file]).ok();
    map.matches(&format!("\"{function}\"")).count()
}

#[test]
fn executables_lose_dead_functions_and_their_maps() {
    let scratch = modules(&[]);
    scratch.rootward(&["compile", "library.ll"]).ok();
    assert_eq!(times_mapped(&scratch, "library.o", "never_called"), 1);
    for linker in LINKERS {
        for (flags, kind) in [(&[][..], "DYN"), (&["--static"], "EXEC"), (&["--link-arg=-no-pie"], "EXEC")] {
            build(&scratch, linker, &[&["main.ll", "library.o", "-o", "program"], flags].concat());
            assert_runs(&scratch);
            let headers = scratch.tool("readelf", &["-hSW", "program"]).ok();
            assert!(
                headers.contains(kind) && headers.contains("rootward") && !headers.contains("stackmaps"),
                "{headers}"
            );
            assert_eq!(times_mapped(&scratch, "program", "library_sum"), 1);
            assert_eq!(times_mapped(&scratch, "program", "never_called"), 0);
        }
        scratch.tool("strip", &["program"]).ok();
        assert_runs(&scratch);
    }
}

#[test]
fn archives_and_partial_links() {
    let scratch = modules(&[]);
    for name in ["main.ll", "library.ll"] {
        scratch.rootward(&["compile", name]).ok();
    }
    scratch.tool("ar", &["rc", "libboxes.a", "library.o"]).ok();
    for (linker, tool) in LINKERS.into_iter().zip(["ld.bfd", "ld.lld-22"]) {
        scratch.tool(tool, &["-r", "main.o", "library.o", "-o", "both.o"]).ok();
        for inputs in [&["main.o", "libboxes.a"][..], &["both.o"]] {
            build(&scratch, linker, &[inputs, &["-o", "program"]].concat());
            assert_runs(&scratch);
        }
    }
}

#[test]
fn shared_libraries_linked_or_loaded() {
    for (flags, library) in [(&[][..], &["-L.", "-lboxes", "-Wl,-rpath,$ORIGIN"][..]), (&["-DLOAD"], &[])] {
        let scratch = modules(flags);
        for (linker, mode) in
            LINKERS.into_iter().flat_map(|linker| ["-O0", "--threads", "--gc=rc"].map(|mode| (linker, mode)))
        {
            build(&scratch, linker, &[mode, "--shared", "library.ll", "-o", "libboxes.so"]);
            build(&scratch, linker, &[&[mode, "main.ll", "-o", "program"], library].concat());
            assert_runs(&scratch);
        }
    }
}

#[test]
fn one_copy_of_a_comdat_stays_with_its_own_map() {
    let scratch = modules(&["-xc++", "-D_Thread_local=thread_local"]);
    // The two copies differ in their frames.
    scratch.rootward(&["compile", "-O0", "main.ll"]).ok();
    scratch.rootward(&["compile", "-O2", "library.ll"]).ok();
    for linker in LINKERS {
        for inputs in [["main.o", "library.o"], ["library.o", "main.o"]] {
            build(&scratch, linker, &[inputs[0], inputs[1], "-lstdc++", "-o", "program"]);
            assert_runs(&scratch);
            assert_eq!(times_mapped(&scratch, "program", "_Z7new_boxl"), 1);
        }
    }
}

#[test]
fn unlike_objects_neither_link_nor_load() {
    let (linked, loaded) = (modules(&[]), modules(&["-DLOAD"]));
    build(&loaded, "bfd", &["main.ll", "-o", "program"]);
    for mode in ["--tags=low:0", "--threads", "--gc=rc"] {
        linked.rootward(&["compile", mode, "library.ll"]).ok();
        for linker in LINKERS {
            linked
                .rootward(&["build", "--fuse-ld", linker, "main.ll", "library.o", "-o", "program"])
                .refused(&["mismatch"]);
            assert!(!linked.path("program").exists());
        }
        build(&loaded, "bfd", &[mode, "--shared", "library.ll", "-o", "libboxes.so"]);
        let ended = loaded.run("program", &[], STRESS);
        assert!(ended.status != 0 && ended.stderr.starts_with("rootward: "), "{ended:?}");
    }
}

//! What Rootward assumes of a callee or of memory holds when the program runs.

mod support;

use support::{MINOR_STRESS, STRESS, Scratch, checkout, for_each};

const BUILDS: [[&str; 2]; 3] = [["-O0", "--gc=tracing"], ["-O2", "--gc=tracing"], ["-O2", "--gc=rc"]];

fn source(name: &str) -> String {
    checkout(&format!("crates/rootward/tests/assumptions/{name}"))
}

/// Makes IR of the part of a source that the macro `part` selects, and gives its name.
fn part(scratch: &Scratch, name: &str, part: &str, flags: &[&str]) -> String {
    let module = scratch.managed_c(source(name), &[&["-w", &format!("-D{part}")], flags].concat());
    let renamed = format!("{part}.ll");
    scratch.write(&renamed, scratch.read(&module));
    renamed
}

#[track_caller]
fn assert_runs(scratch: &Scratch, arguments: &[&str]) {
    scratch.rootward(&[&["build", "-o", "program"], arguments].concat()).ok();
    for settings in [STRESS, MINOR_STRESS] {
        scratch.run("program", &[], settings).ok();
    }
}

#[test]
fn a_namesake_of_a_library_function_may_collect_beside_one_that_must_be_trusted() {
    let scratch = Scratch::new();
    let [main, own] = ["MAIN", "OWN"].map(|name| part(&scratch, "namesakes.c", name, &["-fno-builtin"]));
    for build in BUILDS {
        assert_runs(&scratch, &[&build[..], &[&main, &own]].concat());
    }
}

#[test]
fn a_raw_address_lasts_over_what_the_c_headers_really_call() {
    for flags in [&["-std=gnu11"][..], &["-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]] {
        let scratch = Scratch::new();
        assert_runs(&scratch, &[&scratch.managed_c(source("headers.c"), flags)]);
    }
}

#[test]
fn a_program_may_override_a_function_of_a_shared_library() {
    for_each(&[&["-fPIC", "-fsemantic-interposition"][..], &["-fPIC"], &["-fPIE"]], |flags| {
        let scratch = Scratch::new();
        let (library, main) =
            (part(&scratch, "hook.c", "LIBRARY", flags), part(&scratch, "hook.c", "MAIN", &[]));
        for build in BUILDS {
            scratch
                .rootward(&[&["build", "--shared", &library, "-o", "libhook.so"], &build[..]].concat())
                .ok();
            assert_runs(&scratch, &[&build[..], &[&main, "./libhook.so"]].concat());
        }
    });
}

#[test]
fn a_call_is_bound_where_nothing_speaks_of_a_shared_library() {
    let scratch = Scratch::new();
    scratch.write(
        "in.ll",
        "define void @idle() { ret void }
         define ptr addrspace(1) @keep(ptr addrspace(1) %object) {
           call void @idle()
           ret ptr addrspace(1) %object
         }",
    );
    let output = scratch.rootward(&["compile", "-O0", "--emit=llvm-ir", "in.ll", "-o", "-"]).ok();
    assert!(output.contains("define dso_local void @idle") && !output.contains("deopt"), "{output}");
}

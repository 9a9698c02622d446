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

fn spelled(text: &str) -> String {
    text.replace("REF", "ptr addrspace(1)")
}

#[test]
fn a_coroutine_is_a_root_until_it_ends_and_no_longer() {
    let scratch = Scratch::new();
    scratch.write("arenas.ll", spelled(include_str!("assumptions/coroutines.ll")));
    for module in ["arenas.ll", &scratch.managed_c(source("generator.cpp"), &["-std=c++20"])] {
        for build in BUILDS {
            assert_runs(&scratch, &[&build[..], &[module, "-lstdc++"]].concat());
        }
    }
}

#[test]
fn a_promise_with_references_must_not_outlive_a_coroutine_that_just_ends() {
    let text = spelled(
        "define ptr @task(ptr %memory, REF %result) presplitcoroutine {
           %promise = alloca REF
           %id = call token @llvm.coro.id(i32 8, ptr %promise, ptr null, ptr null)
           %handle = call ptr @llvm.coro.begin(token %id, ptr %memory)
           store REF %result, ptr %promise
           %why = call i8 @llvm.coro.suspend(token none, i1 false)
           switch i8 %why, label %end [ i8 0, label %end  i8 1, label %end ]
         end:
           call void @llvm.coro.end(ptr %handle, i1 false, token none)
           ret ptr %handle
         }",
    );
    let scratch = Scratch::new();
    scratch.write("in.ll", text).rootward(&["compile", "in.ll"]).refused(&[
        "@task",
        "promise",
        "final suspension",
    ]);
}

/// Code this long gets its barriers, allocations and derived pointers in other ways than short code.
#[test]
fn a_long_literal_that_is_filled_along_a_chain_of_offsets_keeps_its_elements() {
    const LENGTH: usize = 600;
    let link = |at: usize| {
        let step = if at.is_multiple_of(50) { "%step" } else { "8" };
        format!(
            "%e{at} = call REF @rootward_alloc_bytes(i64 8)
             store i64 {at}, REF %e{at}
             %p{at} = getelementptr i8, REF %p{}, i64 {step}
             call void @pause()
             store REF %e{at}, REF %p{at}\n",
            at - 1
        )
    };
    let check = |at: usize| {
        format!(
            "%q{at} = getelementptr REF, REF %p0, i64 {at}
             %f{at} = load volatile REF, REF %q{at}
             %n{at} = load i64, REF %f{at}
             %d{at} = xor i64 %n{at}, {at}
             %wrong{at} = or i64 %wrong{}, %d{at}\n",
            at - 1
        )
    };
    let text = format!(
        "declare REF @rootward_alloc_bytes(i64)
         declare REF @rootward_alloc_refs(i64)
         @eight = global i64 8
         @latest = global REF null
         define void @pause() noinline {{
           %garbage = call REF @rootward_alloc_bytes(i64 8)
           store volatile REF %garbage, ptr @latest
           ret void
         }}
         define i32 @main() {{
           %step = load volatile i64, ptr @eight
           %p0 = call REF @rootward_alloc_refs(i64 {})
           {}
           call void @pause()
           %wrong0 = add i64 0, 0
           {}
           %failed = icmp ne i64 %wrong{LENGTH}, 0
           %status = zext i1 %failed to i32
           ret i32 %status
         }}",
        LENGTH + 1,
        String::from_iter((1..=LENGTH).map(link)),
        String::from_iter((1..=LENGTH).map(check)),
    );
    let scratch = Scratch::new();
    scratch.write("in.ll", spelled(&text));
    for build in BUILDS {
        assert_runs(&scratch, &[&build[..], &["in.ll"]].concat());
    }
}

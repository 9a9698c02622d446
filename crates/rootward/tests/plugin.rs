//! The plugin in clang, `llc`, `opt` and CMake.

mod support;

use std::fs;

use support::{Ended, STRESS, Scratch, checkout};

const PROGRAM: &str = "crates/rootward/tests/constructs/exceptions.cpp";
const LOSES_A_ROOT: &str = r#"
    declare void @work()
    define i64 @lose(ptr addrspace(1) %object) gc "statepoint-example" {
      %raw = addrspacecast ptr addrspace(1) %object to ptr
      %bits = ptrtoint ptr %raw to i64
      %mixed = xor i64 %bits, 0
      call void @work()
      %again = inttoptr i64 %mixed to ptr
      %word = load i64, ptr %again
      ret i64 %word
    }"#;

fn clang(scratch: &Scratch, flags: &[&str]) -> Ended {
    let plugin = format!("-fpass-plugin={}", support::plugin());
    let common = [&*plugin, "-I", &checkout("crates/runtime/include"), &checkout(PROGRAM)];
    scratch.tool("clang++-22", &[&common, flags].concat())
}

fn tool(scratch: &Scratch, name: &str, flags: &[&str]) -> Ended {
    scratch.tool(name, &[&["-load-pass-plugin", &support::plugin()], flags].concat())
}

#[test]
fn clang_needs_only_the_plugin_and_the_archive() {
    let scratch = Scratch::new();
    scratch.rootward(&["runtime", "."]).ok();
    for flags in [
        &["-O0", "-g", "lib/librootward_tracing.a"][..],
        &["-O2", "lib/librootward_tracing.a"],
        &["-O2", "-mllvm", "-rootward-threads", "lib/librootward_tracing.a"],
        &["-O2", "-mllvm", "-rootward-gc=rc", "lib/librootward_rc.a"],
    ] {
        clang(&scratch, flags).ok();
        assert_eq!(scratch.run("a.out", &[], STRESS).ok(), "42\n", "{flags:?}");
    }
}

#[test]
fn clang_and_llc_make_the_object_that_the_command_makes() {
    let scratch = Scratch::new();
    clang(&scratch, &["-O2", "-fPIC", "-c", "-o", "clang.o"]).ok();
    scratch.rootward(&["compile", &checkout(PROGRAM), "-o", "command.o"]).ok();
    assert!(scratch.read("clang.o") == scratch.read("command.o"));

    let list = checkout("examples/list.ll");
    tool(&scratch, "llc-22", &["-O1", "-filetype=obj", "-rootward-threads", &list, "-o", "llc.o"]).ok();
    scratch.rootward(&["compile", "-O1", "--threads", &list]).ok();
    assert!(scratch.read("llc.o") == scratch.read("list.o"));
}

#[test]
fn what_would_give_unmanaged_code_is_refused() {
    for (flags, phrase) in [
        ("-flto", "only objects"),
        ("-flto=thin -O2", "only objects"),
        ("-flto -ffat-lto-objects -O2", "only objects"),
        ("-flto -Xclang -disable-llvm-passes", "only objects"),
        ("-save-temps", "only objects"),
        ("-fno-integrated-as", "only objects"),
        ("-S", "only objects"),
        ("-S -emit-llvm", "only objects"),
        ("-fsanitize=address", "AddressSanitizer"),
        ("-fprofile-generate", "PGOInstrumentation"),
        ("-mcmodel=large", "code model"),
        ("-mllvm -rootward-gc=boehm", "invalid value 'boehm' for '-rootward-gc"),
    ] {
        let scratch = Scratch::new();
        clang(&scratch, &Vec::from_iter(flags.split(' ').chain(["-c", "-o", "out"]))).refused(&[phrase]);
        assert!(!scratch.path("out").exists(), "{flags}");
    }
    let scratch = Scratch::new();
    tool(&scratch, "llc-22", &[&checkout("examples/list.ll"), "-o", "out"]).refused(&["-filetype=obj"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn findings_stop_opt_only_if_they_are_errors() {
    let scratch = Scratch::new();
    scratch.write("in.ll", LOSES_A_ROOT);
    for pass in ["-passes=rootward-check", "-passes=rootward-check<rewrite>", "-passes=rootward-rewrite"] {
        let flags = [pass, "-rootward-strict", "in.ll", "-o", "out.bc"];
        tool(&scratch, "opt-22", &flags).refused(&["error[stale-address]", "in.ll, in @lose"]);
        assert!(!scratch.path("out.bc").exists());
    }
    let warned = tool(&scratch, "opt-22", &["-passes=rootward-rewrite", "in.ll", "-S"]).exits(0);
    assert!(warned.stderr.contains("warning[stale-address]") && warned.stdout.contains("gc.statepoint"));
}

/// The pass and the command give the same module.
fn rewrites_alike(file: &str) {
    let scratch = Scratch::new();
    // Both sides go through `opt`, which fills in a missing data layout. The first line names the file.
    let text = |ended: Ended| ended.ok().split_once('\n').unwrap().1.to_owned();
    scratch.rootward(&["rewrite", file, "-o", "command.bc"]).ok();
    assert_eq!(
        text(tool(&scratch, "opt-22", &["-passes=rootward-rewrite", "-S", file])),
        text(scratch.tool("opt-22", &["-S", "command.bc"]))
    );
}

#[test]
fn the_pass_rewrites_llvms_tests_as_the_command_does() {
    let Some(folder) = support::shared("llvm-tests") else { return };
    let files = ["rs4gc", "relocate-cse"].map(|part| support::files_in(&format!("{folder}/{part}"), ".ll"));
    support::for_each(&files.concat(), |file| rewrites_alike(file));
}

#[test]
fn the_pass_keeps_comdats_types_and_debug_information() {
    let scratch = Scratch::new();
    rewrites_alike(scratch.path(scratch.managed_c(checkout(PROGRAM), &["-g"])).to_str().unwrap());
}

#[test]
fn cmake_finds_the_package() {
    let scratch = Scratch::new();
    if scratch.tool("cmake", &["--version"]).status != 0 {
        return support::skip("cmake is not installed");
    }
    scratch.rootward(&["runtime", "my sdk"]).ok();
    fs::create_dir_all(scratch.path("my sdk/lib/cmake/Rootward")).unwrap();
    let package = fs::read(checkout("crates/plugin/RootwardConfig.cmake")).unwrap();
    scratch.write("my sdk/lib/cmake/Rootward/RootwardConfig.cmake", package);
    std::os::unix::fs::symlink(support::plugin(), scratch.path("my sdk/lib/rootward-plugin.so")).unwrap();
    scratch.write("main.cpp", fs::read(checkout(PROGRAM)).unwrap()).write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.13)
         project(example CXX)
         find_package(Rootward REQUIRED)
         foreach(heap tracing rc)
           add_executable(${heap} main.cpp)
           target_link_libraries(${heap} PRIVATE Rootward::${heap})
         endforeach()",
    );
    let prefix = format!("-DCMAKE_PREFIX_PATH={}", scratch.path("my sdk").display());
    let configure = |folder, compiler| scratch.tool("cmake", &[&prefix, "-B", folder, compiler]);
    configure("other", "-DCMAKE_CXX_COMPILER=g++").refused(&["needs Clang 22"]);
    configure("build", "-DCMAKE_CXX_COMPILER=clang++-22").ok();
    scratch.tool("cmake", &["--build", "build"]).ok();
    for program in ["build/tracing", "build/rc"] {
        assert_eq!(scratch.run(program, &[], STRESS).ok(), "42\n");
    }
}

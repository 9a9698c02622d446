//! The command's flags, streams, exit statuses and messages.

mod support;

use std::fs::File;

use serde_json::Value;
use support::{Ended, ROOTWARD, Scratch};

const LIST: &str = include_str!("../../../examples/list.ll");
const SUM: &str = "the sum is 500000500000\n";

fn with_list() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("list.ll", LIST);
    scratch
}

#[test]
fn bad_input_gives_one_message_and_no_output() {
    let scratch = with_list();
    scratch.tool("llvm-as-22", &["list.ll"]).ok();
    let bitcode = scratch.read("list.bc");
    let utf16: Vec<_> = format!("\u{feff}{LIST}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    scratch.write("empty.ll", "").write("cut.ll", &LIST[..LIST.len() / 2]).write("wide.ll", utf16);
    scratch.write("cut.bc", &bitcode[..bitcode.len() / 8 * 4]).write("source.txt", "int main() {}");
    scratch.write("invalid.ll", "define i32 @f() {\n %a = add i32 %b, 1\n %b = add i32 1, 1\n ret i32 %a\n}");
    std::fs::create_dir(scratch.path("folder")).unwrap();
    for (input, cause) in [
        ("missing.ll", "No such file"),
        ("folder", "Is a directory"),
        ("empty.ll", "is empty"),
        ("cut.ll", "cannot read the module"),
        ("cut.bc", "cannot read the module"),
        ("wide.ll", "UTF-8"),
        ("source.txt", "give LLVM IR"),
        ("invalid.ll", "in @f"),
    ] {
        let writers = ["build", "compile", "rewrite", "explain"].map(|verb| vec![verb, input, "-o", "out"]);
        for arguments in writers.into_iter().chain(["run", "check", "diff"].map(|verb| vec![verb, input])) {
            let message = scratch.rootward(&arguments).refused(&[input, cause, "help:"]);
            assert_eq!(message.matches("error[").count(), 1, "{message}");
            assert!(!scratch.path("out").exists(), "{arguments:?}");
        }
    }
}

#[test]
fn wrong_usage_has_status_2() {
    let scratch = with_list();
    for arguments in
        ["", "link", "build", "build list.ll -O4", "run list.ll --gc=boehm", "check list.ll --tags=odd"]
    {
        let ended = scratch.rootward(&Vec::from_iter(arguments.split_whitespace())).exits(2);
        assert!(ended.stderr.contains("--help"), "{ended:?}");
    }
}

#[test]
fn input_as_people_save_it_gives_the_same_object() {
    let scratch = with_list();
    scratch.rootward(&["compile", "list.ll"]).ok();
    scratch.write("crlf.ll", LIST.replace('\n', "\r\n")).write("mark.ll", format!("\u{feff}{LIST}"));
    scratch.write("liste déjà vue.ll", LIST).write("no-extension", LIST);
    scratch
        .write("triple.ll", format!("target triple = \"{}-pc-linux-gnu\"\n{LIST}", std::env::consts::ARCH));
    for input in ["crlf.ll", "mark.ll", "liste déjà vue.ll", "no-extension", "triple.ll"] {
        scratch.rootward(&["compile", input, "-o", "saved.o"]).ok();
        assert!(scratch.read("saved.o") == scratch.read("list.o"), "{input}");
    }
}

#[test]
fn paths_are_never_taken_for_options() {
    let scratch = with_list();
    scratch.rootward(&["compile", "list.ll", "-o", "@an object; $x.o"]).ok();
    scratch.rootward(&["build", "@an object; $x.o", "--output=-é $(x)"]).ok();
    assert_eq!(scratch.run("-é $(x)", &[], &[]).ok(), SUM);
}

#[test]
fn a_dash_is_a_standard_stream() {
    let scratch = with_list();
    for (verb, file) in [("compile", "piped.o"), ("build", "piped")] {
        let (input, output) = (File::open(scratch.path("list.ll")), File::create(scratch.path(file)));
        Ended::of(
            scratch
                .command(ROOTWARD)
                .args([verb, "-", "-o", "-"])
                .stdin(input.unwrap())
                .stdout(output.unwrap()),
        )
        .ok();
        scratch.rootward(&[verb, "list.ll", "-o", "named"]).ok();
        assert!(scratch.read(file) == scratch.read("named"), "{verb}");
    }
}

#[test]
fn outputs_that_cannot_be_written_are_named() {
    let scratch = with_list();
    for verb in ["compile", "build"] {
        scratch.rootward(&[verb, "list.ll", "-o", "./list.ll"]).refused(&["would overwrite an input"]);
        scratch
            .rootward(&[verb, "list.ll", "-o", "absent/out"])
            .refused(&["absent/out", "its folder exists"]);
    }
    assert_eq!(scratch.read("list.ll"), LIST.as_bytes());
}

#[test]
fn flags_of_clang_and_llc_are_understood() {
    let scratch = with_list();
    let emitted =
        |flags: &[&str]| scratch.rootward(&[&["compile", "list.ll", "-o", "-"], flags].concat()).ok();
    assert!(emitted(&["-S", "-c", "-g", "-fPIC", "-O0", "-O3"]).contains("main:"));
    assert_eq!(emitted(&["-filetype=asm"]), emitted(&["--emit=asm"]));
    assert!(emitted(&["-S", "-emit-llvm"]).contains("@rootward_abi_refill"));
    assert!(emitted(&["-S", "-target", "aarch64-linux-gnu"]).contains("x30"));

    scratch
        .write("count.ll", "define i64 @f(i64 %n) {\n %c = call i64 @llvm.ctpop.i64(i64 %n)\n ret i64 %c\n}");
    let counts = |flag| {
        scratch.rootward(&["compile", "count.ll", "-S", "-o-", "-mtriple=x86_64-linux-gnu", flag]).ok()
    };
    assert_eq!(
        ["-O2", "-mcpu=haswell", "-mattr=+popcnt"].map(|flag| counts(flag).contains("popcnt")),
        [false, true, true]
    );
}

#[test]
fn stages_can_be_timed_and_dumped() {
    let scratch = with_list();
    let times = scratch.rootward(&["build", "list.ll", "--time", "--dump", "stages"]).exits(0).stderr;
    let times: Vec<_> = times.lines().map(|line| line.split_once('\t').unwrap()).collect();
    assert!(times.iter().all(|(_, seconds)| seconds.parse::<f64>().is_ok()));
    assert_eq!((times[0].0, times[times.len() - 1].0), ("parse", "link"));
    for stage in support::files_in(scratch.path("stages").to_str().unwrap(), ".ll") {
        scratch.tool("llvm-as-22", &[&stage, "-o", "stage.bc"]).ok();
    }
    let printed = scratch.rootward(&["compile", "list.ll", "--print-after=lower"]).exits(0).stderr;
    assert!(printed.contains("after lower") && printed.contains("rootward_abi_refill"), "{printed}");
}

#[test]
fn link_failures_name_the_cause_and_the_remedy() {
    let scratch = with_list();
    scratch.write(
        "lonely.ll",
        "declare void @absent()\ndefine i32 @main() {\n call void @absent()\n ret i32 0\n}",
    );
    scratch.write("no-main.ll", "define void @f() { ret void }");
    scratch.rootward(&["compile", "no-main.ll", "--tags=low:1"]).ok();
    scratch.rootward(&["compile", "list.ll", "--gc=rc"]).ok();
    for (arguments, phrases) in [
        ("lonely.ll", ["lonely.ll", "absent"]),
        ("no-main.ll", ["main", "--shared"]),
        ("list.ll lonely.ll", ["multiple definition", "internal linkage"]),
        ("list.ll -labsent", ["-labsent", "-L"]),
        ("list.ll no-main.o", ["--tags", "alike"]),
        ("list.o", ["--gc=rc", "alike"]),
        ("list.ll --linker absent-cc", ["absent-cc", "apt install gcc"]),
        ("list.ll --gc=external", ["rootward_alloc", "collector"]),
    ] {
        scratch
            .rootward(&Vec::from_iter(["build"].into_iter().chain(arguments.split(' '))))
            .refused(&phrases);
        assert!(!scratch.path("a.out").exists(), "{arguments}");
    }
}

#[test]
fn every_kind_of_link_runs() {
    let scratch = with_list();
    for flags in [&["-static"][..], &["-fuse-ld=lld"], &["-Wl,-s,-z,now", "-lm", "-L", "."], &["--gc=rc"]] {
        scratch.rootward(&[&["build", "list.ll"], flags].concat()).ok();
        assert_eq!(scratch.run("a.out", &[], &[]).ok(), SUM);
    }
    scratch
        .write("renamed.ll", LIST.replace("@main", "@sum"))
        .write("host.c", "int sum(); int main() { return sum(); }");
    scratch.rootward(&["build", "renamed.ll", "-shared", "-o", "libsum.so"]).ok();
    scratch.tool("cc", &["host.c", "-L.", "-lsum", "-Wl,-rpath,$ORIGIN"]).ok();
    assert_eq!(scratch.run("a.out", &[], &[]).ok(), SUM);
}

#[test]
fn linker_flags_keep_their_places() {
    let scratch = with_list();
    for name in ["wanted", "unwanted"] {
        scratch.write(
            "unused.c",
            format!(
                "int puts(const char *); __attribute__((constructor)) static void f() {{ puts(\"{name}\"); }}"
            ),
        );
        scratch.tool("ar", &["rc", &format!("{name}.a"), &scratch.native_c("unused.c", &[])]).ok();
    }
    scratch
        .rootward(&[
            "build",
            "-Wl,--whole-archive",
            "wanted.a",
            "-Wl,--no-whole-archive",
            "unwanted.a",
            "list.ll",
        ])
        .ok();
    assert_eq!(scratch.run("a.out", &[], &[]).ok(), format!("wanted\n{SUM}"));
}

#[test]
fn the_runtime_can_be_linked_by_hand() {
    let scratch = with_list();
    scratch.rootward(&["runtime", "sdk"]).ok();
    scratch.rootward(&["compile", "list.ll"]).ok();
    scratch.write("headers.c", "#include <rootward.h>\n#include <rootward_roots.h>\n");
    scratch.tool("cc", &["list.o", "headers.c", "-Isdk/include", "-Lsdk/lib", "-lrootward_tracing"]).ok();
    assert_eq!(scratch.run("a.out", &[], &[]).ok(), SUM);
}

#[test]
fn check_gives_json() {
    let scratch = Scratch::new();
    scratch.write("sound.ll", "define void @f() { ret void }");
    assert_eq!(scratch.rootward(&["check", "sound.ll", "--format=json"]).ok(), "[]\n");
    let findings = scratch.rootward(&["check", "sound.ll", "missing.ll", "--format=json"]).exits(1).stdout;
    let findings: Value = serde_json::from_str(&findings).unwrap();
    assert_eq!([&findings[0]["severity"], &findings[0]["file"]], ["error", "missing.ll"]);
}

#[test]
fn map_reads_objects_and_executables() {
    let scratch = with_list();
    scratch.rootward(&["compile", "list.ll"]).ok();
    scratch.rootward(&["build", "list.o"]).ok();
    for file in ["list.o", "a.out"] {
        assert!(scratch.rootward(&["map", file, "--all"]).ok().contains("main"));
        let map: Value = serde_json::from_str(&scratch.rootward(&["map", file, "--json"]).ok()).unwrap();
        assert_eq!(map["functions"][0]["name"], "main");
    }
    scratch.write("cut.o", &scratch.read("list.o")[..200]);
    scratch.rootward(&["map", "cut.o"]).refused(&["cut.o", "damaged"]);
    scratch.rootward(&["map", "list.ll"]).refused(&["list.ll", "give an object"]);
}

#[test]
fn explain_shows_what_is_live() {
    let scratch = with_list();
    let text = scratch.rootward(&["explain", "list.ll", "-O0", "-f", "main"]).ok();
    assert!(text.contains("live: %list"), "{text}");
    scratch.rootward(&["explain", "list.ll", "-f", "absent"]).refused(&["@absent"]);

    scratch.write("markup.ll", LIST.replace("@main", "@\"<i>main</i>\""));
    scratch.rootward(&["explain", "markup.ll", "-o", "page.html"]).ok();
    let page = String::from_utf8(scratch.read("page.html")).unwrap();
    assert!(page.contains("&lt;i&gt;main") && !page.contains("<i>main"));
}

#[test]
fn completions_know_the_subcommands() {
    let scratch = Scratch::new();
    scratch.write("rootward.bash", scratch.rootward(&["completions", "bash"]).ok());
    let complete = ". ./rootward.bash; COMP_WORDS=(rootward exp) COMP_CWORD=1; _rootward rootward exp rootward; echo $COMPREPLY";
    assert_eq!(scratch.tool("bash", &["-c", complete]).ok(), "explain\n");
}

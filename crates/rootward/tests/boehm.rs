//! Programs for Boehm's collector run unchanged with `--references=all`, under every kind of stress.

mod support;

use std::path::Path;

use support::{AARCH64, MARKING_STRESS, MINOR_STRESS, PARALLEL_STRESS, STRESS, Scratch};

const ALL: &str = "--references=all";
const DONE: &str = "done\n";
const LOG: &[(&str, &str)] = &[("ROOTWARD_LOG", "1")];
const ONLY_FULL: &str = "all collections are full ones";
const SETTINGS: [&[(&str, &str)]; 5] = [&[], STRESS, MINOR_STRESS, MARKING_STRESS, PARALLEL_STRESS];

fn source(name: &str) -> String {
    support::checkout(&format!("crates/rootward/tests/boehm/{name}"))
}

/// A folder to work in, if Boehm's headers are installed.
fn scratch() -> Option<Scratch> {
    if !Path::new("/usr/include/gc/gc.h").exists() {
        support::skip("libgc-dev is not installed");
        return None;
    }
    Some(Scratch::new())
}

/// Builds a program at `-O0` and `-O2`, and runs each in every way.
fn runs_everywhere(scratch: &Scratch, inputs: &[&str], arguments: &[&str]) {
    for level in ["-O0", "-O2"] {
        scratch.rootward(&[&["build", ALL, level, "-o", "program"], inputs].concat()).ok();
        for settings in SETTINGS {
            assert_eq!(scratch.run("program", arguments, settings).ok(), DONE);
        }
    }
}

fn runs_on_boehm(scratch: &Scratch, name: &str, arguments: &[&str]) {
    scratch.tool("clang-22", &["-w", "-O1", &source(name), "-lgc", "-o", "on-boehm"]).ok();
    assert_eq!(scratch.run("on-boehm", arguments, &[("ON_BOEHM", "1")]).ok(), DONE);
}

#[test]
fn any_word_keeps_its_object_alive_and_in_place() {
    let Some(scratch) = scratch() else { return };
    runs_on_boehm(&scratch, "words.c", &[]);
    runs_everywhere(&scratch, &[&source("words.c")], &[]);
    // The C library is known to write only what it is given.
    assert!(!scratch.run("program", &[], LOG).exits(0).stderr.contains(ONLY_FULL));
    scratch.rootward(&["build", ALL, "--threads", &source("words.c"), "-o", "program"]).ok();
    assert_eq!(scratch.run("program", &[], MINOR_STRESS).ok(), DONE);
    assert_eq!(scratch.jit(&[ALL, &source("words.c")], MINOR_STRESS).ok(), DONE);
}

#[test]
fn on_aarch64() {
    let Some(scratch) = scratch().filter(|_| support::has_aarch64()) else { return };
    std::os::unix::fs::symlink("/usr/include/gc", scratch.path("gc")).unwrap();
    let library = scratch.native_c(source("library.c"), &["--target=aarch64-linux-gnu"]);
    for (name, arguments) in [("words.c", &[][..]), ("native.c", &[]), ("indirect.c", &["at_once"])] {
        let inputs = [&source(name), &*library, "-I", "gc"];
        scratch.rootward(&[&["build", ALL, "--target", AARCH64, "-o", "program"], &inputs[..]].concat()).ok();
        assert_eq!(scratch.emulate("program", arguments, MINOR_STRESS).ok(), DONE);
    }
}

#[test]
fn allocation_roots_and_limits() {
    let Some(scratch) = scratch() else { return };
    runs_on_boehm(&scratch, "calls.c", &[]);
    runs_everywhere(&scratch, &[&source("calls.c")], &[]);
}

#[test]
fn finalizers_and_links() {
    let Some(scratch) = scratch() else { return };
    runs_everywhere(&scratch, &[&source("finalizers.c")], &[]);
    runs_everywhere(&scratch, &[&source("finalizers.c"), "-DGC_DEBUG"], &[]);
}

#[test]
fn threads() {
    let Some(scratch) = scratch() else { return };
    runs_on_boehm(&scratch, "threads.c", &["1000"]);
    runs_everywhere(&scratch, &[&source("threads.c"), "--threads"], &["200"]);
    assert_eq!(scratch.run("program", &["300000"], &[]).ok(), DONE);
    scratch.rootward(&["build", ALL, &source("threads.c")]).refused(&["needs-threads", "--threads"]);
}

#[test]
fn a_heap_under_load() {
    let Some(scratch) = scratch() else { return };
    scratch.rootward(&["build", ALL, &source("load.c"), "-o", "program"]).ok();
    for settings in
        [&[][..], &[("ROOTWARD_PAUSE_TARGET", "100us")], &[("ROOTWARD_STRESS", "marking,parallel,5000")]]
    {
        assert_eq!(scratch.run("program", &[], settings).ok(), DONE);
    }
}

#[test]
fn objects_of_all_sizes_share_the_heap() {
    let Some(scratch) = scratch() else { return };
    runs_everywhere(&scratch, &[&source("sizes.c")], &["400"]);
    for settings in [&[][..], &[("ROOTWARD_STRESS", "marking,parallel,300")], &[("ROOTWARD_MAX_HEAP", "6M")]]
    {
        assert_eq!(scratch.run("program", &["200000"], settings).ok(), DONE);
    }
}

#[test]
fn a_marker_may_find_an_object_before_it_is_filled() {
    let Some(scratch) = scratch() else { return };
    scratch.rootward(&["build", ALL, &source("guessed.c"), "-o", "program"]).ok();
    for verify in ["0", "1"] {
        let settings = [("ROOTWARD_STRESS", "marking,7"), ("ROOTWARD_VERIFY", verify)];
        assert_eq!(scratch.run("program", &[], &settings).ok(), DONE);
    }
}

#[test]
fn memory_and_descriptors_last_as_on_boehm() {
    let Some(scratch) = scratch() else { return };
    scratch.rootward(&["build", ALL, &source("resources.c"), "-o", "program"]).ok();
    for scene in ["reallocation", "files", "files_without_minors", "sparse", "pins"] {
        assert_eq!(scratch.run("program", &[scene], &[]).ok(), DONE);
    }
}

#[test]
fn a_native_main_may_hold_and_link_objects() {
    let Some(scratch) = scratch() else { return };
    let (library, main) = (source("native_main.c"), scratch.native_c(source("native_main.c"), &["-O2"]));
    runs_everywhere(&scratch, &[&library, "-DLIBRARY", &main], &[]);
    assert!(scratch.run("program", &[], LOG).exits(0).stderr.contains(ONLY_FULL));
    for flags in [&[][..], &["--threads"]] {
        scratch
            .rootward(&[&["build", ALL, "--shared", &library, "-DLIBRARY", "-o", "plain.so"], flags].concat())
            .ok();
        scratch.tool("cc", &[&main, "./plain.so", "-o", "host"]).ok();
        assert_eq!(scratch.run("host", &[], STRESS).ok(), DONE);
    }
}

#[test]
fn native_code_may_keep_and_link_objects() {
    let Some(scratch) = scratch() else { return };
    let library = scratch.native_c(source("library.c"), &[]);
    runs_everywhere(&scratch, &[&source("native.c"), &library], &[]);
    assert!(scratch.run("program", &[], LOG).exits(0).stderr.contains(ONLY_FULL));
    for settings in SETTINGS {
        assert_eq!(scratch.run("program", &["vouched"], settings).ok(), DONE);
    }
    assert!(!scratch.run("program", &["vouched"], LOG).exits(0).stderr.contains(ONLY_FULL));
    let ended = scratch.run("program", &["hidden"], MINOR_STRESS).exits(134);
    assert!(ended.stderr.contains("missed write barrier") && ended.stderr.contains("GC_end_stubborn_change"));
}

#[test]
fn the_c_library_may_write_objects_that_it_was_not_given() {
    let Some(scratch) = scratch() else { return };
    runs_on_boehm(&scratch, "indirect.c", &["at_once"]);
    for options in [&["-O0"][..], &["-O2", "-D_FORTIFY_SOURCE=2"], &["--threads", "-DGC_THREADS"]] {
        scratch.rootward(&[&["build", ALL, &source("indirect.c"), "-o", "program"], options].concat()).ok();
        for scene in ["at_once", "harmless", "aio", "list", "memory", "buffer", "pointer"] {
            let ended = scratch.run("program", &[scene], &[MINOR_STRESS, LOG].concat()).exits(0);
            let keeps_minor = matches!(scene, "at_once" | "harmless");
            assert!(
                ended.stdout == DONE && ended.stderr.contains(ONLY_FULL) != keeps_minor,
                "{scene}: {ended:?}"
            );
            assert_eq!(scratch.run("program", &[scene], MARKING_STRESS).ok(), DONE);
        }
    }
    assert_eq!(scratch.jit(&[ALL, &source("indirect.c"), "--", "pointer"], MINOR_STRESS).ok(), DONE);
}

#[test]
fn a_function_of_the_program_may_have_the_name_of_such_a_one() {
    let scratch = Scratch::new();
    let iconv = "long iconv(long a, long b, long c, long d)";
    scratch.write("own.c", format!("{iconv} {{ return a + b + c + d; }}"));
    scratch.write("main.c", format!("{iconv};\nint main(void) {{ return iconv(1, 2, 3, 4); }}"));
    scratch.rootward(&["build", ALL, "main.c", "own.c", "-o", "program"]).ok();
    scratch.run("program", &[], MINOR_STRESS).exits(10);
}

#[test]
fn the_cxx_library_may_allocate_from_the_heap() {
    let Some(scratch) = scratch() else { return };
    runs_everywhere(&scratch, &[&source("operator_new.cc")], &[]);
}

#[test]
fn threads_without_the_flag_get_a_warning() {
    let scratch = Scratch::new();
    let headers = "#include <future>\n#include <thread>\n#include <pthread.h>\n#include <threads.h>\n";
    for body in [
        "std::thread([] {}).join()",
        "std::async(std::launch::async, [] {}).get()",
        "pthread_t t; pthread_create(&t, 0, [](void *p) { return p; }, 0), pthread_join(t, 0)",
        "thrd_t t; thrd_create(&t, [](void *) { return 0; }, 0), thrd_join(t, 0)",
    ] {
        scratch.write("program.cc", format!("{headers}int main() {{ {body}; }}"));
        let built = scratch.rootward(&["build", ALL, "program.cc", "-o", "program"]).exits(0);
        assert!(built.stderr.contains("warning") && built.stderr.contains("[needs-threads]"), "{built:?}");
        scratch.run("program", &[], &[]).ok();
        scratch.rootward(&["check", ALL, "--threads", "--strict", "program.cc"]).ok();
    }
    let allocates = "std::thread([] { rootward_alloc_bytes(8); }).join()";
    scratch.write("program.cc", format!("{headers}#include <rootward.h>\nint main() {{ {allocates}; }}"));
    scratch.rootward(&["build", ALL, "-O0", "program.cc", "-o", "program"]).exits(0);
    scratch.run("program", &[], &[]).refused(&["a second thread", "--threads"]);
}

#[test]
fn writes_that_nothing_tells_of_get_a_warning() {
    let scratch = Scratch::new();
    let headers = "#include <fstream>\n#include <net/if.h>\n#include <sys/ioctl.h>\nextern \"C\" void GC_end_stubborn_change(void *);\n";
    let check = |body: &str| {
        scratch.write("program.cc", format!("{headers}void f(char *p, std::filebuf &file) {{ {body}; }}"));
        scratch.rootward(&["check", ALL, "--strict", "program.cc"])
    };
    for body in [
        r#"asm volatile("syscall" : : "r"(p) : "memory")"#,
        "struct { long n; char *p; } list = {8, p}; ioctl(0, SIOCGIFCONF, &list)",
        "file.pubsetbuf(p, 8)",
    ] {
        check(body).refused(&["[unseen-write]", "GC_end_stubborn_change"]);
        check(&format!("{body}; GC_end_stubborn_change(p)")).ok();
    }
    check(r#"winsize size; ioctl(0, TIOCGWINSZ, &size); asm volatile("nop" : : "r"(p) : "memory")"#).ok();
}

#[test]
fn cxx_containers_and_exceptions() {
    let Some(scratch) = scratch() else { return };
    runs_everywhere(&scratch, &[&source("containers.cc")], &[]);
}

#[test]
fn plain_modules_link_with_typed_ones_and_may_be_loaded_later() {
    let Some(scratch) = scratch() else { return };
    scratch.rootward(&["compile", &source("typed.c"), "-o", "typed.o"]).ok();
    runs_everywhere(&scratch, &[&source("mixed.c"), &source("host.c"), "typed.o"], &[]);

    scratch.rootward(&["build", ALL, "--shared", &source("mixed.c"), "-o", "mixed.so"]).ok();
    scratch.rootward(&["build", &source("host.c"), "typed.o", "-o", "host", "-rdynamic"]).ok();
    for settings in SETTINGS {
        assert_eq!(scratch.run("host", &["./mixed.so"], settings).ok(), DONE);
    }
}

#[test]
fn a_program_that_cannot_load_plain_modules_has_no_runtime_for_them() {
    let Some(scratch) = scratch() else { return };
    scratch.write("typed.ll", "define i32 @main() {\n ret i32 0\n}\n").write("plain.c", "int number;");
    scratch.rootward(&["build", ALL, "--shared", "plain.c", "-o", "plain.so"]).ok();
    scratch.rootward(&["compile", ALL, "plain.c", "-o", "plain.o"]).ok();
    scratch.rootward(&["compile", "typed.ll", "-o", "typed.o"]).ok();
    let preloaded = [("LD_PRELOAD", "./plain.so")];
    scratch.rootward(&["build", "typed.o", "-o", "program"]).ok();
    assert!(
        scratch.run("program", &[], &preloaded).exits(1).stderr.contains("link the program with that flag")
    );
    for more in [ALL, "plain.o", "./plain.so"] {
        scratch.rootward(&["build", "typed.o", more, "-o", "program"]).ok();
        scratch.run("program", &[], &preloaded).ok();
    }
}

#[test]
fn what_cannot_be_honoured_is_reported_with_a_remedy() {
    let Some(scratch) = scratch() else { return };
    let program = |body: &str| {
        let headers = "#include <gc.h>\n#include <gc/gc_mark.h>\n#include <ucontext.h>\n";
        scratch.write(
            "program.c",
            format!("{headers}void use(void *(*)(size_t));\nint main(void) {{ {body}; }}"),
        );
    };
    program("GC_set_push_other_roots(0); return GC_gc_no");
    let message = scratch.rootward(&["build", ALL, "program.c"]).refused(&["[boehm-call]"]);
    let linker = &message[message.find("undefined").expect("the linker objects")..];
    assert!(
        linker.contains("GC_set_push_other_roots is not supplied by Rootward: use rootward_fiber_switch")
    );
    assert!(linker.contains("GC_gc_no is not supplied by Rootward: use GC_get_gc_no"));

    for (body, code) in [("use(GC_malloc)", "[native-allocator]"), ("makecontext(0, 0, 0)", "[other-stack]")]
    {
        program(body);
        scratch.rootward(&["check", ALL, "--threads", "--strict", "program.c"]).refused(&[code]);
    }
    // Code without maps and barriers must not get at the heap.
    program("GC_malloc(1)");
    scratch.rootward(&["build", "program.c"]).refused(&["GC_malloc", "--references=all"]);
    for flag in ["--gc=rc", "--tags=low:1", "--deopt", "--lower-first", "--roots=linked"] {
        scratch
            .rootward(&["compile", ALL, flag, "program.c"])
            .refused(&["--references=all does not go with"]);
    }
}

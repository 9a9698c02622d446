//! The JIT finds symbols, and starts a program, as the linker and the dynamic loader do.

mod support;

use rootward::{Input, Jit, Options};
use support::{STRESS, Scratch};

/// Runs the inputs as an executable and in the JIT, which must agree, and gives the output.
#[track_caller]
fn both_ways(scratch: &Scratch, inputs: &[&str]) -> String {
    scratch.rootward(&[&["build", "-Wl,-rpath,$ORIGIN"], inputs].concat()).ok();
    let built = scratch.run("a.out", &["word"], STRESS).ok();
    assert_eq!(scratch.jit(&[inputs, &["--", "word"]].concat(), STRESS).ok(), built, "{inputs:?}");
    built
}

fn module(scratch: &Scratch, name: &str, source: &str) -> String {
    let source = format!("#include <rootward.h>\nint printf(const char *, ...);\n{source}");
    scratch.write(name, source).managed_c(name, &["-w", "-fno-builtin"])
}

fn shared_library(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) {
    scratch.write("library.c", source);
    scratch.tool("cc", &[&["-w", "-shared", "-fPIC", "library.c", "-o", name], flags].concat()).ok();
}

/// An archive with a member for each source.
fn archive(scratch: &Scratch, mode: &str, name: &str, sources: &[&str]) {
    for (number, source) in sources.iter().enumerate() {
        let file = format!("{name}.{number}.c");
        let member = scratch.write(&file, source).native_c(&file, &["-w"]);
        scratch.tool("ar", &[mode, name, &member]).ok();
    }
}

#[test]
fn the_first_library_that_has_a_name_supplies_it() {
    let scratch = Scratch::new();
    let main = module(
        &scratch,
        "main.c",
        r#"int adler32(void), rand(void), through(void);
           __attribute__((weak)) int deflateEnd(void);
           int main(void) { printf("%d %d %d %d", adler32(), rand(), through(), !!deflateEnd); }"#,
    );
    let source = |value| {
        format!("int adler32(void) {{ return {value}; }}\nint through(void) {{ return adler32() + 10; }}")
    };
    shared_library(&scratch, "libone.so", &source(1), &["-Wl,--no-as-needed", "-lc"]);
    archive(&scratch, "rc", "libtwo.a", &[&source(2)]);
    archive(&scratch, "rcT", "libthin.a", &[&source(3)]);
    shared_library(&scratch, "libdice.so", "int rand(void) { return 4; }", &[]);
    scratch.write("libscript.so", "/* Two (of them) */ GROUP ( libthin.a AS_NEEDED(-ldice) )");
    for (libraries, expected) in [
        (&["-lone", "libtwo.a", "-ldice"][..], "1 4 11 0"),
        (&["-ltwo", "./libone.so", "-l:libdice.so"], "2 4 12 0"),
        (&["-lscript", "-lone"], "3 4 13 0"),
    ] {
        assert_eq!(both_ways(&scratch, &[&[&main, "-L."], libraries].concat()), expected);
    }
}

#[test]
fn a_library_s_dependencies_come_before_llvm_s() {
    let scratch = Scratch::new();
    shared_library(&scratch, "libinner.so", "int compressBound(long n) { return 7; }", &[]);
    let outer = "int compressBound(long); int outer(void) { return compressBound(0); }";
    shared_library(&scratch, "libouter.so", outer, &["-L.", "-linner", "-Wl,-rpath,$ORIGIN"]);
    let main = module(&scratch, "main.c", r#"int outer(void); int main(void) { printf("%d", outer()); }"#);
    assert_eq!(both_ways(&scratch, &[&main, "./libouter.so"]), "7");
}

#[test]
fn a_library_may_use_a_later_one_and_lose_to_an_earlier_one() {
    let scratch = Scratch::new();
    shared_library(&scratch, "libuser.so", "int provided(void); int used(void) { return provided(); }", &[]);
    shared_library(
        &scratch,
        "libprovider.so",
        "int provided(void) { return 6; } double cbrt(double x) { return 0; }",
        &[],
    );
    let source =
        r#"int used(void); double cbrt(double); int main(void) { printf("%d %.0f", used(), cbrt(27)); }"#;
    let main = module(&scratch, "main.c", source);
    assert_eq!(both_ways(&scratch, &[&main, "-L.", "-lm", "-luser", "-lprovider"]), "6 3");
    assert_eq!(both_ways(&scratch, &[&main, "-L.", "-luser", "-lprovider", "-lm"]), "6 0");
}

#[test]
fn libraries_are_found_in_the_compiler_s_folders_or_by_version() {
    let scratch = Scratch::new();
    let atomic = module(
        &scratch,
        "atomic.c",
        r#"struct wide { long words[5]; };
           _Atomic struct wide shared;
           int main(void) { shared = (struct wide){{1, 2, 3, 4, 5}}; struct wide copy = shared; printf("%ld", copy.words[4]); }"#,
    );
    assert_eq!(both_ways(&scratch, &[&atomic, "-latomic"]), "5");
    let main = module(&scratch, "main.c", "int version(void); int main(void) { return version(); }");
    for version in [9, 10] {
        let source = format!("int version(void) {{ return {version}; }}");
        shared_library(&scratch, &format!("libonly.so.{version}"), &source, &[]);
    }
    scratch.jit(&[&main, "-L.", "-lonly"], &[]).exits(10);
}

#[test]
fn ifuncs_of_every_linkage_are_resolved_before_constructors() {
    let scratch = Scratch::new();
    let first = module(
        &scratch,
        "first.c",
        r#"typedef int ROOTWARD_GC *Box;
           static int resolutions;
           static Box boxed(int value) { Box box = rootward_alloc_bytes(4); *box = value; return box; }
           static void *choose(void) { resolutions++; return boxed; }
           static void *overridden(void) { __builtin_trap(); }
           static Box local(int) __attribute__((ifunc("choose")));
           Box exported(int) __attribute__((ifunc("choose")));
           Box replaced(int) __attribute__((ifunc("overridden")));
           Box (*volatile pointer)(int) = exported;
           __attribute__((constructor)) static void early(void) { printf("%d ", *local(1)); }"#,
    );
    // Clang makes every ifunc external.
    let text = String::from_utf8(scratch.read(&first)).unwrap();
    scratch.write(
        &first,
        text.replace("@replaced = ", "@replaced = weak ").replace("@local = dso_local", "@local = internal"),
    );
    let second = module(
        &scratch,
        "second.c",
        r#"typedef int ROOTWARD_GC *Box;
           Box exported(int), native(int);
           extern Box (*volatile pointer)(int);
           Box replaced(int value) { return exported(value + 1); }
           __attribute__((target_clones(CLONE, "default"))) int twice(int value) { return 2 * value; }
           int thrice(int);
           int main(void) {
             Box kept = exported(2), other = pointer(3), last = replaced(3);
             printf("%d %d %d %d %d", *kept, *other, *last, twice(3), thrice(3));
           }"#
        .replace("CLONE", if cfg!(target_arch = "x86_64") { r#""avx2""# } else { r#""sve""# })
        .as_str(),
    );
    let native = r#"static int triple(int value) { return 3 * value; }
                    static void *choose(void) { return triple; }
                    int thrice(int) __attribute__((ifunc("choose")));"#;
    let native = scratch.write("native.c", native).native_c("native.c", &[]);
    for flag in ["-O0", "-O2", "--gc=rc", "--threads"] {
        assert_eq!(both_ways(&scratch, &[&first, &second, &native, flag]), "1 2 3 4 6 9");
    }
}

#[test]
fn arrays_of_constructors_and_destructors_run_in_the_linker_s_order() {
    let scratch = Scratch::new();
    let source = |file: &str| {
        let mut source = String::from("int printf(const char *, ...);\n");
        let sections = ".fini_array .ctors .init_array .init_array.00300 .ctors.65285 .init_array.99 \
                        .preinit_array .dtors .fini_array.200 .dtors.65385";
        for (number, section) in sections.split_whitespace().enumerate() {
            source += &format!(
                r#"static void a{number}(void) {{ printf("{file}{section}/1\n"); }}
                   static void b{number}(void) {{ printf("{file}{section}/2\n"); }}
                   __attribute__((section("{section}"), used, aligned(8)))
                   static void (*list{number}[])(void) = {{a{number}, b{number}}};
                "#
            );
        }
        source
            + &r#"__attribute__((constructor(200))) static void first(int count, char **words, char **settings) {
                    printf("FILE 200 %d %s %d\n", count, words[1], settings[0] != 0);
                  }
                  __attribute__((constructor)) static void last(void) { printf("FILE constructor\n"); }
                  __attribute__((destructor(180))) static void end(void) { printf("FILE destructor\n"); }"#
                .replace("FILE", file)
    };
    let main =
        module(&scratch, "main.c", &(source("main") + "void member(void); int main(void) { member(); }"));
    let other = module(&scratch, "other.c", &source("other"));
    let native = scratch.write("native.c", source("native")).native_c("native.c", &[]);
    archive(&scratch, "rc", "libsome.a", &[&source("unused"), &(source("member") + "void member(void) {}")]);
    let printed = both_ways(&scratch, &[&native, &main, &other, "libsome.a"]);
    assert_eq!(printed.lines().count(), 4 * 23);
    assert!(
        printed.starts_with("main.preinit_array/1\n") && printed.contains("member 200 2 word 1\n"),
        "{printed}"
    );
}

#[test]
fn the_constructor_of_a_comdat_runs_once() {
    let scratch = Scratch::new();
    let shared = "$count = comdat any
        @count = linkonce_odr global i32 0, comdat
        @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @add, ptr @count }]
        define internal void @add() comdat($count) {
          %old = atomicrmw add ptr @count, i32 1 monotonic
          ret void
        }\n";
    let main = "define i32 @main() {\n %count = load i32, ptr @count\n %wrong = sub i32 %count, 1\n ret i32 %wrong\n}";
    scratch.write("main.ll", format!("{shared}{main}")).write("other.ll", shared);
    both_ways(&scratch, &["main.ll", "other.ll", "-O0"]);
}

#[test]
fn an_object_may_have_more_sections_than_a_header_can_count() {
    let scratch = Scratch::new();
    let sections = (0..66_000).map(|number| format!(".section .data.{number},\"aw\"\n.byte 0\n"));
    let text =
        sections.collect::<String>() + ".data\n.section .data.last,\"aw\"\n.globl last\nlast: .long 42\n";
    scratch.write("many.s", text).write("empty.s", "").tool("cc", &["-c", "many.s", "empty.s"]).ok();
    let main = module(&scratch, "main.c", "extern int last; int main(void) { return last; }");
    scratch.jit(&[&main, "many.o", "empty.o"], &[]).exits(42);
}

#[test]
fn a_member_of_an_archive_outlasts_the_module_that_first_needed_it() {
    let scratch = Scratch::new();
    archive(
        &scratch,
        "rc",
        "libcount.a",
        &["int next(void) { static int count; return ++count; }", "int other(void) { return 9; }"],
    );
    let jit = Jit::new(&Options::new()).unwrap();
    // SAFETY: the functions have this type, and none is used after its module is unloaded.
    unsafe {
        let call = |name| {
            std::mem::transmute::<*mut std::ffi::c_void, extern "C" fn() -> i32>(
                jit.lookup(name).unwrap().as_ptr(),
            )()
        };
        jit.add_library(scratch.path("libcount.a")).unwrap();
        let [first, _] = ["first", "second"].map(|name| {
            let text = format!(
                "declare i32 @next()\ndefine i32 @{name}() {{\n %n = call i32 @next()\n ret i32 %n\n}}"
            );
            jit.load([jit.compile(Input::new(name, text)).unwrap()]).unwrap()
        });
        assert_eq!(call("first"), 1);
        jit.unload(first).unwrap();
        assert_eq!([call("second"), call("other")], [2, 9]);
    }
}

//! Programs for the targets whose runtimes are added on request, under emulators. `.ci/check-targets` installs the
//! tools and runs this. `ROOTWARD_TEST_SCALE=8` takes every case, and `ROOTWARD_TEST_SEEDS` more programs.

mod support;

use std::path::Path;

use rootward_generator::{CALLOC_RUNTIME, Options, Platform, generate};
use support::{Ended, MARKING_STRESS, MINOR_STRESS, ROOTWARD, STRESS, Scratch, checkout, for_each, scaled};

type Settings<'a> = &'a [(&'a str, &'a str)];

const HEAPS: [&str; 2] = ["--gc=tracing", "--gc=rc"];
/// These need another processor, or have a test of their own.
const FOREIGN_CASES: [&str; 4] = ["funclet_", "_scalable", "bundle_ptrauth", "target_"];

/// What the cases must say where nothing unwinds, and a word has 32 bits.
const FOR_WASM32: [(&str, &str); 7] = [
    ("declare i32 @_Unwind_ForcedUnwind(ptr, ptr, ptr)", ""),
    ("call i32 @_Unwind_ForcedUnwind(ptr @exception, ptr @keep_unwinding, ptr null)", "add i32 0, 0"),
    ("@rootward_alloc_refs(i64 32)", "@rootward_alloc_refs(i64 64)"),
    ("i64 @llvm.coro.size.i64", "i32 @llvm.coro.size.i32"),
    ("@malloc(i64", "@malloc(i32"),
    ("@qsort(ptr, i64, i64", "@qsort(ptr, i32, i32"),
    ("@qsort(ptr @items, i64 2, i64 8", "@qsort(ptr @items, i32 2, i32 8"),
];

struct Target {
    triple: &'static str,
    platform: Platform,
    /// What comes before a program on the command line. A word with a dot is a file of the checkout.
    runners: &'static [&'static [&'static str]],
    /// Parts of the names of the cases that it cannot express.
    lacks: &'static [&'static str],
    /// A file of this folder, Rootward's options for it, and its scenes.
    scenes: &'static [(&'static str, &'static [&'static str], &'static [&'static str])],
}

const OBJECTS: &[&str] =
    &["handles", "pins", "root_ranges", "shapes", "hashes", "ephemerons", "finalizers", "interior_pointers"];
const THREADS: &[&str] = &["shared_graph 300", "spinners 0", "key_destructors"];

const MUSL: Target = Target {
    triple: "x86_64-linux-musl",
    platform: Platform::Linux,
    runners: &[&["env"]],
    lacks: &[],
    scenes: &[("runtime/objects.c", &[], OBJECTS), ("runtime/threads.c", &["--threads"], THREADS)],
};
const RISCV64: Target = Target {
    triple: "riscv64-linux-gnu",
    platform: Platform::RiscV64,
    runners: &[&["qemu-riscv64", "-L", "/usr/riscv64-linux-gnu"]],
    lacks: &["x86_fp80", "swifterror"],
    scenes: &[
        ("runtime/objects.c", &[], OBJECTS),
        ("runtime/threads.c", &["--threads"], THREADS),
        (
            "runtime/stacks.cc",
            &["--threads", "-lstdc++"],
            &["long_jumps", "exceptions", "fibers", "migrating_fiber"],
        ),
    ],
};
const WASM32: Target = Target {
    triple: "wasm32-wasip1",
    platform: Platform::Wasm32,
    runners: &[&["python3", ".ci/run-wasi.py"], &["node", "--no-warnings", "examples/browser/node.mjs"]],
    lacks: &["x86_fp80", "setjmp", "landingpad_", "invoke_", "ptrmask"],
    scenes: &[("runtime/objects.c", &[], OBJECTS)],
};
const WINDOWS: Target = Target {
    triple: "x86_64-w64-windows-gnu",
    platform: Platform::Windows,
    runners: &[&["wine"]],
    lacks: &[],
    scenes: &[("runtime/objects.c", &[], OBJECTS), ("targets/windows.c", &["--threads"], &["threads"])],
};

impl Target {
    fn build(&self, scratch: &Scratch, arguments: &[&str]) -> Ended {
        scratch.rootward(&[&["build", "--target", self.triple, "-o", "program.exe"], arguments].concat())
    }

    /// What the program printed, which must be the same under each runner.
    #[track_caller]
    fn run(&self, scratch: &Scratch, arguments: &[&str], settings: Settings) -> String {
        let printed =
            self.end(scratch, arguments, settings).into_iter().map(|ended| ended.ok().replace("\r\n", "\n"));
        let outputs = Vec::from_iter(printed);
        assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:?}");
        outputs[0].clone()
    }

    /// How the program ends under each runner.
    fn end(&self, scratch: &Scratch, arguments: &[&str], settings: Settings) -> Vec<Ended> {
        Vec::from_iter(self.runners.iter().map(|runner| {
            let find = |word: &&str| if word.contains('.') { checkout(word) } else { word.to_string() };
            let mut command = scratch.command(runner[0]);
            command.args(runner[1..].iter().map(find)).arg("./program.exe").args(arguments);
            if let Ok(input) = std::fs::File::open(scratch.path("input")) {
                command.stdin(input);
            }
            Ended::of(command.envs(settings.iter().copied()))
        }))
    }

    /// Writes `generated.ll`, and gives what it prints when clang compiles it and nothing is freed.
    fn generate(&self, scratch: &Scratch, seed: u64, options: Options) -> String {
        let text = generate(seed, &options.on(self.platform));
        let expected = if self.platform == Platform::Wasm32 {
            let plain = text.replace(" addrspace(1)", "").replace("addrspacecast", "bitcast");
            let plain = plain.replace("tailcc", "ccc").replace("@main()", "@__main_void()");
            scratch.write("plain.ll", plain).write("calloc.c", CALLOC_RUNTIME);
            let flags = "--target=wasm32-wasip1 -w -mtail-call -I/usr/include/wasm32-wasi -L/usr/lib/wasm32-wasi \
                -B/usr/lib/wasm32-wasi -Wl,--stack-first,-z,stack-size=1048576 plain.ll calloc.c -o program.exe";
            scratch.tool("clang-22", &Vec::from_iter(flags.split(' '))).ok();
            self.run(scratch, &[], &[])
        } else {
            scratch.generate(seed, &options)
        };
        scratch.write("generated.ll", text);
        expected
    }

    fn generated_programs(&self) {
        for_each(&support::seeds(3), |&seed| {
            let scratch = Scratch::new();
            let expected = self.generate(&scratch, seed, Options::for_seed(seed));
            self.build(&scratch, &["generated.ll", ["-O2", "-O0"][seed as usize % 2]]).ok();
            for settings in [STRESS, MINOR_STRESS] {
                assert_eq!(self.run(&scratch, &[], settings), expected, "seed {seed}, {settings:?}");
            }
            self.build(&scratch, &["generated.ll", ["-O0", "-O2"][seed as usize % 2], HEAPS[1]]).ok();
            assert_eq!(self.run(&scratch, &[], STRESS), expected, "seed {seed}, counted");
        });
    }

    fn cases(&self) {
        let Some(folder) = support::shared("cases") else { return };
        let read = |path: &str| std::fs::read_to_string(path).unwrap();
        let mut cases = support::files_in(&folder, ".ll");
        cases.retain(|case| !FOREIGN_CASES.iter().chain(self.lacks).any(|name| case.contains(name)));
        cases.retain(|case| read(case).contains("define i64 @test("));
        let step = (8 / scaled(1)).max(1) as usize;
        for_each(&Vec::from_iter(cases.iter().step_by(step)), |case| {
            let scratch = Scratch::new();
            scratch.write("case.ll", self.adapt(read(case)));
            scratch.write("harness.ll", self.adapt(read(&format!("{folder}/harness.ll"))));
            for level in &["-O2", "-O0"][..if step == 1 { 2 } else { 1 }] {
                let built = self.build(&scratch, &["case.ll", "harness.ll", level]);
                if built.status != 0 && read(case).contains("is refused with a clear message") {
                    built.refused(&["in @", "help:"]);
                    continue;
                }
                built.ok();
                self.run(&scratch, &[], &[STRESS[0], ("ROOTWARD_VERIFY", "1")]);
                self.run(&scratch, &[], MINOR_STRESS);
            }
        });
    }

    /// Gives the cases, which were written for Linux, the target's names for the same things.
    fn adapt(&self, case: String) -> String {
        match self.platform {
            Platform::Windows => case.replace("personality_v0", "personality_seh0"),
            Platform::Wasm32 => FOR_WASM32.iter().fold(case, |case, (old, new)| case.replace(old, new)),
            _ => case,
        }
    }

    fn runtime_scenes(&self) {
        for (source, options, scenes) in self.scenes {
            let (scratch, source) = (Scratch::new(), checkout(&format!("crates/rootward/tests/{source}")));
            self.build(&scratch, &[&[&*source], *options].concat()).ok();
            for_each(scenes, |scene| {
                for settings in [&[], MINOR_STRESS, MARKING_STRESS] {
                    assert_eq!(self.run(&scratch, &Vec::from_iter(scene.split(' ')), settings), "ok\n");
                }
            });
        }
    }

    fn globals_are_roots_in_exit_handlers(&self) {
        for heap in HEAPS {
            let scratch = Scratch::new();
            scratch.write("main.c", "int run_alone(void); int main(void) { return !run_alone(); }");
            self.build(&scratch, &["main.c", &source("library.c"), heap]).ok();
            self.run(&scratch, &[], STRESS);
        }
    }

    fn stored_objects(&self) {
        for heap in ["tracing", "rc"] {
            let ending = format!("{}-{heap}.o", self.triple);
            for object in support::files_in(&checkout("crates/rootward/tests/stored/targets"), &ending) {
                let scratch = Scratch::new();
                self.build(&scratch, &[&object, "--gc", heap]).ok();
                for settings in [STRESS, MINOR_STRESS] {
                    self.end(&scratch, &[], settings).into_iter().for_each(|ended| _ = ended.exits(42));
                }
            }
        }
    }

    fn heap_tools(&self) {
        // Only the first runner of WebAssembly grants a folder.
        let target = Self { runners: &self.runners[..1], ..*self };
        for heap in HEAPS {
            let scratch = Scratch::new();
            self.build(&scratch, &[&source("heap_tools.c"), heap]).ok();
            let files = [("ROOTWARD_TRACE", "trace"), ("ROOTWARD_PROFILE", "profile")];
            target.run(&scratch, &[], &[&files[..], &[("ROOTWARD_PROFILE_INTERVAL", "1")], STRESS].concat());
            let report = scratch.rootward(&["heap", "snapshot"]).ok();
            assert!(report.ends_with("11.7 KiB   100%          500  cell\n"), "{report}");
            let events: Vec<serde_json::Value> = serde_json::from_slice(&scratch.read("trace")).unwrap();
            let count = |name: &str| events.iter().filter(|event| event["name"] == name).count();
            assert!(count("snapshot") == 1 && (heap == "--gc=rc" || count("pause") >= 500), "{heap}");
            // The values of the one sample: 500 objects and 12,000 bytes were allocated, and 300 and 7,200 are in use.
            let values = [0xf4, 0x03, 0xe0, 0x5d, 0xac, 0x02, 0xa0, 0x38];
            assert!(scratch.read("profile").windows(values.len()).any(|part| part == values), "{heap}");
        }
    }

    fn scheme_programs(&self) {
        let scheme = &scheme();
        let mut runs = support::files_in(&checkout("examples/scheme/tests/expected"), ".txt");
        if self.platform == Platform::Wasm32 {
            // These need more than the 29 bits of a fixnum there.
            runs.retain(|run| {
                !["language", "shuffle", "primes-500000", "words"].iter().any(|name| run.contains(name))
            });
        }
        let step = if scaled(1) == 1 { 9 } else { 1 };
        for_each(&Vec::from_iter(runs.iter().step_by(step)), |expected| {
            let (scratch, stem) =
                (Scratch::new(), Path::new(expected).file_stem().unwrap().to_str().unwrap());
            let (source, size) = match stem.split_once('-') {
                Some((name, size)) => (format!("programs/{name}"), size),
                None => (format!("tests/{stem}"), "0"),
            };
            let source = checkout(&format!("examples/scheme/{source}.scm"));
            let is_smaller = |other: &String| {
                let other = other.rsplit_once(&format!("/{}", stem.trim_end_matches(size)));
                other.is_some_and(|(_, other)| {
                    other.trim_end_matches(".txt").parse::<u32>().ok() < size.parse().ok()
                })
            };
            let is_small = size == "0" || !runs.iter().any(is_smaller);
            scratch.write("input", size);
            for heap in HEAPS {
                scratch
                    .tool(scheme, &["build", &source, heap, "--target", self.triple, "-o", "program.exe"])
                    .ok();
                let output = self.run(&scratch, &[], if is_small { STRESS } else { &[] });
                assert_eq!(output, std::fs::read_to_string(expected).unwrap(), "{heap}");
            }
        });
    }
}

#[test]
fn windows_calls_tailcc_from_a_realigned_frame() {
    let scratch = Scratch::new();
    let module = "declare void @rootward_collect()
        declare ptr addrspace(1) @rootward_alloc_bytes(i64)
        define tailcc void @collects() noinline { call void @rootward_collect()  ret void }
        define i32 @main() {
          %aligned = alloca i32, align 256
          store volatile i32 7, ptr %aligned
          %box = call ptr addrspace(1) @rootward_alloc_bytes(i64 4)
          store i32 7, ptr addrspace(1) %box
          call tailcc void @collects()
          call tailcc void @collects()
          %one = load volatile i32, ptr %aligned
          %other = load i32, ptr addrspace(1) %box
          %status = sub i32 %one, %other
          ret i32 %status
        }";
    WINDOWS.build(scratch.write("frame.ll", module), &["frame.ll", "-O0"]).ok();
    WINDOWS.run(&scratch, &[], STRESS);
}

/// It has `__CxxFrameHandler3`.
const MICROSOFT_LIBRARY: &str = "-lmsvcr120";

fn source(name: &str) -> String {
    checkout(&format!("crates/rootward/tests/targets/{name}"))
}

/// Compiles managed C++ for Microsoft's ABI, and the native code that throws for it.
fn for_microsoft(scratch: &Scratch, file: &str, define: &str) -> [String; 2] {
    let flags = ["--target=x86_64-pc-windows-msvc", "-ffreestanding", define];
    scratch.tool("clang-22", &[flags[0], "-c", &source("thrower.cc"), "-o", "thrower.o"]).ok();
    [scratch.managed_c(file, &flags), "thrower.o".to_owned()]
}

#[test]
fn windows_funclets() {
    for_each(&[&["-O0"][..], &["-O2"], &["--threads"], &["--lower-first"]], |flags| {
        let scratch = Scratch::new();
        let [module, thrower] = for_microsoft(&scratch, &source("funclets.cc"), "-DNDEBUG");
        assert!(String::from_utf8_lossy(&scratch.read(&module)).contains("catchswitch"));
        WINDOWS.build(&scratch, &[&[&*module, &thrower, MICROSOFT_LIBRARY], *flags].concat()).ok();
        for settings in [STRESS, MINOR_STRESS] {
            assert_eq!(WINDOWS.run(&scratch, &[], settings), "ok\n");
        }
    });
}

/// Microsoft's `throw` takes the place of the harness's forced unwind, which no funclet would see.
#[test]
fn windows_funclet_cases() {
    let Some(folder) = support::shared("cases") else { return };
    let scratch = Scratch::new();
    let harness = "#include <rootward.h>
        extern \"C\" {
        void throw_seven();
        static int ROOTWARD_GC *last;
        int ROOTWARD_GC *make(long long value) __asm__(\"new\");
        int ROOTWARD_GC *make(long long value) { return *(last = (int ROOTWARD_GC *)rootward_alloc_bytes(8)) = value, last; }
        void collect() { rootward_collect(); }
        void raise_error() { collect(), throw_seven(); }
        long long test();
        extern long long seen;
        }
        int main() { try { return test() != 42; } catch (int) { return RESULT != 7; } }";
    scratch.write("harness.cc", harness);
    for (case, result) in [("catch", "0"), ("cleanup", "*last"), ("no_roots", "seen")] {
        let [harness, thrower] = for_microsoft(&scratch, "harness.cc", &format!("-DRESULT={result}"));
        WINDOWS
            .build(&scratch, &[&format!("{folder}/funclet_{case}.ll"), &harness, &thrower, MICROSOFT_LIBRARY])
            .ok();
        for settings in [STRESS, MINOR_STRESS] {
            WINDOWS.run(&scratch, &[], settings);
        }
    }
}

#[test]
fn windows_dlls_share_a_heap() {
    for_each(&[("--gc=tracing", "tracing"), ("--threads", "tracing"), ("--gc=rc", "rc")], |&(flag, heap)| {
        let (scratch, runtime) = (Scratch::new(), format!("rootward_{heap}.dll"));
        let library = [
            "build",
            "--target",
            WINDOWS.triple,
            flag,
            "--shared",
            &source("library.c"),
            "-o",
            "library.dll",
        ];
        scratch.rootward(&library).ok();
        scratch.write("main.c", "int run_alone(void); int main(void) { return !run_alone(); }");
        WINDOWS.build(&scratch, &["main.c", "library.dll", flag]).ok();
        WINDOWS.run(&scratch, &[], STRESS);
        scratch.tool("x86_64-w64-mingw32-gcc", &["main.c", "library.dll", "-o", "program.exe"]).ok();
        WINDOWS.run(&scratch, &[], STRESS);

        WINDOWS.build(&scratch, &[&source("windows.c"), &runtime, flag]).ok();
        for scene in ["loads"].into_iter().chain((flag == "--threads").then_some("threads")) {
            for settings in [STRESS, MINOR_STRESS] {
                assert_eq!(WINDOWS.run(&scratch, &[scene], settings), "ok\n");
            }
        }
        WINDOWS.build(&scratch, &[&source("windows.c"), flag]).ok();
        scratch.tool("wine", &["program.exe", "loads"]).refused(&["two copies of the runtime"]);
    });
}

#[test]
fn wasm32_programs_are_small() {
    let scratch = Scratch::new();
    scratch.write("empty.c", "int main(void) { return 0; }");
    WASM32.build(&scratch, &["empty.c"]).ok();
    WASM32.run(&scratch, &[], &[]);
    let bytes = scratch.read("program.exe").len();
    assert!(bytes < 100_000, "{bytes}");
}

#[test]
fn wasm32_scheme_runs_in_a_browser() {
    let scratch = Scratch::new();
    let program = checkout("examples/scheme/programs/queens.scm");
    scratch.tool(&scheme(), &["build", &program, "--target", WASM32.triple, "-o", "program.wasm"]).ok();
    for file in ["index.html", "wasi.mjs"] {
        scratch.write(file, std::fs::read(checkout(&format!("examples/browser/{file}"))).unwrap());
    }
    let mut chromium = scratch.command("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--user-data-dir=profile"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    chromium.args((scratch.tool("id", &["-u"]).ok() == "0\n").then_some("--no-sandbox"));
    chromium.args(["--allow-file-access-from-files", "--virtual-time-budget=60000", "--dump-dom"]);
    let page = Ended::of(chromium.arg(format!("file://{}", scratch.path("index.html").display()))).ok();
    let expected = std::fs::read_to_string(checkout("examples/scheme/tests/expected/queens-5.txt")).unwrap();
    assert!(page.contains(&expected) && page.contains("Exit status: 0"), "{page}");
}

fn scheme() -> String {
    Path::new(ROOTWARD).with_file_name("scheme").display().to_string()
}

macro_rules! suites {
    ($($name:ident: $target:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn generated_programs() {
                $target.generated_programs();
            }

            #[test]
            fn cases() {
                $target.cases();
            }

            #[test]
            fn runtime_scenes() {
                $target.runtime_scenes();
            }

            #[test]
            fn globals_are_roots_in_exit_handlers() {
                $target.globals_are_roots_in_exit_handlers();
            }

            #[test]
            fn stored_objects() {
                $target.stored_objects();
            }

            #[test]
            fn heap_tools() {
                $target.heap_tools();
            }

            #[test]
            fn scheme_programs() {
                $target.scheme_programs();
            }
        }
    )*};
}

suites! {
    musl: MUSL,
    riscv64: RISCV64,
    wasm32: WASM32,
    windows: WINDOWS,
}

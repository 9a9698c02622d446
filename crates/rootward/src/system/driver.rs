//! The C compiler that runs the linker: its flags, its folders and its messages.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rootward_compiler::{System, Target};
use rootward_map::abi::symbol;

use super::toolchain::Toolchain;
use crate::Diagnostic;

/// A linker's message is cut off after so many lines.
const MAX_LINES: usize = 20;

/// The stack comes first, so that an overflow traps. A call with the wrong signature would trap too, and the linker
/// only warns of it.
const WASI_FLAGS: [&str; 4] = [
    "--target=wasm32-wasip1",
    "-L/usr/lib/wasm32-wasi",
    "-B/usr/lib/wasm32-wasi",
    "-Wl,--stack-first,-z,stack-size=8388608,--max-memory=2147483648,--fatal-warnings",
];

/// The names of functions and the C library's own debug information would double the size of a small program.
pub const WASI_WITHOUT_DEBUG_INFO: &str = "-Wl,--strip-all,--compress-relocations";

/// What the linker makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    Executable,
    StaticExecutable,
    SharedLibrary,
}

/// The command that links `inputs`, which are files and flags, with the runtime's archive.
pub fn link(
    driver: &OsStr,
    (target, image): (Target, Image),
    runtime: &Path,
    inputs: &[OsString],
    output: &Path,
) -> Command {
    let mut command = command(driver);
    command.args::<&[&str], _>(match (target.system(), image) {
        (System::Wasi, _) => &WASI_FLAGS,
        (System::Darwin, _) => &["--target=arm64-apple-macosx13.0.0", "-fuse-ld=lld"],
        (System::MinGw, Image::SharedLibrary) => &["-shared", "-static"],
        (System::MinGw, _) => &["-static", "-Wl,--stack,8388608"],
        (System::Musl, _) | (_, Image::StaticExecutable) => &["-static"],
        (_, Image::SharedLibrary) => &["-shared"],
        // Libraries that are loaded later call the program's runtime by name.
        (_, Image::Executable) => &["-pie", "-Wl,--export-dynamic-symbol=rootward_*"],
    });
    command.args(target.system().is_elf().then_some("-Wl,--eh-frame-hdr"));
    let (drop_unused, prefix) =
        if target == Target::MacOs { ("-Wl,-dead_strip", "_") } else { ("-Wl,--gc-sections", "") };
    command.args([drop_unused, "-o"]).arg(not_an_option(output));
    // The runtime comes first, or the linker would settle for the copy in a shared library.
    command.args(["-u", &format!("{prefix}{}", symbol::REGISTER)]).arg(runtime).args(inputs);
    command.args::<&[&str], _>(match target.system() {
        System::Glibc => &["-lm", "-lpthread", "-ldl"],
        // Debian's unwinder calls these, but refers to them only weakly.
        System::Musl => &["-Wl,-u,pthread_once,-u,pthread_mutex_lock,-u,pthread_mutex_unlock"],
        System::Wasi => &["-lm"],
        System::Darwin => &[],
        System::MinGw => &["-lpthread", "-lntdll", "-luserenv", "-lws2_32", "-ldbghelp"],
    });
    command
}

/// Whether an argument might link code other than the system's C and C++ libraries.
pub fn may_add_code(argument: &OsStr) -> bool {
    let argument = argument.to_string_lossy();
    !(["-lc", "-ldl", "-lm", "-lpthread", "-lrt", "-lstdc++", "-pthread", "-s", "-Wl,-s"]
        .contains(&&*argument)
        || ["-fuse-ld=", "-B"].iter().any(|flag| argument.starts_with(flag)))
}

fn command(driver: &OsStr) -> Command {
    let mut command = Command::new(driver);
    command.env("LC_ALL", "C").stdin(Stdio::null());
    command
}

/// Where this computer's C compiler has the linker look for libraries. Without a compiler, nowhere.
pub fn library_folders() -> Vec<PathBuf> {
    let said = command(&Toolchain::of(Target::HOST).driver()).arg("-print-search-dirs").output();
    let said = said.map(|output| output.stdout).unwrap_or_default();
    let list = said.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"libraries: ="));
    list.map(OsStr::from_bytes).into_iter().flat_map(std::env::split_paths).collect()
}

/// Whether a name may be one of the helpers that compilers call, which [`support_library`] has.
pub fn may_be_helper(name: &str) -> bool {
    // The linker itself defines the bounds of sections.
    name.starts_with("__") && !name.starts_with("__start_") && !name.starts_with("__stop_")
}

/// The archive that the C compiler adds to every program. It has helpers that no shared library
/// exports, such as those for `target_clones`.
pub fn support_library() -> Option<PathBuf> {
    library_folders().into_iter().map(|folder| folder.join("libgcc.a")).find(|path| path.is_file())
}

/// A C compiler takes `-x` for an option and `@x` for a file of options.
pub fn not_an_option(path: &Path) -> PathBuf {
    Path::new(".").join(path)
}

pub fn missing(command: &Command, target: Target, cause: &io::Error) -> Diagnostic {
    let package = Toolchain::of(target).packages;
    Diagnostic::new(
        "linker",
        format!("cannot run the linker `{}`: {cause}", command.get_program().display()),
        format!("install a C compiler (on Debian: apt install {package}), or name one with --linker"),
    )
}

/// Explains what a linker that failed has said.
pub fn failure(said: &str) -> Diagnostic {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    if says(&[symbol::GUARD]) {
        let cause = "the objects were compiled with different --gc, --threads, --roots or --tags";
        return Diagnostic::new("mismatch", cause, "compile all of them alike");
    }
    let remedy = if says(&["reference to `main'", "undefined symbol: main\n"]) {
        "define `i32 @main()` in one input, or make a library with --shared"
    } else if says(&["reference to `rootward_", "undefined symbol: rootward_"]) {
        "see rootward.h for the runtime's calls; with --gc=external, add the collector that defines them"
    } else if says(&["reference to `GC_", "undefined symbol: GC_"]) && !says(&["is not supplied by"]) {
        "compile the code that calls Boehm's functions with --references=all, and do not add -lgc"
    } else if says(&["signature mismatch"]) {
        "declare the function as its header does; on this target, `size_t` and pointers are `i32`"
    } else if says(&[
        "undefined symbol: setjmp",
        "undefined symbol: _setjmp",
        "undefined symbol: __cxa_throw",
    ]) {
        "return errors as values; WebAssembly has neither `setjmp` nor exceptions here"
    } else if says(&["__safestack_"]) {
        "add SafeStack's own runtime, with --linker clang --link-arg=-fsanitize=safe-stack"
    } else if says(&["undefined reference", "undefined symbol"]) {
        "add the input or the library (-l) that defines the symbol"
    } else if says(&["multiple definition", "duplicate symbol"]) {
        "define the symbol in one input only, or give it internal linkage"
    } else if says(&["unable to find library -lc++abi"]) {
        "install libc++ (for WebAssembly on Debian: apt install libc++-22-dev-wasm32 libc++abi-22-dev-wasm32)"
    } else if says(&["cannot find -l", "unable to find library"]) {
        "install the library, or name its folder with -L"
    } else if says(&["No space left", "File too large", "File size limit", "quota exceeded"]) {
        "make room on the disk, or raise the limit on a file's size (ulimit -f)"
    } else if says(&["memory exhausted", "out of memory", "Cannot allocate memory"]) {
        "free some memory, or raise the limits on it (ulimit -v, ulimit -d)"
    } else if says(&["cannot find 'ld'", "invalid linker name"]) {
        "install the linker (on Debian: apt install binutils, or lld for -fuse-ld=lld)"
    } else {
        "mend what the linker names above"
    };
    let lines: Vec<_> =
        said.lines().filter(|line| !line.starts_with("collect2: error: ld returned")).collect();
    let more = if lines.len() > MAX_LINES { "\n..." } else { "" };
    Diagnostic::new(
        "link",
        format!("linking failed\n{}{more}", lines[..lines.len().min(MAX_LINES)].join("\n")),
        remedy,
    )
}

//! What the suites share: scratch folders, the command, C compilers, and the shared material.

#![allow(dead_code, reason = "each suite uses a part")]

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

/// The command under test.
pub const ROOTWARD: &str = env!("CARGO_BIN_EXE_rootward");
/// The value of `--target` that [`Scratch::emulate`] runs.
pub const AARCH64: &str = "aarch64-unknown-linux-gnu";
/// Finds roots without maps or unwind tables.
pub const LINKED: &str = "--roots=linked";
/// Moves everything at every allocation.
pub const STRESS: &[(&str, &str)] = &[("ROOTWARD_STRESS", "1")];
/// Moves only young objects, so a missed barrier loses one. The verifier says which.
pub const MINOR_STRESS: &[(&str, &str)] = &[("ROOTWARD_STRESS", "minor"), ("ROOTWARD_VERIFY", "1")];
/// Keeps a marking going in the smallest steps, evacuates all that it can, and pretenures now and then.
pub const MARKING_STRESS: &[(&str, &str)] = &[("ROOTWARD_STRESS", "marking"), ("ROOTWARD_VERIFY", "1")];
/// The same with helper threads.
pub const PARALLEL_STRESS: &[(&str, &str)] = &[("ROOTWARD_STRESS", "marking,parallel")];
/// A program that hangs is ended after so many seconds.
const TIME_LIMIT: &str = "300";

/// How a process ended.
#[derive(Debug)]
pub struct Ended {
    pub command: String,
    /// The exit status, or as in a shell 128 more than the signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Runs a process to its end.
    pub fn of(command: &mut Command) -> Self {
        use std::os::unix::process::ExitStatusExt;
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self {
            command: format!("{command:?}"),
            status: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}{}", self.command, self.stdout, self.stderr);
        self
    }

    /// Asserts success, and gives the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    /// Asserts status 1 and a message with each phrase, and gives the message.
    #[track_caller]
    pub fn refused(self, phrases: &[&str]) -> String {
        let message = self.exits(1).stderr;
        phrases.iter().for_each(|phrase| assert!(message.contains(phrase), "no {phrase:?} in:\n{message}"));
        message
    }
}

/// A temporary folder in which commands run, so that files go by their bare names. It is kept if
/// the test fails.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("rootward-test-").tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// A process in this folder, with a time limit and none of the caller's runtime settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command.args(["-k", "5", TIME_LIMIT]).arg(program).current_dir(self.0.path()).stdin(Stdio::null());
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ROOTWARD_"))
        {
            command.env_remove(name);
        }
        command
    }

    /// Runs any tool, such as `opt-22`.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> Ended {
        Ended::of(self.command(program).args(arguments))
    }

    /// Runs the `rootward` command.
    pub fn rootward(&self, arguments: &[&str]) -> Ended {
        self.tool(ROOTWARD, arguments)
    }

    /// Runs `rootward run` with these settings.
    pub fn jit(&self, arguments: &[&str], settings: &[(&str, &str)]) -> Ended {
        Ended::of(self.command(ROOTWARD).arg("run").args(arguments).envs(settings.iter().copied()))
    }

    /// Runs a program of this folder with these settings, such as [`STRESS`].
    pub fn run(&self, program: &str, arguments: &[&str], settings: &[(&str, &str)]) -> Ended {
        Ended::of(self.command(self.path(program)).args(arguments).envs(settings.iter().copied()))
    }

    /// The same for a program that was built for [`AARCH64`].
    pub fn emulate(&self, program: &str, arguments: &[&str], settings: &[(&str, &str)]) -> Ended {
        let mut qemu = self.command("qemu-aarch64");
        qemu.args(["-L", "/usr/aarch64-linux-gnu"]).arg(self.path(program));
        Ended::of(qemu.args(arguments).envs(settings.iter().copied()))
    }

    /// Turns a managed C or C++ file into unoptimized IR, and gives that file's name.
    #[track_caller]
    pub fn managed_c(&self, source: impl AsRef<Path>, flags: &[&str]) -> String {
        let front_end = ["-S", "-emit-llvm", "-O2", "-Xclang", "-disable-llvm-passes"];
        self.c("clang-22", &front_end, source.as_ref(), flags, "ll")
    }

    /// Turns a native C or C++ file into an object, and gives that file's name.
    #[track_caller]
    pub fn native_c(&self, source: impl AsRef<Path>, flags: &[&str]) -> String {
        self.c("clang-22", &["-c", "-O1", "-fPIC", "-DROOTWARD_NATIVE"], source.as_ref(), flags, "o")
    }

    /// Writes `generated.ll`, and gives what it prints when nothing is ever freed or moved.
    pub fn generate(&self, seed: u64, options: &rootward_generator::Options) -> String {
        self.write("generated.ll", rootward_generator::generate(seed, options));
        self.write("calloc.c", rootward_generator::CALLOC_RUNTIME);
        self.tool("clang-22", &["-w", "generated.ll", "calloc.c", "-o", "reference"]).ok();
        self.run("reference", &[], &[]).ok()
    }

    #[track_caller]
    fn c(&self, compiler: &str, mode: &[&str], source: &Path, flags: &[&str], extension: &str) -> String {
        let output = format!("{}.{extension}", source.file_stem().unwrap().display());
        let mut command = self.command(compiler);
        for headers in ["crates/runtime/include", "crates/roots/include"] {
            command.arg("-I").arg(checkout(headers));
        }
        Ended::of(command.args(mode).args(flags).arg(source).args(["-o", &output])).ok();
        output
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the files are kept in {}", self.0.path().display());
        }
    }
}

/// A path from the root of the checkout.
pub fn checkout(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The plugin under test.
pub fn plugin() -> String {
    env::current_exe().unwrap().with_file_name("librootward_plugin.so").display().to_string()
}

/// Says that a test is skipped, even where the harness captures its output.
pub fn skip(reason: &str) {
    let test = thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
}

/// A path in the folder that `ROOTWARD_SHARED` names. Without one, the test is reported as skipped.
pub fn shared(path: &str) -> Option<String> {
    let folder = env::var("ROOTWARD_SHARED").ok().filter(|folder| !folder.is_empty());
    let folder = folder.ok_or_else(|| skip("ROOTWARD_SHARED is not set")).ok()?;
    Some(format!("{}/{path}", fs::canonicalize(folder).expect("ROOTWARD_SHARED names a folder").display()))
}

/// The paths of a folder's files with this ending, in order. There must be some.
pub fn files_in(folder: &str, ending: &str) -> Vec<String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let mut paths: Vec<_> = paths.filter(|path| path.ends_with(ending)).collect();
    assert!(!paths.is_empty(), "no {ending} in {folder}");
    paths.sort();
    paths
}

/// Whether programs for [`AARCH64`] can be linked and run. If not, the test is reported as skipped.
pub fn has_aarch64() -> bool {
    let has = |tool: &&str| Command::new(tool).arg("--version").output().is_ok();
    if rootward::internal::runtime(rootward::Heap::Tracing, AARCH64).is_err() {
        skip("Rootward was built without the AArch64 runtime");
    } else if let Some(tool) = ["aarch64-linux-gnu-gcc", "qemu-aarch64"].into_iter().find(|tool| !has(tool)) {
        skip(&format!("{tool} is not installed"));
    } else {
        return true;
    }
    false
}

/// How many generated inputs to try: `usual`, or what `ROOTWARD_TEST_SEEDS` says.
pub fn seeds(usual: u64) -> Vec<u64> {
    (0..env::var("ROOTWARD_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())).collect()
}

/// `usual` times what `ROOTWARD_TEST_SCALE` says, which lengthens runs, enlarges heaps and admits larger inputs.
pub fn scaled(usual: u64) -> u64 {
    usual * env::var("ROOTWARD_TEST_SCALE").map_or(1, |factor| factor.parse().unwrap())
}

/// The packed modules of real front ends, of at most `scaled(bytes)` each.
pub fn real_modules(bytes: u64) -> Vec<String> {
    let mut files = shared("real").map_or(Vec::new(), |folder| files_in(&folder, ".bc.xz"));
    files.retain(|file| fs::metadata(file).unwrap().len() <= scaled(bytes));
    files
}

/// Tests each item, on all processors. A failure does not stop the others.
pub fn for_each<T: Sync + std::fmt::Debug>(items: &[T], test: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    let work = || -> Vec<_> {
        let mine = std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed)));
        mine.filter(|item| std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(item))).is_err())
            .collect()
    };
    let failed: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "{} of {} failed: {failed:#?}", failed.len(), items.len());
}

//! Builds and runs a program. Each step is a shell command, so a failure comes with a script that repeats it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, fs, io};

use super::{Configuration, Limits, Program};

/// A step that hangs is ended after so many seconds.
const TIME_LIMIT: &str = "120";
const VERIFIERS: &str = "verify,function(verify<safepoint-ir>)";
/// A script for `sed` that makes a module what `rewrite` and stock expect.
const ADD_STRATEGY: &str = r#"/^define /s/( personality .*| !dbg .*| \{)$/ gc "statepoint-example"\1/; /^target datalayout/s/"$/-ni:1"/"#;

/// The kind of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The compiler crashed or wrote bad output, or the program did not print what its reference prints.
    Wrong,
    /// The compiler gave a diagnostic.
    Refused,
    /// Clang or the reference build failed: the fault is the generator's, or a tool is missing.
    Invalid,
}

/// The first step of a trial that went wrong.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Its kind.
    pub verdict: Verdict,
    /// The shell commands that lead to it, of which it is the last.
    pub commands: Vec<String>,
    /// What it said.
    pub message: String,
}

impl Failure {
    /// Writes the program to a folder, with the script `reproduce.sh`.
    pub fn keep(&self, program: &Program, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        write_sources(program, folder)?;
        fs::write(folder.join("message.txt"), &self.message)?;
        let script = format!("set -ex\ncd \"$(dirname \"$0\")\"\n{}\n", self.commands.join("\n"));
        fs::write(folder.join("reproduce.sh"), script)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let build = self.commands.iter().rfind(|command| command.starts_with("\"$ROOTWARD\""));
        let mut shown: Vec<_> = build.into_iter().chain(self.commands.last()).map(String::as_str).collect();
        shown.dedup();
        // An error may come after many warnings.
        let start = self.message.find("\nerror").unwrap_or(0);
        shown.extend(self.message[start..].lines().filter(|line| !line.is_empty()).take(3));
        shown.iter().try_for_each(|line| writeln!(formatter, "    {line:.200}"))
    }
}

/// What to do with a program.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The absolute path of the command under test.
    pub rootward: PathBuf,
    /// The builds that must print what the reference prints.
    pub configurations: Vec<Configuration>,
    /// Whether the modules also go through `rewrite` and LLVM's verifiers.
    pub rewrites: bool,
}

impl Trial {
    /// The seed's own configuration, and `rewrite` for one seed in four.
    pub fn for_seed(seed: u64, rootward: &Path) -> Self {
        let configurations = vec![Configuration::for_seed(seed)];
        Self { rootward: rootward.to_owned(), configurations, rewrites: seed.is_multiple_of(4) }
    }

    /// Runs every step up to the first that fails.
    pub fn run(&self, program: &Program) -> Result<(), Failure> {
        let mut shell = Shell::new(program, &self.rootward)?;
        let extension = program.extension;
        let library = if extension == "cpp" { " -lstdc++" } else { "" };
        shell.step(Verdict::Invalid, format!("clang-22 -w reference.{extension}{library} -o reference"))?;
        shell.step(Verdict::Invalid, "./reference > expected".to_owned())?;

        for emulated in [false, true] {
            let builds: Vec<_> = self.configurations.iter().filter(|one| one.emulated == emulated).collect();
            // The IR of one target is enough for `rewrite`.
            let rewrites = self.rewrites
                && !program.is_plain
                && self.configurations.first().is_some_and(|one| one.emulated) == emulated;
            if builds.is_empty() && !rewrites {
                continue;
            }
            let target = if emulated { " --target=aarch64-linux-gnu" } else { "" };
            let (flags, sources) = (&program.clang_flags, file_names(program, extension));
            shell.step(Verdict::Invalid, format!("clang-22 -w{target} {flags} -S -emit-llvm {sources}"))?;
            let shared_steps = shell.commands.len();
            for configuration in builds {
                let (flags, modules) =
                    (configuration.build_flags(program.is_plain), file_names(program, "ll"));
                shell.rootward(&format!("build -j1 {flags} {modules}{library} -o program"))?;
                for run in configuration.runs() {
                    shell.step(Verdict::Wrong, format!("{run} > printed"))?;
                    shell.step(Verdict::Wrong, format!("diff expected printed # after {run}"))?;
                }
                shell.commands.truncate(shared_steps);
            }
            if rewrites {
                program.modules.iter().try_for_each(|module| rewrite(&mut shell, module))?;
            }
        }
        Ok(())
    }

    /// Leaves out each statement without which the trial still fails in the same way.
    pub fn reduce(&self, seed: u64, limits: &mut Limits, program: &mut Program, failure: &mut Failure) {
        for (number, _) in program.statements.clone() {
            let mut fewer = limits.clone();
            fewer.omit.insert(number);
            let Some(smaller) = Program::generate(seed, &fewer).filter(|smaller| smaller != program) else {
                continue;
            };
            if let Some(same) = self.run(&smaller).err().filter(|other| other.verdict == failure.verdict) {
                (*limits, *program, *failure) = (fewer, smaller, same);
            }
        }
    }
}

/// `rewrite` may refuse only what stock cannot take as far as an object either.
fn rewrite(shell: &mut Shell, module: &str) -> Result<(), Failure> {
    shell.step(Verdict::Invalid, format!("opt-22 -S -passes=sroa {module}.ll -o plain.ll"))?;
    shell.step(Verdict::Invalid, format!("sed -E -i '{ADD_STRATEGY}' plain.ll"))?;
    match shell.rootward("rewrite plain.ll -o rewritten.bc") {
        Ok(()) => {
            shell.step(Verdict::Wrong, format!("opt-22 -passes='{VERIFIERS}' -disable-output rewritten.bc"))
        }
        Err(failure) if failure.verdict == Verdict::Refused => {
            let steps = shell.commands.len() - 1;
            let passes = format!("rewrite-statepoints-for-gc,{VERIFIERS}");
            let stock = shell
                .step(Verdict::Wrong, format!("opt-22 -passes='{passes}' plain.ll -o stock.bc"))
                .and_then(|()| shell.step(Verdict::Wrong, "llc-22 -filetype=obj stock.bc".to_owned()));
            shell.commands.truncate(steps);
            if stock.is_ok() { Err(failure) } else { Ok(()) }
        }
        Err(failure) => Err(failure),
    }
}

fn file_names(program: &Program, extension: &str) -> String {
    program.modules.iter().map(|module| format!("{module}.{extension}")).collect::<Vec<_>>().join(" ")
}

fn write_sources(program: &Program, folder: &Path) -> io::Result<()> {
    program.files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
}

/// A temporary folder with a program's sources, and the commands that have run in it.
struct Shell<'a> {
    folder: tempfile::TempDir,
    rootward: &'a Path,
    commands: Vec<String>,
}

impl<'a> Shell<'a> {
    fn new(program: &Program, rootward: &'a Path) -> Result<Self, Failure> {
        let commands = vec![format!("ROOTWARD=${{ROOTWARD:-'{}'}}", rootward.display())];
        match tempfile::tempdir().and_then(|folder| write_sources(program, folder.path()).map(|()| folder)) {
            Ok(folder) => Ok(Self { folder, rootward, commands }),
            Err(error) => Err(Failure { verdict: Verdict::Invalid, commands, message: error.to_string() }),
        }
    }

    /// Runs a command that must succeed.
    fn step(&mut self, otherwise: Verdict, command: String) -> Result<(), Failure> {
        self.judge(command, |_, _| otherwise)
    }

    fn rootward(&mut self, arguments: &str) -> Result<(), Failure> {
        self.judge(format!("\"$ROOTWARD\" {arguments}"), |status, message| {
            if status == Some(1) && message.contains("error") { Verdict::Refused } else { Verdict::Wrong }
        })
    }

    fn judge(
        &mut self,
        command: String,
        verdict: impl Fn(Option<i32>, &str) -> Verdict,
    ) -> Result<(), Failure> {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("ulimit -c 0; exec timeout {TIME_LIMIT} {command}"));
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ROOTWARD_"))
        {
            shell.env_remove(name);
        }
        shell.env("ROOTWARD", self.rootward).current_dir(self.folder.path()).stdin(Stdio::null());
        self.commands.push(command);
        let (verdict, message) = match shell.output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => {
                let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
                (verdict(output.status.code(), &said), format!("{}\n{said}", output.status))
            }
            Err(error) => (Verdict::Invalid, error.to_string()),
        };
        Err(Failure { verdict, commands: self.commands.clone(), message })
    }
}

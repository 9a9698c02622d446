//! Runs and measures commands in a scratch folder.
//!
//! The folder links to the command and to every input, so a command line is fixed words with no
//! user's path in it, and needs no shell.

use std::fs::{self, File};
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use crate::Arguments;

const SHARED: &str = "ROOTWARD_SHARED";
const SIGXCPU: i32 = 24;

/// What a process, or several in a row, cost and printed.
#[derive(Clone, Default)]
pub struct Sample {
    /// User and system seconds.
    pub cpu: f64,
    pub wall: f64,
    pub peak_megabytes: f64,
    pub stdout: String,
    pub stderr: String,
    /// It ran into the limit of [`Workbench::limited`].
    pub stopped: bool,
}

impl Sample {
    /// The `name<TAB>number` lines of standard error.
    pub fn figures(&self) -> impl Iterator<Item = (&str, f64)> {
        self.stderr.lines().filter_map(|line| {
            let (name, number) = line.split_once('\t')?;
            Some((name, number.trim().parse().ok()?))
        })
    }

    pub fn figure(&self, name: &str) -> Result<f64> {
        let found = self.figures().find(|figure| figure.0 == name);
        Ok(found.with_context(|| format!("no figure for `{name}` in:\n{}", self.stderr))?.1)
    }
}

pub struct Workbench<'a> {
    folder: tempfile::TempDir,
    arguments: &'a Arguments,
}

impl<'a> Workbench<'a> {
    pub fn new(rootward: &Path, arguments: &'a Arguments) -> Result<Self> {
        let bench = Self { folder: tempfile::tempdir()?, arguments };
        let sources = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut links = vec![("rootward", rootward.to_owned())];
        links.extend(["workloads", "peers"].map(|name| (name, sources.join(name))));
        links.push(("run-wasi.py", sources.join("../../.ci/run-wasi.py")));
        links.extend(
            std::env::var_os(SHARED).filter(|path| !path.is_empty()).map(|path| ("shared", path.into())),
        );
        for (name, target) in links {
            let target =
                target.canonicalize().with_context(|| format!("cannot find {}", target.display()))?;
            std::os::unix::fs::symlink(target, bench.path(name))?;
        }
        File::create(bench.path("stdin"))?;
        Ok(bench)
    }

    /// Links to the Scheme example, whose command lies beside Rootward's, and to its programs.
    pub fn add_scheme(&self) -> Result<()> {
        let command = fs::read_link(self.path("rootward"))?.with_file_name("scheme");
        ensure!(command.exists(), "cannot find {}; build it with `-p scheme`", command.display());
        std::os::unix::fs::symlink(command, self.path("scheme"))?;
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/scheme/programs");
        Ok(std::os::unix::fs::symlink(programs, self.path("programs"))?)
    }

    /// Links to a folder of `examples`.
    pub fn add_example(&self, name: &str) -> Result<()> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name);
        Ok(std::os::unix::fs::symlink(folder, self.path(name))?)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.arguments.quick { quick } else { full }
    }

    /// `command`, to be stopped at the limit for stock LLVM.
    pub fn limited(&self, command: &str) -> String {
        format!("prlimit --core=0 --cpu={}: {command}", self.arguments.stock_limit)
    }

    /// Runs commands that are joined by ` && `, adding up their times.
    pub fn run(&self, commands: &str) -> Result<Sample> {
        let mut total = Sample::default();
        for command in commands.split(" && ") {
            if std::io::stderr().is_terminal() {
                eprint!("{command:.78}\x1b[K\r");
            }
            self.run_one(command, &mut total)?;
            if total.stopped {
                break;
            }
        }
        Ok(total)
    }

    fn run_one(&self, line: &str, total: &mut Sample) -> Result<()> {
        let mut words = line.split_whitespace();
        let program = words.next().context("an empty command")?;
        let mut command = Command::new(program);
        command.args(words).current_dir(self.folder.path()).env_remove(SHARED);
        command.stdin(File::open(self.path("stdin"))?);
        command.stdout(File::create(self.path("stdout"))?).stderr(File::create(self.path("stderr"))?);

        let start = Instant::now();
        let ended =
            command.spawn().with_context(|| format!("cannot run `{program}`; is it installed?"))?.wait4()?;
        total.wall += start.elapsed().as_secs_f64();
        total.cpu += (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
        total.peak_megabytes = total.peak_megabytes.max(ended.rusage.maxrss as f64 / f64::from(1 << 20));
        total.stdout += &String::from_utf8_lossy(&fs::read(self.path("stdout"))?);
        total.stderr += &String::from_utf8_lossy(&fs::read(self.path("stderr"))?);
        total.stopped = ended.status.signal() == Some(SIGXCPU);
        ensure!(
            total.stopped || ended.status.success(),
            "`{line}` failed ({}):\n{:.2000}",
            ended.status,
            total.stderr
        );
        Ok(())
    }

    /// Runs each command in turn, again and again, and gives each one's run of median CPU time with
    /// the medians of its other costs. All must print the same.
    pub fn race(&self, commands: &[String], usual_runs: u32) -> Result<Vec<Sample>> {
        let mut samples = vec![Vec::<Sample>::new(); commands.len()];
        let mut answer = None;
        for _ in 0..self.arguments.runs.unwrap_or(self.size(usual_runs, 1)) {
            for (command, samples) in commands.iter().zip(&mut samples) {
                if samples.last().is_some_and(|sample| sample.stopped) {
                    continue;
                }
                let sample = self.run(command)?;
                let expected = answer.get_or_insert_with(|| sample.stdout.clone());
                ensure!(
                    sample.stdout == *expected,
                    "`{command}` printed\n{}but `{}` printed\n{expected}",
                    sample.stdout,
                    commands[0]
                );
                samples.push(sample);
            }
        }
        Ok(samples.into_iter().map(median).collect())
    }
}

fn median(mut samples: Vec<Sample>) -> Sample {
    let mut by = |cost: fn(&Sample) -> f64| {
        samples.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        samples[samples.len() / 2].clone()
    };
    Sample {
        wall: by(|it| it.wall).wall,
        peak_megabytes: by(|it| it.peak_megabytes).peak_megabytes,
        ..by(|it| it.cpu)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn a_race_needs_success_and_agreement() {
        let arguments = Arguments::parse_from(["bench", "--stock-limit=1"]);
        let bench = Workbench::new(Path::new("/bin/true"), &arguments).unwrap();
        let race = |commands: [&str; 2]| bench.race(&commands.map(String::from), 3);
        assert_eq!(race(["echo 1", "./rootward && echo 1"]).unwrap()[1].stdout, "1\n");
        assert!(race(["echo 1", "echo 2"]).is_err());
        assert!(race(["true", "false"]).is_err());
        assert!(race(["true", &bench.limited("sha1sum /dev/zero")]).unwrap()[1].stopped);
    }
}

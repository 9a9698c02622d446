//! Tries many generated C and C++ programs on a `rootward` command.

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{fs, thread};

use clap::Parser;
use rootward_generator::managed_c::{Configuration, Limits, Program, Trial, Verdict, construct_names};

/// Compares generated C and C++ programs, built by Rootward, with builds that never collect
#[derive(Parser)]
#[command(after_long_help = format!("Constructs: {}", construct_names().join(" ")))]
struct Arguments {
    /// The command under test
    #[arg(value_parser = |path: &str| fs::canonicalize(path))]
    rootward: PathBuf,
    /// One seed, or a range such as 0..5000
    #[arg(value_parser = parse_seeds)]
    seeds: Range<u64>,
    /// Build in every configuration, and not only in the seed's own
    #[arg(long)]
    matrix: bool,
    /// Try only `rewrite`, on every seed
    #[arg(long, conflicts_with = "matrix")]
    rewrite: bool,
    /// Write programs for Boehm's collector, and build them with --references=all
    #[arg(long, conflicts_with = "rewrite")]
    plain: bool,
    /// Use only these constructs, such as word_copy, double or word_copy.double; --help lists them
    #[arg(long, value_delimiter = ',', value_name = "NAMES", value_parser = parse_construct)]
    only: Vec<String>,
    /// Do not use these constructs
    #[arg(long, value_delimiter = ',', value_name = "NAMES", value_parser = parse_construct)]
    without: Vec<String>,
    /// How many statements a program has [default: 4 to 8]
    #[arg(long, value_name = "N")]
    statements: Option<usize>,
    /// Leave out the statements with these numbers, and change no other
    #[arg(long, value_delimiter = ',', value_name = "NUMBERS")]
    omit: Vec<usize>,
    /// Leave out every statement that a failure does not need
    #[arg(long)]
    reduce: bool,
    /// Where each failing program is kept, with its reproduce.sh
    #[arg(long, value_name = "DIR", default_value = "target/managed-c")]
    keep: PathBuf,
    /// How many programs to try at once [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
}

fn parse_seeds(text: &str) -> Result<Range<u64>, std::num::ParseIntError> {
    match text.split_once("..") {
        Some((start, end)) => Ok(start.parse()?..end.parse()?),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    }
}

fn parse_construct(word: &str) -> Result<String, &'static str> {
    let is_known =
        construct_names().iter().any(|name| name == word || name.split('.').any(|part| part == word));
    is_known.then(|| word.to_owned()).ok_or("--help lists the constructs")
}

/// Tries one seed, and reports and keeps its failure if it has one.
fn try_seed(seed: u64, arguments: &Arguments) -> Option<Verdict> {
    let mut limits = Limits {
        only: arguments.only.clone(),
        without: arguments.without.clone(),
        statements: arguments.statements,
        omit: arguments.omit.iter().copied().collect(),
        is_plain: arguments.plain,
    };
    let Some(mut program) = Program::generate(seed, &limits) else {
        println!("seed {seed}: --only and --without leave no construct");
        return Some(Verdict::Invalid);
    };
    let mut trial = Trial::for_seed(seed, &arguments.rootward);
    trial.rewrites |= arguments.matrix || arguments.rewrite;
    if arguments.matrix {
        trial.configurations = Configuration::all();
    } else if arguments.rewrite {
        trial.configurations.clear();
    }

    let mut failure = trial.run(&program).err()?;
    if arguments.reduce {
        trial.reduce(seed, &mut limits, &mut program, &mut failure);
    }
    let folder = arguments.keep.join(seed.to_string());
    let kept = match failure.keep(&program, &folder) {
        Ok(()) => format!("sh {}", folder.join("reproduce.sh").display()),
        Err(error) => format!("cannot write {}: {error}", folder.display()),
    };
    let statements: Vec<_> =
        program.statements.iter().map(|(number, name)| format!("{number}:{name}")).collect();
    println!("seed {seed}: {:?}: {}\n{failure}    {kept}", failure.verdict, statements.join(" "));
    Some(failure.verdict)
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let (seeds, verdicts) = (Mutex::new(arguments.seeds.clone()), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().unwrap().next();
    let jobs = arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, usize::from);
    thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let verdict = try_seed(seed, &arguments);
                    verdicts.lock().unwrap().push(verdict);
                }
            });
        }
    });

    let verdicts = verdicts.into_inner().unwrap();
    let [right, wrong, refused, invalid] =
        [None, Some(Verdict::Wrong), Some(Verdict::Refused), Some(Verdict::Invalid)]
            .map(|kind| verdicts.iter().filter(|&&verdict| verdict == kind).count());
    println!("{right} right, {wrong} wrong, {refused} refused, {invalid} invalid");
    if right == verdicts.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

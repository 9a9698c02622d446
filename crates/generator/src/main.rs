//! Prints the program of a seed.

use std::process::ExitCode;

use rootward_generator::{Options, Platform, generate};

fn program(arguments: &[String]) -> Option<String> {
    let (seed, words) = arguments.split_first()?;
    let seed = seed.parse().ok()?;
    let (platform, words) = match words.split_first() {
        Some((first, rest)) if first == "riscv64" => (Platform::RiscV64, rest),
        Some((first, rest)) if first == "windows" => (Platform::Windows, rest),
        Some((first, rest)) if first == "wasm32" => (Platform::Wasm32, rest),
        _ => (Platform::Linux, words),
    };
    let mut options = if words.is_empty() { Options::for_seed(seed) } else { Options::default() };
    for word in words {
        match word.as_str() {
            "core" => {}
            "values" => options.values = true,
            "memory" => options.memory = true,
            "calls" => options.calls = true,
            "exceptions" => options.exceptions = true,
            "setjmp" => options.setjmp = true,
            "statepoints" => options.statepoints = true,
            "low" => options.tags = rootward_generator::Tags::LowBits,
            "nan" => options.tags = rootward_generator::Tags::NanBoxing,
            _ => return None,
        }
    }
    Some(generate(seed, &options.on(platform)))
}

fn main() -> ExitCode {
    let Some(text) = program(&std::env::args().skip(1).collect::<Vec<_>>()) else {
        eprintln!(
            "usage: rootward-generator SEED [riscv64|windows|wasm32] [core|values|memory|calls|exceptions|setjmp|statepoints|low|nan]...\n\
             With no feature, the seed chooses them."
        );
        return ExitCode::from(2);
    };
    print!("{text}");
    ExitCode::SUCCESS
}

//! `rootward run`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rootward::internal::{self, Arguments};
use rootward::{Heap, Jit, Result};
use rootward_map::abi::symbol;

use crate::arguments::Run;
use crate::sources::FrontEnd;
use crate::{build, files, limits};

/// Ends the process as the program does, unless it cannot be started.
pub fn run(arguments: &Run) -> Result<Infallible> {
    let front_end = FrontEnd { code: &arguments.code, clang: &arguments.clang, is_pic: false };
    let mut jit = Jit::new(&arguments.reports.ask(front_end.options()?))?;
    // As in `build`, modules come before native objects, and libraries keep the order of the command line.
    let (mut inputs, mut libraries) = (Vec::new(), BTreeMap::new());
    let mut positions = arguments.positions.iter();
    for (path, position) in arguments.inputs.iter().zip(&mut positions) {
        let input = files::read(path)?;
        if internal::is_library(&input) {
            libraries.insert(position, Some(Path::new(".").join(path)));
        } else {
            inputs.push(input);
        }
    }
    inputs.sort_by_key(internal::is_machine_code);
    let named = arguments.libraries.names.iter();
    libraries
        .extend(positions.zip(named.map(|name| internal::find_library(name, &arguments.libraries.folders))));
    let objects = build::compile_all(inputs, None, |input| jit.compile(front_end.translate(input)?))?;
    arguments.reports.show(&objects)?;

    let words = arguments.arguments.iter().map(AsRef::as_ref);
    let words = Arguments::new([arguments.inputs[0].as_os_str()].into_iter().chain(words));
    internal::set_arguments(&mut jit, words);
    limits::hand_over();
    // SAFETY: running this program is what the user asked for, and the JIT is never dropped after it
    // starts, since threads and exit handlers may outlast `main`.
    unsafe {
        let (jit, start) = (Box::leak(Box::new(jit)), Instant::now());
        add_libraries(jit, libraries.into_values().flatten().collect())?;
        if arguments.code.gc == Heap::External {
            ignore_registration(jit)?;
        }
        jit.load(objects)?;
        let main = jit.lookup("main")?.addr().get();
        arguments.reports.show_time("link", start.elapsed());
        words.start(main)
    }
}

/// Adds libraries in their order. One may use the symbols of a later one without depending on it, which a
/// linker allows, so those that fail are tried again after the rest.
unsafe fn add_libraries(jit: &Jit, mut paths: Vec<PathBuf>) -> Result<()> {
    loop {
        let (count, mut first_error) = (paths.len(), None);
        paths.retain(|path| {
            // SAFETY: the caller allows their constructors to run.
            unsafe { jit.add_library(path) }.map_err(|error| _ = first_error.get_or_insert(error)).is_err()
        });
        if paths.len() == count {
            return first_error.map_or(Ok(()), Err);
        }
    }
}

/// Modules always register with the JIT's runtime. If the user's collector does not include the `roots`
/// library, those calls do nothing.
fn ignore_registration(jit: &Jit) -> Result<()> {
    extern "C" fn ignore() {}
    let missing = [symbol::REGISTER, symbol::UNREGISTER]
        .into_iter()
        .filter(|name| internal::process_symbol(name).is_none());
    missing.into_iter().try_for_each(|name| jit.define(name, ignore as *const _))
}

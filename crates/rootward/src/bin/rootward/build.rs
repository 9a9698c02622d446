//! The subcommands that make files: `build`, `compile`, `rewrite` and `runtime`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use rootward::{Diagnostic, Emit, Heap, Input, Linker, Output, Result, internal};

use crate::arguments::{Build, Compile, Rewrite, Runtime};
use crate::sources::{self, FrontEnd};
use crate::{files, limits, progress};

pub fn build(arguments: &Build) -> Result<()> {
    let front_end = FrontEnd { code: &arguments.code, clang: &arguments.clang, is_pic: arguments.shared };
    files::spare_inputs(&arguments.inputs, &arguments.output)?;
    files::spare_terminal(&arguments.output)?;
    let options = arguments.reports.ask(front_end.options()?);
    let mut options = internal::for_shared_library(options, arguments.shared);
    let (mut modules, mut native) = (Vec::new(), Vec::new());
    for path in &arguments.inputs {
        let input = files::read(path)?;
        let is_native = internal::is_machine_code(&input);
        if internal::needs_runtime_dll(input.bytes()) {
            options = options.executable_only(false);
        }
        native.push(is_native.then_some(Item::File(path)));
        modules.extend((!is_native).then_some(input));
    }
    let compile = |input| rootward::compile(front_end.translate(input)?, &options);
    let objects = compile_all(modules, arguments.jobs, compile)?;
    arguments.reports.show(&objects)?;

    let mut linker = Linker::new(&options).shared(arguments.shared).statically(arguments.is_static);
    linker = objects.into_iter().fold(linker, Linker::object);
    for item in link_line(arguments, native) {
        linker = match item {
            Item::File(path) => linker.file(path),
            Item::Argument(argument) => linker.argument(argument),
        };
    }
    linker = arguments.linker.iter().fold(linker, Linker::driver);
    let start = Instant::now();
    internal::warn(&progress::showing(|| "linking".to_owned(), || link(&linker, &arguments.output))?);
    arguments.reports.show_time("link", start.elapsed());
    Ok(())
}

enum Item<'a> {
    File(&'a Path),
    Argument(OsString),
}

/// The linker's inputs and flags that come after the modules' objects, in the order of the command line.
/// `native` has an entry for each input file, which is `None` for a module.
fn link_line<'a>(arguments: &Build, native: Vec<Option<Item<'a>>>) -> Vec<Item<'a>> {
    let flag = |flag: &str, value: &OsStr| Item::Argument(OsString::from_iter([flag.as_ref(), value]));
    let names = arguments.libraries.names.iter().map(|name| flag("-l", name));
    let others = names.chain(arguments.link_arg.iter().cloned().map(Item::Argument)).map(Some);
    let placed: BTreeMap<_, _> = arguments.positions.iter().zip(native.into_iter().chain(others)).collect();

    let mut line: Vec<_> = placed.into_values().flatten().collect();
    if arguments.inputs.iter().any(|path| sources::is_cxx(path)) {
        line.push(flag("-l", "stdc++".as_ref()));
    }
    line.extend(arguments.libraries.folders.iter().map(|folder| flag("-L", folder.as_ref())));
    line.extend(arguments.fuse_ld.iter().map(|name| flag("-fuse-ld=", name.as_ref())));
    if arguments.fuse_ld.as_deref() == Some("lld") {
        // Debian keeps the plain name of LLVM 22's lld out of the PATH.
        line.push(flag("-B", env!("LLVM_TOOLS").as_ref()));
    }
    line
}

fn link(linker: &Linker, output: &Path) -> Result<Vec<Diagnostic>> {
    if !files::is_stream(output) {
        return linker.link(output);
    }
    let folder = internal::scratch_folder()?;
    let linked = folder.path().join("a.out");
    let warnings = linker.link(&linked)?;
    files::print(files::read(&linked)?.bytes()).map(|()| warnings)
}

/// The objects in the order of the inputs, or the error of the first input that has one.
pub fn compile_all(
    inputs: Vec<Input>,
    jobs: Option<NonZeroUsize>,
    compile: impl Fn(Input) -> Result<Output> + Sync,
) -> Result<Vec<Output>> {
    let jobs = jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let jobs = jobs.min(limits::most_jobs());
    let (count, done) = (inputs.len(), AtomicUsize::new(0));
    let mut results: Vec<_> = inputs.iter().map(|_| None).collect();
    let waiting = Mutex::new(inputs.into_iter().zip(&mut results));
    let next = || waiting.lock().expect("no worker panics").next();
    let work = || {
        while let Some((input, place)) = next() {
            if place.insert(compile(input)).is_err() {
                while next().is_some() {}
            }
            done.fetch_add(1, Relaxed);
        }
    };
    progress::showing(
        || format!("compiling: {} of {count} done", done.load(Relaxed)),
        || {
            thread::scope(|scope| {
                // This thread works too, so it does not matter if the system refuses the others.
                (1..jobs.min(count)).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
                work();
            })
        },
    );
    results.into_iter().flatten().collect()
}

pub fn compile(arguments: &Compile) -> Result<()> {
    let front_end = FrontEnd::for_any_image(&arguments.code, &arguments.clang);
    let (emit, extension) = arguments.form();
    let path = arguments.output.clone().unwrap_or_else(|| match arguments.input.file_name() {
        Some(name) if name != "-" => Path::new(name).with_extension(extension),
        _ => PathBuf::from("-"),
    });
    files::spare_inputs(&[&arguments.input], &path)?;
    if matches!(emit, Emit::Object | Emit::Bitcode) {
        files::spare_terminal(&path)?;
    }
    let options = arguments.reports.ask(front_end.options()?).emit(emit);
    let input = front_end.read(&arguments.input)?;
    let outputs = compile_all(vec![input], None, |input| rootward::compile(input, &options))?;
    arguments.reports.show(&outputs)?;
    files::write(&path, &outputs[0].bytes)
}

pub fn rewrite(arguments: &Rewrite) -> Result<()> {
    if !arguments.text {
        files::spare_terminal(&arguments.output)?;
    }
    let emit = if arguments.text { Emit::Ir } else { Emit::Bitcode };
    let options = arguments.reports.ask(arguments.rules.options()).emit(emit);
    let input = files::read(&arguments.input)?;
    let output = progress::showing(|| "rewriting".to_owned(), || rootward::rewrite(input, &options))?;
    arguments.reports.show(std::slice::from_ref(&output))?;
    files::write(&arguments.output, output.bytes)
}

pub fn runtime(Runtime { prefix, target }: &Runtime) -> Result<()> {
    let triple = target.as_deref().unwrap_or_default();
    let has_maps = !internal::target(triple)?.is_portable();
    for heap in internal::HEAPS.into_iter().filter(|&heap| has_maps || heap != Heap::External) {
        let archive = internal::runtime(heap, triple)?;
        let name = if heap == Heap::External { "roots" } else { heap.name() };
        internal::write_in(&prefix.join("lib"), &format!("librootward_{name}.a"), archive)?;
    }
    let include = prefix.join("include");
    rootward_archives::HEADERS.iter().try_for_each(|(name, text)| internal::write_in(&include, name, text))
}

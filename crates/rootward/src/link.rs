//! Joins objects with the embedded runtime, through the system's C compiler.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use object::{Object, ObjectComdat, ObjectSection};
use rootward_archives::Library;
use rootward_compiler::Target;
use rootward_map::abi::symbol;

use crate::{Diagnostic, Error, Heap, Options, Output, Result, Severity};

/// A linker's message is cut off after so many lines.
const MAX_LINES: usize = 20;

/// Links an executable or a shared library. Inputs reach the linker in the order of the calls.
#[derive(Clone, Debug)]
#[must_use]
pub struct Linker {
    heap: Heap,
    target: Option<String>,
    driver: Option<OsString>,
    shared: bool,
    is_static: bool,
    items: Vec<Item>,
}

#[derive(Clone, Debug)]
enum Item {
    Object { name: String, bytes: Vec<u8> },
    File(PathBuf),
    Argument(OsString),
}

impl Linker {
    /// Makes a position-independent executable, with the runtime of these options' heap and target.
    pub fn new(options: &Options) -> Self {
        let (heap, target) = (options.0.heap, options.0.target.clone());
        Self { heap, target, driver: None, shared: false, is_static: false, items: Vec::new() }
    }

    /// Adds what [`crate::compile`] made.
    pub fn object(mut self, object: Output) -> Self {
        self.items.push(Item::Object { name: object.name, bytes: object.bytes });
        self
    }

    /// Adds an object file, a static library or a shared library.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.items.push(Item::File(path.into()));
        self
    }

    /// Passes an argument to the C compiler as it is, such as `-lz`, `-L/opt/lib` or `-fuse-ld=lld`.
    pub fn argument(mut self, argument: impl Into<OsString>) -> Self {
        self.items.push(Item::Argument(argument.into()));
        self
    }

    /// Whether to make a shared library. It has a runtime of its own, and uses the program's instead
    /// if there is one.
    pub fn shared(mut self, shared: bool) -> Self {
        self.shared = shared;
        self
    }

    /// Whether to make an executable that needs no shared library.
    pub fn statically(mut self, statically: bool) -> Self {
        self.is_static = statically;
        self
    }

    /// The C compiler that runs the linker, instead of `cc` or the target's cross `gcc`.
    pub fn driver(mut self, program: impl Into<OsString>) -> Self {
        self.driver = Some(program.into());
        self
    }

    /// Writes the file, and gives what the linker warned of.
    pub fn link(&self, output: impl AsRef<Path>) -> Result<Vec<Diagnostic>> {
        let (output, target) = (output.as_ref(), self.examine()?);
        let folder =
            tempfile::tempdir().map_err(|cause| Error::cannot_write(&std::env::temp_dir(), cause))?;
        let mut names = Vec::new();
        let mut save = |name: &str, extension: &str, bytes: &[u8]| {
            let path = folder.path().join(format!("{}.{extension}", names.len()));
            names.push((path.to_string_lossy().into_owned(), name.to_owned()));
            fs::write(&path, bytes).map_err(|cause| Error::cannot_write(&path, cause)).map(|()| path)
        };

        let mut command = Command::new(self.driver.clone().unwrap_or_else(|| target.linker().into()));
        command.args(self.flags()).arg("-o").arg(not_an_option(output));
        // First, so that the copy in a shared library does not stand in for it.
        command.args(["-u", symbol::REGISTER]).arg(save("the runtime", "a", runtime(self.heap, target)?)?);
        for item in &self.items {
            match item {
                Item::Object { name, bytes } => command.arg(save(name, "o", bytes)?),
                Item::File(path) => command.arg(not_an_option(path)),
                Item::Argument(argument) => command.arg(argument),
            };
        }
        command.args(["-lm", "-lpthread", "-ldl"]).env("LC_ALL", "C").stdin(Stdio::null());

        let ended = command.output().map_err(|cause| missing_driver(&command, target, &cause))?;
        let said = String::from_utf8_lossy(&ended.stderr).into_owned();
        let said = names.iter().fold(said, |said, (path, name)| said.replace(path, name));
        if !ended.status.success() {
            return Err(failure(&said).in_file(&output.to_string_lossy()).into());
        }
        let mut warning = Diagnostic::new("link", said.trim_end(), "see the linker's manual");
        warning.severity = Severity::Warning;
        Ok(Vec::from_iter((!said.is_empty()).then(|| warning.in_file(&output.to_string_lossy()))))
    }

    fn flags(&self) -> impl Iterator<Item = &'static str> {
        let kind: &[_] = match (self.shared, self.is_static) {
            (true, _) => &["-shared"],
            (false, true) => &["-static"],
            // Libraries that are loaded later share the program's runtime.
            (false, false) => &["-pie", "-Wl,--export-dynamic-symbol=rootward_*"],
        };
        kind.iter().copied().chain(["-Wl,--eh-frame-hdr", "-Wl,--gc-sections"])
    }

    /// Checks the objects against the heap, and gives the target that was asked for or else theirs.
    fn examine(&self) -> Result<Target> {
        let mut found = None;
        for item in &self.items {
            let (name, bytes) = match item {
                Item::Object { name, bytes } => (Cow::from(name), Cow::from(bytes)),
                Item::File(path) => {
                    let bytes = fs::read(path).map_err(|cause| Error::cannot_read(path, cause))?;
                    (path.to_string_lossy(), Cow::from(bytes))
                }
                Item::Argument(_) => continue,
            };
            let Ok(object) = object::File::parse(&*bytes) else { continue };
            found = found.or(Target::of_architecture(object.architecture()));
            if let Some(triple) = object.section_by_name(Target::OTHER_LIBRARY_SECTION)
                && self.target.is_none()
            {
                let triple = String::from_utf8_lossy(triple.data().unwrap_or_default());
                Target::parse(&triple).map_err(|refusal| refusal.in_file(&name))?;
            }
            if let Some(theirs) = heap_of(&object).filter(|&heap| heap != self.heap) {
                let (theirs, ours) = (theirs.name(), self.heap.name());
                let cause =
                    format!("the object was compiled with --gc={theirs}, and is linked with --gc={ours}");
                return Err(Diagnostic::new("mismatch", cause, "compile and link alike")
                    .in_file(&name)
                    .into());
            }
        }
        match &self.target {
            Some(triple) => Target::parse(triple).map_err(|refusal| Error::from(*refusal)),
            None => Ok(found.unwrap_or(Target::HOST)),
        }
    }
}

/// The static library that objects of a heap link with.
pub(crate) fn runtime(heap: Heap, target: Target) -> Result<&'static [u8]> {
    let library = match heap {
        Heap::Tracing => Library::Tracing,
        Heap::Counted => Library::Counted,
        _ => Library::Roots,
    };
    let triple = target.triple();
    rootward_archives::archive(library, &triple).ok_or_else(|| {
        let remedy = format!("run `rustup target add {triple}`, then build Rootward afresh");
        Diagnostic::new("target", format!("this Rootward was built without a runtime for {triple}"), remedy)
            .into()
    })
}

/// The guard's group is named for the object's configuration, starting with its heap.
fn heap_of(object: &object::File) -> Option<Heap> {
    let has_group = |prefix: String| {
        object.comdats().any(|group| group.name().is_ok_and(|name| name.starts_with(&prefix)))
    };
    [Heap::Tracing, Heap::Counted].into_iter().find(|heap| has_group(format!("rootward.{}.", heap.name())))
}

/// A C compiler takes `-x` for an option and `@x` for a file of options.
fn not_an_option(path: &Path) -> PathBuf {
    Path::new(".").join(path)
}

fn missing_driver(command: &Command, target: Target, cause: &io::Error) -> Diagnostic {
    let package = target.linker_package();
    Diagnostic::new(
        "linker",
        format!("cannot run the linker `{}`: {cause}", command.get_program().display()),
        format!("install a C compiler (on Debian: apt install {package}), or name one with --linker"),
    )
}

fn failure(said: &str) -> Diagnostic {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    if says(&[symbol::GUARD]) {
        let cause = "the objects were compiled with different --gc, --threads or --tags";
        return Diagnostic::new("mismatch", cause, "compile all of them alike");
    }
    let remedy = if says(&["reference to `main'", "undefined symbol: main\n"]) {
        "define `i32 @main()` in one input, or make a library with --shared"
    } else if says(&["reference to `rootward_", "undefined symbol: rootward_"]) {
        "see rootward.h for the runtime's calls; with --gc=external, add the collector that defines them"
    } else if says(&["__safestack_"]) {
        "add SafeStack's own runtime, with --linker clang --link-arg=-fsanitize=safe-stack"
    } else if says(&["undefined reference", "undefined symbol"]) {
        "add the input or the library (-l) that defines the symbol"
    } else if says(&["multiple definition", "duplicate symbol"]) {
        "define the symbol in one input only, or give it internal linkage"
    } else if says(&["cannot find -l", "unable to find library"]) {
        "install the library, or name its folder with -L"
    } else if says(&["cannot open output file"]) {
        "see that its folder exists, and that you may write there"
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

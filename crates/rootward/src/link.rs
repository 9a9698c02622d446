//! Joins objects with the embedded runtime, through the system's C compiler.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use rootward_archives::Library;
use rootward_compiler::Target;

use crate::system::dll;
use crate::system::driver::{self, Image};
use crate::system::files::{self, Staged};
use crate::system::object::{self, Configuration};
use crate::system::runtime::{self, Extra};
use crate::system::toolchain::Toolchain;
use crate::{Diagnostic, Error, Heap, Options, Output, Result, Severity};

/// Links an executable or a shared library. Inputs reach the linker in the order of the calls.
#[derive(Clone, Debug)]
#[must_use]
pub struct Linker {
    heap: Heap,
    is_plain: bool,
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

/// What the inputs call for.
struct Examined {
    /// The target that was asked for, or else theirs.
    target: Target,
    /// Whether any needs the runtime's DLL.
    imports_runtime: bool,
    has_debug_info: bool,
    /// Whether the program may come to have a module with `--references=all`.
    may_be_plain: bool,
}

/// What the linker has written, and what it printed.
struct Linked {
    file: Staged,
    said: String,
}

impl Linker {
    /// Makes a position-independent executable, with the runtime of these options' heap and target.
    pub fn new(options: &Options) -> Self {
        let (heap, target) = (options.0.heap, options.0.target.clone());
        Self {
            heap,
            is_plain: options.0.is_plain(),
            target,
            driver: None,
            shared: false,
            is_static: false,
            items: Vec::new(),
        }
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

    /// Whether to make a shared library. It has a copy of the runtime, but uses the program's heap if
    /// there is one. On Windows it imports the runtime from a DLL, which is written beside it.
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

    /// Writes the file, and gives what the linker warned of. After an error, an old file is as it was.
    pub fn link(&self, output: impl AsRef<Path>) -> Result<Vec<Diagnostic>> {
        let (output, Examined { target, imports_runtime, has_debug_info, may_be_plain }) =
            (output.as_ref(), self.examine()?);
        if self.shared && target.is_portable() && target != Target::Windows {
            let cause = format!("on {}, libraries cannot share a heap", target.name());
            return Err(Diagnostic::new("target", cause, "link all the modules into the executable").into());
        }
        if self.driver.is_none() {
            Toolchain::of(target).require_library(target).map_err(|refusal| *refusal)?;
        }
        let typed = rootward_archives::archive(Library::Typed, Toolchain::of(target).rust);
        let typed = typed.filter(|_| self.heap == Heap::Tracing && !may_be_plain);
        let archive = &*typed.map_or_else(|| runtime(self.heap, target), |archive| Ok(archive.into()))?;
        let linked = match (self.shared, self.heap) {
            _ if target == Target::Windows && (self.shared || imports_runtime) => {
                self.run_with_dll(archive, output)?
            }
            _ if target == Target::Wasm32 && !has_debug_info => {
                self.clone().argument(driver::WASI_WITHOUT_DEBUG_INFO).run(target, archive, &[], output)?
            }
            _ if target.is_portable() => self.run(target, archive, &[], output)?,
            (true, Heap::Tracing) => self.run_sharing_thread_state(target, archive, output)?,
            (true, _) => self.run(target, archive, &[], output)?,
            (false, _) => self.run(target, &runtime::for_executable(archive), &[], output)?,
        };
        linked.file.commit()?;
        let said = Some(linked.said.trim_end()).filter(|said| !said.is_empty());
        let said = said.map(|said| Diagnostic::new("link", said, "see the linker's manual"));
        let untried = (target == Target::MacOs).then(|| {
            let cause = "Rootward's programs for macOS have never been run";
            Diagnostic::new("target", cause, "test them on your Mac as docs/targets.md says")
        });
        let warn = |mut warning: Diagnostic| {
            warning.severity = Severity::Warning;
            warning.in_file(&output.to_string_lossy())
        };
        Ok(said.into_iter().chain(untried).map(warn).collect())
    }

    /// Links against the runtime's DLL, and writes that beside the output.
    fn run_with_dll(&self, archive: &[u8], output: &Path) -> Result<Linked> {
        let (target, path) = (Target::Windows, output.with_file_name(dll::name(self.heap)));
        let items = vec![Item::Argument("-Wl,--export-all-symbols,-u,rootward_abi_thread_state".into())];
        let exports = Extra { flag: "-Wl,--version-script=", extension: "map", text: dll::EXPORTS.into() };
        let runtime =
            Self { shared: true, items, ..self.clone() }.run(target, archive, &[exports], &path)?.file;
        let bytes = fs::read(&runtime.path).map_err(|cause| Error::cannot_read(&path, cause))?;
        let linked = self.run(target, &bytes, &[], output)?;
        runtime.commit().map(|()| linked)
    }

    /// Which linker the driver runs is not known, so each way is tried. If none works, the library is still
    /// correct, though a process can load only a few like it.
    fn run_sharing_thread_state(&self, target: Target, archive: &[u8], output: &Path) -> Result<Linked> {
        let (changed, ways) = runtime::sharing_thread_state(archive);
        let mut attempts = ways.iter().filter_map(|extras| self.run(target, &changed, extras, output).ok());
        let found = attempts.find(|linked| !runtime::hides_thread_state(&linked.file.path));
        found.map_or_else(|| self.run(target, archive, &[], output), Ok)
    }

    /// Runs the linker once, with this archive of the runtime.
    fn run(&self, target: Target, archive: &[u8], extras: &[Extra], output: &Path) -> Result<Linked> {
        let (file, folder) = (Staged::new(output)?, files::scratch_folder()?);
        // The linker's messages name temporary files, which mean nothing to the user.
        let mut names = vec![(file.path.clone(), output.to_string_lossy().into_owned())];
        let mut save = |name: &str, extension: &str, bytes: &[u8]| {
            let path = folder.path().join(format!("{}.{extension}", names.len() - 1));
            names.push((path.clone(), name.to_owned()));
            files::write(&path, bytes).map(|()| path)
        };
        let (archive, mut inputs) =
            (save("the runtime", if dll::is_needed_by(archive) { "dll" } else { "a" }, archive)?, Vec::new());
        for item in &self.items {
            inputs.push(match item {
                Item::Object { name, bytes } => save(name, "o", bytes)?.into(),
                Item::File(path) => driver::not_an_option(path).into(),
                Item::Argument(argument) => argument.clone(),
            });
        }
        for Extra { flag, extension, text } in extras {
            inputs.push(OsString::from_iter([
                flag.as_ref(),
                save("the runtime", extension, text.as_bytes())?.as_os_str(),
            ]));
        }

        let image = match (self.shared, self.is_static) {
            (true, _) => Image::SharedLibrary,
            (false, true) => Image::StaticExecutable,
            (false, false) => Image::Executable,
        };
        let program = self.driver.clone().unwrap_or_else(|| Toolchain::of(target).driver());
        let mut command = driver::link(&program, (target, image), &archive, &inputs, &file.path);
        let ended = command.output().map_err(|cause| driver::missing(&command, target, &cause))?;
        let said = String::from_utf8_lossy(&ended.stderr).into_owned();
        let said = names.iter().fold(said, |said, (path, name)| said.replace(&*path.to_string_lossy(), name));
        if !ended.status.success() {
            return Err(driver::failure(&said).in_file(&output.to_string_lossy()).into());
        }
        // MinGW adds an extension to a name that has none.
        _ = fs::rename(file.path.with_added_extension("exe"), &file.path);
        Ok(Linked { file, said })
    }

    /// Also checks the objects against the heap.
    fn examine(&self) -> Result<Examined> {
        let (mut found, mut imports_runtime, mut has_debug_info) = (None, false, false);
        let mut may_be_plain = self.is_plain || self.shared;
        for item in &self.items {
            let (name, bytes) = match item {
                Item::Object { name, bytes } => (Cow::from(name), Cow::from(bytes)),
                Item::File(path) => {
                    let bytes = fs::read(path).map_err(|cause| Error::cannot_read(path, cause))?;
                    (path.to_string_lossy(), Cow::from(bytes))
                }
                Item::Argument(argument) => {
                    may_be_plain |= driver::may_add_code(argument);
                    continue;
                }
            };
            may_be_plain |= !object::brings_no_plain_code(&bytes);
            let object = Configuration::of(&bytes);
            found = found.or(object.target);
            imports_runtime |= dll::is_needed_by(&bytes);
            has_debug_info |= object::has_webassembly_debug_info(&bytes);
            if let Some(triple) = object.other_triple.filter(|_| self.target.is_none()) {
                found = Some(Target::parse(&triple).map_err(|refusal| refusal.in_file(&name))?);
            }
            if let Some(theirs) = object.heap.filter(|&heap| heap != self.heap) {
                let (theirs, ours) = (theirs.name(), self.heap.name());
                let cause =
                    format!("the object was compiled with --gc={theirs}, and is linked with --gc={ours}");
                return Err(Diagnostic::new("mismatch", cause, "compile and link alike")
                    .in_file(&name)
                    .into());
            }
        }
        let named = self.target.as_deref().map(Target::parse).transpose().map_err(|refusal| *refusal)?;
        Ok(Examined {
            target: named.or(found).unwrap_or(Target::HOST),
            imports_runtime,
            has_debug_info,
            may_be_plain,
        })
    }
}

/// The static library that objects of a heap link with.
pub(crate) fn runtime(heap: Heap, target: Target) -> Result<Cow<'static, [u8]>> {
    let library = match heap {
        Heap::Tracing => Library::Tracing,
        Heap::Counted => Library::Counted,
        _ => Library::Roots,
    };
    let (triple, name) = (Toolchain::of(target).rust, target.name());
    let found = match target.is_portable() {
        true => rootward_archives::added::archive(library, triple).map(Cow::from),
        false => rootward_archives::archive(library, triple).map(Cow::from),
    };
    found.ok_or_else(|| {
        let (cause, remedy) = match (target.is_portable(), library) {
            (true, Library::Roots) => (
                format!("--gc=external needs GC maps, which {name} lacks"),
                "use one of Rootward's heaps".to_owned(),
            ),
            (true, _) => (
                format!("the runtime for {name} has not been built"),
                format!("run `rootward add-target {name}`"),
            ),
            (false, _) => (
                format!("this Rootward was built without a runtime for {triple}"),
                format!("run `rustup target add {triple}`, then build Rootward afresh"),
            ),
        };
        Diagnostic::new("target", cause, remedy).into()
    })
}

/// Builds the runtime of a target that is not embedded.
pub(crate) fn add_target(target: Target) -> Result<()> {
    if !target.is_portable() {
        return runtime(Heap::Tracing, target).map(drop);
    }
    let built = rootward_archives::added::build(Toolchain::of(target).rust);
    built.map_err(|(cause, remedy)| Diagnostic::new("target", cause, remedy).into())
}

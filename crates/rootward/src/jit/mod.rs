//! Runs modules in this process, with the same lowering, maps and runtime as an executable has.

mod libraries;
mod lifetime;
mod linker;
mod names;
mod thread_locals;

use std::ffi::c_void;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rootward_compiler::Destination;
use rootward_runtime::hosted;

use crate::system::object;
use crate::system::process::{self, Arguments};
use crate::{Diagnostic, Emit, Heap, Input, Options, Output, Result};
use libraries::{Library, Source};
use linker::Linker;

/// Loads, runs and unloads modules. They see each other's symbols and those given to
/// [`Self::define`], then those of [`Self::add_library`], then those that the process exports.
///
/// Any method may be called from any thread, and from code that the JIT is running. All JITs of a
/// process share its one tracing heap and its one counted heap. Dropping a JIT unloads its modules.
///
/// ```
/// use rootward::{Input, Jit, Options};
///
/// let jit = Jit::new(&Options::new())?;
/// let object = jit.compile(Input::new("answer", "define i64 @answer() { ret i64 42 }"))?;
/// // SAFETY: the module has no constructor, and has ended before it is unloaded.
/// unsafe {
///     let loaded = jit.load([object])?;
///     let answer: extern "C" fn() -> i64 = std::mem::transmute(jit.lookup("answer")?);
///     assert_eq!(answer(), 42);
///     jit.unload(loaded)?;
/// }
/// # Ok::<(), rootward::Error>(())
/// ```
#[derive(Debug)]
pub struct Jit {
    options: Options,
    /// What constructors are called with.
    pub(crate) arguments: Arguments,
    linker: Mutex<Linker>,
}

/// Names the objects of one [`Jit::load`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loaded(#[doc(hidden)] pub u64);

impl Jit {
    /// A JIT that knows the runtime of these options' heap. For [`Heap::External`] the host supplies
    /// the collector, and the `rootward_abi_*` functions of the `roots` library.
    pub fn new(options: &Options) -> Result<Self> {
        let mut linker = Linker::new(options.0.heap)?;
        let runtime = match options.0.heap {
            Heap::Tracing => hosted::tracing_symbols(),
            Heap::Counted => hosted::counted_symbols(),
            _ => Vec::new(),
        };
        for (name, address) in
            runtime.into_iter().chain(process::static_functions()).chain([thread_locals::symbol()])
        {
            linker.define(name, address)?;
        }
        let (options, arguments) = (options.clone().emit(Emit::Object), Arguments::of_this_process());
        Ok(Self { options, arguments, linker: Mutex::new(linker) })
    }

    /// Lets modules use a function or variable of the host by this name.
    pub fn define(&self, name: &str, address: *const c_void) -> Result<()> {
        self.linker().define(name, address as usize)
    }

    /// Lets modules use a native library, static or shared. A shared one may be given by its bare
    /// name, such as `libz.so.1`, and stays loaded for good. Of several that define a symbol, the
    /// first to be added supplies it.
    ///
    /// # Safety
    /// The library's constructors run: now if it is shared, and otherwise as its members are needed.
    pub unsafe fn add_library(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        // SAFETY: the caller's obligation. The lock is free, as constructors may call the JIT.
        let opened =
            unsafe { Library::open(path) }.map_err(|error| error.in_file(&path.to_string_lossy()))?;
        if self.options.0.heap != Heap::External
            && opened.iter().any(|it| matches!(it, Library::Shared(it) if it.symbol(rootward_map::abi::symbol::REGISTER).is_some()))
        {
            let cause = "the library has a heap of its own, which would not see the JIT's roots";
            let remedy = "give the JIT the modules that it was made from, or link the program with `build`";
            return Err(Diagnostic::new("jit", cause, remedy).in_file(&path.to_string_lossy()).into());
        }
        self.linker().libraries.add(opened);
        Ok(())
    }

    /// Compiles a module for [`Self::load`]. A native object file passes through as it is.
    pub fn compile(&self, input: Input) -> Result<Output> {
        if object::is_binary(input.bytes()) {
            object::check_for_jit(input.bytes()).map_err(|error| error.in_file(input.name()))?;
            return Ok(Output::native(input));
        }
        let mut options = self.options.clone();
        options.0.destination = Destination::Jit { thread_offset: hosted::thread_offset() };
        crate::compile(input, &options)
    }

    /// Links objects that [`Self::compile`] made, registers their global roots and runs their
    /// constructors. Those of one call may use each other's symbols. After an error none is loaded.
    ///
    /// # Safety
    /// Their constructors and destructors run. None of their code is running, or runs later, once the
    /// JIT is dropped.
    pub unsafe fn load(&self, objects: impl IntoIterator<Item = Output>) -> Result<Loaded> {
        let objects = Vec::from_iter(objects.into_iter().map(|object| Input::new(object.name, object.bytes)));
        let (loaded, lifetime) = self.linker().link(&objects)?;
        // SAFETY: the caller's obligation. The lock is free, as constructors may call the JIT.
        unsafe { lifetime.begin(self.arguments) };
        Ok(loaded)
    }

    /// The address of a symbol of a loaded module or an added library, or of a function of the runtime.
    pub fn lookup(&self, name: &str) -> Result<NonNull<c_void>> {
        let mut linker = self.linker();
        let source =
            if linker.is_defined(name) { Source::Process } else { linker.libraries.source(name, false)? };
        let address = match source {
            Source::Address(address) => Some(address),
            Source::Process => linker.lookup(name),
            Source::Member(member) => {
                let (_, lifetime) = linker.link(&[member])?;
                let address = linker.lookup(name);
                drop(linker);
                // SAFETY: `add_library` has this obligation.
                unsafe { lifetime.begin(self.arguments) };
                address
            }
        };
        let address = address.and_then(|at| NonNull::new(at as *mut c_void));
        address.ok_or_else(|| {
            let remedy = "define it with external linkage in one of the modules";
            Diagnostic::new("jit", format!("no loaded module defines @{name}"), remedy).into()
        })
    }

    /// Runs the objects' exit handlers and destructors, then forgets their code, maps and global roots.
    /// It is refused while objects that were loaded later use their symbols.
    ///
    /// # Safety
    /// None of their code is on any stack, and no address of theirs is used again: not by the host, by
    /// a closure in the heap, or as a finalizer.
    pub unsafe fn unload(&self, loaded: Loaded) -> Result<()> {
        let (group, lifetime) = self.linker().remove(loaded)?;
        // SAFETY: the caller's obligation. The lock is free, as destructors may call the JIT.
        unsafe { lifetime.end() };
        self.linker().free(group)
    }

    fn linker(&self) -> MutexGuard<'_, Linker> {
        self.linker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        let newest = || self.linker().newest();
        // SAFETY: `load` has this obligation.
        while newest().is_some_and(|loaded| unsafe { self.unload(loaded) }.is_ok()) {}
    }
}

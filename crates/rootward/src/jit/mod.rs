//! Runs modules in this process, with the same lowering, maps and runtime as an executable has.

mod lifetime;
mod names;
mod native;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rootward_compiler::Destination;
use rootward_compiler::jit::{Group, Loader, Table};
use rootward_runtime::{counted, tracing};

use crate::{Diagnostic, Emit, Error, Heap, Input, Options, Output, Result};
use lifetime::Lifetime;
use names::{Names, Symbols};

/// Loads, runs and unloads modules. They see each other's symbols, then those given to
/// [`Self::define`], then those that the process exports.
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
    state: Mutex<State>,
}

/// Names the objects of one [`Jit::load`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loaded(#[doc(hidden)] pub u64);

#[derive(Debug)]
struct State {
    loader: Loader,
    names: Names,
    loads: BTreeMap<Loaded, Load>,
}

#[derive(Debug)]
struct Load {
    group: Group,
    lifetime: Lifetime,
}

/// Unique in the process, so that nothing of one JIT is mistaken for another's.
fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Jit {
    /// A JIT that knows the runtime of these options' heap. For [`Heap::External`] the host supplies
    /// the collector, and the `rootward_abi_*` functions of the `roots` library.
    pub fn new(options: &Options) -> Result<Self> {
        let mut loader = Loader::new().map_err(failure)?;
        let runtime = match options.0.heap {
            Heap::Tracing => tracing::symbols(),
            Heap::Counted => counted::symbols(),
            _ => Vec::new(),
        };
        for (name, address) in runtime.into_iter().chain(lifetime::symbols()) {
            loader.define(name, address).map_err(failure)?;
        }
        let state = State { loader, names: Names::default(), loads: BTreeMap::new() };
        Ok(Self { options: options.clone().emit(Emit::Object), state: Mutex::new(state) })
    }

    /// Lets modules use a function or variable of the host by this name.
    pub fn define(&self, name: &str, address: *const c_void) -> Result<()> {
        self.state().loader.define(name, address as usize).map_err(failure)
    }

    /// Lets modules use a native library, static or shared. A shared one may be given by its bare
    /// name, such as `libz.so.1`, and stays loaded for good.
    ///
    /// # Safety
    /// The library's constructors run.
    pub unsafe fn add_library(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).unwrap_or_default();
        let added = if bytes.starts_with(b"!<") {
            native::check_object(&bytes)
                .and_then(|()| self.state().loader.search_archive(path).map_err(failure))
        } else {
            // SAFETY: the caller's obligation.
            unsafe { native::open_library(path, self.options.0.heap) }
        };
        added.map_err(|error| error.in_file(&path.to_string_lossy()))
    }

    /// Compiles a module for [`Self::load`]. A native object file passes through as it is.
    pub fn compile(&self, input: Input) -> Result<Output> {
        if input.bytes().starts_with(b"\x7fELF") {
            native::check_object(input.bytes()).map_err(|error| error.in_file(input.name()))?;
            return Ok(Output::native(input));
        }
        let mut options = self.options.clone();
        options.0.destination =
            Destination::Jit { thread_offset: tracing::thread_offset(), serial: serial() };
        crate::compile(input, &options)
    }

    /// Links objects that [`Self::compile`] made, registers their global roots and runs their
    /// constructors. Those of one call may use each other's symbols. After an error none is loaded.
    ///
    /// # Safety
    /// Their constructors and destructors run. None of their code is running, or runs later, once the
    /// JIT is dropped.
    pub unsafe fn load(&self, objects: impl IntoIterator<Item = Output>) -> Result<Loaded> {
        let (loaded, objects) = (Loaded(serial()), Vec::from_iter(objects));
        let lifetime = self.state().link(loaded, objects, self.options.0.heap)?;
        // SAFETY: the caller's obligation. The lock is free, as constructors may call the JIT.
        unsafe { lifetime.begin() };
        Ok(loaded)
    }

    /// The address of a symbol of a loaded module, or of a function of the runtime.
    pub fn lookup(&self, name: &str) -> Result<NonNull<c_void>> {
        let address = self.state().loader.lookup(name).ok().and_then(|at| NonNull::new(at as *mut c_void));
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
        let Load { group, lifetime } = {
            let mut state = self.state();
            state.names.remove(loaded)?;
            state.loads.remove(&loaded).expect("it had names")
        };
        // SAFETY: the caller's obligation. The lock is free, as destructors may call the JIT.
        unsafe { lifetime.end() };
        self.state().loader.unload(group).map_err(failure)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        let newest = || self.state().loads.keys().next_back().copied();
        // SAFETY: `load` has this obligation.
        while newest().is_some_and(|loaded| unsafe { self.unload(loaded) }.is_ok()) {}
    }
}

impl State {
    fn link(&mut self, loaded: Loaded, objects: Vec<Output>, heap: Heap) -> Result<Lifetime> {
        let group = self.loader.group();
        match self.link_in(&group, objects, heap) {
            Ok((symbols, lifetime)) => {
                self.names.add(loaded, symbols);
                self.loads.insert(loaded, Load { group, lifetime: lifetime.clone() });
                Ok(lifetime)
            }
            Err(error) => self.loader.unload(group).map_err(failure).and(Err(error)),
        }
    }

    fn link_in(
        &mut self,
        group: &Group,
        objects: Vec<Output>,
        heap: Heap,
    ) -> Result<(Vec<Symbols>, Lifetime)> {
        let mut all = Vec::new();
        for Output { name, mut bytes, .. } in objects {
            let symbols = Symbols::read(&name, &mut bytes)?;
            self.loader.add(group, &name, &bytes).map_err(|message| failure(message).in_file(&name))?;
            all.push(symbols);
        }
        let mut tables = Vec::new();
        for symbols in &all {
            let Some(name) = symbols.table().or(symbols.any()) else { continue };
            let address = self.loader.lookup(name).map_err(|message| names::blame(&all, symbols, message))?;
            // SAFETY: the compiler gives such names to tables alone, and the group is loaded.
            tables.extend(symbols.table().map(|_| (symbols.file(), unsafe { &*(address as *const Table) })));
        }
        // SAFETY: the group stays loaded until the lifetime has ended.
        let lifetime = unsafe { Lifetime::admit(heap, &tables) }?;
        Ok((all, lifetime))
    }
}

/// For a message of ORC's.
fn failure(message: String) -> Error {
    let remedy = if message.contains("uplicate definition") {
        "define the symbol once, give it internal linkage, or first unload the module that has it"
    } else {
        "see whether `rootward build` takes the same inputs, and use that if it does"
    };
    Diagnostic::new("jit", format!("the JIT cannot link: {message}"), remedy).into()
}

//! Starts and ends linked objects as the system does an executable. The C library keeps their
//! destructors, so that those also run if the program calls `exit`.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rootward_roots::Registry;
use rootward_runtime::hosted;

use crate::system::object::{Phase, Table};
use crate::system::process::{self, Arguments};
use crate::{Diagnostic, Heap, Result};

/// A copy of a heap's own registry. Modules are tried on it first, because the heap would end the
/// process over one that does not fit.
fn admitted(heap: Heap) -> MutexGuard<'static, Registry> {
    use rootward_roots::Heap::{Counted, External, Tracing};
    static ALL: LazyLock<[Mutex<Registry>; 3]> =
        LazyLock::new(|| [Tracing, Counted, External].map(|heap| Mutex::new(Registry::new(heap))));
    ALL[heap as usize].lock().unwrap_or_else(PoisonError::into_inner)
}

/// Objects that begin and end together.
#[derive(Clone, Debug)]
pub struct Lifetime {
    heap: Heap,
    tables: Vec<Table>,
}

impl Lifetime {
    /// Takes each object's file name and table, unless a module does not fit those that are loaded.
    pub fn admit(heap: Heap, objects: Vec<(&str, Table)>) -> Result<Self> {
        let mut registry = admitted(heap);
        let modules =
            Vec::from_iter(objects.iter().filter_map(|(file, table)| Some((file, table.module()?))));
        for (index, &(file, module)) in modules.iter().enumerate() {
            // SAFETY: the module stays loaded as long as its table, and `end` unregisters it.
            if let Err(mismatch) = unsafe { registry.register(module) } {
                modules[..index].iter().for_each(|&(_, module)| registry.unregister(module));
                let message = mismatch.to_string();
                let (cause, remedy) = message.split_once("; ").unwrap_or((&message, ""));
                return Err(Diagnostic::new("mismatch", cause, remedy).in_file(file).into());
            }
        }
        Ok(Self { heap, tables: objects.into_iter().map(|(_, table)| table).collect() })
    }

    /// The functions and variables of all objects, unless the collector is the user's.
    fn names(&self) -> impl Iterator<Item = (Range<usize>, &str)> {
        self.tables.iter().filter(|_| self.heap != Heap::External).flat_map(Table::names)
    }

    /// The constructors and destructors of all objects, in the order in which the linker lays them out.
    fn functions(&self) -> Vec<(Phase, usize)> {
        let (mut arrays, mut comdats) = (Vec::new(), HashMap::new());
        for (object, table) in self.tables.iter().enumerate() {
            arrays.extend(table.arrays().filter(|(array, _)| {
                array.comdat.as_ref().is_none_or(|comdat| *comdats.entry(comdat).or_insert(object) == object)
            }));
        }
        arrays.sort_by_key(|&(array, _)| (array.phase, &array.rank));
        let functions = arrays
            .into_iter()
            .flat_map(|(array, functions)| functions.into_iter().map(|it| (array.phase, it)));
        functions.collect()
    }

    /// # Safety
    /// The objects' ifunc resolvers and constructors may run now, and their destructors at
    /// [`Self::end`] or at exit.
    pub unsafe fn begin(&self, arguments: Arguments) {
        let Some(first) = self.tables.first() else { return };
        self.names().for_each(|(range, name)| hosted::add_name(range, name));
        let (destructors, constructors): (Vec<_>, Vec<_>) =
            self.functions().into_iter().partition(|&(phase, _)| phase == Phase::Destructors);
        // SAFETY: the caller's obligation.
        unsafe {
            self.tables.iter().for_each(|table| table.resolve_ifuncs());
            // Exit handlers run last to first, so these run after all that the program adds.
            destructors.iter().for_each(|&(_, function)| process::add_exit_handler(function, first.handle()));
            constructors.iter().for_each(|&(_, function)| arguments.pass_to(function));
        }
    }

    /// # Safety
    /// The objects' code is no longer in use.
    pub unsafe fn end(self) {
        // SAFETY: the caller's obligation.
        self.tables.iter().rev().for_each(|table| unsafe { process::run_exit_handlers(table.handle()) });
        self.names().for_each(|(range, _)| hosted::remove_name(range));
        let mut registry = admitted(self.heap);
        self.tables.iter().filter_map(Table::module).for_each(|module| registry.unregister(module));
    }
}

//! Links and unloads sets of objects. It runs none of their code.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use rootward_compiler::jit::{self, Group, Loader};

use super::Loaded;
use super::libraries::{Libraries, Source};
use super::lifetime::Lifetime;
use super::names::{Names, Symbols};
use crate::system::object::{Loadable, Table};
use crate::{Diagnostic, Error, Heap, Input, Result};

#[derive(Debug)]
pub struct Linker {
    pub libraries: Libraries,
    heap: Heap,
    loader: Loader,
    /// The symbols that last as long as the JIT: those of the host, and of the `lasting` groups.
    permanent: HashSet<String>,
    /// Members of archives that need nothing from a module, and so can outlast the first that used them.
    lasting: Vec<Group>,
    names: Names,
    loads: BTreeMap<Loaded, (Group, Lifetime)>,
}

/// An object with its file's name, and the name of its table.
struct Object {
    file: String,
    table: String,
    contents: Loadable,
}

impl Object {
    fn new(input: &Input) -> Result<Self> {
        let table = format!("rootward.jit.{}", serial());
        let contents = Loadable::new(input.bytes(), &table).map_err(|error| error.in_file(input.name()))?;
        Ok(Self { file: input.name().to_owned(), table, contents })
    }

    fn symbols(&self) -> Symbols {
        let undefined = self.contents.imports.iter().map(|import| import.name.clone()).collect();
        Symbols { file: self.file.clone(), defined: self.contents.exports.clone(), undefined }
    }
}

/// Unique in the process, so that nothing of one JIT is mistaken for another's.
fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Linker {
    pub fn new(heap: Heap) -> Result<Self> {
        let (libraries, permanent, lasting, names, loads) = Default::default();
        Ok(Self {
            libraries,
            heap,
            loader: jit::loader().map_err(failure)?,
            permanent,
            lasting,
            names,
            loads,
        })
    }

    pub fn define(&mut self, name: &str, address: usize) -> Result<()> {
        self.loader.define(name, address).map_err(failure)?;
        self.permanent.insert(name.to_owned());
        Ok(())
    }

    pub fn lookup(&mut self, name: &str) -> Option<usize> {
        self.loader.lookup(name).ok()
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.permanent.contains(name) || self.names.has(name)
    }

    pub fn newest(&self) -> Option<Loaded> {
        self.loads.keys().next_back().copied()
    }

    /// Links objects, and the members of archives that they need. After an error none is loaded.
    pub fn link(&mut self, inputs: &[Input]) -> Result<(Loaded, Lifetime)> {
        let mut objects = inputs.iter().map(Object::new).collect::<Result<Vec<_>>>()?;
        self.resolve(&mut objects)?;
        let mut symbols = Vec::from_iter(objects.iter().map(Object::symbols));
        let (given, members) = symbols.split_at(inputs.len());
        let members_last = !members.is_empty()
            && objects[inputs.len()..].iter().all(|member| member.contents.layout.runs_nothing())
            && self.names.are_independent(members, given);
        let count = if members_last { inputs.len() } else { objects.len() };

        let groups = [self.loader.group(), self.loader.group()];
        let linked = self.link_in(objects, &symbols, |index| &groups[usize::from(index >= count)]);
        let [group, lasting] = groups;
        if linked.is_ok() && members_last {
            self.permanent.extend(symbols.drain(count..).flat_map(|member| member.defined));
            self.lasting.push(lasting);
        } else {
            self.free(lasting)?;
        }
        let lifetime = match linked {
            Ok(lifetime) => lifetime,
            Err(error) => return self.free(group).and(Err(error)),
        };
        let loaded = Loaded(serial());
        self.names.add(loaded, symbols);
        self.loads.insert(loaded, (group, lifetime.clone()));
        Ok((loaded, lifetime))
    }

    /// Adds the members of archives that the objects need, and binds imports to shared libraries.
    fn resolve(&mut self, objects: &mut Vec<Object>) -> Result<()> {
        let mut defined: HashSet<_> =
            objects.iter().flat_map(|object| object.contents.exports.clone()).collect();
        let (mut bindings, mut next) = (Vec::new(), 0);
        while let Some(object) = objects.get(next) {
            let mut members = Vec::new();
            for (position, import) in object.contents.imports.iter().enumerate() {
                if defined.contains(&import.name) || self.is_defined(&import.name) {
                    continue;
                }
                match self.libraries.source(&import.name, import.is_weak)? {
                    Source::Address(address) => bindings.push((next, position, address)),
                    Source::Member(member) => {
                        let member = Object::new(&member)?;
                        // The name counts even if the archive's index is wrong, so that this loop ends.
                        defined.extend(member.contents.exports.iter().chain([&import.name]).cloned());
                        members.push(member);
                    }
                    Source::Process => {}
                }
            }
            objects.extend(members);
            next += 1;
        }
        for (object, position, address) in bindings {
            let object = &mut objects[object].contents;
            let name = &object.imports[position].name;
            if !defined.contains(name) {
                // An alias leaves the name itself free for a module that is loaded later.
                let alias = format!("{name}@{address:x}");
                if !self.permanent.contains(&alias) {
                    self.define(&alias, address)?;
                }
                object.redirect(position, &alias);
            }
        }
        Ok(())
    }

    fn link_in<'a>(
        &mut self,
        objects: Vec<Object>,
        symbols: &[Symbols],
        group_of: impl Fn(usize) -> &'a Group,
    ) -> Result<Lifetime> {
        let mut added = Vec::new();
        for (index, Object { file, table, contents }) in objects.into_iter().enumerate() {
            added.push((table, contents.layout.clone()));
            let bytes = contents.into_bytes();
            self.loader
                .add(group_of(index), &file, &bytes)
                .map_err(|message| failure(message).in_file(&file))?;
        }
        let mut tables = Vec::new();
        for ((table, layout), object) in added.into_iter().zip(symbols) {
            let address = self.loader.lookup(&table).map_err(|message| blame(symbols, object, message))?;
            // SAFETY: this is the object's table, and a group stays loaded until its lifetime has ended.
            tables.push((object.file.as_str(), unsafe { Table::at(address, layout) }));
        }
        Lifetime::admit(self.heap, tables)
    }

    /// Forgets a load, unless a later one uses it. The caller ends the lifetime, then frees the group.
    pub fn remove(&mut self, loaded: Loaded) -> Result<(Group, Lifetime)> {
        self.names.remove(loaded)?;
        Ok(self.loads.remove(&loaded).expect("it had names"))
    }

    pub fn free(&mut self, group: Group) -> Result<()> {
        self.loader.unload(group).map_err(failure)
    }
}

impl Drop for Linker {
    fn drop(&mut self) {
        std::mem::take(&mut self.lasting).into_iter().for_each(|group| drop(self.free(group)));
    }
}

/// The error for a message that came while `linking` was linked. It may be about any of `all`.
fn blame(all: &[Symbols], linking: &Symbols, message: String) -> Error {
    let Some(list) = message.strip_prefix("Symbols not found: [ ").and_then(|rest| rest.strip_suffix(" ]"))
    else {
        return failure(message).in_file(&linking.file);
    };
    let mut missing: Vec<_> = list.split(", ").collect();
    missing.sort_unstable();
    let user = all.iter().find(|symbols| symbols.undefined.iter().any(|name| name == missing[0]));
    let cause = format!("nothing defines @{}", missing.join(", @").replace("__emutls_v.", ""));
    let remedy = "add the module or the library (-l) that defines it; a host can use Jit::define";
    Diagnostic::new("jit", cause, remedy).in_file(&user.unwrap_or(linking).file).into()
}

/// The error for a message of ORC's.
fn failure(message: String) -> Error {
    let remedy = if message.contains("uplicate definition") {
        "define the symbol once, give it internal linkage, or first unload the module that has it"
    } else {
        "see whether `rootward build` takes the same inputs, and use that if it does"
    };
    Diagnostic::new("jit", format!("the JIT cannot link: {message}"), remedy).into()
}

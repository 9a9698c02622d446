//! Records which load defines each symbol and which loads use it, so that none is unloaded while in use.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Loaded;
use crate::{Diagnostic, Result};

/// The global symbols of one object.
#[derive(Debug)]
pub struct Symbols {
    pub file: String,
    pub defined: Vec<String>,
    pub undefined: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Names {
    owners: HashMap<String, Loaded>,
    loads: HashMap<Loaded, Entry>,
}

#[derive(Debug, Default)]
struct Entry {
    owned: Vec<String>,
    /// Earlier loads whose symbols it uses.
    providers: Vec<Loaded>,
    /// Later loads that use its symbols, each with a file and a symbol to name in a message.
    users: BTreeMap<Loaded, (String, String)>,
}

impl Names {
    pub fn has(&self, name: &str) -> bool {
        self.owners.contains_key(name)
    }

    /// Whether `objects` mention no symbol that is loaded, and none that `others` define.
    pub fn are_independent(&self, objects: &[Symbols], others: &[Symbols]) -> bool {
        let theirs: HashSet<_> = others.iter().flat_map(|other| &other.defined).collect();
        let mut mentioned = objects.iter().flat_map(|object| object.defined.iter().chain(&object.undefined));
        mentioned.all(|name| !self.has(name) && !theirs.contains(name))
    }

    /// A weak definition of a name that is taken counts as a use of the earlier one.
    pub fn add(&mut self, loaded: Loaded, objects: Vec<Symbols>) {
        let mut entry = Entry::default();
        for Symbols { file, defined, undefined } in objects {
            let names = defined.into_iter().map(|name| (name, true));
            for (name, is_defined) in names.chain(undefined.into_iter().map(|name| (name, false))) {
                match self.owners.get(&name) {
                    None if is_defined => {
                        self.owners.insert(name.clone(), loaded);
                        entry.owned.push(name);
                    }
                    Some(&owner) if owner != loaded && !entry.providers.contains(&owner) => {
                        entry.providers.push(owner);
                        self.loads.entry(owner).or_default().users.insert(loaded, (file.clone(), name));
                    }
                    _ => {}
                }
            }
        }
        self.loads.insert(loaded, entry);
    }

    pub fn remove(&mut self, loaded: Loaded) -> Result<()> {
        let refusal = |cause: String, remedy| Err(Diagnostic::new("jit", cause, remedy).into());
        let Some(entry) = self.loads.get(&loaded) else {
            return refusal(
                "those objects are not loaded".to_owned(),
                "unload once, in the JIT that loaded them",
            );
        };
        if let Some((file, name)) = entry.users.values().next() {
            return refusal(format!("cannot unload @{name}, since {file} uses it"), "unload its users first");
        }
        let Entry { owned, providers, .. } = self.loads.remove(&loaded).unwrap_or_default();
        for name in owned {
            self.owners.remove(&name);
        }
        for provider in providers {
            self.loads.entry(provider).or_default().users.remove(&loaded);
        }
        Ok(())
    }
}

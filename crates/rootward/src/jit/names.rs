//! Who defines and who uses each symbol, so that nothing is unloaded from under its users.

use std::collections::HashMap;

use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, elf};
use rootward_compiler::jit::TABLE_PREFIX;

use super::{Loaded, failure};
use crate::{Diagnostic, Error, Result};

/// The global symbols of one object.
#[derive(Debug)]
pub struct Symbols {
    file: String,
    defined: Vec<String>,
    undefined: Vec<String>,
}

impl Symbols {
    /// Also makes the object's pointer to its personality function a local symbol. It is a weak one,
    /// which would tie every module with a landing pad to the first such module.
    pub fn read(file: &str, object: &mut [u8]) -> Result<Self> {
        let refusal =
            |cause| Error::from(Diagnostic::new("jit", cause, "give what Jit::compile made").in_file(file));
        let parsed =
            ElfFile64::<LittleEndian>::parse(&*object).ok().filter(|it| it.kind() == ObjectKind::Relocatable);
        let parsed = parsed.ok_or_else(|| refusal("this is not a whole 64-bit ELF object"))?;
        let mut symbols = Self { file: file.to_owned(), defined: Vec::new(), undefined: Vec::new() };
        let table = parsed.section_by_index(parsed.elf_symbol_table().section());
        let table = table.map_or(0, |table| table.elf_section_header().sh_offset(LittleEndian) as usize);
        let mut personalities = Vec::new();
        for symbol in parsed.symbols().filter(ObjectSymbol::is_global) {
            let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default()).into_owned();
            if symbol.is_undefined() {
                symbols.undefined.push(name);
            } else if name.starts_with("DW.ref.") {
                personalities.push(table + symbol.index().0 * size_of::<elf::Sym64<LittleEndian>>());
            } else {
                symbols.defined.push(name);
            }
        }
        if parsed.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".init_array"))) {
            return Err(refusal("the object was compiled for an executable"));
        }
        const BINDING: u8 = 0xf0;
        for entry in personalities {
            object[entry + std::mem::offset_of!(elf::Sym64<LittleEndian>, st_info)] &= !BINDING;
        }
        Ok(symbols)
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    /// The name of its table, unless it is a native object.
    pub fn table(&self) -> Option<&str> {
        self.defined.iter().map(String::as_str).find(|name| name.starts_with(TABLE_PREFIX))
    }

    pub fn any(&self) -> Option<&str> {
        self.defined.first().map(String::as_str)
    }
}

/// The error for a message that came while `linking` was linked, which may be about any of `all`.
pub fn blame(all: &[Symbols], linking: &Symbols, message: String) -> Error {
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
    users: std::collections::BTreeMap<Loaded, (String, String)>,
}

impl Names {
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

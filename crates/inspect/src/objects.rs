//! Compares two objects. Only their bytes decide whether they differ. The rest of the report says where.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};

use crate::printable::printable;
use crate::{Error, elf, map};

type SectionSizes = (String, [Option<u64>; 2]);

/// How two objects differ.
#[derive(Debug)]
pub struct Difference {
    sizes: [usize; 2],
    first_byte: usize,
    /// Each name with its total size on either side. Only ELF files are looked into.
    sections: Option<Vec<SectionSizes>>,
    /// A function, and what about it differs.
    function: Option<(String, &'static str)>,
}

/// `None` if the objects are the same, byte for byte.
pub fn compare(a: &[u8], b: &[u8]) -> Result<Option<Difference>, Error> {
    let (sizes, first_byte) = ([a.len(), b.len()], a.iter().zip(b).take_while(|(a, b)| a == b).count());
    if !a.starts_with(&object::elf::ELFMAG) {
        return Ok((a != b).then_some(Difference { sizes, first_byte, sections: None, function: None }));
    }
    let (file_a, file_b) = (elf::open(a)?, elf::open(b)?);
    if a == b {
        return Ok(None);
    }
    let sides = [sections(&file_a)?, sections(&file_b)?];
    let names: BTreeSet<_> = sides.iter().flat_map(BTreeMap::keys).collect();
    let sections = (names.into_iter().filter(|&name| sides[0].get(name) != sides[1].get(name)))
        .map(|name| (name.clone(), sides.each_ref().map(|side| side.get(name).map(|all| all.size))))
        .collect();
    Ok(Some(Difference {
        sizes,
        first_byte,
        sections: Some(sections),
        function: first_difference(&functions(&file_a, a)?, &functions(&file_b, b)?),
    }))
}

/// All the sections of one name.
#[derive(Default, PartialEq)]
struct Sections<'a> {
    size: u64,
    contents: Vec<&'a [u8]>,
}

fn sections<'a>(file: &elf::File<'a>) -> Result<BTreeMap<String, Sections<'a>>, Error> {
    let mut by_name = BTreeMap::<_, Sections>::new();
    for section in file.sections() {
        let all = by_name.entry(String::from_utf8_lossy(section.name_bytes()?).into_owned()).or_default();
        all.size = all.size.saturating_add(section.size());
        all.contents.push(section.data()?);
    }
    Ok(by_name)
}

struct Function<'a> {
    name: String,
    code: Option<&'a [u8]>,
    /// The offset in the function, the type and the symbol. Addends are left out, since they
    /// change when other functions do.
    references: Vec<(u64, RelocationFlags, &'a [u8])>,
    record: Option<Vec<u8>>,
}

fn functions<'a>(file: &elf::File<'a>, bytes: &[u8]) -> Result<Vec<Function<'a>>, Error> {
    let maps = map::read(bytes)?;
    let records: HashMap<_, _> = maps.functions().iter().map(|it| (it.name.as_ref(), &it.record)).collect();
    let mut relocations = BTreeMap::new();
    for section in file.sections() {
        for (offset, relocation) in section.relocations() {
            if let RelocationTarget::Symbol(symbol) = relocation.target() {
                let symbol = file.symbol_by_index(symbol)?.name_bytes()?;
                relocations.insert((section.index().0, offset), (relocation.flags(), symbol));
            }
        }
    }
    let describe = |elf::Symbol { name, section, address, size }| {
        let inside = relocations.range((section.0, address)..(section.0, address.saturating_add(size)));
        Ok(Function {
            code: file.section_by_index(section)?.data_range(address, size)?,
            references: inside.map(|(&(_, at), &(flags, symbol))| (at - address, flags, symbol)).collect(),
            record: records.get(&Some(&name)).map(|&record| record.clone()),
            name,
        })
    };
    elf::functions(file)?.into_iter().map(describe).collect()
}

fn first_difference(first: &[Function], second: &[Function]) -> Option<(String, &'static str)> {
    let mut unmatched: HashMap<_, _> = second.iter().map(|function| (&function.name, function)).collect();
    for function in first {
        let aspect = match unmatched.remove(&function.name) {
            None => "only in the first object",
            Some(other) if other.code != function.code => "its code",
            Some(other) if other.references != function.references => "the symbols it refers to",
            Some(other) if other.record != function.record => "its GC map",
            Some(_) => continue,
        };
        return Some((function.name.clone(), aspect));
    }
    let extra = second.iter().find(|function| unmatched.contains_key(&function.name))?;
    Some((extra.name.clone(), "only in the second object"))
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { sizes: [first, second], first_byte, .. } = self;
        write!(out, "the objects differ from byte {first_byte}: {first} bytes against {second}")?;
        let Some(sections) = &self.sections else { return Ok(()) };
        for (name, sizes) in sections {
            let [first, second] =
                sizes.map(|size| size.map_or("absent".to_owned(), |size| format!("{size} bytes")));
            write!(out, "\n  section {}: {first} against {second}", printable(name))?;
        }
        if sections.is_empty() {
            write!(out, "\n  every section has the same contents, so a header or the layout differs")?;
        }
        match &self.function {
            Some((name, aspect)) => {
                write!(out, "\n  first function that differs: {} ({aspect})", printable(name))
            }
            None => write!(out, "\n  every function has the same code and GC map"),
        }
    }
}

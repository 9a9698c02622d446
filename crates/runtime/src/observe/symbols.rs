//! The names of functions and variables, by their addresses.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rootward_platform::os::symbols::{LoadedFile, loaded_files};

/// The end and the name of each symbol that a JIT has loaded, by its start.
static IN_JIT: Mutex<BTreeMap<usize, (usize, String)>> = Mutex::new(BTreeMap::new());

fn in_jit() -> MutexGuard<'static, BTreeMap<usize, (usize, String)>> {
    IN_JIT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives a name to a JIT's function or variable, or with `None` takes it away.
pub fn name_in_jit(range: Range<usize>, name: Option<&str>) {
    let mut symbols = in_jit();
    symbols.extract_if(range.clone(), |_, _| true).for_each(drop);
    symbols.extend(name.map(|name| (range.start, (range.end, name.to_owned()))));
}

/// A file's symbols: the start and the end of each, in order, with those of its name in `names`.
#[derive(Default)]
struct Table {
    symbols: Vec<[usize; 4]>,
    names: Vec<u8>,
}

impl Table {
    fn of(file: &LoadedFile) -> Self {
        // A heap sort is a tenth of the code of `sort_unstable`, which every program would carry.
        let (mut symbols, mut names) = (BinaryHeap::new(), Vec::new());
        file.for_each_symbol(&mut |range, name| {
            symbols.push([range.start, range.end, names.len(), names.len() + name.len()]);
            names.extend_from_slice(name);
        });
        Self { symbols: symbols.into_sorted_vec(), names }
    }
}

pub struct Symbols {
    pub files: Vec<LoadedFile>,
    /// Each is read when an address first falls in its file.
    tables: Vec<Option<Table>>,
}

impl Symbols {
    /// This takes the loader's lock, so no pause may call it. The methods take none.
    pub fn new() -> Self {
        let files = loaded_files();
        Self { tables: files.iter().map(|_| None).collect(), files }
    }

    /// The name of what holds an address, and how far into that it lies. In a file that has no symbol for it, the
    /// name is the file's, with the address that the file gives it.
    pub fn find(&mut self, address: usize) -> Option<(String, usize)> {
        let holds =
            |file: &LoadedFile| file.range.contains(&address) || file.thread_locals.contains(&address);
        let Some(index) = self.files.iter().position(holds) else {
            let symbols = in_jit();
            let (start, (end, name)) = symbols.range(..=address).next_back()?;
            return (address < *end).then(|| (name.clone(), address - start));
        };
        let file = &self.files[index];
        let Table { symbols, names } = self.tables[index].get_or_insert_with(|| Table::of(file));
        match symbols[..symbols.partition_point(|symbol| symbol[0] <= address)].last() {
            Some(&[start, end, from, to]) if address < end => {
                Some((String::from_utf8_lossy(&names[from..to]).into_owned(), address - start))
            }
            _ if file.thread_locals.contains(&address) => None,
            _ => {
                Some((format!("{}+{:#x}", file.path.file_name()?.to_string_lossy(), address - file.bias), 0))
            }
        }
    }

    /// The function that a return address leads to.
    pub fn function(&mut self, pc: usize) -> String {
        // A call that does not return may be the last instruction of its function.
        self.find(pc.wrapping_sub(1)).map_or_else(|| format!("{pc:#x}"), |(name, _)| name)
    }
}

/// Whether a function at the top of a stack is taken for the runtime's, or for Rust's own within that.
pub fn is_runtime(function: &str) -> bool {
    let is_rust = function.starts_with("_ZN") || function.starts_with("_R");
    // `contains` would bring 2 KB of code into every program.
    let has = |name: &&str| function.as_bytes().windows(name.len()).any(|part| part == name.as_bytes());
    function.starts_with("rootward") || is_rust && ["rootward_", "4core", "3std"].iter().any(has)
}

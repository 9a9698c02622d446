//! The modules that compilers are measured on. Most are from the folder that `ROOTWARD_SHARED` names.

use anyhow::{Result, ensure};

use crate::workbench::Workbench;

pub struct Module {
    pub name: String,
    /// Its bitcode in the workbench.
    pub file: String,
}

impl Workbench<'_> {
    /// The output of real compilers, smallest first.
    pub fn real_modules(&self) -> Result<Vec<Module>> {
        let mut names = Vec::new();
        for entry in self.path("shared/real").read_dir()? {
            let entry = entry?;
            if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".bc.xz") {
                names.push((entry.metadata()?.len(), name.to_owned(), entry.path()));
            }
        }
        ensure!(!names.is_empty(), "$ROOTWARD_SHARED/real has no .bc.xz file");
        names.sort();
        names.truncate(self.size(usize::MAX, 1));
        let unpack = |(index, (_, name, path))| {
            let file = format!("real{index}.bc");
            std::fs::write(self.path(&format!("{file}.xz")), std::fs::read(path)?)?;
            self.run(&format!("xz --decompress --force {file}.xz"))?;
            Ok(Module { name, file })
        };
        names.into_iter().enumerate().map(unpack).collect()
    }

    /// Inputs that are long in one way, each at two sizes that differ tenfold.
    pub fn long_modules(&self) -> Result<Vec<Module>> {
        let shapes = [
            ("nested types", 300, nested_types as fn(u32) -> String),
            ("chain of offsets", 200, chain_of_offsets),
            ("array literal, filled as it goes", 300, |length| array_literal(length, false)),
            ("array literal, filled at the end", 300, |length| array_literal(length, true)),
        ];
        let mut modules = Vec::new();
        for (name, length, text) in shapes {
            for length in self.size([length, length * 10], [length / 10, length]) {
                let file = format!("long{}.bc", modules.len());
                std::fs::write(self.path("long.ll"), text(length).replace("REF", "ptr addrspace(1)"))?;
                self.run(&format!("llvm-as-22 long.ll -o {file}"))?;
                modules.push(Module { name: format!("{name}, {length}"), file });
            }
        }
        Ok(modules)
    }

    /// One function that keeps so many references over so many calls.
    pub fn wide_module(&self, (roots, calls): (u32, u32)) -> Result<Module> {
        let text = self.run(&format!("python3 shared/bench/wide_function.py {roots} {calls}"))?.stdout;
        std::fs::write(self.path("wide.ll"), text)?;
        let file = format!("wide-{roots}-{calls}.bc");
        self.run(&format!("llvm-as-22 wide.ll -o {file}"))?;
        Ok(Module { name: format!("wide_function {roots} {calls}"), file })
    }
}

/// A global and a local variable of a struct that is nested so deep, with a reference at each level.
fn nested_types(depth: u32) -> String {
    let types = (1..=depth).map(|level| format!("%t{level} = type {{ %t{}, REF }}\n", level - 1));
    format!(
        "%t0 = type {{ REF }}
         {}
         @global = global %t{depth} zeroinitializer
         declare void @take(ptr)
         define void @nest(REF %object) {{
           %local = alloca %t{depth}
           store REF %object, ptr %local
           call void @take(ptr %local)
           ret void
         }}",
        String::from_iter(types)
    )
}

/// Each pointer is derived from the one before, and is used after a call.
fn chain_of_offsets(length: u32) -> String {
    let link = |at: u32| {
        format!(
            "%p{at} = getelementptr i8, REF %p{}, i64 %step
             call void @work()
             store i64 {at}, REF %p{at}\n",
            at - 1
        )
    };
    let links = String::from_iter((1..=length).map(link));
    format!("declare void @work() define void @chain(REF %p0, i64 %step) {{ {links} ret void }}")
}

fn array_literal(length: u32, stores_at_end: bool) -> String {
    let make = |at| format!("%e{at} = call REF @rootward_alloc_bytes(i64 8) store i64 {at}, REF %e{at}\n");
    let store =
        |at| format!("%s{at} = getelementptr REF, REF %array, i64 {at} store REF %e{at}, REF %s{at}\n");
    let array = format!("%array = call REF @rootward_alloc_refs(i64 {length})\n");
    let body: String = match stores_at_end {
        true => (0..length).map(make).chain([array]).chain((0..length).map(store)).collect(),
        false => [array].into_iter().chain((0..length).flat_map(|at| [make(at), store(at)])).collect(),
    };
    format!(
        "declare REF @rootward_alloc_bytes(i64)
         declare REF @rootward_alloc_refs(i64)
         define REF @literal() {{ {body} ret REF %array }}"
    )
}

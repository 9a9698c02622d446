//! The modules that compilers are measured on, from the folder that `ROOTWARD_SHARED` names.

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

    /// One function that keeps so many references over so many calls.
    pub fn wide_module(&self, (roots, calls): (u32, u32)) -> Result<Module> {
        let text = self.run(&format!("python3 shared/bench/wide_function.py {roots} {calls}"))?.stdout;
        std::fs::write(self.path("wide.ll"), text)?;
        let file = format!("wide-{roots}-{calls}.bc");
        self.run(&format!("llvm-as-22 wide.ll -o {file}"))?;
        Ok(Module { name: format!("wide_function {roots} {calls}"), file })
    }
}

//! Turns one workload's IR into an executable for Rootward or for a peer. Each gives the command to run.

use anyhow::Result;

use crate::workbench::Workbench;

/// The tail of a command that makes a position-independent object, as Rootward does.
pub const LLC: &str = "llc-22 -O2 -relocation-model=pic -filetype=obj";

impl Workbench<'_> {
    /// Unoptimized IR, as a front end would hand it over. `source` may be followed by flags.
    pub fn front_end(&self, source: &str, output: &str) -> Result<()> {
        self.run(&format!("clang-22 -O2 -Xclang -disable-llvm-passes -S -emit-llvm {source} -o {output}"))
            .map(drop)
    }

    pub fn with_rootward(&self, workload: &str, heap: &str) -> Result<String> {
        self.front_end(&format!("workloads/{workload}.c"), "workload.ll")?;
        self.run(&format!("./rootward build -O2 --gc={heap} workload.ll -o {workload}.{heap}"))?;
        Ok(format!("./{workload}.{heap}"))
    }

    /// The allocation calls of `peers/{peer}.c` are in the same module, where they get inlined.
    pub fn with_peer(&self, workload: &str, peer: &str) -> Result<String> {
        let define = if peer == "malloc" { "-DFREE_BY_HAND" } else { "" };
        let library = if peer == "boehm" { "-lgc" } else { "" };
        self.front_end(&format!("workloads/{workload}.c {define}"), "workload.ll")?;
        self.front_end(&format!("peers/{peer}.c"), "peer.ll")?;
        self.run(&format!(
            "llvm-link-22 workload.ll peer.ll -o both.bc && clang-22 -O2 both.bc {library} -o {workload}.{peer}"
        ))?;
        Ok(format!("./{workload}.{peer}"))
    }

    /// Stock statepoints, on an arena that never collects.
    pub fn with_stock(&self, workload: &str) -> Result<String> {
        self.front_end(&format!("workloads/{workload}.c"), "workload.ll")?;
        let with_strategy = |line: &str| match line.strip_suffix('{').filter(|_| line.starts_with("define "))
        {
            Some(header) => format!("{header}gc \"statepoint-example\" {{\n"),
            None => format!("{line}\n"),
        };
        let text = std::fs::read_to_string(self.path("workload.ll"))?;
        std::fs::write(self.path("workload.ll"), text.lines().map(with_strategy).collect::<String>())?;
        self.run(&format!(
            "opt-22 -passes=default<O2>,rewrite-statepoints-for-gc workload.ll -o stock.bc && {LLC} stock.bc -o stock.o \
             && clang-22 -O2 -no-pie stock.o peers/arena.c -o {workload}.stock"
        ))?;
        Ok(format!("./{workload}.stock"))
    }

    pub fn with_java(&self, class: &str) -> Result<String> {
        // The usual way to join strings costs the JVM tens of milliseconds to set up.
        self.run(&format!("javac -XDstringConcat=inline -d . peers/{class}.java"))?;
        Ok(format!("java -XX:+UseSerialGC -cp . {class}"))
    }
}

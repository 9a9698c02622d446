//! A module, together with the target and the options that it is compiled with.

use rootward_map::Tags;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::{self, Machine, Module};
use crate::options::{Destination, Heap, Options, Roots, Step};
use crate::pass::{Name, Pass};
use crate::system::System;
use crate::target::{self, Target, hardening, wasm32};

/// The global C string in which a module may spell its tag scheme.
const TAGS: &str = "rootward_tags";

pub struct Unit {
    pub module: Module,
    pub machine: Machine,
    pub target: Target,
    /// The triple as the user gave it.
    triple: String,
    pub tags: Tags,
    /// Whether roots are found through linked frames. Counted code has no roots to find.
    pub links_frames: bool,
    /// Whether the front end asked for position-independent code.
    pub is_marked_pic: bool,
    /// The options, with the processor `native` replaced by the host's.
    pub options: Options,
}

impl Unit {
    /// Gives the module its target's data layout, in which references are not integers.
    pub fn new(module: Module, options: &Options) -> Fallible<Self> {
        let mut options = options.clone();
        if options.threads && options.heap == Heap::Counted {
            let remedy = "drop --threads, or use --gc=tracing";
            return Err(Diagnostic::new("options", "the counted heap is for one thread", remedy).into());
        }
        if options.deopt && options.heap == Heap::Counted {
            let (cause, remedy) =
                ("counted code has no map to keep state in", "drop --deopt, or use --gc=tracing");
            return Err(Diagnostic::new("options", cause, remedy).into());
        }
        let triple = options.target.clone().unwrap_or_else(|| module.triple());
        let mut target = Target::of_code(&triple)?;
        // Only Rootward's own runtime tells one C library from another, and the JIT brings its own.
        let lacks_runtime =
            options.heap == Heap::External || matches!(options.destination, Destination::Jit { .. });
        if lacks_runtime && target.system() == System::Musl {
            target = target.with_system(System::Glibc).unwrap_or(target);
        }
        let links_frames = links_frames(&options, target)?;
        let is_wasm = target == Target::Wasm32;
        if options.cpu == "native" {
            let (cpu, features) = llvm::host_cpu();
            (options.cpu, options.features) = (cpu, format!("{features},{}", options.features));
        }
        let cpu = if options.cpu.is_empty() { target.processor().baseline_cpu } else { &options.cpu };
        target::initialize_back_ends();
        let features = format!("{},{}", target.processor().baseline_features, options.features);
        let machine = Machine::new(target.triple(), cpu, features.trim_matches(','), options.level, !is_wasm)
            .map_err(Diagnostic::from_llvm)?;
        module.set_target(target.triple(), &format!("{}-ni:1", machine.data_layout()));
        let is_marked_pic = module.flag("PIC Level") > 0;
        module.mark_position_independent();
        let tags = tags(&module, options.tags)?;
        if is_wasm {
            if options.threads {
                return Err(Diagnostic::new("options", "WASI has no threads", "drop --threads").into());
            }
            if tags.mask() > u32::MAX.into() {
                let cause = "a 32-bit word has no room for `nan` tags";
                return Err(Diagnostic::new("options", cause, "use `low` tags").into());
            }
            wasm32::admit(&module);
        }
        admit_plain(&options, tags, target)?;
        // Every module of a program may define this variable, so it must not reach the linker.
        module
            .variable(TAGS)
            .filter(|scheme| !scheme.is_used())
            .into_iter()
            .for_each(|scheme| scheme.erase_global());
        if options.heap != Heap::External {
            hardening::admit(&module, target)?;
        }
        Ok(Self { module, machine, target, triple, tags, links_frames, is_marked_pic, options })
    }

    /// Refuses or rewrites what the back end would miscompile. An ELF file does not say which C library it
    /// is for, so this records the triple unless that is glibc.
    pub fn prepare_for_back_end(&self) -> Fallible {
        let module = &self.module;
        self.target.avoid_back_end_faults(module)?;
        if self.target.system().is_elf() && !Target::names_glibc(&self.triple) {
            let bytes = self.triple.bytes().map(|byte| module.int(8).constant(byte.into()));
            let name = module.add_constant("rootward.triple", module.int(8).array_of(&Vec::from_iter(bytes)));
            name.set_section(Target::OTHER_LIBRARY_SECTION);
        }
        Ok(())
    }

    /// Whether LLVM's optimizer sees references that will later move.
    pub fn optimizes_first(&self) -> bool {
        self.options.level > 0 && self.options.heap != Heap::Counted && !self.options.lower_first
    }

    #[track_caller]
    pub fn pass(&self, name: impl Into<Name>) -> Pass<'_> {
        Pass::new(&self.module, &self.options, name)
    }

    /// Whether to take a safety step that is only part of a pass. This is false only in tests of the
    /// verifier.
    pub fn takes(&self, step: Step) -> bool {
        self.options.omitted != Some(step)
    }

    pub fn optimize(&self, level: u8) -> Fallible {
        let passes = format!("default<O{level}>");
        Ok(self.machine.optimize(&self.module, &passes).map_err(Diagnostic::from_llvm)?)
    }
}

fn links_frames(options: &Options, target: Target) -> Fallible<bool> {
    let usual = if target.is_portable() { Roots::Linked } else { Roots::Maps };
    let cause = match (options.roots.unwrap_or(usual), options.heap) {
        (_, Heap::Counted) => return Ok(false),
        (Roots::Maps, _) if !target.is_portable() => return Ok(false),
        (Roots::Maps, _) => format!("there are no GC maps for {}", target.name()),
        (Roots::Linked, Heap::External) => "--gc=external cannot follow linked frames".to_owned(),
        (Roots::Linked, _) if options.deopt => {
            "linked frames have no map for --deopt to keep state in".to_owned()
        }
        (Roots::Linked, _) => return Ok(true),
    };
    let remedy = "drop the flag, or use --roots=maps on x86-64 or AArch64 Linux with glibc";
    Err(Diagnostic::new("options", cause, remedy).into())
}

/// Refuses the options that `--references=all` cannot go with.
fn admit_plain(options: &Options, tags: Tags, target: Target) -> Fallible {
    let (other, remedy) = match () {
        () if !options.is_plain() => return Ok(()),
        () if options.heap != Heap::Tracing => ("another heap than the tracing one", "drop --gc"),
        () if target.is_portable() || options.roots == Some(Roots::Linked) => {
            ("linked frames", "use --roots=maps on x86-64 or AArch64 Linux with glibc")
        }
        () if tags.is_declared() => {
            ("tags", "drop them: a word with a low tag keeps its object alive without")
        }
        () if options.deopt => ("--deopt", "drop that flag, or give the references their type"),
        () if options.lower_first => ("--lower-first", "drop that flag"),
        () => return Ok(()),
    };
    Err(Diagnostic::new("options", format!("--references=all does not go with {other}"), remedy).into())
}

/// The scheme that the module declares or the options give.
pub fn tags(module: &Module, given: Option<Tags>) -> Fallible<Tags> {
    let Some(spelling) = module.variable(TAGS).and_then(|scheme| scheme.initializer()) else {
        return Ok(given.unwrap_or_default());
    };
    let spelling =
        String::from_utf8_lossy(&spelling.string().unwrap_or_default()).trim_end_matches('\0').to_owned();
    let declared: Tags = spelling.parse().map_err(|error: rootward_map::TagError| {
        Diagnostic::new("tags", format!("@{TAGS} is {spelling:?}, which is no tag scheme"), error.to_string())
    })?;
    match given.filter(|&given| given != declared) {
        Some(given) => {
            let cause = format!("the module declares the tags `{declared}`, but the options say `{given}`");
            Err(Diagnostic::new("tags", cause, "use one scheme for the whole program").into())
        }
        None => Ok(declared),
    }
}

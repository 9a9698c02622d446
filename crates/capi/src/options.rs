//! Options by name, so that new ones need no new function.

use std::ffi::c_char;

use rootward::{Emit, Heap, Input, References, Result, Roots};

use crate::arguments::{given, misuse, text};
use crate::report::{Report, reporting};

/// What to compile for. Where a call takes options, null stands for the defaults.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) compiler: rootward::Options,
    pub(crate) shared: bool,
    pub(crate) is_static: bool,
    pub(crate) linker: Option<String>,
}

impl Options {
    pub(crate) fn or_default(options: Option<&Self>) -> Self {
        options.cloned().unwrap_or_default()
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let bad = |remedy: &str| misuse(format!("the option {name:?} cannot be {value:?}"), remedy);
        let choice = |names: &[&str]| {
            names
                .iter()
                .position(|&name| name == value)
                .ok_or_else(|| bad(&format!("give one of {}", names.join(", "))))
        };
        let switch = || choice(&["0", "1"]).map(|index| index == 1);
        let old = self.compiler.clone();
        match name {
            "level" => self.compiler = old.level(choice(&["0", "1", "2", "3"])? as u8),
            "gc" => {
                let heaps = [Heap::Tracing, Heap::Counted, Heap::External];
                self.compiler = old.heap(heaps[choice(&heaps.map(Heap::name))?]);
            }
            "references" => {
                let choices = [References::Typed, References::All];
                self.compiler = old.references(choices[choice(&choices.map(References::name))?]);
            }
            "threads" => self.compiler = old.threads(switch()?),
            "roots" => {
                let ways = [Roots::Maps, Roots::Linked];
                self.compiler = old.roots(ways[choice(&ways.map(Roots::name))?]);
            }
            "tags" => self.compiler = old.tags(value.parse().map_err(|error| bad(&format!("{error}")))?),
            "target" => self.compiler = old.target(value),
            "cpu" => self.compiler = old.cpu(value),
            "features" => self.compiler = old.features(value),
            "executable-only" => self.compiler = old.executable_only(switch()?),
            "strict" => self.compiler = old.strict(switch()?),
            "lower-first" => self.compiler = old.lower_first(switch()?),
            "deopt" => self.compiler = old.deopt(switch()?),
            "fast-paths" => self.compiler = old.fast_paths(Input::read(value)?),
            "emit" => {
                let forms = [Emit::Object, Emit::Assembly, Emit::Ir, Emit::Bitcode];
                self.compiler = old.emit(forms[choice(&["obj", "asm", "llvm-ir", "llvm-bc"])?]);
            }
            "shared" => self.shared = switch()?,
            "static" => self.is_static = switch()?,
            "linker" => self.linker = Some(value.to_owned()),
            _ => return Err(misuse(format!("there is no option {name:?}"), "see rootward_options_set")),
        }
        Ok(())
    }
}

/// Level 2 on the tracing heap, for one thread and the module's own target.
#[unsafe(no_mangle)]
pub extern "C" fn rootward_options_new() -> Box<Options> {
    Box::default()
}

/// Sets an option, which means what the command's flag of that name means:
///   level                                                          0 to 3
///   gc                                                             tracing, rc or external
///   roots                                                          maps or linked
///   references                                                     typed or all
///   emit                                                           obj, asm, llvm-ir or llvm-bc
///   threads, strict, lower-first, executable-only, shared, static  0 or 1
///   deopt                                                          0 or 1
///   tags, target, cpu, features, linker, fast-paths                text
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_options_set(
    options: Option<&mut Options>,
    name: *const c_char,
    value: *const c_char,
    report: *mut *mut Report,
) -> bool {
    unsafe {
        reporting(report, |_| given(options, "options")?.set(&text(name, "name")?, &text(value, "value")?))
    }
    .is_some()
}

#[unsafe(no_mangle)]
pub extern "C" fn rootward_options_free(options: Option<Box<Options>>) {
    drop(options);
}

//! From the core language to an LLVM module.
//!
//! The IR is what one would write for a language that never frees: no roots, barriers or counts.
//! A module defines the globals that it needs and no earlier module defined, so the prelude is
//! compiled only as far as it is used.

mod calls;
mod constants;
mod expressions;
mod primitives;
mod procedures;
mod values;

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use inkwell::basic_block::BasicBlock;
use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetData;
use inkwell::values::{GlobalValue, PhiValue, PointerValue};
use rootward::Input;

pub use self::primitives::PRIMITIVES;
use self::procedures::{Pending, Procedure};
use crate::layout::{Platform, REFERENCE_TAGS, UNBOUND};
use crate::tree::{Definition, Expr, Global, Lambda, Local, Program};

/// LLVM's `tailcc`.
const TAIL_CONVENTION: u32 = 18;
/// How many arguments a closure takes one by one. The others come in a list.
const IN_REGISTERS: usize = 3;

/// A Scheme value: a `ptr addrspace(1)`.
type Value<'a> = PointerValue<'a>;

/// The value of an expression, unless control does not come back from it.
type Flow<'a> = Result<Option<Value<'a>>>;

#[derive(Clone, Copy)]
struct Binding<'a> {
    /// The variable's value, or its box if it is assigned.
    value: Value<'a>,
    /// The code of the closure that it always holds.
    procedure: Option<Procedure<'a>>,
}

/// What is known inside the function that is being written.
#[derive(Default)]
struct Frame<'a> {
    bindings: HashMap<Local, Binding<'a>>,
    loops: HashMap<Local, (BasicBlock<'a>, Vec<PhiValue<'a>>)>,
    /// How many inline procedures are being expanded.
    inlining: usize,
    may_recurse: bool,
}

struct Generator<'a, 'm> {
    context: &'a Context,
    module: &'m Module<'a>,
    builder: Builder<'a>,
    platform: Platform,
    program: &'a Program,
    /// The symbols of the modules so far, if more will follow.
    exported: Option<&'m mut HashSet<String>>,
    pending: Vec<Pending<'a>>,
    frame: Frame<'a>,
    /// Where the code that makes quoted data goes on.
    initializer: BasicBlock<'a>,
    symbols: HashMap<&'a str, PointerValue<'a>>,
    strings: HashMap<&'a str, Value<'a>>,
}

/// Makes a module in which `int entry(void)` runs `body`, and gives 1 after an error or else 0.
pub fn generate(
    platform: Platform,
    program: &Program,
    body: Expr,
    entry: &str,
    exported: Option<&mut HashSet<String>>,
) -> Result<Input> {
    let thunk = Lambda { parameters: Vec::new(), has_rest: false, body: Box::new(body) };
    let context = Context::create();
    let module = context.create_module(entry);
    if platform.word_bits == 32 {
        // The builder takes the alignment of a load from this.
        module.set_data_layout(&TargetData::create("p:32:32").get_data_layout());
    }
    let tags = context.const_string(REFERENCE_TAGS.as_bytes(), true);
    let declaration = module.add_global(tags.get_type(), None, "rootward_tags");
    declaration.set_initializer(&tags);
    declaration.set_constant(true);
    declaration.set_linkage(Linkage::Private);

    let entry_function = module.add_function(entry, context.i32_type().fn_type(&[], false), None);
    let mut generator = Generator {
        context: &context,
        module: &module,
        builder: context.create_builder(),
        platform,
        program,
        exported,
        pending: Vec::new(),
        frame: Frame::default(),
        initializer: context.append_basic_block(entry_function, ""),
        symbols: HashMap::new(),
        strings: HashMap::new(),
    };
    generator.run(&thunk)?;
    // SAFETY: the module is alive, and only this thread knows its context.
    Ok(unsafe { Input::from_module(entry, module.as_mut_ptr()) })
}

impl<'a> Generator<'a, '_> {
    fn run(&mut self, thunk: &'a Lambda) -> Result<()> {
        self.name_types()?;
        let thunk = self.closures(&[(None, "program", thunk)])?[0];
        // All quoted data must be known, and made, before the program starts.
        self.finish_pending()?;
        self.builder.position_at_end(self.initializer);
        let status = self.call_prelude("%run", &[thunk])?;
        let status = self.builder.build_int_truncate(self.untag(status)?, self.context.i32_type(), "")?;
        self.builder.build_return(Some(&status))?;
        self.finish_pending()
    }

    /// Gives Rootward a C function that calls the prelude's `%type-name`, for heap snapshots.
    fn name_types(&mut self) -> Result<()> {
        let raw = self.raw_pointer_type();
        let signature = raw.fn_type(&[self.value_type().into(), raw.into()], false);
        let namer = self.module.add_function("scheme.namer", signature, Some(Linkage::Internal));
        self.builder.position_at_end(self.context.append_basic_block(namer, ""));
        let name = self.call_prelude("%type-name", &[namer.get_params()[0].into_pointer_value()])?;
        self.builder.build_return(Some(&self.builder.build_int_to_ptr(self.untag(name)?, raw, "")?))?;

        self.builder.position_at_end(self.initializer);
        let signature = self.context.void_type().fn_type(&[raw.into(), raw.into()], false);
        let set = self.module.add_function("rootward_set_type_namer", signature, None);
        self.builder.build_call(
            set,
            &[namer.as_global_value().as_pointer_value().into(), raw.const_null().into()],
            "",
        )?;
        Ok(())
    }

    fn symbol_of(&self, global: Global) -> String {
        format!("scheme.{}.{}", self.program.globals[global.0].0.escape_default(), global.0)
    }

    /// Whether it falls to this module to define a symbol that it has just declared.
    fn claim(&mut self, symbol: GlobalValue<'a>) -> bool {
        match &mut self.exported {
            Some(exported) => exported.insert(symbol.get_name().to_string_lossy().into_owned()),
            None => {
                symbol.set_linkage(Linkage::Internal);
                true
            }
        }
    }

    /// The address of a global variable. Its type alone makes it a root.
    fn variable(&mut self, global: Global) -> Result<PointerValue<'a>> {
        let symbol = self.symbol_of(global);
        if let Some(variable) = self.module.get_global(&symbol) {
            return Ok(variable.as_pointer_value());
        }
        let variable = self.module.add_global(self.value_type(), None, &symbol);
        if self.claim(variable) {
            variable.set_initializer(&match &self.program.globals[global.0].1 {
                Definition::Variable(Some(datum)) => self.constant(datum)?,
                _ => self.word(UNBOUND),
            });
        }
        Ok(variable.as_pointer_value())
    }

    fn name_of(&self, global: Global) -> &'a str {
        &self.program.globals[global.0].0
    }
}

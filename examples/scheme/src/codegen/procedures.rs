//! Procedures and their closures.
//!
//! A procedure has code that takes just its parameters, for callers who know it, and an entry of
//! the one type that all closures share: `(closure, count, first, second, third, list of the rest)`.

use anyhow::Result;
use inkwell::IntPredicate;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Linkage;
use inkwell::values::FunctionValue;

use super::{Binding, Frame, Generator, IN_REGISTERS, TAIL_CONVENTION, Value};
use crate::layout::{CLOSURE, PAIR};
use crate::tree::{Definition, Global, Lambda, Local};

#[derive(Clone, Copy)]
pub struct Procedure<'a> {
    pub name: &'a str,
    pub lambda: &'a Lambda,
    pub code: FunctionValue<'a>,
    /// Whether the code takes its closure, before its parameters.
    pub captures: bool,
}

/// A function that is declared but not yet written.
pub enum Pending<'a> {
    Entry(Procedure<'a>, FunctionValue<'a>),
    Code {
        procedure: Procedure<'a>,
        /// The variable that holds its own closure.
        itself: Option<Local>,
        free: Vec<(Local, Binding<'a>)>,
    },
}

/// A procedure to make: the variable to bind it to, its name and its definition.
type Member<'a> = (Option<Local>, &'a str, &'a Lambda);

/// Which of its free variables a closure holds. It needs no constant, and is itself at hand.
fn captured<'a>(free: &[(Local, Binding<'a>)], itself: Option<Local>) -> Vec<(Local, Binding<'a>)> {
    free.iter()
        .filter(|(local, binding)| Some(*local) != itself && !binding.value.is_const())
        .copied()
        .collect()
}

impl<'a> Generator<'a, '_> {
    fn declare(&self, symbol: &str, parameters: usize, linkage: Option<Linkage>) -> FunctionValue<'a> {
        let function = self.module.add_function(symbol, self.procedure_type(parameters), linkage);
        function.set_call_conventions(TAIL_CONVENTION);
        function
    }

    pub fn add_attribute(&self, function: FunctionValue<'a>, name: &str) {
        let attribute = self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
        function.add_attribute(AttributeLoc::Function, attribute);
    }

    /// The address of a new entry, which passes for a fixnum.
    fn entry(&mut self, procedure: Procedure<'a>) -> Value<'a> {
        // The code is often inlined here, so a profile should have a name for it.
        let symbol = format!("scheme.{}.entry", procedure.name.escape_default());
        let entry = self.declare(&symbol, IN_REGISTERS + 3, Some(Linkage::Internal));
        entry.as_global_value().set_alignment(8);
        self.pending.push(Pending::Entry(procedure, entry));
        entry.as_global_value().as_pointer_value()
    }

    pub fn global_procedure(&mut self, global: Global) -> Option<Procedure<'a>> {
        let (Definition::Procedure(lambda) | Definition::Inline(lambda)) = &self.program.globals[global.0].1
        else {
            return None;
        };
        let symbol = self.symbol_of(global);
        let declared = self.module.get_function(&symbol);
        let code = declared.unwrap_or_else(|| self.declare(&symbol, lambda.parameters.len(), None));
        let procedure = Procedure { name: self.name_of(global), lambda, code, captures: false };
        if declared.is_none() && self.claim(code.as_global_value()) {
            self.pending.push(Pending::Code { procedure, itself: None, free: Vec::new() });
        }
        Some(procedure)
    }

    pub fn global_closure(&mut self, global: Global) -> Result<Option<Value<'a>>> {
        let Some(procedure) = self.global_procedure(global) else { return Ok(None) };
        let symbol = self.symbol_of(global) + ".closure";
        let closure = self.module.get_global(&symbol).unwrap_or_else(|| {
            let space = self.value_type().get_address_space();
            let closure = self.module.add_global(self.raw_pointer_type(), Some(space), &symbol);
            closure.set_alignment(8);
            closure.set_constant(true);
            if self.claim(closure) {
                closure.set_initializer(&self.entry(procedure));
            }
            closure
        });
        self.offset(closure.as_pointer_value(), self.int(CLOSURE)).map(Some)
    }

    /// Makes closures that may hold each other. They are static if they need nothing else.
    pub fn closures(&mut self, group: &[Member<'a>]) -> Result<Vec<Value<'a>>> {
        let free: Vec<_> = group.iter().map(|(_, _, lambda)| lambda.free_variables()).collect();
        let is_member = |local| group.iter().any(|member| member.0 == Some(local));
        let is_dynamic = |local| !is_member(local) && !self.frame.bindings[&local].value.is_const();
        let captures = free.iter().flatten().any(|&local| is_dynamic(local));
        let is_held = |local, itself| Some(local) != itself && (is_member(local) || is_dynamic(local));
        let count = |(member, free): (&Member, &std::collections::BTreeSet<_>)| {
            free.iter().filter(|&&local| is_held(local, member.0)).count()
        };
        let sizes: Vec<_> = group.iter().zip(&free).map(count).collect();

        let mut made = Vec::new();
        for (&(itself, name, lambda), size) in group.iter().zip(sizes) {
            let symbol = format!("scheme.{}.local", name.escape_default());
            let parameters = lambda.parameters.len() + usize::from(captures);
            let code = self.declare(&symbol, parameters, Some(Linkage::Internal));
            let procedure = Procedure { name, lambda, code, captures };
            let entry = self.entry(procedure);
            let value = if captures {
                let closure = self.allocate_values(self.int(CLOSURE), self.int(1 + size as i64))?;
                self.builder.build_store(self.field(closure, CLOSURE, 0)?, entry)?;
                closure
            } else {
                self.static_object(CLOSURE, entry)?
            };
            self.frame
                .bindings
                .extend(itself.map(|local| (local, Binding { value, procedure: Some(procedure) })));
            made.push((value, procedure, itself));
        }
        for (&(closure, procedure, itself), free) in made.iter().zip(free) {
            let free: Vec<_> = free.into_iter().map(|local| (local, self.frame.bindings[&local])).collect();
            for (index, (_, binding)) in captured(&free, itself).iter().enumerate() {
                self.builder.build_store(self.field(closure, CLOSURE, 1 + index)?, binding.value)?;
            }
            self.pending.push(Pending::Code { procedure, itself, free });
        }
        Ok(made.into_iter().map(|(closure, ..)| closure).collect())
    }

    pub fn finish_pending(&mut self) -> Result<()> {
        while let Some(pending) = self.pending.pop() {
            match pending {
                Pending::Entry(procedure, entry) => self.write_entry(procedure, entry)?,
                Pending::Code { procedure, itself, free } => self.write_code(procedure, itself, &free)?,
            }
        }
        Ok(())
    }

    /// Starts a function, and gives its parameters.
    fn begin(&mut self, function: FunctionValue<'a>) -> Vec<Value<'a>> {
        self.frame = Frame::default();
        self.builder.position_at_end(self.context.append_basic_block(function, ""));
        function.get_param_iter().map(|parameter| parameter.into_pointer_value()).collect()
    }

    fn write_code(
        &mut self,
        procedure: Procedure<'a>,
        itself: Option<Local>,
        free: &[(Local, Binding<'a>)],
    ) -> Result<()> {
        let mut arguments = self.begin(procedure.code);
        let (prologue, start) = (self.current_block(), self.new_block());
        self.builder.position_at_end(start);
        self.frame.bindings.extend(free.iter().copied());
        if procedure.captures {
            let closure = arguments.remove(0);
            let own = Binding { value: closure, procedure: Some(procedure) };
            self.frame.bindings.extend(itself.map(|local| (local, own)));
            for (index, (local, binding)) in captured(free, itself).into_iter().enumerate() {
                let value = self.load(self.field(closure, CLOSURE, 1 + index)?)?;
                self.frame.bindings.insert(local, Binding { value, ..binding });
            }
        }
        if let Some(result) = self.body(procedure.lambda, &arguments, true)? {
            self.builder.build_return(Some(&result))?;
        }
        self.builder.position_at_end(prologue);
        if self.frame.may_recurse {
            self.call_prelude("%check-stack", &[])?;
        }
        self.builder.build_unconditional_branch(start)?;
        Ok(())
    }

    fn write_entry(&mut self, procedure: Procedure<'a>, entry: FunctionValue<'a>) -> Result<()> {
        let parameters = self.begin(entry);
        let (closure, count, passed) = (parameters[0], parameters[1], &parameters[2..]);
        let (required, has_rest) = (procedure.lambda.required(), procedure.lambda.has_rest);
        let (name, expected) = (self.string(procedure.name)?, self.fixnum(required as i64));
        let predicate = if has_rest { IntPredicate::SLT } else { IntPredicate::NE };
        let is_wrong = self.builder.build_int_compare(predicate, count, expected, "")?;
        let reporter = if has_rest { "%too-few-arguments" } else { "%wrong-count" };
        self.fail_if(is_wrong, reporter, &[name, expected, count])?;

        let mut arguments = Vec::from_iter(procedure.captures.then_some(closure));
        arguments.extend(&passed[..required.min(IN_REGISTERS)]);
        let mut more = passed[IN_REGISTERS];
        for _ in IN_REGISTERS..required {
            arguments.push(self.load(self.field(more, PAIR, 0)?)?);
            more = self.load(self.field(more, PAIR, 1)?)?;
        }
        if has_rest {
            let known = [&[expected, count], &passed[..IN_REGISTERS], &[more]].concat();
            arguments.push(self.call_prelude("%rest-arguments", &known)?);
        }
        self.call_code(procedure.code.as_global_value().as_pointer_value(), &arguments, true).map(drop)
    }
}

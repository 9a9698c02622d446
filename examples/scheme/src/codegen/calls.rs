//! Calls. Those in tail position are `musttail`, in a convention that allows it between any two functions.

use anyhow::{Context, Result};
use inkwell::IntPredicate;
use inkwell::module::Linkage;
use inkwell::types::FunctionType;
use inkwell::values::{CallSiteValue, IntValue, LLVMTailCallKind, PointerValue};

use super::procedures::Procedure;
use super::values::result_of;
use super::{Flow, Generator, IN_REGISTERS, TAIL_CONVENTION, Value};
use crate::layout::CLOSURE;
use crate::tree::{Definition, Global, Lambda};

impl<'a> Generator<'a, '_> {
    pub fn procedure_type(&self, parameters: usize) -> FunctionType<'a> {
        self.value_type().fn_type(&vec![self.value_type().into(); parameters], false)
    }

    pub fn emit_call(&self, code: PointerValue<'a>, arguments: &[Value<'a>]) -> Result<CallSiteValue<'a>> {
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        let call =
            self.builder.build_indirect_call(self.procedure_type(arguments.len()), code, &arguments, "")?;
        call.set_call_convention(TAIL_CONVENTION);
        Ok(call)
    }

    pub fn call_code(&mut self, code: PointerValue<'a>, arguments: &[Value<'a>], tail: bool) -> Flow<'a> {
        let call = self.emit_call(code, arguments)?;
        let result = result_of(call)?.into_pointer_value();
        if !tail {
            self.return_if_escaping(result)?;
            self.frame.may_recurse |= self.frame.inlining == 0;
            return Ok(Some(result));
        }
        call.set_tail_call_kind(LLVMTailCallKind::LLVMTailCallKindMustTail);
        self.builder.build_return(Some(&result))?;
        Ok(None)
    }

    pub fn escaping(&self) -> PointerValue<'a> {
        let variable = self.module.get_global("escaping").unwrap_or_else(|| {
            let variable = self.module.add_global(self.context.i32_type(), None, "escaping");
            variable.set_initializer(&self.context.i32_type().const_zero());
            variable.set_linkage(Linkage::Private);
            variable
        });
        variable.as_pointer_value()
    }

    pub fn is_escaping(&self) -> Result<IntValue<'a>> {
        let flag = self.builder.build_load(self.context.i32_type(), self.escaping(), "")?.into_int_value();
        Ok(self.builder.build_int_compare(IntPredicate::NE, flag, flag.get_type().const_zero(), "")?)
    }

    fn return_if_escaping(&self, result: Value<'a>) -> Result<()> {
        let is_procedure = self.current_function().get_call_conventions() == TAIL_CONVENTION;
        if !self.platform.is_linux && is_procedure {
            let (escape, rest) = (self.new_block(), self.new_block());
            self.builder.build_conditional_branch(self.is_escaping()?, escape, rest)?;
            self.builder.position_at_end(escape);
            self.builder.build_return(Some(&result))?;
            self.builder.position_at_end(rest);
        }
        Ok(())
    }

    /// One value for each parameter.
    fn gather(&self, lambda: &Lambda, arguments: &[Value<'a>]) -> Result<Vec<Value<'a>>> {
        let (required, rest) = arguments.split_at(lambda.required());
        Ok(required.iter().copied().chain(lambda.has_rest.then(|| self.list(rest)).transpose()?).collect())
    }

    pub fn call_directly(
        &mut self,
        procedure: Procedure<'a>,
        closure: Option<Value<'a>>,
        arguments: &[Value<'a>],
        tail: bool,
    ) -> Flow<'a> {
        let mut all = Vec::from_iter(closure.filter(|_| procedure.captures));
        all.extend(self.gather(procedure.lambda, arguments)?);
        self.call_code(procedure.code.as_global_value().as_pointer_value(), &all, tail)
    }

    pub fn call_global(&mut self, global: Global, arguments: &[Value<'a>], tail: bool) -> Flow<'a> {
        if let Definition::Inline(lambda) = &self.program.globals[global.0].1
            && lambda.accepts(arguments.len())
        {
            let arguments = self.gather(lambda, arguments)?;
            self.frame.inlining += 1;
            // These call nothing that could loop, and plain calls leave LLVM more freedom.
            let result = self.body(lambda, &arguments, false);
            self.frame.inlining -= 1;
            return result;
        }
        match self.global_procedure(global) {
            Some(procedure) if procedure.lambda.accepts(arguments.len()) => {
                self.call_directly(procedure, None, arguments, tail)
            }
            _ => {
                let closure = self.global(global)?;
                self.call_closure(closure, arguments, tail)
            }
        }
    }

    pub fn call_prelude(&mut self, name: &str, arguments: &[Value<'a>]) -> Result<Value<'a>> {
        let may_recurse = self.frame.may_recurse;
        let result = self.call_global(self.program.prelude[name], arguments, false)?;
        self.frame.may_recurse = may_recurse;
        result.with_context(|| format!("{name} must seem to return"))
    }

    pub fn call_closure(&mut self, closure: Value<'a>, arguments: &[Value<'a>], tail: bool) -> Flow<'a> {
        let is_other =
            self.builder.build_int_compare(IntPredicate::NE, self.tag_of(closure)?, self.int(CLOSURE), "")?;
        self.fail_if(is_other, "%not-a-procedure", &[closure])?;
        let (first, more) = arguments.split_at(arguments.len().min(IN_REGISTERS));
        let mut all = [&[closure, self.fixnum(arguments.len() as i64)], first].concat();
        all.resize(2 + IN_REGISTERS, self.fixnum(0));
        all.push(self.list(more)?);
        self.call_entry(&all, tail)
    }

    /// The arguments are as an entry takes them.
    pub fn call_entry(&mut self, arguments: &[Value<'a>], tail: bool) -> Flow<'a> {
        self.call_code(self.entry_of(arguments[0])?, arguments, tail)
    }

    pub fn entry_of(&self, closure: Value<'a>) -> Result<PointerValue<'a>> {
        let entry = self.builder.build_load(self.raw_pointer_type(), self.field(closure, CLOSURE, 0)?, "")?;
        Ok(entry.into_pointer_value())
    }
}

//! Variables and control flow.

use anyhow::Result;
use inkwell::values::IntValue;

use super::{Binding, Flow, Generator, Value};
use crate::layout::{CLOSURE, FALSE, UNBOUND, UNSPECIFIED};
use crate::tree::{Expr, Global, Lambda, Local};

/// No program sees a box. With this tag, a heap snapshot counts it among the procedures that hold it.
const BOX: i64 = CLOSURE;

/// The value of a [`Flow`], or else an early return that says there is none.
macro_rules! reached {
    ($flow:expr) => {
        match $flow? {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}

impl<'a> Generator<'a, '_> {
    /// With `tail`, nothing is left for the function to do but return the value.
    pub fn expression(&mut self, expr: &'a Expr, tail: bool) -> Flow<'a> {
        match expr {
            Expr::Unspecified => {}
            Expr::Constant(datum) => return self.constant(datum).map(Some),
            Expr::Local(local) => return self.local(*local).map(Some),
            Expr::Global(global) => return self.global(*global).map(Some),
            Expr::SetLocal(local, value) => {
                let value = reached!(self.expression(value, false));
                self.builder.build_store(self.field(self.frame.bindings[local].value, BOX, 0)?, value)?;
            }
            Expr::SetGlobal(global, value) => {
                let value = reached!(self.named(value, self.name_of(*global)));
                let variable = self.variable(*global)?;
                self.builder.build_store(variable, value)?;
            }
            Expr::If(parts) => return self.conditional(parts, tail),
            Expr::Sequence(steps) => {
                if let Some((last, earlier)) = steps.split_last() {
                    reached!(self.operands(earlier));
                    return self.expression(last, tail);
                }
            }
            Expr::Bind(local, value) => {
                let value = reached!(self.named(value, &self.program.locals[local.0]));
                self.bind(*local, value)?;
            }
            Expr::Procedures(group) => {
                let name = |local: &Local| &*self.program.locals[local.0];
                let group: Vec<_> =
                    group.iter().map(|(local, lambda)| (Some(*local), name(local), lambda)).collect();
                self.closures(&group)?;
            }
            Expr::Lambda(_) => return self.named(expr, "lambda"),
            Expr::Loop(label, lambda, operands) => {
                let arguments = reached!(self.operands(operands));
                return self.enter_loop(*label, lambda, &arguments, tail);
            }
            Expr::Call(operator, operands) => {
                let arguments = reached!(self.operands(operands));
                return self.call(operator, &arguments, tail);
            }
            Expr::Primitive(index, operands) => {
                let arguments = reached!(self.operands(operands));
                return self.primitive(*index, &arguments, tail);
            }
        }
        Ok(Some(self.word(UNSPECIFIED)))
    }

    fn call(&mut self, operator: &'a Expr, arguments: &[Value<'a>], tail: bool) -> Flow<'a> {
        match operator {
            Expr::Global(global) => return self.call_global(*global, arguments, tail),
            Expr::Local(label) if self.frame.loops.contains_key(label) => {
                return self.jump(*label, arguments);
            }
            _ => {}
        }
        let closure = reached!(self.expression(operator, false));
        if let Expr::Local(local) = operator
            && let Some(procedure) = self.frame.bindings[local].procedure
            && procedure.lambda.accepts(arguments.len())
        {
            return self.call_directly(procedure, Some(closure), arguments, tail);
        }
        self.call_closure(closure, arguments, tail)
    }

    /// If `expr` makes a procedure, messages will call it `name`.
    fn named(&mut self, expr: &'a Expr, name: &'a str) -> Flow<'a> {
        match expr {
            Expr::Lambda(lambda) => Ok(self.closures(&[(None, name, lambda)])?.pop()),
            _ => self.expression(expr, false),
        }
    }

    fn operands(&mut self, operands: &'a [Expr]) -> Result<Option<Vec<Value<'a>>>> {
        operands
            .iter()
            .map(|operand| self.expression(operand, false).transpose())
            .collect::<Option<_>>()
            .transpose()
    }

    pub fn bind(&mut self, local: Local, value: Value<'a>) -> Result<()> {
        let value = if self.program.assigned.contains(&local) { self.object(BOX, &[value])? } else { value };
        self.frame.bindings.insert(local, Binding { value, procedure: None });
        Ok(())
    }

    /// Binds the parameters of `lambda`, and runs its body.
    pub fn body(&mut self, lambda: &'a Lambda, arguments: &[Value<'a>], tail: bool) -> Flow<'a> {
        lambda.parameters.iter().zip(arguments).try_for_each(|(&local, &value)| self.bind(local, value))?;
        self.expression(&lambda.body, tail)
    }

    fn local(&self, local: Local) -> Result<Value<'a>> {
        let value = self.frame.bindings[&local].value;
        if self.program.assigned.contains(&local) { self.load(self.field(value, BOX, 0)?) } else { Ok(value) }
    }

    pub fn global(&mut self, global: Global) -> Result<Value<'a>> {
        if let Some(closure) = self.global_closure(global)? {
            return Ok(closure);
        }
        let variable = self.variable(global)?;
        let (value, name) = (self.load(variable)?, self.string(self.name_of(global))?);
        self.fail_if(self.is(value, UNBOUND)?, "%unbound", &[name])?;
        Ok(value)
    }

    /// Calls a procedure of the prelude that reports an error.
    pub fn fail_if(
        &mut self,
        condition: IntValue<'a>,
        reporter: &str,
        arguments: &[Value<'a>],
    ) -> Result<()> {
        let (failed, passed) = (self.new_block(), self.new_block());
        self.builder.build_conditional_branch(condition, failed, passed)?;
        self.builder.position_at_end(failed);
        self.call_prelude(reporter, arguments)?;
        self.builder.build_unreachable()?;
        self.builder.position_at_end(passed);
        Ok(())
    }

    fn conditional(&mut self, [test, consequent, alternative]: &'a [Expr; 3], tail: bool) -> Flow<'a> {
        let test = reached!(self.expression(test, false));
        let (if_true, if_false) = (self.new_block(), self.new_block());
        self.builder.build_conditional_branch(self.is(test, FALSE)?, if_false, if_true)?;
        let mut ends = Vec::new();
        for (block, branch) in [(if_true, consequent), (if_false, alternative)] {
            self.builder.position_at_end(block);
            ends.extend(self.expression(branch, tail)?.map(|value| (value, self.current_block())));
        }
        if let [] | [_] = ends[..] {
            return Ok(ends
                .pop()
                .inspect(|&(_, end)| self.builder.position_at_end(end))
                .map(|(value, _)| value));
        }
        let join = self.new_block();
        self.builder.position_at_end(join);
        let result = self.builder.build_phi(self.value_type(), "")?;
        for (value, end) in ends {
            result.add_incoming(&[(&value, end)]);
            self.builder.position_at_end(end);
            self.builder.build_unconditional_branch(join)?;
        }
        self.builder.position_at_end(join);
        Ok(Some(result.as_basic_value().into_pointer_value()))
    }

    fn enter_loop(
        &mut self,
        label: Local,
        lambda: &'a Lambda,
        arguments: &[Value<'a>],
        tail: bool,
    ) -> Flow<'a> {
        let (before, header) = (self.current_block(), self.new_block());
        self.builder.position_at_end(header);
        let phis = arguments.iter().map(|_| self.builder.build_phi(self.value_type(), ""));
        let phis = phis.collect::<Result<Vec<_>, _>>()?;
        let parameters: Vec<_> = phis.iter().map(|phi| phi.as_basic_value().into_pointer_value()).collect();
        self.frame.loops.insert(label, (header, phis));
        self.builder.position_at_end(before);
        self.jump(label, arguments)?;
        self.builder.position_at_end(header);
        self.body(lambda, &parameters, tail)
    }

    fn jump(&self, label: Local, arguments: &[Value<'a>]) -> Flow<'a> {
        let (header, phis) = &self.frame.loops[&label];
        phis.iter()
            .zip(arguments)
            .for_each(|(phi, value)| phi.add_incoming(&[(value, self.current_block())]));
        self.builder.build_unconditional_branch(*header)?;
        Ok(None)
    }
}

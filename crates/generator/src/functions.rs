//! The functions of a program, and the `main` that runs each of them.
//!
//! Any function may call any other. All ends because entries and branches spend `@fuel`: without it
//! a function returns at once, and a branch goes forward.

use crate::Options;
use crate::builder::{Builder, Variable};
use crate::kind::{self, Kind};
use crate::random::Random;
use crate::signature::{Parameter, Signature};

const FUNCTIONS: usize = 3;
const STATEMENTS: std::ops::RangeInclusive<usize> = 8..=22;
/// The fuel of each call from `main`.
const FUEL: usize = 48;

pub fn generate(random: &mut Random, options: &Options) -> String {
    let signatures: Vec<_> = (0..FUNCTIONS).map(|index| Signature::random(index, random, options)).collect();
    let functions: String = signatures
        .iter()
        .map(|signature| Builder::new(random, options, &signatures).function(signature))
        .collect();
    functions + &Builder::new(random, options, &signatures).main()
}

impl Builder<'_> {
    fn function(mut self, signature: &Signature) -> String {
        let names: Vec<_> = signature.parameters.iter().map(|_| self.fresh_name()).collect();
        let (body, exhausted) = (self.label(), self.label());
        let may_run = value!(self, "call i1 @spend(i64 8)");
        emit!(self, "br i1 {may_run}, {body}, {exhausted}");
        self.move_to(exhausted);
        self.give(signature, "zeroinitializer");

        self.move_to(body);
        for (parameter, name) in signature.parameters.iter().zip(&names).filter(|(it, _)| !it.in_memory) {
            self.declare(parameter.kind, name.clone());
        }
        self.declare_locals();
        self.budget = self.random.within(STATEMENTS);
        while self.budget > 0 {
            self.statement();
        }
        for (Parameter { kind, .. }, name) in
            signature.parameters.iter().zip(&names).filter(|(it, _)| it.in_memory)
        {
            let copy = value!(self, "load {kind}, ptr {name}, align 8");
            self.observe(*kind, &copy);
        }
        // Leaving some variables out lets their live ranges end early.
        self.observe_variables(4);
        let result = self.operand(signature.result);
        self.give(signature, &result);

        let linkage = self.random.pick(&["", "internal "]);
        let inlining = self.random.pick(&["", " noinline"]);
        let list = signature.list("%result", &names);
        self.finish(&format!("{linkage}{} {}{list}{inlining}", signature.prefix(), signature.name))
    }

    fn main(mut self) -> String {
        let first = self.allocate();
        self.declare(Kind::Object, first);
        if self.options.memory {
            self.declare_unmoving_nodes();
        }
        self.declare_locals();
        for callee in self.callees {
            emit!(self, "store i64 {FUEL}, ptr @fuel");
            if self.options.exceptions {
                self.guard(true, |builder| builder.call_function(callee));
            } else {
                self.call_function(callee);
            }
            emit!(self, "call void @report()");
        }
        emit!(self, "call void @rootward_collect()");
        self.observe_variables(usize::MAX);
        if !self.options.statepoints {
            emit!(self, "call void @observe_globals()");
        }
        emit!(self, "call void @report()");
        emit!(self, "ret i32 0");
        self.finish("i32 @main()")
    }

    fn declare(&mut self, kind: Kind, value: String) {
        self.variables.push(Variable { kind, value });
    }

    /// A static node, and one in `main`'s frame, which outlasts every reference to it.
    fn declare_unmoving_nodes(&mut self) {
        let memory = self.alloca("{ [3 x i64], [4 x REF] }, align 8");
        emit!(
            self,
            "store {{ [3 x i64], [4 x REF] }} {{ [3 x i64] [i64 8, i64 NODE_BYTES, i64 0], [4 x REF] zeroinitializer }}, ptr {memory}"
        );
        let on_stack = value!(self, "addrspacecast ptr {memory} to REF");
        for node in [on_stack, "@static_node".to_owned()] {
            let object = self.tag(node);
            self.declare(Kind::Object, object);
        }
    }

    fn declare_locals(&mut self) {
        if self.options.memory {
            let row = self.alloca("[4 x REF]");
            emit!(self, "%row = getelementptr i8, ptr {row}, i64 0");
            emit!(self, "store [4 x REF] zeroinitializer, ptr %row");
        }
        let mut kinds = vec![Kind::Int, Kind::Object, Kind::Value];
        kinds.extend((0..self.random.below(4)).map(|_| self.random.pick(&[Kind::Object, Kind::Value])));
        if self.options.values {
            kinds.push(self.random.pick(&[kind::SMALL, kind::LARGE].concat()));
        }
        for kind in kinds {
            let value = self.construct(kind);
            self.declare(kind, value);
        }
        for _ in 0..self.random.within(1..=2) {
            let (cursor, offset) = self.derive();
            self.declare(Kind::Cursor, cursor);
            self.declare(Kind::Offset, offset);
        }
    }

    fn observe_variables(&mut self, skip_one_in: usize) {
        for (index, Variable { kind, value }) in self.variables.clone().into_iter().enumerate() {
            if self.random.one_in(skip_one_in) {
                continue;
            }
            if kind == Kind::Cursor {
                let data = value!(self, "load i64, REF {}", self.rewind(index));
                self.observe(Kind::Int, &data);
            }
            self.observe(kind, &value);
        }
        if self.options.memory {
            emit!(self, "call void @observe_row(ptr %row)");
        }
    }

    fn give(&mut self, signature: &Signature, value: &str) {
        if signature.result_in_memory {
            emit!(self, "store {} {value}, ptr %result", signature.result);
            // The caller's memory must be a root while its callee still runs.
            emit!(self, "call void @churn()");
            emit!(self, "ret void");
        } else {
            emit!(self, "ret {} {value}", signature.result);
        }
    }
}

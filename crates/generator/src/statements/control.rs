//! Graphs of blocks, calls between generated functions, exceptions and `longjmp`.

use super::Choice;
use crate::Platform;
use crate::builder::{Builder, Label};
use crate::kind::Kind;
use crate::signature::Signature;

pub const STATEMENTS: &[Choice] = &[(graph, 10), (call, 5)];
pub const EXCEPTIONS: &[Choice] = &[(guarded, 6), (throw, 1)];
pub const SETJMP: &[Choice] = &[(long_jump, 3)];

/// Blocks in a row, each of which may also branch to any other: loops nest and overlap as they fall.
fn graph(builder: &mut Builder) {
    let region = builder.region();
    let labels: Vec<_> = (0..builder.random.within(2..=5)).map(|_| builder.label_in(&region)).collect();
    for (index, &label) in labels.iter().enumerate() {
        branch(builder, label, &labels);
        builder.enter(&region, label);
        if index + 1 < labels.len() {
            builder.statements(3);
        }
    }
}

fn branch(builder: &mut Builder, next: Label, labels: &[Label]) {
    let other = builder.random.pick(labels);
    match builder.random.below(8) {
        0 | 1 => builder.jump(next),
        2 if builder.options.calls && builder.options.platform != Platform::Wasm32 => {
            // The assembly is empty, so it falls through.
            let (next, other) = (builder.edge(next), builder.edge(other));
            emit!(builder, "callbr void asm sideeffect \"\", \"!i\"() to {next} [{other}]");
        }
        3 | 4 => {
            let targets = [other, next, builder.random.pick(labels), other];
            let choice = value!(builder, "call i64 @choose(i64 6)");
            let cases =
                (1..).zip(targets).map(|(case, target)| format!("i64 {case}, {}", builder.edge(target)));
            let cases = cases.collect::<Vec<_>>().join(" ");
            emit!(builder, "switch i64 {choice}, {} [ {cases} ]", builder.edge(next));
        }
        _ => {
            let choice = value!(builder, "call i64 @choose(i64 2)");
            let stray = value!(builder, "icmp ne i64 {choice}, 0");
            emit!(builder, "br i1 {stray}, {}, {}", builder.edge(other), builder.edge(next));
        }
    }
}

fn call(builder: &mut Builder) {
    let callee = builder.random.below(builder.callees.len());
    builder.call_function(&builder.callees[callee]);
}

impl Builder<'_> {
    pub fn call_function(&mut self, signature: &Signature) {
        let (callee, first) = self.callee(signature);
        let mut arguments = vec![first];
        for parameter in &signature.parameters[1..] {
            let mut argument = self.operand(parameter.kind);
            if parameter.in_memory {
                let memory = self.alloca(parameter.kind);
                emit!(self, "store {} {argument}, ptr {memory}", parameter.kind);
                argument = memory;
            }
            arguments.push(argument);
        }
        let memory = signature.result_in_memory.then(|| self.alloca(signature.result));
        let list = signature.list(memory.as_deref().unwrap_or_default(), &arguments);
        let mut result = self.call(&signature.prefix(), &format!("{callee}{list}"));
        if self.random.one_in(3) {
            self.safepoint();
        }
        if let Some(memory) = memory {
            result = value!(self, "load {}, ptr {memory}", signature.result);
        }
        self.absorb(signature.result, result);
    }

    /// Runs `body`, which must make a call, with a landing pad that catches or else cleans up.
    pub fn guard(&mut self, catches: bool, body: impl FnOnce(&mut Self)) {
        let region = self.region();
        let (pad, after) = (self.label_in(&region), self.label_in(&region));
        let outer = self.handler.replace(pad);
        body(self);
        self.jump(after);

        self.handler = None;
        self.enter(&region, pad);
        // The unwinding is forced, so a pad catches by not resuming.
        let exception = value!(self, "landingpad {{ ptr, i32 }} cleanup");
        if self.random.one_in(2) {
            self.safepoint();
        }
        let witness = self.operand(Kind::Object);
        self.observe(Kind::Object, &witness);
        if catches {
            self.jump(after);
        } else {
            emit!(self, "resume {{ ptr, i32 }} {exception}");
        }
        self.handler = outer;
        self.enter(&region, after);
    }
}

fn guarded(builder: &mut Builder) {
    let catches = !builder.random.one_in(4);
    builder.guard(catches, |builder| {
        for _ in 0..builder.random.within(1..=2) {
            builder.statements(2);
            builder.random.pick(&[throw, throw, call])(builder);
        }
    });
}

fn throw(builder: &mut Builder) {
    let (value, odds) = (builder.operand(Kind::Value), if builder.handler.is_some() { 2 } else { 5 });
    let result = builder.call("REF", &format!("@box_or_throw(REF {value}, i64 {odds})"));
    builder.absorb(Kind::Object, result);
}

/// The first return assigns no variable: as in C, the second would find it indeterminate.
fn long_jump(builder: &mut Builder) {
    let buffer = builder.alloca("[64 x i64], align 16");
    let (first, second) = (builder.label(), builder.label());
    let status = value!(builder, "call i32 @_setjmp(ptr {buffer}, ptr null) returns_twice");
    let is_first = value!(builder, "icmp eq i32 {status}, 0");
    emit!(builder, "br i1 {is_first}, {first}, {second}");

    builder.move_to(first);
    let handler = builder.handler.take();
    // These are free to take the slots of variables that only the second return needs.
    let objects = [builder.allocate(), builder.allocate()];
    builder.safepoint();
    objects.iter().for_each(|object| builder.observe(Kind::Object, object));
    emit!(builder, "call void @collect_and_jump(ptr {buffer})");
    emit!(builder, "unreachable");
    builder.handler = handler;
    builder.move_to(second);
}

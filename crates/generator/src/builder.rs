//! Writes one function in SSA form.
//!
//! The generator thinks in variables, each of which always names a value that dominates the current
//! point. A [`Region`] gives some of them a phi in each of its blocks; the others fall back, at
//! every block, to the value they had before the region. So any graph of blocks is valid.

use crate::Options;
use crate::kind::Kind;
use crate::random::Random;
use crate::signature::Signature;

/// Appends an instruction that has no result.
macro_rules! emit {
    ($builder:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $builder.append(&text)
    }};
}

/// Appends an instruction, and gives the name of its result.
macro_rules! value {
    ($builder:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        let name = $builder.fresh_name();
        emit!($builder, "{name} = {text}");
        name
    }};
}

#[derive(Clone)]
pub struct Variable {
    pub kind: Kind,
    pub value: String,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

impl std::fmt::Display for Label {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "label %b{}", self.0)
    }
}

pub struct Region {
    before: Vec<Variable>,
    carried: Vec<usize>,
}

struct Phi {
    variable: usize,
    name: String,
    incoming: Vec<String>,
}

#[derive(Default)]
struct Block {
    phis: Vec<Phi>,
    text: String,
}

pub struct Builder<'a> {
    pub random: &'a mut Random,
    pub options: &'a Options,
    pub callees: &'a [Signature],
    pub variables: Vec<Variable>,
    /// Where an exception lands.
    pub handler: Option<Label>,
    /// How many more statements to write.
    pub budget: usize,
    blocks: Vec<Block>,
    current: usize,
    allocas: String,
    names: usize,
}

impl<'a> Builder<'a> {
    pub fn new(random: &'a mut Random, options: &'a Options, callees: &'a [Signature]) -> Self {
        Self {
            random,
            options,
            callees,
            variables: Vec::new(),
            handler: None,
            budget: 0,
            blocks: vec![Block::default()],
            current: 0,
            allocas: String::new(),
            names: 0,
        }
    }

    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("%v{}", self.names)
    }

    pub fn append(&mut self, instruction: &str) {
        self.blocks[self.current].text += &format!("  {instruction}\n");
    }

    /// Stack memory in the entry block.
    pub fn alloca(&mut self, operands: impl std::fmt::Display) -> String {
        let name = self.fresh_name();
        self.allocas += &format!("  {name} = alloca {operands}\n");
        name
    }

    /// Calls, or invokes if there is a handler. The name it gives means nothing for `void`.
    pub fn call(&mut self, result: &str, callee_and_arguments: &str) -> String {
        let name = self.fresh_name();
        let binding = if result.ends_with("void") { String::new() } else { format!("{name} = ") };
        if let Some(handler) = self.handler {
            let (next, handler) = (self.label(), self.edge(handler));
            emit!(self, "{binding}invoke {result} {callee_and_arguments} to {next} unwind {handler}");
            self.move_to(next);
        } else {
            emit!(self, "{binding}call {result} {callee_and_arguments}");
        }
        name
    }

    pub fn region(&mut self) -> Region {
        let mut carried = Vec::new();
        for (index, variable) in self.variables.iter().enumerate() {
            let carry = match variable.kind {
                Kind::Offset => carried.last() == Some(&(index - 1)),
                _ => self.random.one_in(2),
            };
            carried.extend(carry.then_some(index));
        }
        Region { before: self.variables.clone(), carried }
    }

    /// A block without phis.
    pub fn label(&mut self) -> Label {
        self.blocks.push(Block::default());
        Label(self.blocks.len() - 1)
    }

    pub fn label_in(&mut self, region: &Region) -> Label {
        let label = self.label();
        for &variable in &region.carried {
            let name = self.fresh_name();
            self.blocks[label.0].phis.push(Phi { variable, name, incoming: Vec::new() });
        }
        label
    }

    /// Notes one edge of the terminator that is about to end the current block.
    pub fn edge(&mut self, target: Label) -> Label {
        for phi in &mut self.blocks[target.0].phis {
            phi.incoming.push(format!("[ {}, %b{} ]", self.variables[phi.variable].value, self.current));
        }
        target
    }

    pub fn jump(&mut self, target: Label) {
        emit!(self, "br {}", self.edge(target));
    }

    pub fn move_to(&mut self, label: Label) {
        self.current = label.0;
    }

    pub fn enter(&mut self, region: &Region, label: Label) {
        self.move_to(label);
        self.variables.clone_from(&region.before);
        for phi in &self.blocks[label.0].phis {
            self.variables[phi.variable].value.clone_from(&phi.name);
        }
    }

    pub fn finish(self, header: &str) -> String {
        let personality = if self.options.exceptions { " personality ptr @__gcc_personality_v0" } else { "" };
        let mut text = format!("define {header} ATTRIBUTES{personality} {{\nb0:\n{}", self.allocas);
        for (index, block) in self.blocks.iter().enumerate() {
            if index > 0 {
                text += &format!("b{index}:\n");
            }
            for Phi { variable, name, incoming } in &block.phis {
                text +=
                    &format!("  {name} = phi {} {}\n", self.variables[*variable].kind, incoming.join(", "));
            }
            text += &block.text;
        }
        text + "}\n\n"
    }
}

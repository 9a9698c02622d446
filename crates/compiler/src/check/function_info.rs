//! What several checks need to know of a function, computed once.

use std::cell::OnceCell;

use crate::ir::calls::{self, Calls};
use crate::ir::statepoint::is_statepoint;
use crate::ir::timeline::Timeline;
use crate::llvm::{Module, Opcode, Value};

pub struct FunctionInfo<'m> {
    pub module: &'m Module,
    pub function: Value,
    calls: &'m Calls,
    instructions: Vec<(Value, Opcode)>,
    /// The calls that may collect while this function's frame is there.
    pub safepoints: Vec<Value>,
    timeline: OnceCell<Timeline>,
}

impl<'m> FunctionInfo<'m> {
    pub fn all(module: &'m Module, calls: &'m Calls) -> Vec<Self> {
        let info = |function: Value| {
            let instructions =
                Vec::from_iter(function.instructions().into_iter().filter_map(|at| Some((at, at.opcode()?))));
            let mut info = Self {
                module,
                function,
                calls,
                instructions,
                safepoints: Vec::new(),
                timeline: OnceCell::new(),
            };
            info.safepoints = info
                .having(&[Opcode::LLVMCall, Opcode::LLVMInvoke])
                .filter(|&call| info.is_safepoint(call))
                .collect();
            info
        };
        module.definitions().into_iter().map(info).collect()
    }

    pub fn instructions(&self) -> impl Iterator<Item = Value> {
        self.instructions.iter().map(|&(instruction, _)| instruction)
    }

    /// The instructions with one of these opcodes.
    pub fn having(&self, opcodes: &[Opcode]) -> impl Iterator<Item = Value> {
        self.instructions
            .iter()
            .filter(|(_, opcode)| opcodes.contains(opcode))
            .map(|&(instruction, _)| instruction)
    }

    pub fn is_safepoint(&self, instruction: Value) -> bool {
        self.calls.may_collect(instruction) && !calls::is_guaranteed_tail_call(instruction)
    }

    /// Whether the function has statepoints, and no other call that may collect.
    pub fn is_lowered(&self) -> bool {
        !self.safepoints.is_empty() && self.safepoints.iter().all(|&call| is_statepoint(call))
    }

    pub fn timeline(&self) -> &Timeline {
        self.timeline
            .get_or_init(|| Timeline::new(self.function, |instruction| self.is_safepoint(instruction)))
    }

    /// Describes, for a message, the last safepoint before an instruction.
    pub fn last_safepoint(&self, instruction: Value) -> String {
        self.timeline().describe(self.timeline().before(instruction))
    }
}

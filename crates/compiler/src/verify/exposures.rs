//! Before code gets a raw address through which it may write references with no barrier, the object must be
//! *exposed*: the runtime is told to scan all of it.

use rootward_map::abi::EXPOSED;

use super::body::Id;
use super::callees::{Collects, Role};
use super::types::Class;
use super::{FunctionInfo, pins, require};
use crate::diagnostic::Fallible;
use crate::ir::library;
use crate::llvm::{Position, Value, op, word_bits};

pub fn check(info: &FunctionInfo, exposures: &Exposures) -> Fallible {
    let body = info.body;
    let calls = body.calls.iter().filter(|call| call.callee.collects == Collects::Maybe);
    for call in calls.filter(|call| call.callee.role != Role::Thunk) {
        let instruction = body.nodes[call.node].value;
        for (index, argument) in body.operands(call.node).enumerate() {
            let object = body.operand(argument, 0);
            let is_raw = body.nodes[argument].class == Class::Pointer && body.is(argument, op::AddrSpaceCast);
            if is_raw && info.may_hold_references(object) && may_write(instruction, index) {
                let is_covered = info.is_young(object, call.node) || exposures.covers(object, call.node);
                require(
                    is_covered,
                    instruction,
                    "an object must be exposed before a callee gets its raw address",
                )?;
            }
        }
    }
    Ok(())
}

fn may_write(call: Value, index: usize) -> bool {
    let only_reads = |name| call.attribute(Position::Parameter(index), name).is_some();
    index < call.argument_count()
        && !["readonly", "readnone", "byval"].into_iter().any(only_reads)
        && library::may_write_through(call, index)
}

/// The words that are passed to the runtime to expose their objects, which it then scans whole.
pub struct Exposures<'s>(&'s FunctionInfo<'s>, Vec<Id>);

impl<'s> Exposures<'s> {
    pub fn new(info: &'s FunctionInfo) -> Self {
        let body = info.body;
        let barriers = body.calls.iter().filter(|call| call.callee.role == Role::Remembers);
        let is_exposure = |&word: &Id| {
            body.is(word, op::Or)
                && body.nodes[word].value.operand(1).integer()
                    == Some(EXPOSED as i64 >> (u64::BITS - word_bits()))
        };
        let mut words = Vec::from_iter(barriers.map(|call| body.operand(call.node, 0)).filter(is_exposure));
        let hooks = body.calls.iter().filter(|call| call.callee.role == Role::Exposes);
        words.extend(hooks.map(|call| body.operand(body.operand(call.node, 0), 0)));
        words.sort_unstable();
        Self(info, words)
    }

    /// Whether the object of an address is exposed before `user`, with no safepoint since.
    pub fn covers(&self, address: Id, user: Id) -> bool {
        let Self(info, words) = self;
        let object = info.body.nodes[address].place.root;
        let earlier = words[..words.partition_point(|&word| word < user)].iter().rev();
        let mut recent = earlier.take_while(|&&word| word >= info.valid_from[user]);
        recent.any(|&word| !pins::is_source(info, object) || pins::object_of(info.body, word) == object)
    }
}

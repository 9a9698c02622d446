//! Splits struct and array values that hold references, so that the analyses see each reference as a value
//! of its own.
//!
//! - Needs: every block is reachable.
//! - Ensures: such a value exists only next to a call or a return: it is built just before its use, or taken
//!   apart just after its definition.
//!
//! ```diff
//! -%pair = load { ptr addrspace(1), i64 }, ptr %from
//! +%object = load ptr addrspace(1), ptr %from
//! +%second = getelementptr { ptr addrspace(1), i64 }, ptr %from, i32 0, i32 1
//! +%number = load i64, ptr %second
//! ```

use rustc_hash::FxHashMap;

use super::edges;
use crate::diagnostic::{Fallible, refuse};
use crate::ir::timeline;
use crate::llvm::{Builder, Kind, Module, Tail, Type, Value, op, word_bytes};

/// The most pieces that one value may have.
const MAX_PIECES: usize = 1 << 16;

/// A part that is not split further: a reference, a vector of references, or a maximal part that holds none.
struct Piece {
    path: Vec<u32>,
    ty: Type,
    offset: u64,
}

fn is_split(ty: Type) -> bool {
    ty.is_aggregate() && ty.holds_references()
}

/// The pieces of the type of `value`, in the order of their paths.
fn pieces(module: &Module, value: Value, user: Value) -> Fallible<Vec<Piece>> {
    let (mut done, mut pending) = (Vec::new(), vec![Piece { path: Vec::new(), ty: value.ty(), offset: 0 }]);
    while let Some(piece) = pending.pop() {
        let length = match piece.ty.kind() {
            Kind::Struct(fields) if is_split(piece.ty) => fields.into(),
            Kind::Array(length) if is_split(piece.ty) => length,
            _ => {
                done.push(piece);
                continue;
            }
        };
        if length.saturating_add((done.len() + pending.len()) as u64) > MAX_PIECES as u64 {
            return refuse(
                user,
                format!("a value that holds references has over {MAX_PIECES} parts"),
                "keep it in memory and copy it with llvm.memcpy",
            );
        }
        pending.extend((0..length).rev().map(|index| Piece {
            path: [&piece.path[..], &[index as u32]].concat(),
            ty: piece.ty.element(index),
            offset: piece.offset + module.offset_of(piece.ty, index).unwrap_or(0),
        }));
    }
    Ok(done)
}

/// The indices that lead to each reference, or vector of them, in `value`.
pub fn reference_paths(module: &Module, value: Value, user: Value) -> Fallible<Vec<Vec<u32>>> {
    let pieces = pieces(module, value, user)?.into_iter();
    Ok(pieces.filter(|piece| piece.ty.is_reference()).map(|piece| piece.path).collect())
}

pub fn split(module: &Module, function: Value) -> Fallible {
    let touches = |instruction: Value| {
        is_split(instruction.ty()) || instruction.operands().any(|operand| is_split(operand.ty()))
    };
    if !function.instructions().into_iter().any(touches) {
        return Ok(());
    }
    edges::isolate_reference_edges(module, function);
    let blocks = timeline::dominators_first(function);
    let instructions: Vec<Value> =
        blocks.into_iter().flat_map(|block| block.instructions()).filter(|&at| touches(at)).collect();
    let mut splitter = Splitter { module, parts: FxHashMap::default(), replaced: Vec::new() };
    for parameter in function.parameters().into_iter().filter(|parameter| is_split(parameter.ty())) {
        splitter.take_apart(parameter, function)?;
    }
    instructions.iter().try_for_each(|&instruction| splitter.visit(instruction))?;
    for &phi in instructions.iter().filter(|instruction| instruction.is(op::Phi)) {
        for (value, from) in phi.incoming() {
            let incoming = splitter.parts_of(value, phi)?;
            splitter.parts[&phi]
                .iter()
                .zip(incoming)
                .for_each(|(part, value)| part.add_incoming(value, from));
        }
    }
    for &old in &splitter.replaced {
        if old.is_used() {
            old.replace_uses(old.ty().poison());
        }
        old.erase();
    }
    Ok(())
}

struct Splitter<'m> {
    module: &'m Module,
    parts: FxHashMap<Value, Vec<Value>>,
    replaced: Vec<Value>,
}

impl Splitter<'_> {
    fn extract_all(&self, builder: &Builder, value: Value, user: Value) -> Fallible<Vec<Value>> {
        let extract =
            |piece: Piece| piece.path.into_iter().fold(value, |from, index| builder.extract(from, index));
        Ok(pieces(self.module, value, user)?.into_iter().map(extract).collect())
    }

    fn take_apart(&mut self, value: Value, user: Value) -> Fallible {
        let parts = self.extract_all(&Builder::after(self.module, value), value, user)?;
        self.parts.insert(value, parts);
        Ok(())
    }

    fn parts_of(&self, value: Value, user: Value) -> Fallible<Vec<Value>> {
        match self.parts.get(&value) {
            Some(parts) => Ok(parts.clone()),
            // A constant, which the builder folds, or a value that is one piece.
            None => self.extract_all(&Builder::before(self.module, user), value, user),
        }
    }

    /// The pieces that the indices of an `extractvalue` or `insertvalue` touch, and the rest of the
    /// indices if they lead further into a single piece.
    fn addressed(&self, instruction: Value) -> Fallible<(std::ops::Range<usize>, Vec<u32>)> {
        let (pieces, path) =
            (pieces(self.module, instruction.operand(0), instruction)?, instruction.indices());
        let is_touched = |piece: &Piece| piece.path.starts_with(&path) || path.starts_with(&piece.path);
        let first = pieces.iter().position(is_touched).unwrap_or(0);
        let count = pieces[first..].iter().take_while(|piece| is_touched(piece)).count();
        Ok((first..first + count, path.get(pieces[first].path.len()..).unwrap_or(&[]).to_vec()))
    }

    fn visit(&mut self, instruction: Value) -> Fallible {
        let module = self.module;
        let builder = Builder::before(module, instruction);
        let operand = |index| self.parts_of(instruction.operand(index), instruction);
        // A piece is addressed by its indices and not by its offset, because for `rewrite` the data layout
        // may only be chosen later, by `llc`.
        let address = |whole: Value, pointer, piece: &Piece| {
            let path = [0].iter().chain(&piece.path).map(|&index| module.i32(index));
            builder.index(whole.ty(), pointer, &Vec::from_iter(path))
        };
        let alignment = |piece: &Piece| {
            1 << (piece.offset | word_bytes() | u64::from(instruction.alignment())).trailing_zeros()
        };
        let parts = match instruction.opcode() {
            Some(op::Phi) => {
                pieces(module, instruction, instruction)?.iter().map(|piece| builder.phi(piece.ty)).collect()
            }
            Some(op::Freeze) => operand(0)?.into_iter().map(|part| builder.freeze(part)).collect(),
            Some(op::Select) => {
                let pairs = operand(1)?.into_iter().zip(operand(2)?);
                pairs
                    .map(|(then, otherwise)| builder.select(instruction.operand(0), then, otherwise))
                    .collect()
            }
            Some(op::InsertValue) => {
                let ((range, deeper), mut parts) = (self.addressed(instruction)?, operand(0)?);
                let new = if deeper.is_empty() {
                    operand(1)?
                } else {
                    vec![builder.insert_nested(parts[range.start], instruction.operand(1), &deeper)]
                };
                parts.splice(range, new);
                parts
            }
            Some(op::ExtractValue) => {
                let (range, deeper) = self.addressed(instruction)?;
                let parts = operand(0)?[range].to_vec();
                if !is_split(instruction.ty()) {
                    instruction.replace_uses(
                        deeper.into_iter().fold(parts[0], |from, index| builder.extract(from, index)),
                    );
                }
                parts
            }
            Some(op::Load) => {
                let load = |piece: &Piece| {
                    builder
                        .load(piece.ty, address(instruction, instruction.operand(0), piece))
                        .aligned(alignment(piece))
                };
                pieces(module, instruction, instruction)?
                    .iter()
                    .map(|piece| load(piece).volatile(instruction.is_volatile()))
                    .collect()
            }
            Some(op::Store) => {
                for (piece, part) in
                    pieces(module, instruction.operand(0), instruction)?.iter().zip(operand(0)?)
                {
                    let store =
                        builder.store(part, address(instruction.operand(0), instruction.operand(1), piece));
                    store.aligned(alignment(piece)).volatile(instruction.is_volatile());
                }
                Vec::new()
            }
            _ => return self.keep_whole(&builder, instruction),
        };
        self.parts.insert(instruction, parts);
        self.replaced.push(instruction);
        Ok(())
    }

    /// Handles an instruction that needs the whole aggregate: a call, a return or a `cmpxchg`.
    fn keep_whole(&mut self, builder: &Builder, instruction: Value) -> Fallible {
        for (index, operand) in instruction.operands().enumerate().collect::<Vec<_>>() {
            if let Some(parts) = self.parts.get(&operand) {
                let pieces = pieces(self.module, operand, instruction)?.into_iter().zip(parts);
                let whole = pieces.fold(operand.ty().zero(), |whole, (piece, &part)| {
                    builder.insert_nested(whole, part, &piece.path)
                });
                instruction.set_operand(index, whole);
            }
        }
        // Nothing may come between a tail call and its return.
        let is_returned_at_once =
            instruction.tail() != Tail::No && instruction.next().is_some_and(|next| next.is(op::Ret));
        if is_split(instruction.ty()) && !is_returned_at_once {
            self.take_apart(instruction, instruction)?;
        }
        Ok(())
    }
}

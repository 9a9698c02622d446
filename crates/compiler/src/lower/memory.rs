//! Makes roots of the stack memory that holds references: allocas and `byval` parameters.
//!
//! - Needs: the function has a safepoint.
//! - Ensures: memory of fixed size is part of the block of roots. Each allocation of variable size is on a
//!   linked list whose head is in the block. Memory with ambiguous words has become pinning slots, or is on
//!   that list.
//!
//! ```diff
//! -%variable = alloca ptr addrspace(1)
//! +%variable.root = getelementptr i8, ptr %roots, i64 0
//! ```

use std::collections::BTreeSet;

use rootward_map::abi::{DynamicRoots, Run};
use rustc_hash::FxHashMap;

use super::frame::Frame;
use crate::diagnostic::{Fallible, refuse};
use crate::ir::calls::{self, SORTS};
use crate::ir::contents::{self, Holds};
use crate::ir::layout;
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, EQ, Module, Odds, Position, ULT, Value, op, word_bytes};
use crate::options::{Heap, Step};
use crate::transform::{edges, regions, stack_roots};
use crate::unit::Unit;

const TRIM: &str = "rootward.trim_dynamic_roots";

/// Ambiguous memory up to this size becomes pinning slots, which every safepoint must list. Larger memory
/// goes on the linked list.
const MAX_PINNING_BYTES: u64 = 1024;

/// Makes this memory ambiguous roots. Memory that is too large for pinning slots is left to [`gather`].
pub fn pin(module: &Module, frame: &mut Frame, memory: &[Value]) {
    for &memory in memory {
        let alloca = stack_roots::make_ambiguous(module, memory);
        let Some(bytes) = static_size(module, alloca).filter(|&bytes| bytes <= MAX_PINNING_BYTES) else {
            continue;
        };
        end_lifetimes(module, alloca, Some(bytes));
        let slots = frame.add_pinning_slots(bytes, alloca.alignment());
        let builder = Builder::before(module, frame.function.entry().first_point());
        alloca.replace(frame.variable(&builder, slots.start.into()));
        frame.permanent_pins.push(slots);
    }
}

pub fn static_size(module: &Module, alloca: Value) -> Option<u64> {
    let count = alloca.operand(0).integer().filter(|_| alloca.is_static_alloca())?;
    module.size_of(alloca.allocated_type())?.checked_mul(count as u64)
}

fn is_ambiguous(module: &Module, alloca: Value) -> bool {
    Place::of(module, alloca).is_ambiguous()
}

pub fn gather(unit: &Unit, frame: &mut Frame) -> Fallible {
    let (module, function) = (&unit.module, frame.function);
    copy_arguments(module, function);
    let instructions = function.instructions();
    let undeclared = undeclared_references(unit, frame, &instructions)?;
    let holds_roots = |&alloca: &Value| {
        alloca.allocated_type().holds_references()
            || undeclared.contains_key(&alloca)
            || is_ambiguous(module, alloca)
    };
    let allocas = instructions.iter().copied().filter(|&at| at.is(op::Alloca) && at != frame.block);
    let (fixed, dynamic): (Vec<Value>, Vec<Value>) = allocas
        .filter(holds_roots)
        .partition(|&alloca| alloca.is_static_alloca() && !is_ambiguous(module, alloca));
    if (!dynamic.is_empty() || function.has_attribute(SORTS)) && unit.takes(Step::DynamicList) {
        list_dynamic(module, frame, &dynamic)?;
    }
    fixed.iter().for_each(|&alloca| end_lifetimes(module, alloca, static_size(module, alloca)));
    let builder = Builder::before(module, function.entry().first_point());
    for alloca in fixed {
        let is_error_slot = |user: Value| {
            user.is_call()
                && super::thunks::swift_error(user).is_some_and(|index| user.operand(index) == alloca)
        };
        if alloca.users().any(is_error_slot) {
            return refuse(
                alloca,
                "a `swifterror` slot holds a reference",
                "return the error as a result, or through an ordinary alloca",
            );
        }
        let ty = alloca.allocated_type().array(alloca.operand(0).integer().unwrap_or(1) as u64);
        let mut runs = layout::runs(module, ty, alloca)?;
        runs.extend(undeclared.get(&alloca).into_iter().flatten().map(|&offset| Run {
            offset,
            count: 1,
            stride: 1,
        }));
        let first = frame.add_memory(module.size_of(ty).unwrap_or(0), alloca.alignment(), &runs);
        alloca.replace_uses(frame.variable(&builder, first).named_after(alloca, ".root"));
        alloca.erase();
    }
    Ok(())
}

/// Lists only the allocas that have been made ambiguous.
pub fn gather_dynamic(module: &Module, frame: &mut Frame) -> Fallible {
    let mut allocas = frame.function.instructions();
    allocas.retain(|&at| at.is(op::Alloca) && is_ambiguous(module, at));
    if allocas.is_empty() { Ok(()) } else { list_dynamic(module, frame, &allocas) }
}

/// Erases an alloca's lifetime intrinsics, because a root is scanned for as long as its frame exists, and so
/// must never be undefined. Where the lifetime ends, the memory is cleared instead, so that it keeps nothing
/// alive.
pub fn end_lifetimes(module: &Module, alloca: Value, bytes: Option<u64>) {
    for marker in Vec::from_iter(alloca.users().filter(|user| user.calls("llvm.lifetime"))) {
        if let Some(bytes) =
            bytes.filter(|_| marker.calls("llvm.lifetime.end") && may_be_followed_by_call(marker))
        {
            Builder::before(module, marker).clear(alloca, module.usize(bytes));
        }
        marker.erase();
    }
}

/// Looks only a short way ahead, which is enough to recognize the end of a scope just before a return.
fn may_be_followed_by_call(start: Value) -> bool {
    const MAX_INSTRUCTIONS: usize = 64;
    let next = |at: &Value| match at.is(op::Br) && at.operand_count() == 1 {
        true => at.successor(0).instructions().next(),
        false => at.next(),
    };
    let mut ahead = std::iter::successors(Some(start), next).take(MAX_INSTRUCTIONS);
    !ahead.find(|at| at.is(op::Ret) || at.is_call() && !at.calls("llvm.")).is_some_and(|end| end.is(op::Ret))
}

fn copy_arguments(module: &Module, function: Value) {
    for (index, parameter) in function.parameters().into_iter().enumerate() {
        let ty = function.attribute(Position::Parameter(index), "byval").map(|attribute| attribute.ty());
        if ty.is_some_and(|ty| ty.holds_references()) && parameter.is_used() {
            stack_roots::copy_argument(module, parameter);
        }
    }
}

/// The words of each alloca to which references are stored although its type has none there. The
/// optimizer makes such allocas when it splits one.
fn undeclared_references(
    unit: &Unit,
    frame: &Frame,
    instructions: &[Value],
) -> Fallible<FxHashMap<Value, BTreeSet<u32>>> {
    let module = &unit.module;
    let mut words: FxHashMap<Value, BTreeSet<u32>> = FxHashMap::default();
    for &store in instructions {
        let Some((address, value)) =
            place::written(store).filter(|(_, value)| value.is_reference() && !value.is_constant())
        else {
            continue;
        };
        let place = Place::of(module, address);
        for further in (0..value.ty().lanes()).map(|lane| i64::from(lane) * word_bytes() as i64) {
            if !place.root.is(op::Alloca)
                || place.root == frame.block
                || contents::word_at(module, &place.further(further)) != Holds::No
            {
                continue;
            }
            let size = module
                .size_of(place.root.allocated_type())
                .zip(place.root.operand(0).integer())
                .map(|(size, count)| size * count as u64);
            match place
                .offset
                .map(|offset| (offset + further) as u64)
                .filter(|_| place.root.is_static_alloca())
            {
                Some(offset)
                    if offset.is_multiple_of(word_bytes())
                        && size.is_some_and(|size| offset < size / word_bytes() * word_bytes()) =>
                {
                    words.entry(place.root).or_default().insert((offset / word_bytes()) as u32);
                }
                _ if unit.options.heap == Heap::External => {}
                _ => {
                    return refuse(
                        store,
                        "a reference is stored in stack memory whose type has none",
                        "give the alloca a type with `ptr addrspace(1)` in that place",
                    );
                }
            }
        }
    }
    Ok(words)
}

fn list_dynamic(module: &Module, frame: &mut Frame, allocas: &[Value]) -> Fallible {
    let head = frame.add_memory(word_bytes(), word_bytes() as u32, &[]);
    frame.layout.dynamic_list = Some(head as u32);
    let link = |builder: &Builder, region: [Value; 5]| {
        // An opaque size makes the entry a dynamic alloca too, so that it is freed together with the
        // allocation.
        let words =
            builder.opaque_copy(module.usize((size_of::<DynamicRoots>() / size_of::<usize>()) as u64));
        let entry = builder.array_alloca(module.word(), words);
        let next = builder.load(module.pointer(), frame.word(builder, head));
        regions::store(builder, &[&[next], &region[..]].concat(), entry);
        builder.store(entry, frame.word(builder, head));
    };
    if frame.function.has_attribute(SORTS) {
        let builder = Builder::before(module, frame.function.entry().first_point());
        link(&builder, sorted_array(&builder, &frame.function.parameters()));
    }
    for &alloca in allocas {
        end_lifetimes(module, alloca, static_size(module, alloca));
        let at = if alloca.is_static_alloca() {
            alloca.block().first_point()
        } else {
            alloca.first_point_of_use()
        };
        let (builder, ty) = (Builder::before(module, at), alloca.allocated_type());
        let count = builder.bits(alloca.aligned(alloca.alignment().max(word_bytes() as u32)).operand(0));
        let bytes = builder.multiply(count, module.usize(module.size_of(ty).unwrap_or(0)));
        let region = match is_ambiguous(module, alloca) {
            true => regions::ambiguous(&builder, alloca, bytes),
            false => regions::fields(module, alloca, count, ty, alloca)?,
        };
        builder.clear(alloca, bytes);
        link(&builder, region);
    }
    let instructions = frame.function.instructions();
    let restores =
        Vec::from_iter(instructions.iter().copied().filter(|call| call.calls("llvm.stackrestore")));
    let reentries = Vec::from_iter(instructions.iter().copied().filter(|&call| calls::returns_twice(call)));
    edges::isolate_returns(module, &reentries);
    for call in reentries {
        let (before, after) = (Builder::before(module, call), Builder::after(module, call));
        after.store(before.load(module.pointer(), frame.word(&before, head)), frame.word(&after, head));
    }
    for restore in restores {
        let builder = Builder::before(module, restore);
        let trim = builder.call(trim_function(module), &[frame.word(&builder, head), restore.operand(0)]);
        trim.add_attribute(Position::Function, module.text_attribute(calls::LEAF, ""));
    }
    Ok(())
}

/// The ambiguous region of a sort's array, which is empty unless its elements are made of whole words.
fn sorted_array(builder: &Builder, parameters: &[Value]) -> [Value; 5] {
    let (module, [start, length, size]) = (builder.module, [0, 1, 2].map(|index| parameters[index]));
    let low_bits = builder.binary(
        op::And,
        builder.binary(op::Or, builder.bits(start), size),
        module.usize(word_bytes() - 1),
    );
    let is_aligned = builder.compare(EQ, low_bits, module.usize(0));
    regions::ambiguous(
        builder,
        start,
        builder.select(is_aligned, builder.multiply(length, size), module.usize(0)),
    )
}

/// A function that takes the list's head and a stack pointer, and drops the entries below that stack
/// pointer.
fn trim_function(module: &Module) -> Value {
    module.function(TRIM).unwrap_or_else(|| {
        let function = module.add_function(TRIM, module.void().function(&[module.pointer(); 2]));
        module.mark(function, &["nounwind"]);
        let [entry, test, drop_first, done] = [(); 4].map(|()| function.add_block());
        let (parameters, builder) = (function.parameters(), Builder::at_end(module, entry));
        builder.jump(test);
        builder.go_to(test);
        let first = builder.load(module.pointer(), parameters[0]);
        // Subtracting 1 makes null the largest address, so one comparison also stops at the end of the list.
        let is_freed =
            builder.compare(ULT, builder.offset(first, u64::MAX), builder.offset(parameters[1], u64::MAX));
        builder.branch(is_freed, Odds::Unlikely, drop_first, done);
        builder.go_to(drop_first);
        builder.store(builder.load(module.pointer(), first), parameters[0]);
        builder.jump(test);
        builder.go_to(done);
        builder.ret(None);
        function
    })
}

//! Memory from the C and C++ allocators, which no collector scans.
//!
//! A container stores its elements many calls away from where it allocates them. So each pointer that an
//! allocator returns is followed through the whole module: offsets, merges, arguments, results, variables,
//! and the fields of structs. All instances of a struct type count as one.

use rustc_hash::FxHashMap;

use super::function_info::FunctionInfo;
use crate::ir::place::Place;
use crate::llvm::{Kind, Module, Type, Value, op};

const ALLOCATORS: [&str; 6] = ["malloc", "calloc", "realloc", "reallocarray", "aligned_alloc", "memalign"];
/// Every form of `new` and `new[]`.
const OPERATORS: [&str; 2] = ["_Znwm", "_Znam"];
/// These return the memory that they are given.
const PLACEMENTS: [&str; 2] = ["_ZnwmPv", "_ZnamPv"];
/// Its memory lasts until the exception is caught, which may be before anything collects.
const EXCEPTION_ALLOCATOR: &str = "__cxa_allocate_exception";

pub fn is_allocation(value: Value) -> bool {
    let is_any = |names: &[&str]| names.iter().any(|name| value.calls_exactly(name));
    !value.is_reference()
        && (is_any(&ALLOCATORS) || OPERATORS.iter().any(|name| value.calls(name)) && !is_any(&PLACEMENTS))
}

/// An abstract memory location, which links the stores of a pointer to its loads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Field(Type, i64),
    Variable(Value, Option<i64>),
}

impl Cell {
    fn at(module: &Module, address: Value) -> Option<Self> {
        if address.is(op::Gep)
            && address.operand_count() == 3
            && matches!(address.indexed_type().kind(), Kind::Struct(_))
        {
            return Some(Self::Field(address.indexed_type(), address.operand(2).integer()?));
        }
        let place = Place::of(module, address);
        place.is_fixed().then_some(Self::Variable(place.root, place.offset))
    }
}

/// The pointers that may point into native memory, each with a call that allocates it.
pub struct NativePointers(FxHashMap<Value, Value>);

impl NativePointers {
    pub fn new(infos: &[FunctionInfo]) -> Self {
        let (mut pending, mut loads) = (Vec::new(), FxHashMap::<Cell, Vec<Value>>::default());
        for info in infos {
            let calls = info.having(&[op::Call, op::Invoke]);
            let allocations =
                calls.filter(|&call| is_allocation(call) || call.calls_exactly(EXCEPTION_ALLOCATOR));
            pending.extend(allocations.map(|call| (call, call)));
            for load in info.having(&[op::Load]).filter(|load| load.ty().kind() == Kind::Pointer) {
                Cell::at(info.module, load.operand(0))
                    .into_iter()
                    .for_each(|cell| loads.entry(cell).or_default().push(load));
            }
        }
        let mut found = FxHashMap::default();
        while let Some((pointer, allocation)) = pending.pop() {
            if pointer.ty().kind() != Kind::Pointer || found.contains_key(&pointer) {
                continue;
            }
            found.insert(pointer, allocation);
            for user in pointer.users() {
                let next = match user.opcode() {
                    Some(op::Gep | op::Phi | op::Select | op::Freeze) => vec![user],
                    Some(op::Store) if user.operand(0) == pointer => {
                        let cell = Cell::at(infos[0].module, user.operand(1));
                        cell.and_then(|cell| loads.remove(&cell)).unwrap_or_default()
                    }
                    Some(op::Ret) => {
                        let function = user.function();
                        function.users().filter(|call| call.called_function() == Some(function)).collect()
                    }
                    _ => {
                        let callee = user.called_function().filter(|callee| !callee.is_declaration());
                        let pairs =
                            callee.into_iter().flat_map(|callee| user.arguments().zip(callee.parameters()));
                        pairs
                            .filter(|&(argument, _)| argument == pointer)
                            .map(|(_, parameter)| parameter)
                            .collect()
                    }
                };
                pending.extend(next.into_iter().map(|next| (next, allocation)));
            }
        }
        Self(found)
    }

    pub fn allocation_of(&self, pointer: Value) -> Option<Value> {
        self.0.get(&pointer).copied()
    }
}

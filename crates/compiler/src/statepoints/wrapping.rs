//! Builds statepoints, results and relocates.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::limits::TRANSITION;
use crate::ir::calls::STATEPOINT;
use crate::ir::statepoint::{self, LIVE, RELOCATE, RESULT};
use crate::llvm::{Builder, Bundle, Call, Convention, Kind, Module, Position, Type, Value, op};

const DEFAULT_ID: u64 = 0xabcd_ef00;
const ID: &str = "statepoint-id";
const PATCH_BYTES: &str = "statepoint-num-patch-bytes";
const TRANSITION_FLAG: u32 = 1;
const LIVE_IN_FLAG: u32 = 2;
/// The positions of the callee and of its first argument among a statepoint's.
const CALLEE: usize = 2;
const FIRST_ARGUMENT: usize = 5;

/// The attributes that a statepoint does not inherit. They have become operands, or they describe a result
/// and arguments that it has in other positions.
const DROPPED: [&str; 5] = [ID, PATCH_BYTES, "allocsize", "allockind", "builtin"];
/// A plain call takes these from its callee, but a statepoint has to spell them out.
const PASSING: [&str; 8] =
    ["zeroext", "signext", "inreg", "byval", "sret", "nest", "swiftself", "swiftasync"];

pub struct Wrapper<'m> {
    pub module: &'m Module,
    /// Whether the output is for reading, so that new values are worth their names.
    pub names_values: bool,
    /// The overloads of intrinsics. They are cached, since a lookup in LLVM has to build the mangled name.
    overloads: RefCell<FxHashMap<(&'static str, Type), Value>>,
    /// The `i32` constants from 0 up. They are cached, since making one costs half as much as the relocate
    /// that uses it.
    indices: RefCell<Vec<Value>>,
}

/// A call that has become a statepoint.
pub struct Wrapped {
    pub token: Value,
    pub result: Option<Value>,
}

impl<'m> Wrapper<'m> {
    pub fn new(module: &'m Module, names_values: bool) -> Self {
        Self { module, names_values, overloads: RefCell::default(), indices: RefCell::default() }
    }

    fn overload(&self, name: &'static str, ty: Type) -> Value {
        *self.overloads.borrow_mut().entry((name, ty)).or_insert_with(|| self.module.intrinsic(name, &[ty]))
    }

    fn index(&self, index: u32) -> Value {
        let mut indices = self.indices.borrow_mut();
        let missing = indices.len() as u32..=index;
        indices.extend(missing.map(|index| self.module.i32(index)));
        indices[index as usize]
    }

    /// Replaces a call, which may be a statepoint already, by one that lists `live`.
    pub fn wrap(&self, old: Value, mut live: Vec<Value>) -> Wrapped {
        let module = self.module;
        live.extend(statepoint::listed_memory(old));
        if statepoint::is_statepoint(old) {
            return Wrapped { token: set_live(module, old, live), result: None };
        }
        let builder = Builder::before(module, old);
        let mut call = Call::of(old);
        call.take_bundle(LIVE);
        call.bundles.extend((!live.is_empty()).then(|| Bundle::new(LIVE, live)));
        // If the callee is a field of a struct value, the back end would call the first field.
        let callee =
            if call.callee.is(op::ExtractValue) || call.callee.is_instruction() && call.callee.is_cast() {
                builder.freeze(call.callee)
            } else {
                call.callee
            };
        let head = [
            module.usize(directive(old, ID).unwrap_or(DEFAULT_ID)),
            module.i32(directive(old, PATCH_BYTES).unwrap_or(0)),
            callee,
            module.i32(call.arguments.len() as u32),
            module.i32(flags(old, &call)),
        ];
        call.arguments = [&head[..], &call.arguments, &[module.i32(0); 2]].concat();
        call.callee = self.overload(STATEPOINT, callee.ty());
        call.ty = call.callee.value_type();
        let token = builder.emit(&call);
        if self.names_values {
            token.set_name("statepoint_token");
        }
        self.describe(token, old);

        let result = old.is_used().then(|| {
            let result = Builder::after(module, old).call(self.overload(RESULT, old.ty()), &[token]);
            result.copy_attributes(old, Position::Result, Position::Result);
            result
        });
        match result {
            Some(result) => old.replace(result),
            None => old.erase(),
        }
        Wrapped { token, result }
    }

    fn describe(&self, token: Value, old: Value) {
        // A statepoint may call a variadic function only if that returns `void`. An unused result is
        // dropped, and a used one has been refused.
        let ty = old.call_type();
        let ty = if ty.is_variadic() && old.ty().kind() != Kind::Void {
            ty.with_result(self.module.void())
        } else {
            ty
        };
        token.add_attribute(Position::Parameter(CALLEE), self.module.type_attribute("elementtype", ty));
        token.set_convention(old.convention());
        if token.is(op::Call) {
            token.set_tail(old.tail());
        }
        token.copy_attributes(old, Position::Function, Position::Function);
        token.remove_attributes(Position::Function, &DROPPED);
        let declared = old.called_function().filter(|callee| callee.value_type() == old.call_type());
        for index in 0..old.argument_count() {
            let (there, here) = (Position::Parameter(index), Position::Parameter(FIRST_ARGUMENT + index));
            if let Some(callee) = declared.filter(|callee| callee.has_attributes(there)) {
                let size = callee.own_attribute(there, "byval").and(callee.own_attribute(there, "align"));
                let passing = PASSING.iter().filter_map(|name| callee.own_attribute(there, name));
                passing.chain(size).for_each(|attribute| token.add_attribute(here, attribute));
            }
            token.copy_attributes(old, there, here);
            token.remove_attributes(here, &["returned"]);
        }
    }

    /// Builds the relocate of two entries of `gc-live`.
    pub fn relocate(&self, builder: &Builder, token: Value, ty: Type, [base, derived]: [u32; 2]) -> Value {
        let arguments = [token, self.index(base), self.index(derived)];
        let relocate = builder.call(self.overload(RELOCATE, ty), &arguments);
        // The cold convention keeps the register allocator from treating the relocate as a call that
        // clobbers registers.
        relocate.set_convention(Convention::COLD);
        relocate
    }
}

fn directive<Number: std::str::FromStr>(call: Value, name: &str) -> Option<Number> {
    call.own_attribute(Position::Function, name)?.text().parse().ok()
}

fn flags(old: Value, call: &Call) -> u32 {
    let is_transition = call.bundles.iter().any(|bundle| bundle.tag == TRANSITION);
    let is_live_in =
        old.attribute(Position::Function, "deopt-lowering").is_some_and(|how| how.text() == "live-in");
    u32::from(is_transition) * TRANSITION_FLAG + u32::from(is_live_in) * LIVE_IN_FLAG
}

/// Builds a statepoint anew with other `gc-live` entries, and gives it.
pub fn set_live(module: &Module, statepoint: Value, entries: Vec<Value>) -> Value {
    let mut call = Call::of(statepoint);
    call.take_bundle(LIVE);
    call.bundles.extend((!entries.is_empty()).then(|| Bundle::new(LIVE, entries)));
    call.replace(module, statepoint)
}

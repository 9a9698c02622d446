//! Thunks: small functions without roots that make one call on behalf of a function with roots.
//!
//! A thunk hides what the back end cannot report at a safepoint, such as a large result, or it changes the
//! thread's state around the call. Calls of the same shape share one.
//!
//! Needs: an invoke has a normal edge of its own.
//!
//! Ensures: the call that is left has the C convention, no bundle, and a result that fits in registers. The
//! thunk has no safepoint between making the call and returning its result, except to resume the thread.
//!
//! ```llvm
//! %big = call { i64, i64, i64, i64 } @f(i64 %x)      call void @rootward.thunk(i64 %x, ptr %result)
//!                                                    %big = load { i64, i64, i64, i64 }, ptr %result
//! ```

use rootward_map::abi::symbol;
use rustc_hash::FxHashMap;

use crate::ir::calls;
use crate::llvm::{Attribute, Builder, Bundle, Call, Convention, Kind, Module, Position, Type, Value};
use crate::unit::Unit;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// To make a call that the back end cannot report as a safepoint, or that the walker cannot follow.
    Simplify,
    /// To let other threads collect during a call of foreign code.
    Suspend,
    /// To be a running thread during a call that foreign code made.
    Enter,
}

/// All that a thunk's body depends on.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    purpose: Purpose,
    types: Vec<Type>,
    constants: Vec<Option<Value>>,
    convention: Convention,
    attributes: Vec<Vec<Attribute>>,
}

pub struct Thunks<'m> {
    module: &'m Module,
    made: FxHashMap<Key, Value>,
}

/// A thunk inherits these from its caller. They decide how vectors are passed,
/// which instructions a call may use, and how it is hardened.
const TARGET_ATTRIBUTES: [&str; 7] = [
    "target-cpu",
    "target-features",
    "min-legal-vector-width",
    "speculative_load_hardening",
    "fn_ret_thunk_extern",
    "sign-return-address",
    "sign-return-address-key",
];

/// LLVM appends a number to the name of every thunk but the first.
const NAME: &str = "rootward.thunk";

pub fn is_thunk(function: Value) -> bool {
    function.name().starts_with(NAME)
}

/// The index of a call's `swifterror` argument.
pub fn swift_error(call: Value) -> Option<usize> {
    (0..call.argument_count()).find(|&index| {
        call.operand(index).ty().kind() == Kind::Pointer
            && call.attribute(Position::Parameter(index), "swifterror").is_some()
    })
}

/// Whether a result comes back in ordinary registers on every target.
fn is_simple_result(module: &Module, ty: Type) -> bool {
    let is_word = |ty: Type| matches!(ty.kind(), Kind::Integer(..=64) | Kind::Pointer | Kind::Reference);
    match ty.kind() {
        Kind::Struct(fields @ 1..=3) => (0..fields.into())
            .map(|field| ty.element(field))
            .all(|ty| is_word(ty) || fields < 3 && ty.kind() == Kind::Float),
        Kind::Array(1..=2) => is_word(ty.element(0)),
        Kind::Vector(lanes) => {
            lanes.is_power_of_two()
                && module.size_of(ty) == Some(16)
                && ty.element(0).kind() != Kind::Integer(1)
                && crate::target::has_machine_lanes(ty)
        }
        kind => is_word(ty) || matches!(kind, Kind::Void | Kind::Float | Kind::Integer(128)),
    }
}

/// Whether a call with a `deopt` bundle would be miscompiled, or would hide its caller's frame.
pub fn needs_thunk(unit: &Unit, call: Value) -> bool {
    if unit.links_frames {
        return false;
    }
    let is_unusual = calls::may_lose_registers(call)
        || call.has_attribute("nocf_check")
        || unit.target.needs_retpoline(call, &unit.options.features);
    !is_simple_result(&unit.module, call.ty())
        || swift_error(call).is_some()
        || call.bundles().iter().any(|bundle| bundle.tag != "deopt")
        || is_unusual && !calls::returns_twice(call)
}

impl<'m> Thunks<'m> {
    pub fn new(module: &'m Module) -> Self {
        Self { module, made: FxHashMap::default() }
    }

    /// Replaces a call by one of a thunk, and returns that. An invoke has a normal edge of its own.
    pub fn wrap(&mut self, call: Value, purpose: Purpose) -> Value {
        let (module, mut original) = (self.module, Call::of(call));
        let bundles = take_callers_bundles(&mut original);
        let (before, after) = (Builder::before(module, call), Builder::after(module, call));
        let scratch = |ty| Builder::at_entry(module, call.function()).alloca(ty);
        let mut arguments = operands(&original);
        if let Some(index) = swift_error(call) {
            let (error, copy) = (arguments[index], scratch(module.pointer()));
            before.store(before.load(module.pointer(), error), copy);
            after.store(after.load(module.pointer(), copy), error);
            arguments[index] = copy;
        }
        // The callee and the operands of bundles may have to be constants.
        let constants = Vec::from_iter(arguments.iter().enumerate().map(|(index, &value)| {
            Some(value).filter(|_| index >= call.argument_count() && value.is_constant())
        }));
        let mut arguments = Vec::from_iter(
            arguments
                .into_iter()
                .zip(&constants)
                .filter(|(_, constant)| constant.is_none())
                .map(|pair| pair.0),
        );
        // No safepoint comes between the thunk's store and our load, so this memory need not be a root.
        let result = (!is_simple_result(module, call.ty())).then(|| scratch(call.ty()));
        arguments.extend(result);

        let ty = if result.is_some() { module.void() } else { call.ty() }
            .function(&Vec::from_iter(arguments.iter().map(|value| value.ty())));
        let positions = [Position::Function, Position::Result]
            .into_iter()
            .chain((0..call.argument_count()).map(Position::Parameter));
        let inherited = Vec::from_iter(
            TARGET_ATTRIBUTES.iter().filter_map(|name| call.function().attribute(Position::Function, name)),
        );
        let attributes =
            positions.map(|position| call.attributes(position)).chain([inherited.clone()]).collect();
        let key = Key {
            purpose,
            types: vec![ty, original.ty],
            constants: constants.clone(),
            convention: call.convention(),
            attributes,
        };
        let thunk = *self.made.entry(key).or_insert_with(|| {
            let thunk = module.add_function(NAME, ty);
            module.mark(thunk, &["noinline"]);
            inherited.into_iter().for_each(|attribute| thunk.add_attribute(Position::Function, attribute));
            define(module, thunk, call, &constants, purpose);
            thunk
        });
        let wrapped =
            before.emit(&Call { edges: original.edges, bundles, ..Call::new(ty, thunk, &arguments) });
        call.replace(result.map_or(wrapped, |result| after.load(call.ty(), result)));
        wrapped
    }
}

/// These describe the caller's frame, so they stay there.
fn take_callers_bundles(call: &mut Call) -> Vec<Bundle> {
    ["deopt", "funclet"]
        .into_iter()
        .filter_map(|tag| Some(Bundle::new(tag, call.take_bundle(tag)?)))
        .collect()
}

/// The arguments, the callee and the operands of the bundles.
fn operands(call: &Call) -> Vec<Value> {
    call.arguments
        .iter()
        .chain([&call.callee])
        .chain(call.bundles.iter().flat_map(|bundle| &bundle.values))
        .copied()
        .collect()
}

/// Builds the body of a thunk. `constants` has the operands of the call `like` that are not parameters.
fn define(module: &Module, thunk: Value, like: Value, constants: &[Option<Value>], purpose: Purpose) {
    let builder = Builder::at_end(module, thunk.add_block());
    let mut parameters = thunk.parameters().into_iter();
    let mut call = Call { edges: None, ..Call::of(like) };
    take_callers_bundles(&mut call);
    let places = call
        .arguments
        .iter_mut()
        .chain([&mut call.callee])
        .chain(call.bundles.iter_mut().flat_map(|bundle| &mut bundle.values));
    places
        .zip(constants)
        .for_each(|(place, constant)| *place = constant.or_else(|| parameters.next()).unwrap_or(*place));

    let error = swift_error(like).map(|index| {
        let (outer, inner) = (call.arguments[index], builder.swift_error_slot());
        builder.store(builder.load(module.pointer(), outer), inner);
        call.arguments[index] = inner;
        (outer, inner)
    });
    let runtime = |name, result, arguments: &[Value]| {
        module.mark(builder.call_named(name, result, arguments), &["nounwind"])
    };
    let undo = match purpose {
        Purpose::Simplify => None,
        Purpose::Suspend => {
            let spare_words = builder.alloca(module.word().array(symbol::SUSPEND_WORDS));
            runtime(symbol::SUSPEND, module.void(), &[spare_words]);
            Some((symbol::RESUME, Vec::new()))
        }
        Purpose::Enter => {
            let state = builder.alloca(module.word().array(symbol::ENTRY_WORDS));
            runtime(symbol::ENTER, module.int(1), &[state]);
            Some((symbol::LEAVE, vec![state]))
        }
    };
    if let Some((name, arguments)) = &undo {
        let (entry, done) = (builder.block(), thunk.add_block());
        call.edges = Some((done, builder.start_cleanup(thunk)));
        runtime(name, module.void(), arguments);
        builder.go_to(entry);
    }
    let result = builder.emit(&call);
    result.copy_call_details(like);
    if let (Some((name, arguments)), Some((done, _))) = (&undo, call.edges) {
        builder.go_to(done);
        runtime(name, module.void(), arguments);
    }
    if let Some((outer, inner)) = error {
        builder.store(builder.load(module.pointer(), inner), outer);
    }
    if let Some(out) = parameters.next() {
        builder.store(result, out);
    }
    builder.ret(Some(result).filter(|_| thunk.value_type().result().kind() != Kind::Void));
}

//! Finds the *ambiguous words*: values that do not have reference type, but may have the bits of a
//! reference.
//!
//! Such a word comes from memory or from another function, is only moved, and goes to where it may be used
//! as a reference again. Its stores need a barrier or a count, and over a safepoint it is an ambiguous root.
//! The result of arithmetic on it is a number.
//!
//! ```llvm
//! %word = load i64, ptr addrspace(1) %from
//! call void @may_collect()
//! store i64 %word, ptr addrspace(1) %to
//! ```

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{AliasTag, Contents, Holds};
use crate::ir::place::{self, Place};
use crate::ir::{addresses, calls};
use crate::llvm::{Kind, Module, Opcode, Position, Type, Value, op, word_bits, word_bytes};

/// Where a word may have come from, as a set of these bits.
type Origins = u8;
/// From an object, or from stack memory that may hold references.
const LOADED: Origins = 1;
/// Loaded by an access that is deliberately untyped, as when a struct is passed as integers.
const PUNNED: Origins = 1 << 1;
/// From behind a raw pointer, from a variable, or from an aggregate that another function made.
const LOADED_RAW: Origins = 1 << 2;
/// From another function.
const PASSED: Origins = 1 << 3;
const PASSED_POINTER: Origins = 1 << 4;
/// From a call that was given an object's raw address, or in C any reference, and may return a pointer into
/// it.
const INTERIOR: Origins = 1 << 5;
/// From memory that holds numbers, which matters only if the program makes a reference of it.
const NUMBER: Origins = 1 << 6;

/// The state that a function is in, which decides which words are followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Written,
    /// The optimizer has run. It turns loops over bytes and small numbers into vectors with short lanes, so
    /// such a vector counts only if it is volatile. [`crate::prepare`] has made the program's own volatile.
    Optimized,
    /// It is about to be counted. The counted heap cannot remember an object as a whole, so every word
    /// behind a raw pointer is followed too. A sort whose stores were only partly counted would free an
    /// element.
    Counted,
}

#[derive(Default)]
pub struct Words {
    /// Each use, as an instruction and an operand index, that takes an ambiguous word to where it may be a
    /// reference again. The moves on the way there are included.
    pub uses: Vec<(Value, usize)>,
    /// The values of `uses`.
    members: FxHashMap<Value, Origins>,
    stores: FxHashSet<Value>,
    arguments: FxHashSet<(Value, usize)>,
    is_c: bool,
}

/// Whether a type that holds no reference has a lane or a field that could.
pub fn is_wide(ty: Type) -> bool {
    let is_word = |ty: Type| match ty.kind() {
        Kind::Integer(bits) => bits >= word_bits(),
        Kind::Float => ty.float_bits() >= Some(word_bits()),
        Kind::Pointer | Kind::Vector(_) | Kind::ScalableVector => !ty.is_reference(),
        _ => false,
    };
    has_part(ty, |ty| is_word(ty) || is_byte_array(ty))
}

/// Whether a type represents words as a vector of smaller numbers, or as an array of bytes.
pub fn has_short_lanes(ty: Type) -> bool {
    match ty.kind() {
        Kind::Vector(_) | Kind::ScalableVector => !ty.is_reference() && !is_wide(ty.lane()),
        _ => has_part(ty, is_byte_array),
    }
}

fn is_byte_array(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Array(length) if length >= word_bytes())
        && ty.element(0).kind() == Kind::Integer(8)
}

/// Whether a type is, or has a part that is, `wanted`. For a type with very many parts the answer is yes.
fn has_part(ty: Type, wanted: impl Fn(Type) -> bool) -> bool {
    const MAX_PARTS: usize = 256;
    if !ty.is_aggregate() {
        return wanted(ty);
    }
    let mut pending = vec![ty];
    for _ in 0..MAX_PARTS {
        match pending.pop().map(|part| (part, part.kind())) {
            None => return false,
            Some((part, _)) if wanted(part) => return true,
            Some((part, Kind::Struct(fields))) => {
                pending.extend((0..fields.into()).take(MAX_PARTS).map(|field| part.element(field)));
            }
            Some((part, Kind::Array(1..))) => pending.push(part.element(0)),
            Some(_) => {}
        }
    }
    true
}

/// Whether an instruction may pass on whole words of its operands.
pub fn is_move(instruction: Value) -> bool {
    let is_long = |value: Value| matches!(value.ty().kind(), Kind::Integer(65..));
    let moves = match instruction.opcode() {
        Some(op::Phi | op::Select | op::Freeze | op::BitCast | op::PtrToInt | op::IntToPtr) => true,
        Some(op::ExtractElement | op::InsertElement | op::ShuffleVector) => true,
        Some(op::ExtractValue | op::InsertValue) => true,
        Some(op::Trunc | Opcode::LLVMZExt) => is_long(instruction) || is_long(instruction.operand(0)),
        Some(op::Shl | op::LShr | op::Or | op::And) => is_long(instruction),
        Some(op::Call) => {
            ["llvm.vector.", "llvm.masked.", "llvm.vp.", "llvm.fsh"]
                .iter()
                .any(|name| instruction.calls(name))
                && !instruction.calls("llvm.vector.reduce")
        }
        _ => false,
    };
    moves && is_wide(instruction.ty())
}

impl Words {
    pub fn new(contents: &Contents, form: Form) -> Self {
        let instructions = contents.function.instructions();
        let origins = origins(contents, &instructions, form);
        let (mut words, mut pending) = (Self { is_c: contents.model.is_c, ..Self::default() }, Vec::new());
        if origins.is_empty() {
            return words;
        }
        for &user in instructions.iter().filter(|&&user| !is_move(user)) {
            for (index, operand) in user.operands().enumerate() {
                let Some(&origin) = origins.get(&operand) else { continue };
                let wanted = origin & wanted_by(contents, form, user, index, origin);
                if wanted != 0 {
                    words
                        .stores
                        .extend((stored_operand(user) == Some(index) && wanted != INTERIOR).then_some(user));
                    words.arguments.extend(user.is_call().then_some((user, index)));
                    words.uses.push((user, index));
                    pending.push((operand, wanted));
                }
            }
        }
        let (mut needed, mut moves) = (FxHashMap::<Value, Origins>::default(), FxHashSet::default());
        while let Some((word, wanted)) = pending.pop() {
            let known = needed.entry(word).or_default();
            if std::mem::replace(known, *known | wanted) & wanted == wanted || !passes_on(word, wanted) {
                continue;
            }
            for (index, operand) in word.operands().enumerate() {
                let wanted = origins.get(&operand).map_or(0, |origin| origin & wanted);
                if wanted != 0 {
                    words.uses.extend(moves.insert((word, index)).then_some((word, index)));
                    pending.push((operand, wanted));
                }
            }
        }
        words.members = needed;
        words
    }

    pub fn contains(&self, value: Value) -> bool {
        self.members.contains_key(&value)
    }

    /// Whether it may point into an object that a call was given.
    pub fn is_interior(&self, value: Value) -> bool {
        self.members.get(&value).is_some_and(|&origins| origins & INTERIOR != 0)
    }

    /// Whether a word may be a copy of a reference, and not only a pointer into an object.
    pub fn may_be_copy(&self, value: Value) -> bool {
        self.members.get(&value).is_some_and(|&origins| origins != INTERIOR)
    }

    /// Whether a call's result is at once cast to a reference, or stored to a variable that may hold
    /// references. That is how C receives a struct that is returned as integers.
    pub fn is_returned_by(&self, module: &Module, call: Value) -> bool {
        let receives = |user: Value| {
            user.is_reference() && user.is(op::IntToPtr)
                || user.is(op::Store)
                    && self.is_stored_by(user)
                    && Place::of(module, user.operand(1)).is_fixed()
        };
        self.is_c
            && self.contains(call)
            && call.ty().kind() != Kind::Pointer
            && call
                .users()
                .any(|user| receives(user) || user.is(op::ExtractValue) && user.users().any(receives))
    }

    /// Whether a call has such a word as this argument.
    pub fn is_passed_by(&self, call: Value, index: usize) -> bool {
        self.arguments.contains(&(call, index))
    }

    /// Whether an integer argument may stand for a struct. Clang marks all others `noundef`.
    pub fn may_be_coerced(&self, call: Value, index: usize) -> bool {
        self.is_c && call.attribute(Position::Parameter(index), "noundef").is_none()
    }

    /// Whether an instruction stores such a word where it may be taken for a reference.
    pub fn is_stored_by(&self, store: Value) -> bool {
        self.stores.contains(&store)
    }
}

/// A pointer into an object stays one through offsets.
fn passes_on(user: Value, origin: Origins) -> bool {
    user.is_instruction()
        && (is_move(user) || origin & INTERIOR != 0 && user.is(op::Gep) && !user.is_reference())
}

fn origins(contents: &Contents, instructions: &[Value], form: Form) -> FxHashMap<Value, Origins> {
    let candidates = contents.function.parameters().into_iter().chain(instructions.iter().copied());
    let mut pending = Vec::from_iter(
        candidates
            .filter(|value| is_wide(value.ty()) && value.is_used())
            .map(|value| (value, origin(contents, value, form)))
            .filter(|&(_, origin)| origin != 0),
    );
    let mut origins = FxHashMap::<Value, Origins>::default();
    while let Some((word, origin)) = pending.pop() {
        let known = origins.entry(word).or_default();
        if std::mem::replace(known, *known | origin) & origin == origin {
            continue;
        }
        for user in word.users().filter(|&user| passes_on(user, origin)) {
            // The bits of an address are not followed into integers: they may be hashed or printed.
            let kept = match user.ty().lane().kind() {
                _ if user.is(op::Gep) => INTERIOR,
                Kind::Integer(_) | Kind::Float => !INTERIOR,
                _ => Origins::MAX,
            };
            pending.extend((origin & kept != 0).then_some((user, origin & kept)));
        }
    }
    origins
}

fn origin(contents: &Contents, value: Value, form: Form) -> Origins {
    let module = contents.model.module;
    let is_pointer = value.ty().kind() == Kind::Pointer;
    let passed = match value.ty().kind() {
        Kind::Pointer => PASSED_POINTER,
        // This is how any front end passes a tagged union.
        Kind::Struct(_) | Kind::Array(_) => PASSED | LOADED_RAW,
        Kind::Integer(bits) if bits > word_bits() => PASSED | LOADED_RAW,
        Kind::Vector(_) if value.ty().lane().is_address_integer() => PASSED | LOADED_RAW,
        _ => PASSED,
    };
    let is_address =
        |argument: &Value| matches!(argument.ty().lane().kind(), Kind::Pointer | Kind::Reference);
    let address = match place::read(value) {
        _ if value.is_argument() => return passed,
        Some(address) => address,
        None if !value.is_call() => return 0,
        None if value.calls("llvm.") => match value.arguments().find(is_address) {
            Some(address) if !is_pointer => address,
            _ => return 0,
        },
        None => {
            let is_object = |argument: Value| {
                let may_return_address = argument.ty().kind() == Kind::Pointer
                    || argument.ty().kind() == Kind::Reference && contents.model.is_c;
                may_return_address && !argument.is_constant() && Place::of(module, argument).may_be_heap()
            };
            let is_kept =
                |user: Value| user.is(op::Store) && Place::of(module, user.operand(1)).is_ambiguous();
            let has_pointer =
                has_part(value.ty(), |ty| ty.kind() == Kind::Pointer) || value.users().any(is_kept);
            let is_interior = has_pointer && !value.calls(symbol::PREFIX) && value.arguments().any(is_object);
            return passed | if is_interior { INTERIOR } else { 0 };
        }
    };
    let (place, tag) = (Place::of(module, address), AliasTag::of(value));
    let bytes = module.size_of(value.ty()).filter(|_| value.is(op::Load)).map(|bytes| bytes as i64);
    if has_short_lanes(value.ty()) && form == Form::Optimized && !(value.is(op::Load) && value.is_volatile())
        || tag == AliasTag::Number
        || contents.at_source(&place, bytes) == Holds::No
    {
        NUMBER
    } else if form == Form::Counted && contents.is_untyped(tag) {
        LOADED | PUNNED
    } else if !place.may_be_heap()
        && !place.root.is(op::Alloca)
        && place.declared_type().is_none_or(|_| place.root.is_variable())
    {
        LOADED_RAW
    } else if !is_pointer && (contents.is_untyped(tag) || place.is_fixed()) {
        LOADED | PUNNED
    } else {
        LOADED
    }
}

/// Which operand of an instruction it stores.
fn stored_operand(instruction: Value) -> Option<usize> {
    match instruction.opcode()? {
        op::Store => Some(0),
        op::AtomicRmw if instruction.is_atomic_move() => Some(1),
        op::CmpXchg => Some(2),
        _ if calls::is_masked_store(instruction) => Some(0),
        _ => None,
    }
}

/// The origins for which a word may become a reference through this operand.
fn wanted_by(contents: &Contents, form: Form, user: Value, index: usize, origin: Origins) -> Origins {
    let module = contents.model.module;
    if stored_operand(user) == Some(index) {
        let address = place::written(user).map_or_else(|| user.operand(1), |(address, _)| address);
        let (place, tag) = (Place::of(module, address), AliasTag::of(user));
        let bytes =
            module.size_of(user.operand(index).ty()).filter(|_| !user.is_call()).map(|bytes| bytes as i64);
        let is_short = bytes.is_some_and(|bytes| bytes < word_bytes() as i64);
        return INTERIOR
            | match (place.may_be_heap(), contents.is_untyped(tag)) {
                _ if origin == NUMBER || is_short || tag == AliasTag::Number => 0,
                _ if contents.at_destination(&place, bytes) == Holds::No => 0,
                (true, true) => LOADED | LOADED_RAW | PASSED | PASSED_POINTER,
                (true, false) => LOADED | LOADED_RAW,
                (false, true) if form == Form::Counted => LOADED | LOADED_RAW | PASSED | PASSED_POINTER,
                (false, true) => LOADED | LOADED_RAW | PASSED,
                (false, false) => LOADED,
            };
    }
    match user.opcode() {
        // A caller pins what it passes as a raw pointer.
        Some(op::IntToPtr | op::AddrSpaceCast) if user.is_reference() => !PASSED_POINTER,
        Some(op::Gep) if addresses::sink_operand(user) == Some(index) => !PASSED_POINTER,
        Some(op::Gep) if !user.is_reference() => 0,
        Some(op::Ret) => PUNNED | INTERIOR,
        // The callee is the last operand, and no reference can be called.
        Some(op::Call | op::Invoke) if index + 1 == user.operand_count() => INTERIOR,
        Some(op::Call | op::Invoke) if !user.calls("llvm.") => PUNNED | INTERIOR,
        Some(op::PtrToAddr) => 0,
        _ => INTERIOR,
    }
}

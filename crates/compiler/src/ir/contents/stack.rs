//! What flows into and out of stack memory that may hold more than its type says: unions, and the buffers
//! of generic code.
//!
//! ```c
//! char between[64];
//! memcpy(between, a, size);   // filled
//! memcpy(b, between, size);   // read out
//! ```

use std::cell::LazyCell;

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::words::{is_move, is_wide};
use super::{AliasTag, Contents, Holds, by_layout, is_bytes, word_at};
use crate::ir::place::{self, Place};
use crate::ir::{calls, library};
use crate::llvm::{Kind, Position, Type, Value, op, word_bits, word_bytes};

#[derive(Default)]
pub struct Flow {
    /// A word that may be a reference is stored where the type has no reference.
    is_filled: bool,
    /// A value of reference type is stored there. Lowering makes that word a root, or refuses the store.
    is_given_reference: bool,
    /// An object's raw address is stored there. `check` deals with its uses within the function.
    is_given_cast: bool,
    /// A callee may store an object's address there, because it also gets the object or memory that holds
    /// the address.
    is_given_address: bool,
    /// Its words may be used as references, here or in other memory.
    pub is_read_out: bool,
    /// Other code gets its address or its words.
    escapes: bool,
}

impl Flow {
    pub fn may_hold_reference(&self) -> bool {
        self.is_filled || self.is_given_reference
    }

    pub fn is_ambiguous(&self) -> bool {
        self.is_filled && self.is_read_out || self.is_given_address || self.is_given_cast && self.escapes
    }
}

/// How far the memory's type can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    /// Any stored word may be a reference, as another member.
    Union,
    /// The temporary in which C splits a struct into integers for a call. Any stored word may be a
    /// reference.
    Coerced,
    /// Callees, copies and copying loops may store references there.
    Bytes,
    /// Copies and copying loops may store references there.
    Scalars,
    /// Only an explicit `memcpy` may store references there. TBAA tags tell it from a struct assignment.
    Struct,
    /// Its references are exactly where its type says.
    Typed,
}

struct Memory<'a> {
    contents: &'a Contents<'a>,
    root: Value,
    class: Class,
    /// Whether it may hold raw addresses of objects. Only C routinely casts references to raw pointers.
    has_pointers: bool,
    flow: Flow,
    /// The other stack memory that it is copied from.
    sources: Vec<Value>,
    /// The stack memory that its raw pointers may come from.
    address_sources: Vec<Value>,
}

/// Computes `contents.stack`, which is still empty.
pub fn flows(contents: &Contents) -> FxHashMap<Value, Flow> {
    let function = contents.function;
    let instructions = || function.blocks().into_iter().flat_map(|block| block.instructions());
    let has_alias_tags =
        LazyCell::new(|| instructions().any(|at| at.has_metadata() && at.metadata("tbaa").is_some()));
    let by_value = function.parameters().into_iter().enumerate().filter_map(|(index, parameter)| {
        Some((parameter, function.attribute(Position::Parameter(index), "byval")?.ty()))
    });
    let allocas =
        instructions().filter(|at| at.is(op::Alloca)).map(|alloca| (alloca, alloca.allocated_type()));
    let (mut flows, mut copied_to) = (FxHashMap::default(), FxHashMap::<Value, Vec<Value>>::default());
    let mut addresses_copied_to = FxHashMap::<Value, Vec<Value>>::default();
    for (root, ty) in by_value.chain(allocas) {
        let is_one = root.is_argument() || root.operand(0).integer() == Some(1);
        if is_one && contents.model.module.size_of(ty).is_none_or(|size| size < word_bytes()) {
            continue;
        }
        let class = class_of(contents, ty);
        let has_pointers = contents.model.is_c && ty.contains(|ty| ty.kind() == Kind::Pointer);
        let flow = Flow { is_filled: class == Class::Union && root.is_argument(), ..Flow::default() };
        let mut memory = Memory {
            contents,
            root,
            class,
            has_pointers,
            flow,
            sources: Vec::new(),
            address_sources: Vec::new(),
        };
        memory.follow(&|| *has_alias_tags);
        memory.sources.into_iter().for_each(|source| copied_to.entry(source).or_default().push(root));
        for source in memory.address_sources {
            addresses_copied_to.entry(source).or_default().push(root);
        }
        flows.insert(root, memory.flow);
    }
    spread(&mut flows, copied_to, Flow::may_hold_reference, |flow| flow.is_filled = true);
    let has_address = |flow: &Flow| flow.is_given_cast || flow.is_given_address;
    spread(&mut flows, addresses_copied_to, has_address, |flow| flow.is_given_address = true);
    flows
}

/// Applies `give` to all memory that is copied, directly or not, from memory that satisfies `has`.
fn spread(
    flows: &mut FxHashMap<Value, Flow>,
    mut copied_to: FxHashMap<Value, Vec<Value>>,
    has: impl Fn(&Flow) -> bool,
    give: impl Fn(&mut Flow),
) {
    let mut pending = Vec::from_iter(flows.keys().copied().filter(|root| has(&flows[root])));
    while let Some(source) = pending.pop() {
        for copy in copied_to.remove(&source).into_iter().flatten() {
            flows.entry(copy).and_modify(&give);
            pending.push(copy);
        }
    }
}

fn class_of(contents: &Contents, ty: Type) -> Class {
    let arrays =
        std::iter::successors(Some(ty), |ty| matches!(ty.kind(), Kind::Array(_)).then(|| ty.element(0)));
    let element = arrays.last().unwrap_or(ty);
    match element.lane().kind() {
        _ if contents.model.has_union(ty) => Class::Union,
        _ if ty.holds_references() => Class::Typed,
        _ if is_bytes(ty) => Class::Bytes,
        Kind::Struct(_) if contents.model.is_c && ty == element && ty.name().is_empty() => Class::Coerced,
        _ if element.is_word() && contents.model.is_c && ty == element.array(2) => Class::Coerced,
        Kind::Integer(bits) if bits >= word_bits() => Class::Scalars,
        Kind::Pointer => Class::Scalars,
        _ if contents.model.is_c && !element.is_aggregate() => Class::Scalars,
        _ => Class::Struct,
    }
}

impl Memory<'_> {
    fn place(&self, pointer: Value) -> Place {
        Place::of(self.contents.model.module, pointer)
    }

    fn is_in_heap(&self, value: Value) -> bool {
        matches!(value.ty().kind(), Kind::Pointer | Kind::Reference)
            && !value.is_constant()
            && self.place(value).may_be_heap()
    }

    fn gets_object(&self, call: Value) -> bool {
        call.arguments().any(|argument| self.is_in_heap(argument))
    }

    fn follow(&mut self, has_alias_tags: &dyn Fn() -> bool) {
        let (mut pending, mut merges) = (vec![self.root], FxHashSet::default());
        while let Some(pointer) = pending.pop() {
            for user in pointer.users() {
                match user.opcode() {
                    Some(op::Gep | op::AddrSpaceCast | op::BitCast | op::Freeze) => pending.push(user),
                    Some(op::Phi | op::Select) => pending.extend(merges.insert(user).then_some(user)),
                    Some(op::Load) => self.load(user),
                    Some(op::ICmp) => {}
                    Some(op::Store) if user.operand(0) != pointer => self.store(user),
                    _ if calls::is_copy(user) => self.copy(user, pointer, has_alias_tags),
                    _ if user.calls("llvm.lifetime") || user.calls("llvm.memset") => {}
                    _ => self.escape(user, pointer),
                }
            }
        }
    }

    fn load(&mut self, load: Value) {
        self.flow.escapes |= self.has_pointers
            && is_wide(load.ty())
            && load.users().any(|user| user.is_call() && !user.calls("llvm."));
        let is_declared = || word_at(self.contents.model.module, &self.place(load.operand(0))) != Holds::No;
        let hands_on = |user: Value| {
            matches!(user.opcode(), Some(op::Store | op::IntToPtr | op::AddrSpaceCast))
                || is_move(user)
                || matches!(self.class, Class::Union | Class::Coerced) && (user.is_call() || user.is(op::Ret))
        };
        self.flow.is_read_out |= match load.ty().holds_references() {
            true => self.class == Class::Union || !is_declared(),
            false => {
                is_wide(load.ty()) && load.users().any(hands_on) && AliasTag::of(load) != AliasTag::Number
            }
        };
    }

    fn store(&mut self, store: Value) {
        let (module, value) = (self.contents.model.module, store.operand(0));
        if value.is_constant() {
            return;
        }
        if value.ty().holds_references() {
            let is_undeclared = word_at(module, &self.place(store.operand(1))) != Holds::Yes;
            self.flow.is_filled |= is_undeclared && self.class == Class::Union;
            self.flow.is_given_reference |= is_undeclared && self.class != Class::Typed;
            return;
        }
        let offset = if value.is(op::Add) { value.operand(0) } else { value };
        let address = if offset.is(op::PtrToInt) { offset.operand(0) } else { value };
        self.flow.is_given_cast |= self.is_in_heap(address);
        if self.has_pointers && is_wide(value.ty()) {
            let whole = if address.is(op::ExtractValue) { address.operand(0) } else { address };
            let source = self.place(whole).root;
            self.flow.is_given_address |=
                source.is_call() && !source.calls(symbol::PREFIX) && self.gets_object(source);
            self.address_sources.extend(place::read(source).map(|from| self.place(from).root));
        }
        if !is_wide(value.ty()) || AliasTag::of(store) == AliasTag::Number {
            return;
        }
        match self.class {
            Class::Union | Class::Coerced => {
                let is_passed = value.is_argument() || value.is_call() && !value.calls("llvm.");
                self.flow.is_filled |= is_passed || place::read(value).is_some() || is_move(value);
            }
            Class::Bytes | Class::Scalars
                if value.is(op::Load) && AliasTag::of(value) != AliasTag::Number =>
            {
                let from = self.place(value.operand(0));
                if from.is_through_reference
                    || from.is_fixed()
                    || self.contents.is_untyped(AliasTag::of(value))
                {
                    self.fill_from(from, module.size_of(value.ty()).map(|bytes| bytes as i64));
                }
            }
            _ => {}
        }
    }

    fn fill_from(&mut self, from: Place, bytes: Option<i64>) {
        self.flow.is_filled |=
            self.contents.at_source(&from, bytes) != Holds::No && !self.is_untyped_stack(&from);
        self.sources.push(from.root);
    }

    /// Whether it is stack memory whose own flow will decide.
    fn is_untyped_stack(&self, place: &Place) -> bool {
        place.root.is(op::Alloca) && !place.root.allocated_type().holds_references()
    }

    fn copy(&mut self, copy: Value, pointer: Value, has_alias_tags: &dyn Fn() -> bool) {
        let (bytes, tag) = (copy.operand(2).integer(), AliasTag::of(copy));
        if tag == AliasTag::Number || bytes.is_some_and(|bytes| bytes < word_bytes() as i64) {
            return;
        }
        let [to, from] = [0, 1].map(|side| self.place(copy.operand(side)));
        let takes_anything = || match self.class {
            Class::Union | Class::Coerced | Class::Bytes | Class::Scalars => true,
            Class::Struct => {
                self.contents.model.is_c && tag == AliasTag::Missing && has_alias_tags()
                    || by_layout(self.contents.model.module, &from, bytes) == Holds::Yes
            }
            Class::Typed => false,
        };
        if copy.operand(0) == pointer && takes_anything() {
            self.fill_from(from, bytes);
        }
        if copy.operand(0) == pointer && (self.has_pointers || self.class == Class::Coerced) {
            self.address_sources.push(from.root);
        }
        if copy.operand(1) == pointer {
            self.flow.is_read_out |=
                to.root.is(op::Alloca) || self.contents.at_destination(&to, bytes) != Holds::No;
        }
    }

    fn escape(&mut self, user: Value, pointer: Value) {
        self.flow.escapes = true;
        if self.class == Class::Union {
            (self.flow.is_filled, self.flow.is_read_out) = (true, true);
        } else if !user.is_call() {
            self.flow.is_read_out = true;
        } else if let Some(own) = user.arguments().position(|argument| argument == pointer) {
            // A callee that gets an object too may leave a pointer into it there.
            if self.has_pointers && !is_only_read(user, own) {
                self.flow.is_given_address |= self.gets_object(user);
                let others = Vec::from_iter(user.arguments().map(|other| self.place(other).root));
                self.address_sources.extend(others);
            }
            // A callee that gets other memory too may copy between the two.
            let others = user.arguments().enumerate().filter(|&(_, other)| self.may_hold_references(other));
            for (index, _) in Vec::from_iter(others) {
                self.flow.is_filled |= self.class == Class::Bytes && may_write_through(user, own);
                self.flow.is_read_out |= may_write_through(user, index);
            }
        }
    }

    fn may_hold_references(&self, argument: Value) -> bool {
        if !matches!(argument.ty().kind(), Kind::Pointer | Kind::Reference) {
            return false;
        }
        let place = self.place(argument);
        place.root != self.root
            && (place.root.is_variable() || !place.root.is_constant())
            && (place.is_through_reference || self.contents.model.is_c)
            && self.contents.at_source(&place.anywhere(), None) != Holds::No
    }
}

/// Whether a call may put a reference in the memory behind an argument.
pub fn may_write_through(call: Value, index: usize) -> bool {
    !is_only_read(call, index) && library::may_write_through(call, index)
}

/// Whether a call's attributes say that it writes nothing through an argument.
pub fn is_only_read(call: Value, index: usize) -> bool {
    let has = |name: &&str| call.attribute(Position::Parameter(index), name).is_some();
    ["readonly", "readnone", "byval"].iter().any(has) || !call.may_write_arguments()
}

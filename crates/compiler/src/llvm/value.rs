//! Values, instructions and constants.

use std::borrow::Cow;

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Block, Builder, Kind, Opcode, Type, Value, array, bytes, list, op, take_message};

impl Value {
    pub(super) fn new(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub(super) fn is_a(self, cast: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> bool {
        !unsafe { cast(self.0) }.is_null()
    }

    pub(super) fn context(self) -> LLVMContextRef {
        unsafe { LLVMGetValueContext(self.0) }
    }

    pub fn ty(self) -> Type {
        Type(unsafe { LLVMTypeOf(self.0) })
    }

    pub fn is_reference(self) -> bool {
        self.ty().is_reference()
    }

    /// Valid until the value is renamed.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name_bytes())
    }

    pub(super) fn name_bytes(&self) -> &[u8] {
        let mut len = 0;
        unsafe { bytes(LLVMGetValueName2(self.0, &mut len), len) }
    }

    pub fn set_name(self, name: &str) {
        unsafe { LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()) }
    }

    /// Names this value after `other`, with a suffix, if `other` has a name.
    pub fn named_after(self, other: Value, suffix: &str) -> Value {
        let stem = other.name_bytes();
        if !stem.is_empty() && self.is_instruction() {
            let name = [stem, suffix.as_bytes()].concat();
            unsafe { LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()) }
        }
        self
    }

    pub fn is_constant(self) -> bool {
        self.is_a(LLVMIsAConstant)
    }

    pub fn is_argument(self) -> bool {
        self.is_a(LLVMIsAArgument)
    }

    pub fn is_instruction(self) -> bool {
        self.is_a(LLVMIsAInstruction)
    }

    /// `undef` or `poison`.
    pub fn is_undefined(self) -> bool {
        self.is_a(LLVMIsAUndefValue)
    }

    pub fn is_zero(self) -> bool {
        unsafe { LLVMIsNull(self.0) != 0 }
    }

    /// The value of an integer constant of up to 64 bits.
    pub fn integer(self) -> Option<i64> {
        let fits = self.is_a(LLVMIsAConstantInt) && matches!(self.ty().kind(), Kind::Integer(..=64));
        fits.then(|| unsafe { LLVMConstIntGetSExtValue(self.0) })
    }

    /// The bytes of a constant array of `i8`.
    pub fn string(self) -> Option<Vec<u8>> {
        let is_string = self.is_a(LLVMIsAConstantDataArray) && unsafe { LLVMIsConstantString(self.0) } != 0;
        let mut len = 0;
        is_string.then(|| unsafe { bytes(LLVMGetAsString(self.0, &mut len), len) }.to_vec())
    }

    /// A lane of a constant vector.
    pub fn constant_lane(self, index: u32) -> Option<Value> {
        Value::new(unsafe { LLVMGetAggregateElement(self.0, index) })
    }

    pub fn vector(lanes: &[Value]) -> Value {
        Value(unsafe { LLVMConstVector(array(lanes), lanes.len() as u32) })
    }

    /// A constant pointer in the address space of `ty`.
    pub fn constant_cast(self, ty: Type) -> Value {
        Value(unsafe { LLVMConstPointerCast(self.0, ty.0) })
    }

    /// The constant `self - from` as an integer of type `ty`, for two globals.
    pub fn distance_from(self, from: Value, ty: Type) -> Value {
        let address =
            |global: Value| unsafe { LLVMConstPtrToInt(global.0, LLVMInt64TypeInContext(self.context())) };
        Value(unsafe { LLVMConstTrunc(LLVMConstSub(address(self), address(from)), ty.0) })
    }

    /// The opcode of an instruction or a constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        if self.is_instruction() {
            Some(unsafe { LLVMGetInstructionOpcode(self.0) })
        } else {
            self.is_a(LLVMIsAConstantExpr).then(|| unsafe { LLVMGetConstOpcode(self.0) })
        }
    }

    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    pub fn predicate(self) -> llvm_sys::LLVMIntPredicate {
        unsafe { LLVMGetICmpPredicate(self.0) }
    }

    pub fn is_cast(self) -> bool {
        self.is_a(LLVMIsACastInst)
    }

    pub fn is_terminator(self) -> bool {
        self.is_a(LLVMIsATerminatorInst)
    }

    pub fn operand_count(self) -> usize {
        unsafe { LLVMGetNumOperands(self.0) as usize }
    }

    pub fn operand(self, index: usize) -> Value {
        let operand = unsafe { LLVMGetOperand(self.0, index as u32) };
        // Only metadata and erased instructions have null operands.
        if operand.is_null() {
            self.live();
        }
        Value(operand)
    }

    pub fn operands(self) -> impl Iterator<Item = Value> {
        (0..self.operand_count()).map(move |index| self.operand(index))
    }

    #[track_caller]
    pub fn set_operand(self, index: usize, value: Value) {
        unsafe { LLVMSetOperand(self.live().0, index as u32, value.live().0) }
    }

    /// The users. One that uses the value twice comes twice.
    pub fn users(self) -> impl Iterator<Item = Value> {
        list(unsafe { LLVMGetFirstUse(self.0) }, LLVMGetNextUse)
            .map(|used| Value(unsafe { LLVMGetUser(used) }))
    }

    pub fn is_used(self) -> bool {
        self.users().next().is_some()
    }

    #[track_caller]
    pub fn replace_uses(self, with: Value) {
        unsafe { LLVMReplaceAllUsesWith(self.live().0, with.live().0) }
    }

    /// Erases an instruction and gives its uses, and its name, to `with`.
    #[track_caller]
    pub fn replace(self, with: Value) {
        self.replace_uses(with);
        let name = self.name().into_owned();
        self.erase();
        if !name.is_empty() && with.is_instruction() && with.name().is_empty() {
            with.set_name(&name);
        }
    }

    #[track_caller]
    pub fn block(self) -> Block {
        let block = unsafe { LLVMGetInstructionParent(self.0) };
        if block.is_null() {
            self.live();
        }
        Block(block)
    }

    /// The function of an instruction or argument.
    pub fn function(self) -> Value {
        if self.is_argument() {
            Value(unsafe { LLVMGetParamParent(self.0) })
        } else {
            self.block().function()
        }
    }

    pub fn next(self) -> Option<Value> {
        Value::new(unsafe { LLVMGetNextInstruction(self.live().0) })
    }

    pub fn previous(self) -> Option<Value> {
        Value::new(unsafe { LLVMGetPreviousInstruction(self.live().0) })
    }

    /// The first instruction before which a use of this value can go.
    pub fn first_point_of_use(self) -> Value {
        match self.opcode() {
            None => self.function().entry().first_point(),
            Some(op::Phi) => self.block().first_point(),
            Some(op::Invoke | op::CallBr) => self.successor(0).first_point(),
            Some(_) => self.next().expect("only a terminator ends a block"),
        }
    }

    /// The instruction before which an operand of this one must be ready.
    pub fn point_of_operand(self, index: usize) -> Value {
        if self.is(op::Phi) { self.incoming_block(index).terminator() } else { self }
    }

    /// Moves an instruction to where `builder` is, with its name and source location.
    pub fn move_to(self, builder: &Builder) {
        let name = super::c_string(&*self.name());
        unsafe {
            LLVMInstructionRemoveFromParent(self.live().0);
            let location = llvm_sys::debuginfo::LLVMInstructionGetDebugLoc(self.0);
            LLVMInsertIntoBuilderWithName(builder.raw, self.0, name.as_ptr());
            llvm_sys::debuginfo::LLVMInstructionSetDebugLoc(self.0, location);
        }
    }

    pub fn incoming_block(self, index: usize) -> Block {
        Block(unsafe { LLVMGetIncomingBlock(self.0, index as u32) })
    }

    /// The value and the predecessor of each edge into a phi.
    pub fn incoming(self) -> impl Iterator<Item = (Value, Block)> {
        self.operands().enumerate().map(move |(index, value)| (value, self.incoming_block(index)))
    }

    #[track_caller]
    pub fn add_incoming(self, value: Value, mut from: Block) {
        unsafe { LLVMAddIncoming(self.live().0, &mut value.live().0, &mut from.0, 1) }
    }

    pub fn successor(self, index: usize) -> Block {
        Block(unsafe { LLVMGetSuccessor(self.live().0, index as u32) })
    }

    pub fn successors(self) -> impl Iterator<Item = Block> {
        (0..unsafe { LLVMGetNumSuccessors(self.0) } as usize).map(move |index| self.successor(index))
    }

    /// Where a `switch` goes for this number.
    pub fn successor_for(self, number: i64) -> Block {
        let case = |index: usize| Value(unsafe { LLVMGetSwitchCaseValue(self.0, index as u32) });
        let mut indices = 1..self.successors().count();
        self.successor(indices.find(|&index| case(index).integer() == Some(number)).unwrap_or(0))
    }

    pub fn set_successor(self, index: usize, block: Block) {
        unsafe { LLVMSetSuccessor(self.0, index as u32, block.0) }
    }

    /// Whether a landing pad runs for the exceptions that it does not catch.
    pub fn is_cleanup(self) -> bool {
        unsafe { LLVMIsCleanup(self.0) != 0 }
    }

    pub fn set_cleanup(self) {
        unsafe { LLVMSetCleanup(self.0, 1) }
    }

    pub fn allocated_type(self) -> Type {
        Type(unsafe { LLVMGetAllocatedType(self.0) })
    }

    /// Whether this is an alloca with a fixed place in the frame.
    pub fn is_static_alloca(self) -> bool {
        self.is(op::Alloca) && self.operand(0).integer().is_some() && self.block() == self.function().entry()
    }

    /// The type that a `getelementptr` indexes.
    pub fn indexed_type(self) -> Type {
        Type(unsafe { LLVMGetGEPSourceElementType(self.0) })
    }

    /// The indices of an `extractvalue` or `insertvalue`.
    pub fn indices(self) -> Vec<u32> {
        unsafe { std::slice::from_raw_parts(LLVMGetIndices(self.0), LLVMGetNumIndices(self.0) as usize) }
            .to_vec()
    }

    /// The lanes that a `shufflevector` picks, with `None` for poison.
    pub fn shuffle_mask(self) -> Vec<Option<u32>> {
        (0..unsafe { LLVMGetNumMaskElements(self.0) })
            .map(|lane| unsafe { LLVMGetMaskValue(self.0, lane) }.try_into().ok())
            .collect()
    }

    pub fn alignment(self) -> u32 {
        unsafe { LLVMGetAlignment(self.0) }
    }

    pub fn aligned(self, bytes: u32) -> Value {
        unsafe { LLVMSetAlignment(self.0, bytes) };
        self
    }

    /// Of a `getelementptr`.
    pub fn is_in_bounds(self) -> bool {
        unsafe { LLVMIsInBounds(self.0) != 0 }
    }

    pub fn is_volatile(self) -> bool {
        unsafe { LLVMGetVolatile(self.0) != 0 }
    }

    pub fn volatile(self, volatile: bool) -> Value {
        unsafe { LLVMSetVolatile(self.0, volatile.into()) };
        self
    }

    /// Whether a load or store is neither volatile nor atomic.
    pub fn is_plain_access(self) -> bool {
        !self.is_volatile()
            && unsafe { LLVMGetOrdering(self.0) } == llvm_sys::LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
    }
}

impl std::fmt::Display for Value {
    /// Takes time in proportion to the size of an instruction's whole function.
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(unsafe { take_message(LLVMPrintValueToString(self.live().0)) }.trim())
    }
}

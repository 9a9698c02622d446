//! Building instructions. LLVM folds those whose operands are all constant.

use llvm_sys::LLVMIntPredicate;
use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMInstructionGetDebugLoc;

use super::{Block, Builder, Call, Kind, Module, Opcode, Type, UNNAMED, Value, array, op, word_bytes};

/// How often a branch's condition holds.
#[derive(Clone, Copy)]
pub enum Odds {
    Rare,
    Unlikely,
    Likely,
    Usual,
}

impl<'m> Builder<'m> {
    pub fn at_end(module: &'m Module, block: Block) -> Self {
        let builder = Self { raw: unsafe { LLVMCreateBuilderInContext(module.context) }, module };
        builder.go_to(block);
        builder
    }

    /// Builds before `instruction`, at its source location.
    pub fn before(module: &'m Module, instruction: Value) -> Self {
        let builder = Self::at_end(module, instruction.block());
        builder.go_before(instruction);
        builder.located_like(instruction)
    }

    /// Builds where `value` has just become available.
    pub fn after(module: &'m Module, value: Value) -> Self {
        let builder = Self::before(module, value.first_point_of_use());
        if value.is_instruction() { builder.located_like(value) } else { builder }
    }

    /// Builds at the very start of a function, where allocas go.
    pub fn at_entry(module: &'m Module, function: Value) -> Self {
        let builder = Self::at_end(module, function.entry());
        function.entry().instructions().take(1).for_each(|first| builder.go_before(first));
        builder.unlocated()
    }

    /// Builds without a source location. At the start of a function, a debugger counts such code as the
    /// prologue.
    pub fn unlocated(self) -> Self {
        unsafe { LLVMSetCurrentDebugLocation2(self.raw, std::ptr::null_mut()) };
        self
    }

    pub fn located_like(self, instruction: Value) -> Self {
        self.locate_like(instruction);
        self
    }

    pub fn locate_like(&self, instruction: Value) {
        unsafe { LLVMSetCurrentDebugLocation2(self.raw, LLVMInstructionGetDebugLoc(instruction.0)) }
    }

    pub fn go_to(&self, block: Block) {
        unsafe { LLVMPositionBuilderAtEnd(self.raw, block.0) }
    }

    pub fn go_before(&self, instruction: Value) {
        unsafe {
            // No debug record may come before a phi.
            if instruction.live().is(op::Phi) {
                LLVMPositionBuilderBeforeInstrAndDbgRecords(self.raw, instruction.0);
            } else {
                LLVMPositionBuilderBefore(self.raw, instruction.0);
            }
        }
    }

    pub fn block(&self) -> Block {
        Block(unsafe { LLVMGetInsertBlock(self.raw) })
    }

    pub fn copy(&self, instruction: Value) -> Value {
        let copy = unsafe { LLVMInstructionClone(instruction.live().0) };
        unsafe { LLVMInsertIntoBuilder(self.raw, copy) };
        Value(copy)
    }

    /// An empty phi at the top of the builder's block.
    pub fn phi_at_top(module: &Module, block: Block, ty: Type) -> Value {
        let builder = Builder::at_end(module, block);
        if let Some(first) = block.instructions().next() {
            unsafe { LLVMPositionBuilderBeforeInstrAndDbgRecords(builder.raw, first.0) };
        }
        builder.phi(ty)
    }

    pub fn phi(&self, ty: Type) -> Value {
        Value(unsafe { LLVMBuildPhi(self.raw, ty.0, UNNAMED) })
    }

    pub fn alloca(&self, ty: Type) -> Value {
        Value(unsafe { LLVMBuildAlloca(self.raw, ty.0, UNNAMED) })
    }

    /// The C API cannot mark an alloca `swifterror`, so this copies one from a module in text.
    pub fn swift_error_slot(&self) -> Value {
        let text = c"define void @0() { alloca swifterror ptr ret void }";
        let (context, mut sample, mut message) =
            (self.module.context, std::ptr::null_mut(), std::ptr::null_mut());
        unsafe {
            let discards_names = LLVMContextShouldDiscardValueNames(context);
            LLVMContextSetDiscardValueNames(context, 0);
            let buffer = LLVMCreateMemoryBufferWithMemoryRange(text.as_ptr(), text.count_bytes(), UNNAMED, 1);
            let failed =
                llvm_sys::ir_reader::LLVMParseIRInContext2(context, buffer, &mut sample, &mut message);
            assert!(failed == 0, "the sample is valid");
            LLVMContextSetDiscardValueNames(context, discards_names);
            let slot = self.copy(Value(LLVMGetFirstFunction(sample)).instructions()[0]);
            LLVMDisposeModule(sample);
            LLVMDisposeMemoryBuffer(buffer);
            slot
        }
    }

    pub fn array_alloca(&self, ty: Type, count: Value) -> Value {
        Value(unsafe { LLVMBuildArrayAlloca(self.raw, ty.0, count.0, UNNAMED) })
    }

    pub fn load(&self, ty: Type, address: Value) -> Value {
        Value(unsafe { LLVMBuildLoad2(self.raw, ty.0, address.0, UNNAMED) })
    }

    pub fn store(&self, value: Value, address: Value) -> Value {
        Value(unsafe { LLVMBuildStore(self.raw, value.0, address.0) })
    }

    pub fn clear(&self, address: Value, bytes: Value) {
        unsafe {
            LLVMBuildMemSet(self.raw, address.0, self.module.int(8).zero().0, bytes.0, word_bytes() as u32)
        };
    }

    pub fn copy_memory(&self, to: Value, from: Value, bytes: Value) {
        unsafe { LLVMBuildMemCpy(self.raw, to.0, 1, from.0, 1, bytes.0) };
    }

    /// `pointer` plus an offset in bytes. The result may be outside the object.
    pub fn advance(&self, pointer: Value, bytes: Value) -> Value {
        self.index(self.module.int(8), pointer, &[bytes])
    }

    pub fn index(&self, ty: Type, pointer: Value, indices: &[Value]) -> Value {
        Value(unsafe {
            LLVMBuildGEP2(self.raw, ty.0, pointer.0, array(indices), indices.len() as u32, UNNAMED)
        })
    }

    pub fn offset(&self, pointer: Value, bytes: u64) -> Value {
        if bytes == 0 { pointer } else { self.advance(pointer, self.module.usize(bytes)) }
    }

    /// An address within the same allocation.
    pub fn field(&self, pointer: Value, bytes: u64) -> Value {
        let (byte, mut bytes) = (self.module.int(8), self.module.usize(bytes));
        if bytes.is_zero() {
            return pointer;
        }
        Value(unsafe { LLVMBuildInBoundsGEP2(self.raw, byte.0, pointer.0, &mut bytes.0, 1, UNNAMED) })
    }

    pub fn binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        Value(unsafe { LLVMBuildBinOp(self.raw, opcode, left.0, right.0, UNNAMED) })
    }

    pub fn multiply(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::LLVMMul, left, right)
    }

    pub fn compare(&self, predicate: LLVMIntPredicate, left: Value, right: Value) -> Value {
        Value(unsafe { LLVMBuildICmp(self.raw, predicate, left.0, right.0, UNNAMED) })
    }

    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        Value(unsafe { LLVMBuildSelect(self.raw, condition.0, then.0, otherwise.0, UNNAMED) })
    }

    pub fn freeze(&self, value: Value) -> Value {
        Value(unsafe { LLVMBuildFreeze(self.raw, value.0, UNNAMED) })
    }

    /// Converts between pointers, integers and doubles by keeping the bits.
    pub fn convert(&self, value: Value, to: Type) -> Value {
        let is_pointer = |ty: Type| matches!(ty.lane().kind(), Kind::Pointer | Kind::Reference);
        let is_float = |ty: Type| ty.kind() == Kind::Float;
        let cast = |opcode| Value(unsafe { LLVMBuildCast(self.raw, opcode, value.0, to.0, UNNAMED) });
        match (is_pointer(value.ty()), is_pointer(to)) {
            (true, true) => cast(op::AddrSpaceCast),
            (true, false) => cast(op::PtrToInt),
            (false, true) if is_float(value.ty()) => self.convert(self.bits(value), to),
            (false, true) => cast(op::IntToPtr),
            (false, false) if is_float(value.ty()) => cast(op::BitCast),
            (false, false) => Value(unsafe { LLVMBuildIntCast2(self.raw, value.0, to.0, 0, UNNAMED) }),
        }
    }

    pub fn sign_extend(&self, value: Value, to: Type) -> Value {
        Value(unsafe { LLVMBuildSExt(self.raw, value.0, to.0, UNNAMED) })
    }

    /// The same bits as another type of the same size. Neither has pointers.
    pub fn bit_cast(&self, value: Value, to: Type) -> Value {
        Value(unsafe { LLVMBuildBitCast(self.raw, value.0, to.0, UNNAMED) })
    }

    /// A value as a word, or a vector of them.
    pub fn bits(&self, value: Value) -> Value {
        self.convert(value, value.ty().with_lane(self.module.word()))
    }

    pub fn distance(&self, to: Value, from: Value) -> Value {
        self.binary(op::Sub, self.bits(to), self.bits(from))
    }

    pub fn extract(&self, aggregate: Value, index: u32) -> Value {
        Value(unsafe { LLVMBuildExtractValue(self.raw, aggregate.0, index, UNNAMED) })
    }

    pub fn insert(&self, aggregate: Value, element: Value, index: u32) -> Value {
        Value(unsafe { LLVMBuildInsertValue(self.raw, aggregate.0, element.0, index, UNNAMED) })
    }

    /// A lane of a vector. A scalar is its own only lane.
    pub fn lane(&self, vector: Value, index: u32) -> Value {
        if vector.ty().lane() == vector.ty() {
            return vector;
        }
        Value(unsafe { LLVMBuildExtractElement(self.raw, vector.0, self.module.i32(index).0, UNNAMED) })
    }

    /// A lane that is chosen as the program runs.
    pub fn lane_at(&self, vector: Value, index: Value) -> Value {
        Value(unsafe { LLVMBuildExtractElement(self.raw, vector.0, index.0, UNNAMED) })
    }

    /// Splats `scalar` to as many lanes as `like` has. If `like` is not a vector, returns `scalar`.
    pub fn splat_like(&self, scalar: Value, like: Value) -> Value {
        let ty = like.ty().with_lane(scalar.ty());
        if ty == scalar.ty() {
            return scalar;
        }
        let first = unsafe {
            LLVMBuildInsertElement(self.raw, ty.poison().0, scalar.0, self.module.i32(0).0, UNNAMED)
        };
        self.shuffle(Value(first), ty.poison(), ty.with_lane(self.module.int(32)).zero())
    }

    pub fn shuffle(&self, first: Value, second: Value, mask: Value) -> Value {
        Value(unsafe { LLVMBuildShuffleVector(self.raw, first.0, second.0, mask.0, UNNAMED) })
    }

    /// Calls a function, declared from the types of the result and the arguments if it is new.
    pub fn call_named(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        let ty = result.function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
        self.emit(&Call::new(ty, self.module.declare(name, ty), arguments))
    }

    pub fn call(&self, function: Value, arguments: &[Value]) -> Value {
        let (ty, count) = (function.value_type().0, arguments.len() as u32);
        Value(unsafe { LLVMBuildCall2(self.raw, ty, function.0, array(arguments), count, UNNAMED) })
    }

    /// A copy of a word that LLVM cannot trace back to the original.
    pub fn opaque_copy(&self, word: Value) -> Value {
        self.opaque(word.ty(), "=r,0", word)
    }

    /// Runs an empty piece of assembly, which LLVM can neither see through nor remove.
    pub fn opaque(&self, result: Type, constraints: &str, argument: Value) -> Value {
        self.assembly(result, "", constraints, &[argument])
    }

    /// Inline assembly with side effects, so that LLVM neither merges nor removes it.
    pub fn assembly(&self, result: Type, text: &str, constraints: &str, arguments: &[Value]) -> Value {
        let ty = result.function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
        let code = unsafe {
            LLVMGetInlineAsm(
                ty.0,
                text.as_ptr().cast(),
                text.len(),
                constraints.as_ptr().cast(),
                constraints.len(),
                1,
                0,
                llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
                0,
            )
        };
        self.emit(&Call::new(ty, Value(code), arguments))
    }

    pub fn jump(&self, to: Block) -> Value {
        Value(unsafe { LLVMBuildBr(self.raw, to.0) })
    }

    pub fn branch(&self, condition: Value, odds: Odds, then: Block, otherwise: Block) {
        let branch = Value(unsafe { LLVMBuildCondBr(self.raw, condition.0, then.0, otherwise.0) });
        let (taken, against) = match odds {
            Odds::Rare => (1, 2000),
            Odds::Unlikely => (1, 3),
            Odds::Likely => (3, 1),
            Odds::Usual => (2000, 1),
        };
        unsafe {
            let name = LLVMMDStringInContext2(self.module.context, c"branch_weights".as_ptr(), 14);
            let weight = |weight| LLVMValueAsMetadata(self.module.i32(weight).0);
            let node = LLVMMDNodeInContext2(
                self.module.context,
                [name, weight(taken), weight(against)].as_mut_ptr(),
                3,
            );
            branch.set_metadata("prof", Some(Value(LLVMMetadataAsValue(self.module.context, node))));
        }
    }

    /// Splits the block before `at`, and goes on building in a new block that runs in between if
    /// `condition` holds. Returns the block that skips it.
    pub fn only_if(&self, at: Value, condition: Value, odds: Odds) -> Block {
        let head = Block::split_before(self.module, at);
        let side = at.block().add_before();
        self.go_to(head);
        self.branch(condition, odds, side, at.block());
        self.go_to(side);
        self.go_before(self.jump(at.block()));
        head
    }

    pub fn ret(&self, value: Option<Value>) -> Value {
        Value(unsafe {
            value.map_or_else(|| LLVMBuildRetVoid(self.raw), |value| LLVMBuildRet(self.raw, value.0))
        })
    }

    pub fn resume(&self, exception: Value) -> Value {
        Value(unsafe { LLVMBuildResume(self.raw, exception.0) })
    }

    pub fn unreachable(&self) -> Value {
        Value(unsafe { LLVMBuildUnreachable(self.raw) })
    }

    /// A landing pad of type `ty` that runs for every exception, and catches what `like` does.
    pub fn landing_pad(&self, ty: Type, like: Option<Value>) -> Value {
        unsafe {
            let pad = LLVMBuildLandingPad(self.raw, ty.0, std::ptr::null_mut(), 0, UNNAMED);
            LLVMSetCleanup(pad, like.map_or(1, |like| LLVMIsCleanup(like.0)));
            like.iter().flat_map(|like| like.operands()).for_each(|clause| LLVMAddClause(pad, clause.0));
            Value(pad)
        }
    }

    /// A new block that runs a cleanup and resumes unwinding. Returns it, and builds the cleanup next.
    pub fn start_cleanup(&self, function: Value) -> Block {
        let (module, block) = (self.module, function.add_block());
        if module.triple().contains("windows") {
            function.default_personality(module, super::funclet::STRUCTURED);
        }
        function.ensure_personality(module);
        self.go_to(block);
        let resume = || {
            let others = function.blocks().into_iter().find_map(Block::landing_pad);
            let ty = others.map_or_else(|| module.structure(&[module.pointer(), module.int(32)]), Value::ty);
            self.resume(self.landing_pad(ty, None))
        };
        self.go_before(if function.uses_funclets() { self.empty_funclet() } else { resume() });
        block
    }

    /// Builds `instruction` again as a front end would, and gives the constant if LLVM folds it.
    pub fn fold(&self, instruction: Value) -> Option<Value> {
        let (raw, operand) = (instruction.0, |index| instruction.operand(index).0);
        let built = Value(unsafe {
            match instruction.opcode()? {
                _ if !instruction.operands().all(Value::is_constant) => return None,
                opcode if instruction.is_cast() => {
                    LLVMBuildCast(self.raw, opcode, operand(0), instruction.ty().0, UNNAMED)
                }
                opcode if instruction.is_a(LLVMIsABinaryOperator) => {
                    LLVMBuildBinOp(self.raw, opcode, operand(0), operand(1), UNNAMED)
                }
                Opcode::LLVMFNeg => LLVMBuildFNeg(self.raw, operand(0), UNNAMED),
                Opcode::LLVMFCmp => {
                    LLVMBuildFCmp(self.raw, LLVMGetFCmpPredicate(raw), operand(0), operand(1), UNNAMED)
                }
                op::ICmp => {
                    LLVMBuildICmp(self.raw, LLVMGetICmpPredicate(raw), operand(0), operand(1), UNNAMED)
                }
                op::Select => LLVMBuildSelect(self.raw, operand(0), operand(1), operand(2), UNNAMED),
                op::ExtractElement => LLVMBuildExtractElement(self.raw, operand(0), operand(1), UNNAMED),
                op::InsertElement => {
                    LLVMBuildInsertElement(self.raw, operand(0), operand(1), operand(2), UNNAMED)
                }
                op::Gep => {
                    let indices: Vec<Value> = instruction.operands().skip(1).collect();
                    let (ty, flags) = (instruction.indexed_type().0, LLVMGEPGetNoWrapFlags(raw));
                    LLVMBuildGEPWithNoWrapFlags(
                        self.raw,
                        ty,
                        operand(0),
                        array(&indices),
                        indices.len() as u32,
                        UNNAMED,
                        flags,
                    )
                }
                op::ShuffleVector if instruction.ty().kind() != Kind::ScalableVector => {
                    let lane = |lane: Option<u32>| {
                        lane.map_or(self.module.int(32).poison(), |lane| self.module.i32(lane))
                    };
                    let mask =
                        Value::vector(&Vec::from_iter(instruction.shuffle_mask().into_iter().map(lane)));
                    LLVMBuildShuffleVector(self.raw, operand(0), operand(1), mask.0, UNNAMED)
                }
                op::ExtractValue => {
                    instruction
                        .indices()
                        .into_iter()
                        .fold(Value(operand(0)), |from, index| self.extract(from, index))
                        .0
                }
                op::InsertValue => {
                    self.insert_nested(Value(operand(0)), Value(operand(1)), &instruction.indices()).0
                }
                _ => return None,
            }
        });
        if built.is_constant() {
            return Some(built);
        }
        built.erase();
        None
    }

    /// `insertvalue` with a path of indices.
    pub fn insert_nested(&self, aggregate: Value, element: Value, path: &[u32]) -> Value {
        let mut containers = vec![aggregate];
        for (depth, &index) in path.iter().enumerate().take(path.len().saturating_sub(1)) {
            containers.push(self.extract(containers[depth], index));
        }
        containers
            .into_iter()
            .zip(path)
            .rev()
            .fold(element, |inner, (outer, &index)| self.insert(outer, inner, index))
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}

//! Calls and invokes. LLVM cannot edit their bundles, so they are described and built anew.

use llvm_sys::LLVMTailCallKind::{LLVMTailCallKindMustTail, LLVMTailCallKindNone, LLVMTailCallKindTail};
use llvm_sys::core::*;

use super::{Block, Builder, Module, Position, Type, UNNAMED, Value, array, bytes, op};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Convention(u32);

impl Convention {
    pub const C: Self = Self(0);
    pub const FAST: Self = Self(8);
    pub const COLD: Self = Self(9);
    pub const GHC: Self = Self(10);
    pub const ANY_REGISTER: Self = Self(13);
    pub const PRESERVE_MOST: Self = Self(14);
    pub const FAST_TLS: Self = Self(17);
    pub const PRESERVE_NONE: Self = Self(21);
    pub const REGCALL: Self = Self(92);

    /// Whether a callee is known to keep both the frame and the base register: `ccc`, `fastcc`,
    /// `coldcc`, those from `anyregcc` to `tailcc`, `swifttailcc`, and the platforms' own.
    pub fn keeps_frame_registers(self) -> bool {
        matches!(self.0, 0 | 8 | 9 | 13..=18 | 20 | 78..=80 | 92 | 97 | 98)
    }

    /// `coldcc`, `preserve_mostcc`, `preserve_allcc`, `cxx_fast_tlscc` and `preserve_nonecc`.
    pub fn only_keeps_other_registers(self) -> bool {
        matches!(self.0, 9 | 14 | 15 | 17 | 21)
    }

    /// `tailcc` and `swifttailcc`, in which the callee pops its arguments.
    pub fn guarantees_tail_calls(self) -> bool {
        matches!(self.0, 18 | 20)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tail {
    No,
    May,
    Must,
}

#[derive(Clone)]
pub struct Bundle {
    pub tag: String,
    pub values: Vec<Value>,
}

impl Bundle {
    pub fn new(tag: &str, values: Vec<Value>) -> Self {
        Self { tag: tag.to_owned(), values }
    }
}

/// A call to build, or an invoke if it has edges.
#[derive(Clone)]
pub struct Call {
    pub ty: Type,
    pub callee: Value,
    pub arguments: Vec<Value>,
    pub bundles: Vec<Bundle>,
    /// Where it returns to and where it unwinds to.
    pub edges: Option<(Block, Block)>,
}

impl Call {
    pub fn new(ty: Type, callee: Value, arguments: &[Value]) -> Self {
        Self { ty, callee, arguments: arguments.to_vec(), bundles: Vec::new(), edges: None }
    }

    pub fn of(call: Value) -> Self {
        let edges = call.is(op::Invoke).then(|| (call.successor(0), call.successor(1)));
        Self {
            ty: call.call_type(),
            callee: call.callee(),
            arguments: call.arguments().collect(),
            bundles: call.bundles(),
            edges,
        }
    }

    /// Removes the bundle with this tag and gives its values.
    pub fn take_bundle(&mut self, tag: &str) -> Option<Vec<Value>> {
        let index = self.bundles.iter().position(|bundle| bundle.tag == tag)?;
        Some(self.bundles.remove(index).values)
    }

    /// Takes the place of `old`, with its convention, attributes and metadata.
    pub fn replace(&self, module: &Module, old: Value) -> Value {
        let new = Builder::before(module, old).emit(self);
        new.copy_call_details(old);
        new.copy_metadata(old);
        if new.is(op::Call) {
            new.set_tail(old.tail());
        }
        old.replace(new);
        new
    }
}

impl Builder<'_> {
    pub fn emit(&self, call: &Call) -> Value {
        let create = |Bundle { tag, values }: &Bundle| unsafe {
            LLVMCreateOperandBundle(tag.as_ptr().cast(), tag.len(), array(values), values.len() as u32)
        };
        let bundles: Vec<_> = call.bundles.iter().map(create).collect();
        let (ty, callee, arguments, count) =
            (call.ty.0, call.callee.0, array(&call.arguments), call.arguments.len() as u32);
        let (extra, extras) = (array(&bundles), bundles.len() as u32);
        unsafe {
            let built = match call.edges {
                None => LLVMBuildCallWithOperandBundles(
                    self.raw, ty, callee, arguments, count, extra, extras, UNNAMED,
                ),
                Some((Block(next), Block(pad))) => LLVMBuildInvokeWithOperandBundles(
                    self.raw, ty, callee, arguments, count, next, pad, extra, extras, UNNAMED,
                ),
            };
            bundles.into_iter().for_each(|bundle| LLVMDisposeOperandBundle(bundle));
            Value(built)
        }
    }
}

impl Value {
    /// A `call`, `invoke` or `callbr`.
    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(op::Call | op::Invoke | op::CallBr))
    }

    pub fn callee(self) -> Value {
        Value(unsafe { LLVMGetCalledValue(self.live().0) })
    }

    pub fn set_callee(self, callee: Value) {
        self.set_operand(self.operand_count() - 1, callee);
    }

    /// The function that this value calls, if it is a direct call.
    pub fn called_function(self) -> Option<Value> {
        self.is_call().then(|| self.callee()).filter(|callee| callee.is_function())
    }

    /// Whether this is a direct call of a function whose name starts so.
    pub fn calls(self, prefix: &str) -> bool {
        self.called_function().is_some_and(|callee| callee.name_bytes().starts_with(prefix.as_bytes()))
    }

    /// Whether this is a direct call of the function with just this name.
    pub fn calls_exactly(self, name: &str) -> bool {
        self.called_function().is_some_and(|callee| callee.name_bytes() == name.as_bytes())
    }

    pub fn is_inline_assembly(self) -> bool {
        self.is_a(LLVMIsAInlineAsm)
    }

    /// The instructions of inline assembly.
    pub fn assembly_text(self) -> Option<String> {
        let mut len = 0;
        let text =
            self.is_inline_assembly().then(|| unsafe { LLVMGetInlineAsmAsmString(self.0, &mut len) })?;
        Some(String::from_utf8_lossy(unsafe { bytes(text, len) }).into_owned())
    }

    /// Whether this inline assembly has instructions, and says that they write memory.
    pub(super) fn assembly_writes_memory(self) -> bool {
        let (mut text_len, mut len) = (0, 0);
        unsafe { LLVMGetInlineAsmAsmString(self.0, &mut text_len) };
        let constraints = String::from_utf8_lossy(unsafe {
            bytes(LLVMGetInlineAsmConstraintString(self.0, &mut len), len)
        });
        text_len > 0 && (constraints.contains("~{memory}") || constraints.contains("=*"))
    }

    pub fn call_type(self) -> Type {
        Type(unsafe { LLVMGetCalledFunctionType(self.0) })
    }

    pub fn argument_count(self) -> usize {
        unsafe { LLVMGetNumArgOperands(self.0) as usize }
    }

    pub fn arguments(self) -> impl Iterator<Item = Value> {
        self.operands().take(self.argument_count())
    }

    pub fn bundles(self) -> Vec<Bundle> {
        let read = |index| unsafe {
            let (raw, mut len) = (LLVMGetOperandBundleAtIndex(self.0, index), 0);
            let tag =
                String::from_utf8_lossy(bytes(LLVMGetOperandBundleTag(raw, &mut len), len)).into_owned();
            let values = (0..LLVMGetNumOperandBundleArgs(raw))
                .map(|at| Value(LLVMGetOperandBundleArgAtIndex(raw, at)))
                .collect();
            LLVMDisposeOperandBundle(raw);
            Bundle { tag, values }
        };
        (0..unsafe { LLVMGetNumOperandBundles(self.0) }).map(read).collect()
    }

    /// The values of the bundle with this tag.
    pub fn bundle(self, tag: &str) -> Option<Vec<Value>> {
        self.bundles().into_iter().find(|bundle| bundle.tag == tag).map(|bundle| bundle.values)
    }

    /// Of a call or a function.
    pub fn convention(self) -> Convention {
        Convention(unsafe {
            if self.is_function() {
                LLVMGetFunctionCallConv(self.0)
            } else {
                LLVMGetInstructionCallConv(self.0)
            }
        })
    }

    pub fn set_convention(self, Convention(number): Convention) {
        unsafe {
            if self.is_function() {
                LLVMSetFunctionCallConv(self.0, number)
            } else {
                LLVMSetInstructionCallConv(self.0, number)
            }
        }
    }

    pub fn tail(self) -> Tail {
        match self.is(op::Call).then(|| unsafe { LLVMGetTailCallKind(self.0) }) {
            Some(LLVMTailCallKindMustTail) => Tail::Must,
            Some(LLVMTailCallKindTail) => Tail::May,
            _ => Tail::No,
        }
    }

    pub fn set_tail(self, tail: Tail) {
        let kind = match tail {
            Tail::No => LLVMTailCallKindNone,
            Tail::May => LLVMTailCallKindTail,
            Tail::Must => LLVMTailCallKindMustTail,
        };
        unsafe { LLVMSetTailCallKind(self.0, kind) }
    }

    /// Takes the convention and all attributes of a call with the same arguments.
    pub fn copy_call_details(self, from: Value) {
        self.set_convention(from.convention());
        let parameters = (0..from.argument_count().min(self.argument_count())).map(Position::Parameter);
        for position in [Position::Function, Position::Result].into_iter().chain(parameters) {
            self.copy_attributes(from, position, position);
        }
    }

    /// Takes the attributes that another call has at `there`, and puts them `here`.
    pub fn copy_attributes(self, from: Value, there: Position, here: Position) {
        from.attributes(there).into_iter().for_each(|attribute| self.add_attribute(here, attribute));
    }
}

//! Types, their sizes, and constants of them.

use std::cell::RefCell;

use llvm_sys::LLVMTypeKind as Raw;
use llvm_sys::core::*;
use llvm_sys::target::{LLVMABISizeOfType, LLVMOffsetOfElement};
use rustc_hash::FxHashMap;

use super::{Module, Type, Value, array, c_string, take_message};

/// The address space of references.
const REFERENCE_SPACE: u32 = 1;

thread_local! {
    /// The answers of [`Type::contains`], by aggregate and question.
    static CONTAINS: RefCell<FxHashMap<(Type, usize), bool>> = RefCell::default();
}

/// Clears the cache when a context is disposed of, since the next one may reuse the addresses of its types.
pub(super) fn forget_all() {
    CONTAINS.take();
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Void,
    Token,
    Integer(u32),
    /// Floating point of 16, 32, 64 or 128 bits.
    Float,
    Reference,
    /// A pointer in any other address space.
    Pointer,
    Vector(u32),
    ScalableVector,
    Array(u64),
    Struct(u32),
    Other,
}

impl Module {
    pub fn void(&self) -> Type {
        Type(unsafe { LLVMVoidTypeInContext(self.context) })
    }

    pub fn token(&self) -> Type {
        Type(unsafe { LLVMTokenTypeInContext(self.context) })
    }

    pub fn int(&self, bits: u32) -> Type {
        Type(unsafe { LLVMIntTypeInContext(self.context, bits) })
    }

    pub fn pointer(&self) -> Type {
        Type(unsafe { LLVMPointerTypeInContext(self.context, 0) })
    }

    pub fn reference(&self) -> Type {
        Type(unsafe { LLVMPointerTypeInContext(self.context, REFERENCE_SPACE) })
    }

    pub fn structure(&self, fields: &[Type]) -> Type {
        Type(unsafe { LLVMStructTypeInContext(self.context, array(fields), fields.len() as u32, 0) })
    }

    pub fn named_type(&self, name: &str) -> Option<Type> {
        Some(Type(unsafe { LLVMGetTypeByName2(self.context, c_string(name).as_ptr()) }))
            .filter(|ty| !ty.0.is_null())
    }

    pub fn i32(&self, value: u32) -> Value {
        self.int(32).constant(value.into())
    }

    pub fn i64(&self, value: u64) -> Value {
        self.int(64).constant(value)
    }

    pub fn record(&self, fields: &[Value]) -> Value {
        Value(unsafe { LLVMConstStructInContext(self.context, array(fields), fields.len() as u32, 0) })
    }

    /// The distance in bytes between array elements of this type, if it is known.
    pub fn size_of(&self, ty: Type) -> Option<u64> {
        let measure = || {
            let known =
                unsafe { LLVMTypeIsSized(ty.0) } != 0 && !ty.contains(|ty| ty.kind() == Kind::ScalableVector);
            known.then(|| unsafe { LLVMABISizeOfType(self.layout(), ty.0) })
        };
        if ty.is_aggregate() { *self.sizes.borrow_mut().entry(ty).or_insert_with(measure) } else { measure() }
    }

    /// The alignment that a variable is given, or else that of its type, which has a size.
    pub fn alignment_of(&self, variable: Value) -> u32 {
        let layout = unsafe { llvm_sys::target::LLVMGetModuleDataLayout(self.raw) };
        match variable.alignment() {
            0 => unsafe { llvm_sys::target::LLVMABIAlignmentOfType(layout, variable.value_type().0) },
            given => given,
        }
    }

    /// Where an element of a struct, array or vector starts, in bytes.
    pub fn offset_of(&self, ty: Type, index: u64) -> Option<u64> {
        match ty.kind() {
            Kind::Struct(_) => {
                self.size_of(ty).map(|_| unsafe { LLVMOffsetOfElement(self.layout(), ty.0, index as u32) })
            }
            _ => Some(self.size_of(ty.element(0))?.wrapping_mul(index)),
        }
    }
}

impl Type {
    pub fn kind(self) -> Kind {
        unsafe {
            match LLVMGetTypeKind(self.0) {
                Raw::LLVMVoidTypeKind => Kind::Void,
                Raw::LLVMTokenTypeKind => Kind::Token,
                Raw::LLVMIntegerTypeKind => Kind::Integer(LLVMGetIntTypeWidth(self.0)),
                Raw::LLVMHalfTypeKind | Raw::LLVMFloatTypeKind => Kind::Float,
                Raw::LLVMDoubleTypeKind | Raw::LLVMFP128TypeKind => Kind::Float,
                Raw::LLVMPointerTypeKind if LLVMGetPointerAddressSpace(self.0) == REFERENCE_SPACE => {
                    Kind::Reference
                }
                Raw::LLVMPointerTypeKind => Kind::Pointer,
                Raw::LLVMVectorTypeKind => Kind::Vector(LLVMGetVectorSize(self.0)),
                Raw::LLVMScalableVectorTypeKind => Kind::ScalableVector,
                Raw::LLVMArrayTypeKind => Kind::Array(LLVMGetArrayLength2(self.0)),
                Raw::LLVMStructTypeKind => Kind::Struct(LLVMCountStructElementTypes(self.0)),
                _ => Kind::Other,
            }
        }
    }

    /// The name of a struct, or nothing if it has none.
    pub fn name(self) -> String {
        let name = unsafe {
            if LLVMIsLiteralStruct(self.0) == 0 { LLVMGetStructName(self.0) } else { std::ptr::null() }
        };
        if name.is_null() {
            String::new()
        } else {
            unsafe { std::ffi::CStr::from_ptr(name) }.to_string_lossy().into_owned()
        }
    }

    /// The type of an element of a struct, array or vector.
    pub fn element(self, index: u64) -> Type {
        match self.kind() {
            Kind::Struct(_) => Type(unsafe { LLVMStructGetTypeAtIndex(self.0, index as u32) }),
            _ => Type(unsafe { LLVMGetElementType(self.0) }),
        }
    }

    /// The type of a vector's lanes, or this type if it is no vector.
    pub fn lane(self) -> Type {
        if matches!(self.kind(), Kind::Vector(_) | Kind::ScalableVector) { self.element(0) } else { self }
    }

    /// `lane`, or a vector of it as long as this one.
    pub fn with_lane(self, lane: Type) -> Type {
        match self.kind() {
            Kind::Vector(lanes) => Type(unsafe { LLVMVectorType(lane.0, lanes) }),
            Kind::ScalableVector => {
                Type(unsafe { LLVMScalableVectorType(lane.0, LLVMGetVectorSize(self.0)) })
            }
            _ => lane,
        }
    }

    /// The lanes of a fixed vector, whose size may have padding beyond them, and otherwise 1.
    pub fn lanes(self) -> u32 {
        if let Kind::Vector(lanes) = self.kind() { lanes } else { 1 }
    }

    /// A reference or a vector of them.
    pub fn is_reference(self) -> bool {
        // Calling `lane` here would ask LLVM twice for the kind of nearly every operand.
        match self.kind() {
            Kind::Vector(_) | Kind::ScalableVector => self.element(0).kind() == Kind::Reference,
            kind => kind == Kind::Reference,
        }
    }

    /// The width of a floating-point type.
    pub fn float_bits(self) -> Option<u32> {
        match unsafe { LLVMGetTypeKind(self.0) } {
            Raw::LLVMHalfTypeKind | Raw::LLVMBFloatTypeKind => Some(16),
            Raw::LLVMFloatTypeKind => Some(32),
            Raw::LLVMDoubleTypeKind => Some(64),
            Raw::LLVMX86_FP80TypeKind => Some(80),
            Raw::LLVMFP128TypeKind | Raw::LLVMPPC_FP128TypeKind => Some(128),
            _ => None,
        }
    }

    pub fn is_aggregate(self) -> bool {
        matches!(self.kind(), Kind::Struct(_) | Kind::Array(_))
    }

    pub fn holds_references(self) -> bool {
        self.contains(Type::is_reference)
    }

    /// Whether this type, or any nested in it as a field or an array's element, is `wanted`.
    /// Each aggregate is walked once for each question.
    pub fn contains(self, wanted: fn(Type) -> bool) -> bool {
        if !self.is_aggregate() {
            return wanted(self);
        }
        let known = |ty: Type| match ty.kind() {
            Kind::Struct(_) | Kind::Array(1..) => {
                CONTAINS.with_borrow(|known| known.get(&(ty, wanted as usize)).copied())
            }
            _ => Some(wanted(ty)),
        };
        // Each aggregate that is being walked, with its next field.
        let mut path = Vec::new();
        let mut answer = known(self).unwrap_or_else(|| {
            path.push((self, 0));
            false
        });
        while let Some((ty, field)) = path.pop() {
            let fields = if let Kind::Struct(fields) = ty.kind() { fields.into() } else { 1 };
            if answer || field == fields {
                CONTAINS.with_borrow_mut(|known| known.insert((ty, wanted as usize), answer));
                continue;
            }
            path.push((ty, field + 1));
            match known(ty.element(field)) {
                Some(found) => answer = found,
                None => path.push((ty.element(field), 0)),
            }
        }
        answer
    }

    pub fn array(self, length: u64) -> Type {
        Type(unsafe { LLVMArrayType2(self.0, length) })
    }

    /// A function that returns this type.
    pub fn function(self, parameters: &[Type]) -> Type {
        Type(unsafe { LLVMFunctionType(self.0, array(parameters), parameters.len() as u32, 0) })
    }

    /// This function type with another result.
    pub fn with_result(self, result: Type) -> Type {
        let (parameters, is_variadic) = (self.parameters(), self.is_variadic().into());
        Type(unsafe { LLVMFunctionType(result.0, array(&parameters), parameters.len() as u32, is_variadic) })
    }

    pub fn parameters(self) -> Vec<Type> {
        let mut parameters = vec![std::ptr::null_mut(); self.parameter_count()];
        unsafe { LLVMGetParamTypes(self.0, parameters.as_mut_ptr()) };
        parameters.into_iter().map(Type).collect()
    }

    pub fn parameter_count(self) -> usize {
        unsafe { LLVMCountParamTypes(self.0) as usize }
    }

    pub fn is_variadic(self) -> bool {
        unsafe { LLVMIsFunctionVarArg(self.0) != 0 }
    }

    pub fn result(self) -> Type {
        Type(unsafe { LLVMGetReturnType(self.0) })
    }

    pub fn constant(self, value: u64) -> Value {
        Value(unsafe { LLVMConstInt(self.0, value, 0) })
    }

    pub fn zero(self) -> Value {
        Value(unsafe { LLVMConstNull(self.0) })
    }

    pub fn poison(self) -> Value {
        Value(unsafe { LLVMGetPoison(self.0) })
    }

    /// A constant array of elements of this type.
    pub fn array_of(self, elements: &[Value]) -> Value {
        Value(unsafe { LLVMConstArray2(self.0, array(elements), elements.len() as u64) })
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&unsafe { take_message(LLVMPrintTypeToString(self.0)) })
    }
}

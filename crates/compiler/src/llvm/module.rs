//! A module with its own context: reading, writing, and what it defines.

use std::cell::RefCell;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMTargetDataRef};
use llvm_sys::{LLVMDiagnosticSeverity, bit_writer, ir_reader};

use super::{Linkage, Module, Type, Value, array, c_string, list, take_buffer, take_message};

/// The bitcode of a module that someone else owns.
///
/// # Safety
/// `module` is a live module of this LLVM, and no other thread is using its context.
pub unsafe fn bitcode_of(module: LLVMModuleRef) -> Vec<u8> {
    unsafe { take_buffer(bit_writer::LLVMWriteBitcodeToMemoryBuffer(module)) }
}

extern "C" fn on_diagnostic(info: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    if matches!(unsafe { LLVMGetDiagInfoSeverity(info) }, LLVMDiagnosticSeverity::LLVMDSError) {
        let errors = unsafe { &*errors.cast::<RefCell<Vec<String>>>() };
        errors.borrow_mut().push(unsafe { take_message(LLVMGetDiagInfoDescription(info)) });
    }
}

impl Module {
    /// Reads text or bitcode. `name` is for messages, and is the default source file name.
    pub fn parse(bytes: &[u8], name: &str) -> Result<Self, String> {
        let mut module = Self {
            raw: null_mut(),
            context: unsafe { LLVMContextCreate() },
            errors: Box::default(),
            sizes: RefCell::default(),
            layouts: RefCell::default(),
        };
        let mut message = null_mut();
        unsafe {
            let errors = std::ptr::from_ref(&*module.errors).cast_mut().cast();
            LLVMContextSetDiagnosticHandler(module.context, Some(on_diagnostic), errors);
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                bytes.as_ptr().cast(),
                bytes.len(),
                c_string(name).as_ptr(),
            );
            let failed =
                ir_reader::LLVMParseIRInContext2(module.context, buffer, &mut module.raw, &mut message);
            LLVMDisposeMemoryBuffer(buffer);
            if failed == 0 { Ok(module) } else { Err(take_message(message)) }
        }
    }

    /// Adds the functions and variables of another module, which is of no further use. Its debug information,
    /// flags and producer are left out, since they would be taken for this module's.
    pub fn link(&self, other: Self) -> Result<(), String> {
        unsafe { llvm_sys::debuginfo::LLVMStripModuleDebugInfo(other.raw) };
        // The C API can neither erase named metadata nor move a module to another context.
        let is_kept = |line: &&str| !line.starts_with("!llvm.") && !line.starts_with("target ");
        let text = Vec::from_iter(other.to_text().lines().filter(is_kept)).join("\n");
        let (mut copy, mut message) = (null_mut(), null_mut());
        unsafe {
            let buffer =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(text.as_ptr().cast(), text.len(), super::UNNAMED);
            let failed = ir_reader::LLVMParseIRInContext2(self.context, buffer, &mut copy, &mut message);
            LLVMDisposeMemoryBuffer(buffer);
            if failed != 0 {
                return Err(take_message(message));
            }
            llvm_sys::linker::LLVMLinkModules2(self.raw, copy);
        }
        self.reported_error()
    }

    pub fn verify(&self) -> Result<(), String> {
        self.assert_no_erased_operand();
        let mut message = null_mut();
        let broken = unsafe {
            LLVMVerifyModule(self.raw, LLVMVerifierFailureAction::LLVMReturnStatusAction, &mut message)
        };
        let message = unsafe { take_message(message) };
        if broken == 0 { Ok(()) } else { Err(message) }
    }

    /// The first error that LLVM has reported without stopping, such as bad inline assembly.
    pub(super) fn reported_error(&self) -> Result<(), String> {
        self.errors.take().into_iter().next().map_or(Ok(()), Err)
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        self.assert_no_erased_operand();
        unsafe { bitcode_of(self.raw) }
    }

    pub fn to_text(&self) -> String {
        self.assert_no_erased_operand();
        unsafe { take_message(LLVMPrintModuleToString(self.raw)) }
    }

    pub fn triple(&self) -> String {
        unsafe { CStr::from_ptr(LLVMGetTarget(self.raw)) }.to_string_lossy().into_owned()
    }

    pub fn set_target(&self, triple: &str, layout: &str) {
        self.sizes.take();
        self.layouts.take();
        unsafe { LLVMSetTarget(self.raw, c_string(triple).as_ptr()) };
        unsafe { LLVMSetDataLayout(self.raw, c_string(layout).as_ptr()) };
        self.note_word_size();
    }

    /// Sets the module's `PIC Level`. Without it, the back end addresses the C library's variables, such as
    /// the stack guard, as if they were in the same image.
    pub fn mark_position_independent(&self) {
        const KEY: &str = "PIC Level";
        let key = KEY.as_ptr().cast();
        unsafe {
            if LLVMGetModuleFlag(self.raw, key, KEY.len()).is_null() {
                let behavior = llvm_sys::LLVMModuleFlagBehavior::LLVMModuleFlagBehaviorOverride;
                LLVMAddModuleFlag(self.raw, behavior, key, KEY.len(), LLVMValueAsMetadata(self.i32(2).0));
            }
        }
    }

    /// The number of a module flag, or zero if there is none.
    pub fn flag(&self, name: &str) -> i64 {
        let flag = unsafe { LLVMGetModuleFlag(self.raw, name.as_ptr().cast(), name.len()) };
        let flag = (!flag.is_null()).then(|| Value(unsafe { LLVMMetadataAsValue(self.context, flag) }));
        let constant = flag.filter(|flag| flag.is_a(LLVMIsAValueAsMetadata));
        constant.and_then(|flag| flag.operand(0).integer()).unwrap_or(0)
    }

    pub(super) fn layout(&self) -> LLVMTargetDataRef {
        unsafe { LLVMGetModuleDataLayout(self.raw) }
    }

    pub fn forget_source_file_name(&self) {
        unsafe { LLVMSetSourceFileName(self.raw, super::UNNAMED, 0) }
    }

    /// From now on, local values get no names.
    pub fn discard_new_names(&self) {
        unsafe { LLVMContextSetDiscardValueNames(self.context, 1) }
    }

    pub fn functions(&self) -> Vec<Value> {
        list(unsafe { LLVMGetFirstFunction(self.raw) }, LLVMGetNextFunction).map(Value).collect()
    }

    /// The functions that have bodies.
    pub fn definitions(&self) -> Vec<Value> {
        self.functions().into_iter().filter(|function| !function.is_declaration()).collect()
    }

    /// The functions whose code will be in the object.
    pub fn emitted_functions(&self) -> Vec<Value> {
        let is_emitted = |function: &Value| function.linkage() != Linkage::LLVMAvailableExternallyLinkage;
        self.definitions().into_iter().filter(is_emitted).collect()
    }

    pub fn variables(&self) -> Vec<Value> {
        list(unsafe { LLVMGetFirstGlobal(self.raw) }, LLVMGetNextGlobal).map(Value).collect()
    }

    pub fn function(&self, name: &str) -> Option<Value> {
        Value::new(unsafe { LLVMGetNamedFunctionWithLength(self.raw, name.as_ptr().cast(), name.len()) })
    }

    pub fn variable(&self, name: &str) -> Option<Value> {
        Value::new(unsafe { LLVMGetNamedGlobalWithLength(self.raw, name.as_ptr().cast(), name.len()) })
    }

    /// The function of this name, declared with type `ty` if there is none.
    pub fn declare(&self, name: &str, ty: Type) -> Value {
        self.function(name)
            .unwrap_or_else(|| Value(unsafe { LLVMAddFunction(self.raw, c_string(name).as_ptr(), ty.0) }))
    }

    /// A new function that only this module sees. LLVM numbers the name if it is taken.
    pub fn add_function(&self, name: &str, ty: Type) -> Value {
        let function = Value(unsafe { LLVMAddFunction(self.raw, c_string(name).as_ptr(), ty.0) });
        function.set_linkage(Linkage::LLVMInternalLinkage);
        function
    }

    pub fn intrinsic(&self, name: &str, overloads: &[Type]) -> Value {
        let id = unsafe { LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()) };
        Value(unsafe { LLVMGetIntrinsicDeclaration(self.raw, id, array(overloads), overloads.len()) })
    }

    /// A new external variable with no initializer.
    pub fn add_variable(&self, name: &str, ty: Type) -> Value {
        Value(unsafe { LLVMAddGlobal(self.raw, ty.0, c_string(name).as_ptr()) })
    }

    /// A private constant that holds `value`.
    pub fn add_constant(&self, name: &str, value: Value) -> Value {
        let constant = self.add_variable(name, value.ty());
        constant.set_initializer(value);
        constant.set_linkage(Linkage::LLVMPrivateLinkage);
        unsafe { LLVMSetGlobalConstant(constant.0, 1) };
        constant
    }

    /// Removes one of LLVM's special arrays, such as `llvm.global_ctors`, and gives its elements.
    pub fn take_array(&self, name: &str) -> Vec<Value> {
        let Some(array) = self.variable(name) else { return Vec::new() };
        let elements = array.initializer().map_or_else(Vec::new, |elements| elements.operands().collect());
        unsafe { LLVMDeleteGlobal(array.0) };
        elements
    }

    /// Adds to one of LLVM's special arrays.
    pub fn append_to_array(&self, name: &str, added: &[Value]) {
        let Some(first) = added.first() else { return };
        let elements = first.ty().array_of(&[&self.take_array(name), added].concat());
        let array = self.add_variable(name, elements.ty());
        array.set_initializer(elements);
        array.set_linkage(Linkage::LLVMAppendingLinkage);
        if name.ends_with("used") {
            array.set_section("llvm.metadata");
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.free_erased();
        super::types::forget_all();
        // The context frees its modules.
        unsafe { LLVMContextDispose(self.context) }
    }
}

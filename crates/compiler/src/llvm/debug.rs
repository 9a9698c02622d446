//! Source locations, and the records that tell a debugger where a variable is.

use llvm_sys::LLVMDbgRecordKind;
use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::*;

use super::{Module, Value, bytes, list};

const DW_OP_DEREF: u64 = 0x06;
const DW_OP_PLUS_UCONST: u64 = 0x23;

/// A record that says what a source variable holds, or where it lives.
#[derive(Clone, Copy)]
pub struct DebugValue {
    /// `None` if the optimizer dropped it.
    pub value: Option<Value>,
    /// `value` is the variable's address.
    pub is_declaration: bool,
    variable: LLVMMetadataRef,
    expression: LLVMMetadataRef,
    location: LLVMMetadataRef,
}

impl DebugValue {
    /// The same for all records of one variable in one inlined copy of its function.
    pub fn identity(&self) -> impl Copy + Eq + std::hash::Hash + use<> {
        (self.variable, unsafe { LLVMDILocationGetInlinedAt(self.location) })
    }
}

impl Value {
    /// The file, line and column of an instruction.
    pub fn source_location(self) -> Option<(String, u32, u32)> {
        let mut len = 0;
        unsafe {
            let line = Some(LLVMGetDebugLocLine(self.0)).filter(|&line| line != 0)?;
            let file =
                String::from_utf8_lossy(bytes(LLVMGetDebugLocFilename(self.0, &mut len), len as usize));
            Some((file.into_owned(), line, LLVMGetDebugLocColumn(self.0)))
        }
    }

    pub fn has_debug_info(self) -> bool {
        !unsafe { LLVMGetSubprogram(self.0) }.is_null()
    }

    /// The records just before an instruction.
    pub fn debug_values(self) -> Vec<DebugValue> {
        let read = |record| unsafe {
            let kind = LLVMDbgRecordGetKind(record);
            (!matches!(kind, LLVMDbgRecordKind::LLVMDbgRecordLabel)).then(|| DebugValue {
                value: Value::new(LLVMDbgVariableRecordGetValue(record, 0)),
                is_declaration: matches!(kind, LLVMDbgRecordKind::LLVMDbgRecordDeclare),
                variable: LLVMDbgVariableRecordGetVariable(record),
                expression: LLVMDbgVariableRecordGetExpression(record),
                location: LLVMDbgRecordGetDebugLoc(record),
            })
        };
        list(unsafe { LLVMGetFirstDbgRecord(self.0) }, LLVMGetNextDbgRecord).filter_map(read).collect()
    }
}

/// Adds records.
pub struct DebugWriter(LLVMDIBuilderRef);

impl DebugWriter {
    pub fn new(module: &Module) -> Self {
        Self(unsafe { LLVMCreateDIBuilder(module.raw) })
    }

    fn expression(&self, operations: &mut [u64]) -> LLVMMetadataRef {
        unsafe { LLVMDIBuilderCreateExpression(self.0, operations.as_mut_ptr(), operations.len()) }
    }

    /// Whether the variable is just the record's value.
    pub fn is_plain(&self, record: &DebugValue) -> bool {
        !record.is_declaration && record.expression == self.expression(&mut [])
    }

    /// Says that from `at` on, the variable is the word at a byte offset in `memory`.
    pub fn place_in_memory(&self, record: &DebugValue, memory: Value, offset: u64, at: Value) {
        self.add(record, memory, self.expression(&mut [DW_OP_PLUS_UCONST, offset, DW_OP_DEREF]), at);
    }

    /// Says that from `at` on, the variable is `value`.
    pub fn place(&self, record: &DebugValue, value: Value, at: Value) {
        self.add(record, value, self.expression(&mut []), at);
    }

    fn add(&self, record: &DebugValue, value: Value, expression: LLVMMetadataRef, at: Value) {
        unsafe {
            LLVMDIBuilderInsertDbgValueRecordBefore(
                self.0,
                value.0,
                record.variable,
                expression,
                record.location,
                at.0,
            )
        };
    }
}

impl Drop for DebugWriter {
    fn drop(&mut self) {
        unsafe { LLVMDisposeDIBuilder(self.0) }
    }
}

//! Attributes of functions and calls, and metadata of instructions.

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Module, Type, Value, bytes};

#[derive(Clone, Copy)]
pub enum Position {
    Function,
    Result,
    Parameter(usize),
}

impl Position {
    fn index(self) -> u32 {
        match self {
            Self::Function => u32::MAX,
            Self::Result => 0,
            Self::Parameter(index) => index as u32 + 1,
        }
    }
}

/// Values of the `memory` attribute.
#[derive(Clone, Copy)]
pub enum Memory {
    None = 0,
    Arguments = 0b0011,
    ReadsInaccessible = 0b0100,
    Inaccessible = 0b1100,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Attribute(LLVMAttributeRef);

/// The number of an attribute that LLVM has a keyword for, or zero for a quoted one.
fn keyword(name: &str) -> u32 {
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}

impl Module {
    /// An attribute that is a keyword, with its number if it takes one.
    pub fn attribute(&self, name: &str, number: u64) -> Attribute {
        Attribute(unsafe { LLVMCreateEnumAttribute(self.context, keyword(name), number) })
    }

    pub fn type_attribute(&self, name: &str, ty: Type) -> Attribute {
        Attribute(unsafe { LLVMCreateTypeAttribute(self.context, keyword(name), ty.0) })
    }

    pub fn text_attribute(&self, name: &str, text: &str) -> Attribute {
        let (name_len, text_len) = (name.len() as u32, text.len() as u32);
        Attribute(unsafe {
            LLVMCreateStringAttribute(
                self.context,
                name.as_ptr().cast(),
                name_len,
                text.as_ptr().cast(),
                text_len,
            )
        })
    }

    /// Adds keywords that take no number to a function or call.
    pub fn mark(&self, function_or_call: Value, keywords: &[&str]) {
        keywords
            .iter()
            .for_each(|name| function_or_call.add_attribute(Position::Function, self.attribute(name, 0)));
    }

    pub fn set_memory(&self, function: Value, memory: Memory) {
        function.add_attribute(Position::Function, self.attribute("memory", memory as u64));
    }

    /// A metadata node of constants and other metadata.
    pub fn node(&self, operands: &[Value]) -> Value {
        let mut operands =
            Vec::from_iter(operands.iter().map(|operand| unsafe { LLVMValueAsMetadata(operand.0) }));
        let node = unsafe { LLVMMDNodeInContext2(self.context, operands.as_mut_ptr(), operands.len()) };
        Value(unsafe { LLVMMetadataAsValue(self.context, node) })
    }

    pub fn text_node(&self, text: &str) -> Value {
        let text = unsafe { LLVMMDStringInContext2(self.context, text.as_ptr().cast(), text.len()) };
        Value(unsafe { LLVMMetadataAsValue(self.context, text) })
    }

    /// The names that the front ends of this module give themselves.
    pub fn producers(&self) -> Vec<String> {
        let name = c"llvm.ident".as_ptr();
        let mut nodes =
            vec![std::ptr::null_mut(); unsafe { LLVMGetNamedMetadataNumOperands(self.raw, name) } as usize];
        unsafe { LLVMGetNamedMetadataOperands(self.raw, name, nodes.as_mut_ptr()) };
        nodes.into_iter().filter_map(|node| Value(node).operands().next()?.metadata_text()).collect()
    }

    /// An empty metadata node.
    pub fn empty_node(&self) -> Value {
        Value(unsafe {
            LLVMMetadataAsValue(self.context, LLVMMDNodeInContext2(self.context, std::ptr::null_mut(), 0))
        })
    }
}

impl Attribute {
    /// Whether it is the keyword, or the quoted attribute, of this name.
    pub fn is(self, name: &str) -> bool {
        let mut len = 0;
        unsafe {
            match LLVMIsStringAttribute(self.0) {
                0 => LLVMGetEnumAttributeKind(self.0) == keyword(name),
                _ => bytes(LLVMGetStringAttributeKind(self.0, &mut len), len as usize) == name.as_bytes(),
            }
        }
    }

    pub fn number(self) -> u64 {
        unsafe { LLVMGetEnumAttributeValue(self.0) }
    }

    pub fn ty(self) -> Type {
        Type(unsafe { LLVMGetTypeAttributeValue(self.0) })
    }

    pub fn text(self) -> String {
        let mut len = 0;
        String::from_utf8_lossy(unsafe { bytes(LLVMGetStringAttributeValue(self.0, &mut len), len as usize) })
            .into_owned()
    }
}

impl Value {
    /// An attribute of this function or of this call itself.
    pub fn own_attribute(self, position: Position, name: &str) -> Option<Attribute> {
        // Looking up a keyword is slow, and most places have no attribute.
        if !self.has_attributes(position) {
            return None;
        }
        let (at, text, len) = (position.index(), name.as_ptr().cast(), name.len() as u32);
        let found = unsafe {
            match (self.is_function(), keyword(name)) {
                (true, 0) => LLVMGetStringAttributeAtIndex(self.0, at, text, len),
                (true, kind) => LLVMGetEnumAttributeAtIndex(self.0, at, kind),
                (false, 0) => LLVMGetCallSiteStringAttribute(self.0, at, text, len),
                (false, kind) => LLVMGetCallSiteEnumAttribute(self.0, at, kind),
            }
        };
        (!found.is_null()).then_some(Attribute(found))
    }

    /// An attribute of this function, or of this call or the function it calls.
    pub fn attribute(self, position: Position, name: &str) -> Option<Attribute> {
        self.own_attribute(position, name).or_else(|| self.called_function()?.own_attribute(position, name))
    }

    /// Whether the `memory` attribute of this call, or of its callee, lets it write through its arguments.
    /// Assembly says so in its constraints.
    pub fn may_write_arguments(self) -> bool {
        const WRITES_ARGUMENTS: u64 = 0b10;
        if self.callee().is_inline_assembly() {
            return self.callee().assembly_writes_memory();
        }
        self.attribute(Position::Function, "memory")
            .is_none_or(|memory| memory.number() & WRITES_ARGUMENTS != 0)
    }

    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute(Position::Function, name).is_some()
    }

    /// Whether this function, or this call itself, has any attribute there.
    pub fn has_attributes(self, position: Position) -> bool {
        let count =
            if self.is_function() { LLVMGetAttributeCountAtIndex } else { LLVMGetCallSiteAttributeCount };
        unsafe { count(self.0, position.index()) != 0 }
    }

    /// The attributes of a function, or of a call itself.
    pub fn attributes(self, position: Position) -> Vec<Attribute> {
        let count =
            if self.is_function() { LLVMGetAttributeCountAtIndex } else { LLVMGetCallSiteAttributeCount };
        let read = if self.is_function() { LLVMGetAttributesAtIndex } else { LLVMGetCallSiteAttributes };
        let count = unsafe { count(self.0, position.index()) };
        let mut found = vec![std::ptr::null_mut(); count as usize];
        unsafe { read(self.0, position.index(), found.as_mut_ptr()) };
        found.into_iter().map(Attribute).collect()
    }

    pub fn add_attribute(self, position: Position, attribute: Attribute) {
        let add = if self.is_function() { LLVMAddAttributeAtIndex } else { LLVMAddCallSiteAttribute };
        unsafe { add(self.0, position.index(), attribute.0) }
    }

    pub fn remove_attributes(self, position: Position, names: &[&str]) {
        if !self.has_attributes(position) {
            return;
        }
        for name in names {
            let (at, text, len) = (position.index(), name.as_ptr().cast(), name.len() as u32);
            unsafe {
                match (self.is_function(), keyword(name)) {
                    (true, 0) => LLVMRemoveStringAttributeAtIndex(self.0, at, text, len),
                    (true, kind) => LLVMRemoveEnumAttributeAtIndex(self.0, at, kind),
                    (false, 0) => LLVMRemoveCallSiteStringAttribute(self.0, at, text, len),
                    (false, kind) => LLVMRemoveCallSiteEnumAttribute(self.0, at, kind),
                }
            }
        }
    }

    pub(super) fn metadata_kind(self, name: &str) -> u32 {
        unsafe { LLVMGetMDKindIDInContext(self.context(), name.as_ptr().cast(), name.len() as u32) }
    }

    /// An instruction's metadata node, whose operands are read like a value's.
    pub fn metadata(self, name: &str) -> Option<Value> {
        Value::new(unsafe { LLVMGetMetadata(self.0, self.metadata_kind(name)) })
    }

    pub fn set_metadata(self, name: &str, node: Option<Value>) {
        unsafe {
            LLVMSetMetadata(
                self.0,
                self.metadata_kind(name),
                node.map_or(std::ptr::null_mut(), |node| node.0),
            )
        }
    }

    pub fn has_metadata(self) -> bool {
        unsafe { LLVMHasMetadata(self.0) != 0 }
    }

    /// Takes all metadata of another instruction but its source location.
    pub fn copy_metadata(self, from: Value) {
        let mut count = 0;
        unsafe {
            let entries = LLVMInstructionGetAllMetadataOtherThanDebugLoc(from.0, &mut count);
            for entry in 0..count as u32 {
                let node =
                    LLVMMetadataAsValue(self.context(), LLVMValueMetadataEntriesGetMetadata(entries, entry));
                LLVMSetMetadata(self.0, LLVMValueMetadataEntriesGetKind(entries, entry), node);
            }
            LLVMDisposeValueMetadataEntries(entries);
        }
    }

    /// The text of a metadata string.
    pub fn metadata_text(self) -> Option<String> {
        let mut len = 0;
        let text = unsafe { LLVMGetMDString(Value::new(self.0)?.0, &mut len) };
        (!text.is_null()).then(|| String::from_utf8_lossy(unsafe { bytes(text, len as usize) }).into_owned())
    }

    /// A metadata node with the first few operands of this one.
    pub fn metadata_prefix(self, count: usize) -> Value {
        let mut operands: Vec<_> =
            self.operands().take(count).map(|operand| unsafe { LLVMValueAsMetadata(operand.0) }).collect();
        Value(unsafe {
            LLVMMetadataAsValue(
                self.context(),
                LLVMMDNodeInContext2(self.context(), operands.as_mut_ptr(), count),
            )
        })
    }
}

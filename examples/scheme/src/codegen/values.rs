//! Tags, fields and allocation.

use anyhow::{Context, Result};
use inkwell::basic_block::BasicBlock;
use inkwell::module::Linkage;
use inkwell::types::{BasicType, BasicTypeEnum, IntType, PointerType};
use inkwell::values::{BasicValue, BasicValueEnum, CallSiteValue, FunctionValue, IntValue, PointerValue};
use inkwell::{AddressSpace, IntPredicate};

use super::{Generator, Value};
use crate::layout::{EMPTY_LIST, PAIR, TAG_BITS};

/// Rootward's one rule: this address space holds references.
const HEAP: u16 = 1;

impl<'a> Generator<'a, '_> {
    pub fn value_type(&self) -> PointerType<'a> {
        self.context.ptr_type(HEAP.into())
    }

    pub fn raw_pointer_type(&self) -> PointerType<'a> {
        self.context.ptr_type(AddressSpace::default())
    }

    /// As wide as a value. Arithmetic has 64 bits on every target.
    pub fn word_type(&self) -> IntType<'a> {
        if self.platform.word_bits == 32 { self.context.i32_type() } else { self.context.i64_type() }
    }

    pub fn int(&self, value: i64) -> IntValue<'a> {
        self.context.i64_type().const_int(value as u64, true)
    }

    /// The value with these bits.
    pub fn word(&self, bits: i64) -> Value<'a> {
        self.int(bits).const_to_pointer(self.value_type())
    }

    pub fn fixnum(&self, value: i64) -> Value<'a> {
        self.word(value << TAG_BITS)
    }

    pub fn bits(&self, value: Value<'a>) -> Result<IntValue<'a>> {
        let word = self.builder.build_ptr_to_int(value, self.word_type(), "")?;
        Ok(self.builder.build_int_cast(word, self.context.i64_type(), "")?)
    }

    pub fn tag_of(&self, value: Value<'a>) -> Result<IntValue<'a>> {
        Ok(self.builder.build_and(self.bits(value)?, self.int((1 << TAG_BITS) - 1), "")?)
    }

    /// The number in a fixnum or a character.
    pub fn untag(&self, value: Value<'a>) -> Result<IntValue<'a>> {
        Ok(self.builder.build_right_shift(self.bits(value)?, self.int(TAG_BITS.into()), true, "")?)
    }

    pub fn tag(&self, number: IntValue<'a>, tag: i64) -> Result<Value<'a>> {
        let shifted = self.builder.build_left_shift(number, self.int(TAG_BITS.into()), "")?;
        let bits = self.builder.build_or(shifted, self.int(tag), "")?;
        Ok(self.builder.build_int_to_ptr(bits, self.value_type(), "")?)
    }

    pub fn is(&self, value: Value<'a>, bits: i64) -> Result<IntValue<'a>> {
        Ok(self.builder.build_int_compare(IntPredicate::EQ, value, self.word(bits), "")?)
    }

    /// Adds a tag to an address, or takes it off on the way to a field.
    pub fn offset(&self, base: PointerValue<'a>, bytes: IntValue<'a>) -> Result<PointerValue<'a>> {
        // SAFETY: any one index suits an array of bytes.
        Ok(unsafe { self.builder.build_gep(self.context.i8_type(), base, &[bytes], "") }?)
    }

    pub fn field(&self, object: Value<'a>, tag: i64, index: usize) -> Result<PointerValue<'a>> {
        self.offset(object, self.int(self.platform.word_bytes() * index as i64 - tag))
    }

    pub fn load(&self, address: PointerValue<'a>) -> Result<Value<'a>> {
        Ok(self.builder.build_load(self.value_type(), address, "")?.into_pointer_value())
    }

    pub fn allocate_values(&self, tag: IntValue<'a>, count: IntValue<'a>) -> Result<Value<'a>> {
        let object = self.call_c("rootward_alloc_refs", self.value_type().into(), &[count.into()])?;
        self.offset(object.into_pointer_value(), tag)
    }

    pub fn allocate_bytes(&self, tag: IntValue<'a>, count: IntValue<'a>) -> Result<Value<'a>> {
        let object = self.call_c("rootward_alloc_bytes", self.value_type().into(), &[count.into()])?;
        self.offset(object.into_pointer_value(), tag)
    }

    pub fn object(&self, tag: i64, fields: &[Value<'a>]) -> Result<Value<'a>> {
        let object = self.allocate_values(self.int(tag), self.int(fields.len() as i64))?;
        for (index, &value) in fields.iter().enumerate() {
            self.builder.build_store(self.field(object, tag, index)?, value)?;
        }
        Ok(object)
    }

    pub fn list(&self, items: &[Value<'a>]) -> Result<Value<'a>> {
        items.iter().try_rfold(self.word(EMPTY_LIST), |rest, &item| self.object(PAIR, &[item, rest]))
    }

    /// An object outside the heap, which the collector leaves alone. It must not point into the heap.
    pub fn static_object(&self, tag: i64, contents: impl BasicValue<'a>) -> Result<Value<'a>> {
        let object = self.module.add_global(contents.as_basic_value_enum().get_type(), Some(HEAP.into()), "");
        object.set_initializer(&contents);
        object.set_linkage(Linkage::Private);
        object.set_alignment(8);
        self.offset(object.as_pointer_value(), self.int(tag))
    }

    pub fn call_c(
        &self,
        name: &str,
        result: BasicTypeEnum<'a>,
        arguments: &[BasicValueEnum<'a>],
    ) -> Result<BasicValueEnum<'a>> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.get_type().into()).collect();
        let declare = || self.module.add_function(name, result.fn_type(&types, false), None);
        let function = self.module.get_function(name).unwrap_or_else(declare);
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        result_of(self.builder.build_call(function, &arguments, "")?)
    }

    pub fn current_block(&self) -> BasicBlock<'a> {
        self.builder.get_insert_block().expect("the builder starts in the entry function")
    }

    pub fn current_function(&self) -> FunctionValue<'a> {
        self.current_block().get_parent().expect("every block is made in a function")
    }

    pub fn new_block(&self) -> BasicBlock<'a> {
        self.context.append_basic_block(self.current_function(), "")
    }
}

pub fn result_of(call: CallSiteValue<'_>) -> Result<BasicValueEnum<'_>> {
    call.try_as_basic_value().basic().context("a call gives no result")
}

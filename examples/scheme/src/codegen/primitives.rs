//! The unchecked operations from which the prelude builds the rest.

use anyhow::{Result, ensure};
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicValueEnum, InstructionOpcode as Op, IntValue, PointerValue};
use inkwell::{FloatPredicate, IntPredicate};

use self::Kind::{Boolean, CInt, Character, Float, Integer, Value as Any, Word};
use super::values::result_of;
use super::{Flow, Generator, Value};
use crate::layout::{EMPTY_LIST, FALSE, FIXNUM, FLOAT, IMMEDIATE, TRUE, UNSPECIFIED};

/// How an operand is unwrapped, or a result wrapped.
#[derive(Clone, Copy)]
pub enum Kind {
    Value,
    Integer,
    CInt,
    /// A pointer or a size, for C.
    Word,
    Character,
    Float,
    Boolean,
}

#[derive(Clone, Copy)]
pub enum Operation {
    /// Only unwraps and wraps.
    Same,
    Binary(Op),
    Convert(Op),
    Compare(IntPredicate),
    CompareFloats(FloatPredicate),
    /// Whether the result of this intrinsic is too large for a fixnum.
    Overflows(&'static str),
    Tag,
    /// `(tag count)`
    AllocateValues,
    AllocateBytes,
    /// `(object tag index)`, in units of the result's size
    Load,
    /// `(object tag index value)`
    Store,
    /// `(address)` and `(address word)`, outside the heap
    Peek,
    Poke,
    /// The address of 512 bytes in the frame
    Buffer,
    StackPointer,
    /// The function of the C library that has this name
    C,
    CallEntry,
    /// Whether an escape is returning through every frame, and `(escaping)`, which starts or ends that
    IsEscaping,
    SetEscaping,
    /// `(thunk)`, which it calls, and which an escape returns to
    Catch,
    Unreachable,
}

use Operation::*;

/// Each with its operands and its result.
#[rustfmt::skip]
pub const PRIMITIVES: &[(&str, Operation, &[Kind], Kind)] = &[
    ("%tag", Tag, &[Any], Integer),
    ("%eq?", Compare(IntPredicate::EQ), &[Any, Any], Boolean),
    ("%<", Compare(IntPredicate::SLT), &[Integer, Integer], Boolean),
    ("%unsigned<", Compare(IntPredicate::ULT), &[Integer, Integer], Boolean),
    ("%+", Binary(Op::Add), &[Integer, Integer], Integer),
    ("%-", Binary(Op::Sub), &[Integer, Integer], Integer),
    ("%*", Binary(Op::Mul), &[Integer, Integer], Integer),
    ("%quotient", Binary(Op::SDiv), &[Integer, Integer], Integer),
    ("%remainder", Binary(Op::SRem), &[Integer, Integer], Integer),
    ("%and", Binary(Op::And), &[Integer, Integer], Integer),
    ("%or", Binary(Op::Or), &[Integer, Integer], Integer),
    ("%xor", Binary(Op::Xor), &[Integer, Integer], Integer),
    ("%+overflows?", Overflows("llvm.sadd.with.overflow.i64"), &[Integer, Integer], Boolean),
    ("%-overflows?", Overflows("llvm.ssub.with.overflow.i64"), &[Integer, Integer], Boolean),
    ("%*overflows?", Overflows("llvm.smul.with.overflow.i64"), &[Integer, Integer], Boolean),
    ("%float+", Binary(Op::FAdd), &[Float, Float], Float),
    ("%float-", Binary(Op::FSub), &[Float, Float], Float),
    ("%float*", Binary(Op::FMul), &[Float, Float], Float),
    ("%float/", Binary(Op::FDiv), &[Float, Float], Float),
    ("%float=", CompareFloats(FloatPredicate::OEQ), &[Float, Float], Boolean),
    ("%float<", CompareFloats(FloatPredicate::OLT), &[Float, Float], Boolean),
    ("%fixnum->float", Convert(Op::SIToFP), &[Integer], Float),
    ("%float->fixnum", Convert(Op::FPToSI), &[Float], Integer),
    ("%char->fixnum", Same, &[Character], Integer),
    ("%fixnum->char", Same, &[Integer], Character),
    ("%allocate", AllocateValues, &[Integer, Integer], Any),
    ("%allocate-bytes", AllocateBytes, &[Integer, Integer], Any),
    ("%load", Load, &[Any, Integer, Integer], Any),
    ("%store!", Store, &[Any, Integer, Integer, Any], Any),
    ("%load32", Load, &[Any, Integer, Integer], CInt),
    ("%store32!", Store, &[Any, Integer, Integer, CInt], Any),
    ("%peek", Peek, &[Integer], Integer),
    ("%poke!", Poke, &[Integer, Integer], Any),
    ("%buffer", Buffer, &[], Integer),
    ("%stack-pointer", StackPointer, &[], Integer),
    ("%call", CallEntry, &[Any; 6], Any),
    ("%catch", Catch, &[Any], Any),
    ("%escaping?", IsEscaping, &[], Boolean),
    ("%escaping!", SetEscaping, &[CInt], Any),
    ("%unreachable", Unreachable, &[], Any),
    ("%getchar", C, &[], CInt),
    ("%putchar", C, &[CInt], CInt),
    ("%fflush", C, &[Word], CInt),
    ("%write", C, &[CInt, Word, Word], Word),
    ("%malloc", C, &[Word], Word),
    ("%rootward_write_snapshot", C, &[Word], CInt),
    ("%exit", C, &[CInt], CInt),
    ("%clock", C, &[], Integer),
    ("%clock_gettime", C, &[CInt, Integer], CInt),
    ("%getrlimit", C, &[CInt, Integer], CInt),
    ("%setrlimit", C, &[CInt, Integer], CInt),
    ("%_setjmp", C, &[Integer], CInt),
    ("%_longjmp", C, &[Integer, CInt], CInt),
    ("%gcvt", C, &[Float, CInt, Word], Word),
    ("%strtod", C, &[Word, Word], Float),
    ("%sqrt", C, &[Float], Float),
    ("%exp", C, &[Float], Float),
    ("%log", C, &[Float], Float),
    ("%sin", C, &[Float], Float),
    ("%cos", C, &[Float], Float),
    ("%tan", C, &[Float], Float),
    ("%asin", C, &[Float], Float),
    ("%acos", C, &[Float], Float),
    ("%atan2", C, &[Float, Float], Float),
    ("%pow", C, &[Float, Float], Float),
    ("%floor", C, &[Float], Float),
    ("%ceil", C, &[Float], Float),
    ("%trunc", C, &[Float], Float),
    ("%rint", C, &[Float], Float),
];

impl<'a> Generator<'a, '_> {
    pub fn primitive(&mut self, index: usize, arguments: &[Value<'a>], tail: bool) -> Flow<'a> {
        let (name, operation, kinds, result) = PRIMITIVES[index];
        ensure!(arguments.len() == kinds.len(), "{name} takes {} operands", kinds.len());
        let operands = kinds.iter().zip(arguments).map(|(&kind, &value)| self.unwrap(kind, value));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let (builder, ty, word) = (&self.builder, self.type_of(result), self.context.i64_type());
        let int = |index: usize| operands[index].into_int_value();
        let float = |index: usize| operands[index].into_float_value();
        let raw = || builder.build_int_to_ptr(int(0), self.raw_pointer_type(), "");
        let unwrapped = match operation {
            Same => operands[0],
            Binary(op) => builder.build_binop(op, operands[0], operands[1], "")?,
            Convert(op) => builder.build_cast(op, operands[0], ty, "")?,
            Compare(predicate) if operands[0].is_pointer_value() => {
                builder.build_int_compare(predicate, arguments[0], arguments[1], "")?.into()
            }
            Compare(predicate) => builder.build_int_compare(predicate, int(0), int(1), "")?.into(),
            CompareFloats(predicate) => {
                builder.build_float_compare(predicate, float(0), float(1), "")?.into()
            }
            Overflows(intrinsic) => self.overflows(intrinsic, int(0), int(1))?,
            Tag => self.tag_of(arguments[0])?.into(),
            AllocateValues => self.allocate_values(int(0), int(1))?.into(),
            AllocateBytes => self.allocate_bytes(int(0), int(1))?.into(),
            Load => builder.build_load(ty, self.element(arguments[0], int(1), int(2), result)?, "")?,
            Store => {
                builder.build_store(self.element(arguments[0], int(1), int(2), kinds[3])?, operands[3])?;
                self.word(UNSPECIFIED).into()
            }
            Peek => builder.build_load(ty, raw()?, "")?,
            Poke => {
                builder.build_store(raw()?, int(1))?;
                self.word(UNSPECIFIED).into()
            }
            Buffer => builder.build_ptr_to_int(self.buffer()?, word, "")?.into(),
            StackPointer => {
                let pointer = self.call_c("llvm.stacksave.p0", self.raw_pointer_type().into(), &[])?;
                builder.build_ptr_to_int(pointer.into_pointer_value(), word, "")?.into()
            }
            C => self.call_c(&name[1..], ty, &operands)?,
            CallEntry => return self.call_entry(arguments, tail),
            Catch => {
                let [none, empty] = [self.fixnum(0), self.word(EMPTY_LIST)];
                let entry = self.entry_of(arguments[0])?;
                result_of(self.emit_call(entry, &[arguments[0], none, none, none, none, empty])?)?
            }
            IsEscaping => self.is_escaping()?.into(),
            SetEscaping => {
                builder.build_store(self.escaping(), int(0))?;
                self.word(UNSPECIFIED).into()
            }
            Unreachable => return Ok(builder.build_unreachable().map(|_| None)?),
        };
        if name == "%_setjmp" {
            self.module.get_function(&name[1..]).inspect(|&it| self.add_attribute(it, "returns_twice"));
        }
        self.wrap(result, unwrapped).map(Some)
    }

    fn type_of(&self, kind: Kind) -> BasicTypeEnum<'a> {
        match kind {
            Any => self.value_type().into(),
            Integer | Character => self.context.i64_type().into(),
            CInt => self.context.i32_type().into(),
            Word => self.word_type().into(),
            Float => self.context.f64_type().into(),
            Boolean => self.context.bool_type().into(),
        }
    }

    fn unwrap(&self, kind: Kind, value: Value<'a>) -> Result<BasicValueEnum<'a>> {
        Ok(match kind {
            Any | Boolean => value.into(),
            Character => self.untag(value)?.into(),
            Integer => {
                let number = self.untag(value)?;
                // Knowing that it shifts out zeros, LLVM does arithmetic on the tagged words.
                number.as_instruction().map(|shift| shift.set_exact_flag(true)).transpose()?;
                number.into()
            }
            CInt | Word => self
                .builder
                .build_int_cast(self.untag(value)?, self.type_of(kind).into_int_type(), "")?
                .into(),
            Float => self.builder.build_load(self.type_of(kind), self.field(value, FLOAT, 0)?, "")?,
        })
    }

    fn wrap(&self, kind: Kind, unwrapped: BasicValueEnum<'a>) -> Result<Value<'a>> {
        match kind {
            Any => Ok(unwrapped.into_pointer_value()),
            Character => self.tag(unwrapped.into_int_value(), IMMEDIATE),
            Integer | CInt | Word => {
                let number =
                    self.builder.build_int_cast(unwrapped.into_int_value(), self.context.i64_type(), "")?;
                self.tag(number, FIXNUM)
            }
            Float => {
                let float = self.allocate_bytes(self.int(FLOAT), self.int(8))?;
                self.builder.build_store(self.field(float, FLOAT, 0)?, unwrapped)?;
                Ok(float)
            }
            Boolean => {
                let chosen = self.builder.build_select(
                    unwrapped.into_int_value(),
                    self.word(TRUE),
                    self.word(FALSE),
                    "",
                );
                Ok(chosen?.into_pointer_value())
            }
        }
    }

    fn element(
        &self,
        object: Value<'a>,
        tag: IntValue<'a>,
        index: IntValue<'a>,
        kind: Kind,
    ) -> Result<PointerValue<'a>> {
        let bytes = self.builder.build_int_mul(
            index,
            self.int(if matches!(kind, CInt) { 4 } else { self.platform.word_bytes() }),
            "",
        )?;
        self.offset(object, self.builder.build_int_sub(bytes, tag, "")?)
    }

    /// A result fits in a fixnum just when it fits in the top of an `i64`.
    fn overflows(
        &self,
        intrinsic: &str,
        left: IntValue<'a>,
        right: IntValue<'a>,
    ) -> Result<BasicValueEnum<'a>> {
        let unused = self.int((64 - self.platform.fixnum_bits()).into());
        let shifted = |number| self.builder.build_left_shift(number, unused, "");
        let operands = [shifted(left)?, if intrinsic.contains("mul") { right } else { shifted(right)? }];
        let both = self.context.struct_type(&[self.type_of(Integer), self.type_of(Boolean)], false);
        let both = self.call_c(intrinsic, both.into(), &operands.map(Into::into))?;
        Ok(self.builder.build_extract_value(both.into_struct_value(), 1, "")?)
    }

    fn buffer(&self) -> Result<PointerValue<'a>> {
        // The first block is still empty, and an alloca there is a fixed part of the frame.
        let builder = self.context.create_builder();
        builder.position_at_end(self.current_function().get_basic_blocks()[0]);
        Ok(builder.build_alloca(self.context.i64_type().array_type(64), "")?)
    }
}

//! Literals and quoted data. What holds no references is static; the rest is made as the module starts.

use anyhow::{Result, ensure};
use inkwell::module::Linkage;
use inkwell::values::PointerValue;

use super::{Generator, Value};
use crate::datum::Datum;
use crate::layout::{EMPTY_LIST, FALSE, FLOAT, STRING, TRUE, immediate};

impl<'a> Generator<'a, '_> {
    pub fn constant(&mut self, datum: &'a Datum) -> Result<Value<'a>> {
        let variable = match datum {
            Datum::Integer(value) => {
                let bits = self.platform.fixnum_bits();
                ensure!(matches!(value >> (bits - 1), 0 | -1), "{value} does not fit in {bits} bits");
                return Ok(self.fixnum(*value));
            }
            Datum::Boolean(value) => return Ok(self.word(if *value { TRUE } else { FALSE })),
            Datum::Character(value) => return Ok(self.word(immediate(u32::from(*value).into()))),
            Datum::Float(value) => {
                return self.static_object(FLOAT, self.context.f64_type().const_float(*value));
            }
            Datum::String(text) => return self.string(text),
            Datum::List(items, None) if items.is_empty() => return Ok(self.word(EMPTY_LIST)),
            Datum::Symbol(symbol) => match self.symbols.get(&*symbol.text) {
                Some(&variable) => variable,
                None => self.made_at_start(datum)?,
            },
            Datum::List(..) | Datum::Vector(_) => self.made_at_start(datum)?,
        };
        self.load(variable)
    }

    pub fn string(&mut self, text: &'a str) -> Result<Value<'a>> {
        if let Some(&string) = self.strings.get(text) {
            return Ok(string);
        }
        let unit = self.context.i32_type();
        let units = [text.chars().count() as u64].into_iter().chain(text.chars().map(u64::from));
        let units: Vec<_> = units.map(|value| unit.const_int(value, false)).collect();
        let string = self.static_object(STRING, unit.const_array(&units))?;
        self.strings.insert(text, string);
        Ok(string)
    }

    /// A variable that will hold `datum`.
    fn made_at_start(&mut self, datum: &'a Datum) -> Result<PointerValue<'a>> {
        let variable = self.module.add_global(self.value_type(), None, "quoted");
        variable.set_initializer(&self.fixnum(0));
        variable.set_linkage(Linkage::Private);
        if let Datum::Symbol(symbol) = datum {
            self.symbols.insert(&symbol.text, variable.as_pointer_value());
        }
        let interrupted = self.current_block();
        self.builder.position_at_end(self.initializer);
        let value = self.make(datum)?;
        self.builder.build_store(variable.as_pointer_value(), value)?;
        self.builder.position_at_end(interrupted);
        Ok(variable.as_pointer_value())
    }

    fn make(&mut self, datum: &'a Datum) -> Result<Value<'a>> {
        match datum {
            Datum::Symbol(symbol) => {
                let name = self.string(&symbol.text)?;
                self.call_prelude("string->symbol", &[name])
            }
            Datum::List(items, tail) => self.make_list(items, tail.as_deref()),
            Datum::Vector(items) => {
                let list = self.make_list(items, None)?;
                self.call_prelude("list->vector", &[list])
            }
            _ => self.constant(datum),
        }
    }

    fn make_list(&mut self, items: &'a [Datum], tail: Option<&'a Datum>) -> Result<Value<'a>> {
        let mut list = tail.map_or(Ok(self.word(EMPTY_LIST)), |tail| self.make(tail))?;
        for item in items.iter().rev() {
            let item = if item.symbol().is_some() { self.constant(item)? } else { self.make(item)? };
            list = self.call_prelude("%cons-once", &[item, list])?;
        }
        Ok(list)
    }
}

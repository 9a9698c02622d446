//! Scheme data as the compiler sees them: source forms and quoted constants.

use std::fmt;
use std::rc::Rc;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub text: Rc<str>,
    /// Tells a symbol that a macro inserted from one that is spelled the same.
    pub renaming: Option<usize>,
}

#[derive(Clone, PartialEq)]
pub enum Datum {
    Integer(i64),
    Float(f64),
    Boolean(bool),
    Character(char),
    String(Rc<str>),
    Symbol(Symbol),
    /// The items, and what follows the dot, which is never a list.
    List(Rc<[Datum]>, Option<Rc<Datum>>),
    Vector(Rc<[Datum]>),
}

impl Symbol {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), renaming: None }
    }
}

impl Datum {
    /// `(items ... . tail)`
    pub fn list(mut items: Vec<Datum>, tail: Option<Datum>) -> Self {
        match tail {
            Some(tail) if items.is_empty() => tail,
            Some(Self::List(more, tail)) => {
                items.extend_from_slice(&more);
                Self::List(items.into(), tail)
            }
            tail => Self::List(items.into(), tail.map(Rc::new)),
        }
    }

    /// The items of a proper list.
    pub fn items(&self) -> Option<&[Datum]> {
        if let Self::List(items, None) = self { Some(items) } else { None }
    }

    pub fn symbol(&self) -> Option<&Symbol> {
        if let Self::Symbol(symbol) = self { Some(symbol) } else { None }
    }

    pub fn is_symbol(&self, text: &str) -> bool {
        self.symbol().is_some_and(|symbol| &*symbol.text == text)
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let spaced = |items: &[Datum]| items.iter().map(Datum::to_string).collect::<Vec<_>>().join(" ");
        match self {
            Self::Integer(value) => write!(out, "{value}"),
            Self::Float(value) => write!(out, "{value:?}"),
            Self::Boolean(value) => out.write_str(if *value { "#t" } else { "#f" }),
            Self::Character(value) => write!(out, "#\\{value}"),
            Self::String(text) => write!(out, "{text:?}"),
            Self::Symbol(symbol) => out.write_str(&symbol.text),
            Self::List(items, None) => write!(out, "({})", spaced(items)),
            Self::List(items, Some(tail)) => write!(out, "({} . {tail})", spaced(items)),
            Self::Vector(items) => write!(out, "#({})", spaced(items)),
        }
    }
}

//! What each name means where.
//!
//! Macros are hygienic by renaming. A symbol that a macro inserts is a new one, and unless the
//! expansion binds it, it means what the original did where the macro was defined.

use std::collections::HashMap;
use std::rc::Rc;

use crate::datum::Symbol;
use crate::macros::Macro;
use crate::tree::{Global, Local};

#[derive(Clone, Copy, PartialEq)]
pub struct Scope(usize);

pub const PRELUDE: Scope = Scope(0);
pub const TOP_LEVEL: Scope = Scope(1);

#[derive(Clone)]
pub enum Meaning {
    Local(Local),
    Global(Global),
    Macro(Rc<Macro>, Scope),
    /// A form that the expander knows.
    Core(&'static str),
    Primitive(usize),
    Tag(i64),
}

pub struct Scopes {
    /// Each with its parent.
    scopes: Vec<(HashMap<Symbol, Meaning>, Option<Scope>)>,
    renamings: Vec<(Symbol, Scope)>,
}

impl Scopes {
    pub fn new() -> Self {
        Self { scopes: vec![(HashMap::new(), None), (HashMap::new(), Some(PRELUDE))], renamings: Vec::new() }
    }

    pub fn inside(&mut self, parent: Scope) -> Scope {
        self.scopes.push((HashMap::new(), Some(parent)));
        Scope(self.scopes.len() - 1)
    }

    pub fn bind(&mut self, scope: Scope, name: &Symbol, meaning: Meaning) {
        self.scopes[scope.0].0.insert(name.clone(), meaning);
    }

    pub fn rename(&mut self, original: &Symbol, scope: Scope) -> Symbol {
        self.renamings.push((original.clone(), scope));
        Symbol { text: original.text.clone(), renaming: Some(self.renamings.len() - 1) }
    }

    pub fn names(&self, scope: Scope) -> impl Iterator<Item = &Symbol> {
        self.scopes[scope.0].0.keys()
    }

    /// The meaning that `scope` itself gives.
    pub fn own(&self, scope: Scope, name: &Symbol) -> Option<&Meaning> {
        self.scopes[scope.0].0.get(name)
    }

    pub fn find(&self, scope: Scope, name: &Symbol) -> Option<Meaning> {
        // The prelude keeps its names with a `%` to itself, as they check nothing.
        let parent = |&scope: &Scope| {
            self.scopes[scope.0].1.filter(|_| scope != TOP_LEVEL || !name.text.starts_with('%'))
        };
        let found = std::iter::successors(Some(scope), parent).find_map(|scope| self.own(scope, name));
        found.cloned().or_else(|| {
            let (original, scope) = &self.renamings[name.renaming?];
            self.find(*scope, original)
        })
    }
}

//! From forms to the core language.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::codegen::PRIMITIVES;
use crate::datum::{Datum, Symbol};
use crate::layout::{Platform, TAG_NAMES};
use crate::macros::Macro;
use crate::reader::{self, Located, MAX_DEPTH};
use crate::scopes::{Meaning, PRELUDE, Scope, Scopes, TOP_LEVEL};
use crate::tree::{Definition, Expr, Global, Lambda, Local, Program};

const CORE_FORMS: [&str; 8] =
    ["quote", "if", "set!", "lambda", "begin", "%define", "%inline", "define-syntax"];

const PRELUDE_FILES: [(&str, &str); 10] = [
    ("syntax.scm", include_str!("../prelude/syntax.scm")),
    ("objects.scm", include_str!("../prelude/objects.scm")),
    ("control.scm", include_str!("../prelude/control.scm")),
    ("numbers.scm", include_str!("../prelude/numbers.scm")),
    ("lists.scm", include_str!("../prelude/lists.scm")),
    ("vectors.scm", include_str!("../prelude/vectors.scm")),
    ("text.scm", include_str!("../prelude/text.scm")),
    ("output.scm", include_str!("../prelude/output.scm")),
    ("input.scm", include_str!("../prelude/input.scm")),
    ("heap.scm", include_str!("../prelude/heap.scm")),
];

/// A form of a body, with the variable that it defines.
type Step<T> = (Option<Meaning>, T);

pub struct Expander {
    pub program: Program,
    scopes: Scopes,
    depth: usize,
    /// The definitions that asked to be inlined.
    inline: HashSet<Global>,
}

impl Expander {
    /// An expander that knows the prelude.
    pub fn new(platform: Platform) -> Result<Self> {
        let mut scopes = Scopes::new();
        let built_in = (CORE_FORMS.map(|name| (name, Meaning::Core(name))).into_iter())
            .chain(
                PRIMITIVES.iter().enumerate().map(|(index, &(name, ..))| (name, Meaning::Primitive(index))),
            )
            .chain(TAG_NAMES.map(|(name, tag)| (name, Meaning::Tag(tag))))
            .chain([("%fixnum-bits", Meaning::Tag(platform.fixnum_bits().into()))]);
        built_in.for_each(|(name, meaning)| scopes.bind(PRELUDE, &Symbol::new(name), meaning));
        let mut this = Self { program: Program::default(), scopes, depth: 0, inline: HashSet::new() };

        let system = match platform.is_linux {
            true => ("linux.scm", include_str!("../prelude/linux.scm")),
            false => ("portable.scm", include_str!("../prelude/portable.scm")),
        };
        let files = PRELUDE_FILES.into_iter().chain([system]).map(|(file, text)| reader::read(file, text, 1));
        for step in this.top_level(&files.collect::<Result<Vec<_>>>()?.concat(), PRELUDE)? {
            let Expr::SetGlobal(global, value) = step else { bail!("the prelude may only define") };
            this.program.globals[global.0].1 = match *value {
                Expr::Lambda(lambda) if this.inline.contains(&global) => Definition::Inline(lambda),
                Expr::Lambda(lambda) => Definition::Procedure(lambda),
                Expr::Constant(datum) => Definition::Variable(Some(datum)),
                _ => bail!("the prelude may only define procedures and constants"),
            };
        }
        if let Some(name) = this.scopes.names(TOP_LEVEL).next() {
            bail!("the prelude does not define `{}`", name.text);
        }
        Ok(this)
    }

    /// Input at a prompt, whose definitions later input may change.
    pub fn interaction(&mut self, forms: &[Located]) -> Result<Expr> {
        self.top_level(forms, TOP_LEVEL).map(Expr::Sequence)
    }

    /// A whole program, in which a procedure that is defined once and never assigned is a constant.
    pub fn whole_program(&mut self, forms: &[Located]) -> Result<Expr> {
        let steps = self.top_level(forms, TOP_LEVEL)?;
        let mut stores = HashMap::<Global, usize>::new();
        for step in &steps {
            step.visit(&mut |expr| {
                if let Expr::SetGlobal(global, _) = expr {
                    *stores.entry(*global).or_default() += 1;
                }
            });
        }
        let mut remaining = Vec::new();
        for step in steps {
            match step {
                Expr::SetGlobal(global, value) => match *value {
                    Expr::Lambda(lambda) if stores[&global] == 1 => {
                        self.program.globals[global.0].1 = Definition::Procedure(lambda);
                    }
                    _ => remaining.push(Expr::SetGlobal(global, value)),
                },
                step => remaining.push(step),
            }
        }
        Ok(Expr::Sequence(remaining))
    }

    fn top_level(&mut self, forms: &[Located], scope: Scope) -> Result<Vec<Expr>> {
        self.depth = 0;
        let mut scanned = Vec::new();
        for (form, place) in forms {
            scanned
                .extend(self.scan(form, scope).context(place.clone())?.into_iter().map(|step| (step, place)));
        }
        let expand = |((defined, form), place): (Step<Datum>, &String)| {
            let value = self.expression(&form, scope).context(place.clone())?;
            Ok(match defined {
                Some(Meaning::Global(global)) => Expr::SetGlobal(global, Box::new(value)),
                _ => value,
            })
        };
        scanned.into_iter().map(expand).collect()
    }

    /// Binds what a form of a body defines, so that the forms before it can refer to that too.
    fn scan(&mut self, form: &Datum, scope: Scope) -> Result<Vec<Step<Datum>>> {
        let operands = form.items().and_then(|items| items.get(1..)).unwrap_or_default();
        self.nested(|this| match (this.head(form, scope), operands) {
            (Some(Meaning::Macro(rules, home)), _) => {
                let form = this.transform(&rules, home, form)?;
                this.scan(&form, scope)
            }
            (Some(Meaning::Core("begin")), forms) => this.scan_all(forms, scope),
            (Some(Meaning::Core("define-syntax")), [Datum::Symbol(name), rules]) => {
                let rules = Macro::new(rules).ok_or_else(|| bad_syntax(form))?;
                this.scopes.bind(scope, name, Meaning::Macro(Rc::new(rules), scope));
                Ok(Vec::new())
            }
            (Some(Meaning::Core(kind @ ("%define" | "%inline"))), [Datum::Symbol(name), value]) => {
                let meaning = this.define(name, scope);
                if let ("%inline", Meaning::Global(global)) = (kind, &meaning) {
                    this.inline.insert(*global);
                }
                Ok(vec![(Some(meaning), value.clone())])
            }
            _ => Ok(vec![(None, form.clone())]),
        })
    }

    fn scan_all(&mut self, forms: &[Datum], scope: Scope) -> Result<Vec<Step<Datum>>> {
        Ok(forms.iter().map(|form| self.scan(form, scope)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn define(&mut self, name: &Symbol, scope: Scope) -> Meaning {
        match self.scopes.own(scope, name) {
            Some(&Meaning::Local(local)) => {
                self.program.assigned.insert(local);
                Meaning::Local(local)
            }
            Some(&Meaning::Global(global)) => Meaning::Global(global),
            _ if scope != PRELUDE && scope != TOP_LEVEL => Meaning::Local(self.new_local(name, scope)),
            _ => {
                let global = Global(self.program.globals.len());
                self.program.globals.push((name.text.clone(), Definition::Variable(None)));
                if scope == PRELUDE {
                    self.program.prelude.insert(name.text.clone(), global);
                }
                self.scopes.bind(scope, name, Meaning::Global(global));
                Meaning::Global(global)
            }
        }
    }

    fn new_local(&mut self, name: &Symbol, scope: Scope) -> Local {
        let local = Local(self.program.locals.len());
        self.program.locals.push(name.text.clone());
        self.scopes.bind(scope, name, Meaning::Local(local));
        local
    }

    fn nested<T>(&mut self, expand: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "forms and macro uses nest more than {MAX_DEPTH} deep");
        let result = expand(self);
        self.depth -= 1;
        result
    }

    fn head(&self, form: &Datum, scope: Scope) -> Option<Meaning> {
        let Datum::List(items, _) = form else { return None };
        self.scopes.find(scope, items.first()?.symbol()?)
    }

    fn transform(&mut self, rules: &Macro, home: Scope, form: &Datum) -> Result<Datum> {
        let mut renamed = HashMap::new();
        rules.expand(form, &mut |symbol| {
            renamed.entry(symbol.clone()).or_insert_with(|| self.scopes.rename(symbol, home)).clone()
        })
    }

    /// A name that nothing defines is a global variable, which later input may define.
    fn variable(&mut self, name: &Symbol, scope: Scope) -> Meaning {
        self.scopes.find(scope, name).unwrap_or_else(|| self.define(&Symbol::new(&name.text), TOP_LEVEL))
    }

    fn expression(&mut self, form: &Datum, scope: Scope) -> Result<Expr> {
        self.nested(|this| match (form, this.head(form, scope)) {
            (Datum::Symbol(name), _) => match this.variable(name, scope) {
                Meaning::Local(local) => Ok(Expr::Local(local)),
                Meaning::Global(global) => Ok(Expr::Global(global)),
                Meaning::Tag(tag) => Ok(Expr::Constant(Datum::Integer(tag))),
                _ => bail!("`{form}` is syntax, and has no value"),
            },
            (_, Some(Meaning::Macro(rules, home))) => {
                let form = this.transform(&rules, home, form)?;
                this.expression(&form, scope)
            }
            (Datum::List(items, None), head) if !items.is_empty() => match head {
                Some(Meaning::Core(name)) => this.core_form(name, form, &items[1..], scope),
                Some(Meaning::Primitive(index)) => {
                    Ok(Expr::Primitive(index, this.expressions(&items[1..], scope)?))
                }
                _ => this.call(&items[0], &items[1..], scope),
            },
            (Datum::List(..), _) => Err(bad_syntax(form)),
            _ => Ok(Expr::Constant(form.clone())),
        })
    }

    fn expressions(&mut self, forms: &[Datum], scope: Scope) -> Result<Vec<Expr>> {
        forms.iter().map(|form| self.expression(form, scope)).collect()
    }

    fn core_form(&mut self, name: &str, form: &Datum, operands: &[Datum], scope: Scope) -> Result<Expr> {
        Ok(match (name, operands) {
            ("quote", [datum]) => Expr::Constant(datum.clone()),
            ("begin", forms) => Expr::Sequence(self.expressions(forms, scope)?),
            ("if", [_, _] | [_, _, _]) => {
                let mut parts = self.expressions(operands, scope)?.into_iter();
                Expr::If(Box::new(std::array::from_fn(|_| parts.next().unwrap_or(Expr::Unspecified))))
            }
            ("lambda", [parameters, body @ ..]) if !body.is_empty() => {
                Expr::Lambda(self.lambda(parameters, body, scope)?)
            }
            ("set!", [Datum::Symbol(name), value]) => {
                let value = Box::new(self.expression(value, scope)?);
                match self.variable(name, scope) {
                    Meaning::Local(local) => {
                        self.program.assigned.insert(local);
                        Expr::SetLocal(local, value)
                    }
                    Meaning::Global(global) if self.program.is_variable(global) => {
                        Expr::SetGlobal(global, value)
                    }
                    _ => bail!("`{}` is built in; define your own before you assign it", name.text),
                }
            }
            ("%define", [name @ Datum::Symbol(_), _]) => {
                bail!("`{name}` is defined where an expression belongs")
            }
            _ => return Err(bad_syntax(form)),
        })
    }

    fn call(&mut self, operator: &Datum, operands: &[Datum], scope: Scope) -> Result<Expr> {
        let mut operator = self.expression(operator, scope)?;
        // The prelude's `+/2` stands in for its `+` where there are two operands.
        if let Expr::Global(global) = &mut operator
            && let name = &self.program.globals[global.0].0
            && self.program.prelude.get(name) == Some(global)
            && let Some(special) = self.program.prelude.get(&*format!("{name}/{}", operands.len()))
        {
            *global = *special;
        }
        Ok(Expr::call(operator, self.expressions(operands, scope)?))
    }

    fn lambda(&mut self, formals: &Datum, body: &[Datum], outer: Scope) -> Result<Lambda> {
        let (required, rest) = match formals {
            Datum::List(required, rest) => (&required[..], rest.as_deref()),
            rest => (&[][..], Some(rest)),
        };
        let scope = self.scopes.inside(outer);
        let mut parameters = Vec::new();
        for formal in required.iter().chain(rest) {
            let name = formal.symbol().filter(|name| self.scopes.own(scope, name).is_none());
            let name = name.with_context(|| format!("`{formal}` is no new name in {formals}"))?;
            parameters.push(self.new_local(name, scope));
        }
        let scope = self.scopes.inside(scope);
        let mut steps = Vec::new();
        for (defined, form) in self.scan_all(body, scope)? {
            let local = if let Some(Meaning::Local(local)) = defined { Some(local) } else { None };
            steps.push((local, self.expression(&form, scope)?));
        }
        Ok(Lambda { parameters, has_rest: rest.is_some(), body: Box::new(self.program.body(steps)) })
    }
}

fn bad_syntax(form: &Datum) -> anyhow::Error {
    anyhow!("bad syntax in {:.200}", form.to_string())
}

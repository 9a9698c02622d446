//! The core language that every form expands to.
//!
//! Each variable has a number of its own, so scopes need no nesting: a binding is a step of a
//! sequence, and holds from there on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use crate::datum::Datum;

/// An index into [`Program::locals`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Local(pub usize);

/// An index into [`Program::globals`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Global(pub usize);

pub enum Expr {
    Unspecified,
    Constant(Datum),
    Local(Local),
    Global(Global),
    SetLocal(Local, Box<Expr>),
    SetGlobal(Global, Box<Expr>),
    If(Box<[Expr; 3]>),
    Sequence(Vec<Expr>),
    Bind(Local, Box<Expr>),
    /// Binds procedures that may refer to each other, to variables that are never assigned.
    Procedures(Vec<(Local, Lambda)>),
    Lambda(Lambda),
    /// Enters a procedure that only calls itself in tail position, and so needs no closure.
    Loop(Local, Lambda, Vec<Expr>),
    Call(Box<Expr>, Vec<Expr>),
    /// By its index in the table of primitives.
    Primitive(usize, Vec<Expr>),
}

pub struct Lambda {
    pub parameters: Vec<Local>,
    /// Whether the last parameter takes a list of the remaining arguments.
    pub has_rest: bool,
    pub body: Box<Expr>,
}

pub enum Definition {
    /// It starts as this constant, or unbound.
    Variable(Option<Datum>),
    /// It never changes, so calls go straight to its code.
    Procedure(Lambda),
    /// Each call is replaced by its body.
    Inline(Lambda),
}

/// All that was expanded so far.
#[derive(Default)]
pub struct Program {
    pub globals: Vec<(Rc<str>, Definition)>,
    pub prelude: HashMap<Rc<str>, Global>,
    pub locals: Vec<Rc<str>>,
    /// The variables that live in boxes.
    pub assigned: HashSet<Local>,
}

impl Program {
    pub fn is_variable(&self, global: Global) -> bool {
        matches!(self.globals[global.0].1, Definition::Variable(_))
    }

    /// Joins the forms of a body, some of which define variables. Neighbouring procedures are bound
    /// together. A variable that is mentioned before it is bound gets a box at the start.
    pub fn body(&mut self, forms: Vec<(Option<Local>, Expr)>) -> Expr {
        let defines = forms.iter().any(|(local, _)| local.is_some());
        let (mut boxes, mut steps, mut mentioned) = (Vec::new(), Vec::new(), HashSet::new());
        let mut mentioned_by_group = Vec::new();
        for (local, value) in forms {
            if defines {
                value.visit(&mut |expr| {
                    if let Expr::Local(local) | Expr::SetLocal(local, _) = expr {
                        mentioned_by_group.push(*local);
                    }
                });
            }
            let step = match (local, value) {
                (Some(local), Expr::Lambda(lambda))
                    if !mentioned.contains(&local) && !self.assigned.contains(&local) =>
                {
                    match steps.last_mut() {
                        Some(Expr::Procedures(group)) => group.push((local, lambda)),
                        _ => steps.push(Expr::Procedures(vec![(local, lambda)])),
                    }
                    continue;
                }
                step => step,
            };
            mentioned.extend(mentioned_by_group.drain(..));
            steps.push(match step {
                (Some(local), value) if mentioned.contains(&local) => {
                    self.assigned.insert(local);
                    boxes.push(Expr::Bind(local, Box::new(Expr::Unspecified)));
                    Expr::SetLocal(local, Box::new(value))
                }
                (Some(local), value) => Expr::Bind(local, Box::new(value)),
                (None, value) => value,
            });
        }
        boxes.extend(steps);
        if boxes.len() == 1 { boxes.remove(0) } else { Expr::Sequence(boxes) }
    }
}

impl Lambda {
    pub fn required(&self) -> usize {
        self.parameters.len() - usize::from(self.has_rest)
    }

    pub fn accepts(&self, count: usize) -> bool {
        count == self.required() || count > self.required() && self.has_rest
    }

    pub fn free_variables(&self) -> BTreeSet<Local> {
        let (mut used, mut bound) = (BTreeSet::new(), BTreeSet::from_iter(self.parameters.iter().copied()));
        self.body.visit(&mut |expr| match expr {
            Expr::Local(local) | Expr::SetLocal(local, _) => used.extend([local]),
            Expr::Bind(local, _) => bound.extend([local]),
            Expr::Lambda(lambda) => bound.extend(&lambda.parameters),
            Expr::Loop(label, lambda, _) => bound.extend(lambda.parameters.iter().chain([label])),
            Expr::Procedures(group) => {
                group
                    .iter()
                    .for_each(|(local, lambda)| bound.extend(lambda.parameters.iter().chain([local])));
            }
            _ => {}
        });
        &used - &bound
    }

    /// Whether all its uses of `itself` are calls that can be jumps.
    fn is_loop(&self, itself: Local) -> bool {
        let mut uses = 0;
        self.body.visit(&mut |expr| uses += usize::from(matches!(expr, Expr::Local(it) if *it == itself)));
        !self.has_rest && uses == self.body.tail_calls(itself, self.parameters.len())
    }
}

impl Expr {
    /// A call, or the bindings or the loop that it stands for.
    pub fn call(operator: Expr, operands: Vec<Expr>) -> Expr {
        match operator {
            // `let`
            Self::Lambda(lambda) if !lambda.has_rest && lambda.accepts(operands.len()) => {
                let bind = |(local, value)| Self::Bind(local, Box::new(value));
                let bindings = lambda.parameters.into_iter().zip(operands).map(bind);
                Self::Sequence(bindings.chain([*lambda.body]).collect())
            }
            // Named `let`
            Self::Sequence(mut steps) => {
                if let [Self::Procedures(group), Self::Local(called)] = &mut steps[..]
                    && let [(label, lambda)] = &group[..]
                    && label == called
                    && lambda.accepts(operands.len())
                    && lambda.is_loop(*label)
                {
                    return Self::Loop(*called, group.remove(0).1, operands);
                }
                let last = steps.pop().unwrap_or(Self::Unspecified);
                steps.push(Self::call(last, operands));
                Self::Sequence(steps)
            }
            operator => Self::Call(Box::new(operator), operands),
        }
    }

    /// Shows `visitor` this expression and all inside it.
    pub fn visit(&self, visitor: &mut impl FnMut(&Expr)) {
        visitor(self);
        let children: Vec<&Expr> = match self {
            Self::Unspecified | Self::Constant(_) | Self::Local(_) | Self::Global(_) => return,
            Self::SetLocal(_, value) | Self::SetGlobal(_, value) | Self::Bind(_, value) => vec![value],
            Self::If(parts) => parts.iter().collect(),
            Self::Sequence(parts) | Self::Primitive(_, parts) => parts.iter().collect(),
            Self::Procedures(group) => group.iter().map(|(_, lambda)| &*lambda.body).collect(),
            Self::Lambda(lambda) => vec![&lambda.body],
            Self::Loop(_, Lambda { body: first, .. }, others) | Self::Call(first, others) => {
                others.iter().chain([&**first]).collect()
            }
        };
        children.into_iter().for_each(|child| child.visit(visitor));
    }

    fn tail_calls(&self, callee: Local, arity: usize) -> usize {
        match self {
            Self::If(parts) => parts[1..].iter().map(|branch| branch.tail_calls(callee, arity)).sum(),
            Self::Sequence(steps) => steps.last().map_or(0, |last| last.tail_calls(callee, arity)),
            Self::Loop(_, lambda, _) => lambda.body.tail_calls(callee, arity),
            Self::Call(operator, operands) => {
                usize::from(matches!(**operator, Self::Local(it) if it == callee) && operands.len() == arity)
            }
            _ => 0,
        }
    }
}

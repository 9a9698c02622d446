//! `syntax-rules`, in which the prelude defines all but a few of Scheme's forms.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use crate::datum::{Datum, Symbol};

pub struct Macro {
    literals: Vec<Datum>,
    /// Patterns and their templates.
    rules: Vec<(Datum, Datum)>,
}

#[derive(Clone)]
enum Match {
    One(Datum),
    /// A variable under an ellipsis.
    Many(Vec<Match>),
}

type Matches = HashMap<Symbol, Match>;

impl Macro {
    pub fn new(form: &Datum) -> Option<Self> {
        let [head, literals, rules @ ..] = form.items()? else { return None };
        let rule = |rule: &Datum| match rule.items()? {
            [pattern, template] => Some((without_head(pattern)?, template.clone())),
            _ => None,
        };
        let rules = rules.iter().map(rule).collect::<Option<_>>()?;
        head.is_symbol("syntax-rules").then_some(Self { literals: literals.items()?.to_vec(), rules })
    }

    /// Each symbol that the template inserts goes through `rename`.
    pub fn expand(&self, form: &Datum, rename: &mut dyn FnMut(&Symbol) -> Symbol) -> Result<Datum> {
        let operands = without_head(form).context("a macro needs parentheses")?;
        for (pattern, template) in &self.rules {
            let mut matches = Matches::new();
            if self.matches(pattern, &operands, &mut matches) {
                return fill(template, &matches, rename);
            }
        }
        bail!("bad syntax in {:.200}", form.to_string())
    }

    fn matches(&self, pattern: &Datum, form: &Datum, found: &mut Matches) -> bool {
        match (pattern, form) {
            (Datum::Symbol(literal), _) if self.literals.contains(pattern) => form.is_symbol(&literal.text),
            (Datum::Symbol(_), _) if pattern.is_symbol("_") => true,
            (Datum::Symbol(variable), _) => {
                found.insert(variable.clone(), Match::One(form.clone()));
                true
            }
            (Datum::Vector(patterns), Datum::Vector(forms)) => self.matches_all(patterns, forms, found),
            (Datum::List(patterns, None), Datum::List(forms, None)) => {
                self.matches_all(patterns, forms, found)
            }
            (Datum::List(patterns, Some(rest)), Datum::List(forms, tail)) => {
                let count = if patterns.iter().any(is_ellipsis) { forms.len() } else { patterns.len() };
                forms.split_at_checked(count).is_some_and(|(first, others)| {
                    self.matches_all(patterns, first, found)
                        && self.matches(rest, &Datum::list(others.to_vec(), tail.as_deref().cloned()), found)
                })
            }
            _ => pattern == form,
        }
    }

    fn matches_all(&self, patterns: &[Datum], forms: &[Datum], found: &mut Matches) -> bool {
        match patterns {
            [] => forms.is_empty(),
            [repeated, dots, after @ ..] if is_ellipsis(dots) => {
                let Some(count) = forms.len().checked_sub(after.len()) else { return false };
                let mut rounds = vec![Matches::new(); count];
                if !forms.iter().zip(&mut rounds).all(|(form, round)| self.matches(repeated, form, round)) {
                    return false;
                }
                for variable in symbols(repeated) {
                    let each = rounds.iter().map(|round| round.get(variable).cloned()).collect::<Option<_>>();
                    let is_literal = self.literals.iter().any(|literal| literal.symbol() == Some(variable));
                    found.extend(
                        each.filter(|_| !is_literal).map(|each| (variable.clone(), Match::Many(each))),
                    );
                }
                self.matches_all(after, &forms[count..], found)
            }
            [first, others @ ..] => {
                forms.first().is_some_and(|form| self.matches(first, form, found))
                    && self.matches_all(others, &forms[1..], found)
            }
        }
    }
}

fn fill(template: &Datum, matches: &Matches, rename: &mut dyn FnMut(&Symbol) -> Symbol) -> Result<Datum> {
    Ok(match template {
        Datum::Symbol(symbol) => match matches.get(symbol) {
            Some(Match::One(form)) => form.clone(),
            Some(Match::Many(_)) => bail!("`{template}` needs `...` after it"),
            None => Datum::Symbol(rename(symbol)),
        },
        Datum::Vector(items) => Datum::Vector(fill_all(items, matches, rename)?.into()),
        Datum::List(items, tail) => Datum::list(
            fill_all(items, matches, rename)?,
            tail.as_ref().map(|tail| fill(tail, matches, rename)).transpose()?,
        ),
        _ => template.clone(),
    })
}

fn fill_all(
    items: &[Datum],
    matches: &Matches,
    rename: &mut dyn FnMut(&Symbol) -> Symbol,
) -> Result<Vec<Datum>> {
    let mut filled = Vec::new();
    for item_and_dots in items.chunk_by(|_, next| is_ellipsis(next)) {
        let [item, repeated @ .., _] = item_and_dots else {
            filled.push(fill(&item_and_dots[0], matches, rename)?);
            continue;
        };
        let used: Vec<_> = symbols(item).into_iter().filter_map(|name| matches.get_key_value(name)).collect();
        let mut lengths = used.iter().filter_map(|(_, found)| match found {
            Match::Many(each) => Some(each.len()),
            Match::One(_) => None,
        });
        let length = lengths.next().with_context(|| format!("nothing repeats in `{item} ...`"))?;
        ensure!(lengths.all(|other| other == length), "the lists in `{item} ...` differ in length");
        for index in 0..length {
            let round = used.iter().map(|&(name, found)| match found {
                Match::Many(each) => (name.clone(), each[index].clone()),
                Match::One(_) => (name.clone(), found.clone()),
            });
            filled.extend(fill_all(&item_and_dots[..=repeated.len()], &round.collect(), rename)?);
        }
    }
    Ok(filled)
}

fn is_ellipsis(form: &Datum) -> bool {
    form.is_symbol("...")
}

fn without_head(form: &Datum) -> Option<Datum> {
    let Datum::List(items, tail) = form else { return None };
    Some(Datum::list(items.get(1..)?.to_vec(), tail.as_deref().cloned()))
}

fn symbols(form: &Datum) -> Vec<&Symbol> {
    match form {
        Datum::Symbol(symbol) if !is_ellipsis(form) => vec![symbol],
        Datum::Vector(items) => items.iter().flat_map(symbols).collect(),
        Datum::List(items, tail) => items.iter().chain(tail.as_deref()).flat_map(symbols).collect(),
        _ => Vec::new(),
    }
}

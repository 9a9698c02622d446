//! The constructs, read from the templates in `c/managed`.
//!
//! A template starts with `== name [c|c++|plain] [: variant...]`, and is a run of C statements. `##` starts a
//! comment. Within a line:
//!
//! | Text | Stands for |
//! |---|---|
//! | `«a\|b»` | one of the choices |
//! | `$name` | an identifier of this use alone |
//! | `@NAME` | what `@let` bound; `@VARIANT` is the variant |
//! | `@new`, `@held`, `@ref` | a new object; a reference or null, with no allocation; either |
//! | `@place` | an lvalue of type `ref` |
//! | `@array`, `@index` | a heap array of `LENGTH` references; an index into it |
//! | `@number` | a small number that is not negative |
//!
//! No such expression has an effect that shows, so the order of evaluation is free. A line may also be:
//!
//! | Directive | Meaning |
//! |---|---|
//! | `@only VARIANT line`, `@except VARIANT line` | a line for some variants |
//! | `@let NAME text` | makes the choices in the text once |
//! | `@ranges` | binds `@FROM` and `@TO` to runs of four heap words that do not overlap |
//! | `@declare` to `@end` | lines for the header |
//! | `@global declaration` | a variable in some module |
//! | `@function signature {`, `@method signature {` | a definition in some module, up to a `}` in the first column |
//! | `@record struct\|union stack\|heap\|global` | declares a type `$record` and its `$mask` |
//! | `@fill lvalue`, `@read lvalue` | writes, or adds to the checksum, each field of a `$record` |
//! | `@offer place\|array\|number text` | lets the rest of the function or template use this too |
//! | `@forget` | takes back every offer, as the body of a lambda needs |
//! | `@allocate`, `@statements`, `@meanwhile` | a call that collects; other constructs; the first and perhaps the second |
//! | `@program` | the statements of `main` |

use std::sync::LazyLock;

use super::Limits;

const PROGRAM: &str = include_str!("../../c/managed/program.template");
const CONTROL: &str = include_str!("../../c/managed/control.template");
const OTHERS: [&str; 7] = [
    include_str!("../../c/managed/variables.template"),
    include_str!("../../c/managed/records.template"),
    include_str!("../../c/managed/copies.template"),
    include_str!("../../c/managed/raw.template"),
    include_str!("../../c/managed/calls.template"),
    include_str!("../../c/managed/cxx.template"),
    include_str!("../../c/managed/plain.template"),
];

static CONSTRUCTS: LazyLock<Vec<Construct>> = LazyLock::new(|| {
    parse(CONTROL, true).chain(OTHERS.into_iter().flat_map(|file| parse(file, false))).collect()
});

#[derive(Clone)]
pub struct Construct {
    pub name: &'static str,
    /// One empty variant if the template names none.
    pub variants: Vec<&'static str>,
    /// `c`, `c++`, or none for both. `plain` is both, but only for Boehm's collector.
    pub language: Option<&'static str>,
    /// Whether its purpose is to hold other statements.
    pub is_control: bool,
    pub text: &'static str,
}

impl Construct {
    pub fn full_name(&self, variant: &str) -> String {
        if variant.is_empty() { self.name.to_owned() } else { format!("{}.{variant}", self.name) }
    }
}

fn parse(file: &'static str, is_control: bool) -> impl Iterator<Item = Construct> {
    file.split("\n== ").skip(1).map(move |template| {
        let (head, text) = template.split_once('\n').expect("a template has a body");
        let (head, variants) = head.split_once(" : ").unwrap_or((head, ""));
        let (name, language) = head.split_once(' ').map_or((head, None), |(name, rest)| (name, Some(rest)));
        Construct { name, variants: variants.split(' ').collect(), language, is_control, text }
    })
}

/// The template of `main` and of the functions that all others call.
pub fn program() -> Construct {
    parse(PROGRAM, false).next().expect("the file has one template")
}

/// The constructs and variants that a program in this language may use.
pub fn allowed(limits: &Limits, is_cxx: bool) -> Vec<Construct> {
    let language = if is_cxx { "c++" } else { "c" };
    let fits = |own| own == language || own == "plain" && limits.is_plain;
    let narrowed = CONSTRUCTS.iter().filter(|construct| construct.language.is_none_or(fits));
    narrowed
        .map(|construct| {
            let mut narrowed = construct.clone();
            narrowed.variants.retain(|&variant| {
                let is_named = |word: &String| {
                    [construct.name, variant, &construct.full_name(variant)].contains(&word.as_str())
                };
                (limits.only.is_empty() || limits.only.iter().any(is_named))
                    && !limits.without.iter().any(is_named)
            });
            narrowed
        })
        .filter(|construct| !construct.variants.is_empty())
        .collect()
}

/// Every construct, as `name` or `name.variant`.
pub fn construct_names() -> Vec<String> {
    CONSTRUCTS.iter().flat_map(|one| one.variants.iter().map(|variant| one.full_name(variant))).collect()
}

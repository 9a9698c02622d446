//! Turns templates into the text of a program. [`super::catalog`] describes the notation.

use std::collections::BTreeMap;
use std::mem;
use std::str::Lines;

use super::Limits;
use super::catalog::{self, Construct};
use super::record::Record;
use super::scope::Scope;
use crate::random::Random;

const PRELUDE: &str = include_str!("../../c/managed/prelude.h");
/// Loops multiply the work of what they hold, so statements nest only so deep.
const DEEPEST: usize = 3;

#[derive(Clone, Default)]
pub struct Text {
    pub header: String,
    pub modules: Vec<String>,
    pub statements: Vec<(usize, String)>,
    /// The body of the function that is being written.
    body: String,
}

/// One use of a template.
#[derive(Default)]
struct Instance {
    number: usize,
    variant: &'static str,
    bindings: BTreeMap<String, String>,
    record: Record,
    /// Whether its functions go to any module. Otherwise they stay with their caller, and may be static.
    is_spread: bool,
}

struct Expander<'a> {
    random: Random,
    constructs: &'a [Construct],
    limits: &'a Limits,
    text: Text,
    global_scope: Scope,
    scope: Scope,
    /// The module of the function that is being written.
    module: usize,
    depth: usize,
    statements_made: usize,
    statements_wanted: usize,
}

pub fn expand(mut random: Random, constructs: &[Construct], limits: &Limits) -> Text {
    let length = random.pick(&[16, 24, 64, 100, 160, 1200]);
    let text = Text {
        header: format!("#pragma once\n#define LENGTH {length}\n{PRELUDE}\n"),
        modules: vec![String::new(); random.pick(&[1, 1, 2, 2, 3])],
        ..Text::default()
    };
    let mut expander = Expander {
        statements_wanted: limits.statements.unwrap_or(random.within(4..=8)),
        random,
        constructs,
        limits,
        text,
        global_scope: Scope::global(length),
        scope: Scope::global(length),
        module: 0,
        depth: 0,
        statements_made: 0,
    };
    let mut instance = Instance { is_spread: true, ..Instance::default() };
    expander.lines(&mut catalog::program().text.lines(), &mut instance, None);
    let mut text = expander.text;
    text.modules[0] += &format!("int main(void) {{\n{}return 0;\n}}\n", text.body);
    text.modules.iter_mut().for_each(|module| *module = indented(module));
    text
}

impl Expander<'_> {
    /// Writes one construct as a block, and gives its number and name unless it is omitted.
    fn statement(&mut self) -> Option<String> {
        let construct = self.choose_construct();
        let variant = self.random.pick(&construct.variants);
        self.statements_made += 1;
        let (number, name) = (self.statements_made, construct.full_name(variant));
        // An omitted statement is made and thrown away, so that the others draw the same numbers.
        let before = self.limits.omit.contains(&number).then(|| self.text.clone());
        let label = format!("{number} {name}");
        self.text.statements.push((number, name));

        let mut instance =
            Instance { number, variant, is_spread: self.random.one_in(2), ..Instance::default() };
        instance.bindings.insert("VARIANT".to_owned(), variant.to_owned());
        let scope = self.scope.clone();
        self.depth += 1;
        self.text.body += &format!("{{ // {label}\n");
        self.lines(&mut construct.text.lines(), &mut instance, None);
        self.text.body += "}\n";
        self.depth -= 1;
        self.scope = scope;

        let Some(before) = before else { return Some(label) };
        self.text = before;
        None
    }

    /// Favours control flow at the top, and in C++ what only C++ has.
    fn choose_construct(&mut self) -> Construct {
        let weight = |construct: &Construct| match construct {
            Construct { is_control: true, .. } if self.depth == 0 => 4,
            Construct { language: Some("c++"), .. } => 7,
            _ => 1,
        };
        let weighted: Vec<_> =
            self.constructs.iter().flat_map(|one| std::iter::repeat_n(one, weight(one))).collect();
        self.random.pick(&weighted).clone()
    }

    fn has_room(&self) -> bool {
        self.statements_made < self.statements_wanted && self.depth < DEEPEST
    }

    /// Expands lines up to the line `end`, or all that are left.
    fn lines(&mut self, lines: &mut Lines<'static>, instance: &mut Instance, end: Option<&str>) {
        while let Some(line) = lines.next().filter(|&line| Some(line) != end) {
            self.line(line.trim(), lines, instance);
        }
    }

    fn line(&mut self, line: &str, following: &mut Lines<'static>, instance: &mut Instance) {
        let (directive, rest) = first_word(line);
        match directive {
            "" | "##" => {}
            "@only" | "@except" => {
                let (variant, line) = first_word(rest);
                if (variant == instance.variant) == (directive == "@only") {
                    self.line(line, following, instance);
                }
            }
            "@let" => {
                let (name, text) = first_word(rest);
                let text = self.substitute(text, instance);
                instance.bindings.insert(name.to_owned(), text);
            }
            "@ranges" => {
                let ranges = self.scope.ranges(&mut self.random);
                instance.bindings.extend(["FROM", "TO"].map(String::from).into_iter().zip(ranges));
            }
            "@declare" => {
                let outer = mem::take(&mut self.text.body);
                self.lines(following, instance, Some("@end"));
                self.text.header += &indented(&mem::replace(&mut self.text.body, outer));
            }
            "@global" => {
                let declaration = self.substitute(rest, instance);
                self.text.header += &format!("extern {declaration};\n");
                let module = self.random.below(self.text.modules.len());
                self.text.modules[module] += &format!("{declaration};\n\n");
            }
            "@function" | "@method" => self.function(rest, directive == "@method", following, instance),
            "@record" => {
                let words = self.substitute(rest, instance);
                let (kind, home) = first_word(&words);
                let (record, declarations) = Record::new(kind, home, &mut self.random);
                instance.record = record;
                for declaration in declarations {
                    let declaration = self.substitute(&declaration, instance);
                    self.text.header += &format!("{declaration}\n");
                }
            }
            "@fill" | "@read" => {
                let lvalue = self.substitute(rest, instance);
                let access = if directive == "@fill" { Record::writes } else { Record::reads };
                access(&instance.record, &lvalue).iter().for_each(|line| self.write(line, instance));
            }
            "@offer" => {
                let (kind, text) = first_word(rest);
                let text = self.substitute(text, instance);
                self.scope.offer(kind, &text);
            }
            "@forget" => self.scope = self.global_scope.clone(),
            "@allocate" => {
                self.write(
                    "«churn()|churn()|global_sink = make_here(0)|@place = @new|rootward_collect()»;",
                    instance,
                );
            }
            "@meanwhile" => {
                if self.has_room() && self.random.one_in(3) {
                    self.statement();
                }
                self.line("@allocate", following, instance);
            }
            "@statements" => {
                self.write("@place = @ref;", instance);
                for _ in 0..self.random.within(1..=2) {
                    if self.has_room() {
                        self.statement();
                    }
                }
            }
            "@program" => {
                while self.has_room() {
                    if let Some(label) = self.statement() {
                        self.text.body += &format!("report(\"{label}\");\n");
                    }
                }
            }
            _ => self.write(line, instance),
        }
    }

    /// A definition is written when it ends, so whatever static function it calls comes before it.
    fn function(&mut self, head: &str, is_method: bool, lines: &mut Lines<'static>, instance: &mut Instance) {
        let signature = self.substitute(head.trim_end_matches(" {"), instance);
        let module =
            if instance.is_spread { self.random.below(self.text.modules.len()) } else { self.module };
        let is_static = !instance.is_spread && !is_method && !self.random.one_in(4);
        let linkage = self.random.pick(if is_static {
            &["static ", "static inline ", "static __attribute__((noinline)) "]
        } else {
            &["", "__attribute__((noinline)) ", "__attribute__((weak, noinline)) "]
        });
        if !is_static && !is_method {
            self.text.header += &format!("{signature};\n");
        }

        let outer_body = mem::take(&mut self.text.body);
        let outer_scope = mem::replace(&mut self.scope, self.global_scope.clone());
        let outer_module = mem::replace(&mut self.module, module);
        self.lines(lines, instance, Some("}"));
        let body = mem::replace(&mut self.text.body, outer_body);
        (self.scope, self.module) = (outer_scope, outer_module);
        self.text.modules[module] += &format!("{linkage}{signature} {{\n{body}}}\n\n");
    }

    fn write(&mut self, line: &str, instance: &Instance) {
        let line = self.substitute(line, instance);
        if !line.is_empty() {
            self.text.body += &format!("{line}\n");
        }
    }

    /// Makes the choices in a line, and fills its holes.
    fn substitute(&mut self, line: &str, instance: &Instance) -> String {
        let mut line = line.to_owned();
        while let Some((before, rest)) = line.rsplit_once('«') {
            let (choices, after) = rest.split_once('»').expect("a choice ends on its line");
            line = format!("{before}{}{after}", self.random.pick(&choices.split('|').collect::<Vec<_>>()));
        }
        let (mut result, mut rest) = (String::new(), line.as_str());
        while let Some(start) = rest.find(['$', '@']) {
            let (sigil, tail) = rest[start..].split_at(1);
            let end = tail.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(tail.len());
            let name = &tail[..end];
            result += &rest[..start];
            result += &match instance.bindings.get(name) {
                _ if sigil == "$" => format!("{name}_{}", instance.number),
                Some(bound) => bound.clone(),
                None => self.scope.operand(name, &mut self.random),
            };
            rest = &tail[end..];
        }
        result + rest
    }
}

fn first_word(line: &str) -> (&str, &str) {
    line.split_once(' ').unwrap_or((line, ""))
}

fn indented(text: &str) -> String {
    let (mut result, mut depth) = (String::new(), 0);
    for line in text.lines() {
        result += &format!("{}{line}\n", "  ".repeat(depth - usize::from(line.starts_with('}'))));
        depth = depth + line.matches('{').count() - line.matches('}').count();
    }
    result
}

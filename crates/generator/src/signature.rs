//! The parameters, result and convention of a generated function.

use crate::Options;
use crate::kind::{self, Kind};
use crate::random::Random;

pub struct Parameter {
    pub kind: Kind,
    /// Passed as `byval`.
    pub in_memory: bool,
}

pub struct Signature {
    pub name: String,
    pub convention: &'static str,
    /// The first is an object.
    pub parameters: Vec<Parameter>,
    pub result: Kind,
    /// Returned through `sret`.
    pub result_in_memory: bool,
}

impl Signature {
    pub fn random(index: usize, random: &mut Random, options: &Options) -> Self {
        let aggregates = [kind::SMALL, kind::LARGE].concat();
        let mut parameters = vec![Parameter { kind: Kind::Object, in_memory: false }];
        for _ in 0..random.pick(&[0, 1, 2, 4, 7, 12]) {
            let in_memory = options.memory && random.one_in(8);
            let aggregate = in_memory || options.values && random.one_in(6);
            let kind =
                random.pick(if aggregate { &aggregates } else { &[Kind::Int, Kind::Object, Kind::Value] });
            parameters.push(Parameter { kind, in_memory });
        }
        let result_in_memory = options.memory && random.one_in(4);
        let result = match random.below(4) {
            _ if result_in_memory => random.pick(&aggregates),
            0 if options.values => random.pick(kind::SMALL),
            1 if options.calls => random.pick(kind::LARGE),
            2 if options.calls => random.pick(kind::ODD),
            _ => random.pick(&[Kind::Value, Kind::Value, Kind::Int]),
        };
        let convention = random.pick(&["ccc", "ccc", "fastcc"]);
        Self { name: format!("@f{index}"), convention, parameters, result, result_in_memory }
    }

    /// The convention and the result type, as they stand before the callee.
    pub fn prefix(&self) -> String {
        let result = if self.result_in_memory { "void".to_owned() } else { self.result.to_string() };
        format!("{} {result}", self.convention)
    }

    /// The list in parentheses, for a definition or a call.
    pub fn list(&self, result: &str, values: &[String]) -> String {
        let result = self.result_in_memory.then(|| format!("ptr sret({}) {result}", self.result));
        let values = self.parameters.iter().zip(values).map(|(Parameter { kind, in_memory }, value)| {
            if *in_memory { format!("ptr byval({kind}) align 8 {value}") } else { format!("{kind} {value}") }
        });
        format!("({})", result.into_iter().chain(values).collect::<Vec<_>>().join(", "))
    }
}

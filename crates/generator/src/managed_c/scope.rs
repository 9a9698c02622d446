//! The operands that a statement can use. No expression has an effect that shows in the checksum.

use crate::random::Random;

#[derive(Clone)]
pub struct Scope {
    /// The length of every array, which is at least 16.
    length: usize,
    places: Vec<String>,
    arrays: Vec<String>,
    numbers: Vec<String>,
}

impl Scope {
    /// What every function sees.
    pub fn global(length: usize) -> Self {
        Self {
            length,
            places: ["global", "globals[0]", "globals[zero + 2]", "per_thread"].map(String::from).into(),
            arrays: ["old_a", "old_b"].map(String::from).into(),
            numbers: Vec::new(),
        }
    }

    pub fn offer(&mut self, kind: &str, text: &str) {
        match kind {
            "place" => &mut self.places,
            "array" => &mut self.arrays,
            "number" => &mut self.numbers,
            _ => panic!("a template offers a {kind}"),
        }
        .push(text.to_owned());
    }

    /// An expression for a hole such as `@held`.
    pub fn operand(&self, kind: &str, random: &mut Random) -> String {
        let choice = random.below(6);
        let mut any = |kind| self.operand(kind, random);
        match (kind, choice) {
            ("new", 0) => format!("make_here({})", any("number")),
            ("new", 1) => format!("join({}, {}, {})", any("number"), any("held"), any("place")),
            ("new", _) => format!("make({})", any("number")),
            ("held", 0) => format!("child({})", any("place")),
            ("held", 1) => format!("({} & 1 ? {} : {})", any("number"), any("place"), any("place")),
            ("held", _) => any("place"),
            ("ref", 0..3) => any("new"),
            ("ref", _) => any("held"),
            ("place", 0..2) => format!("{}[{}]", any("array"), any("index")),
            ("place", _) => recent(&self.places, random),
            ("array", _) => recent(&self.arrays, random),
            ("index", _) => self.below(self.length, random),
            ("number", _) => self.below(1000, random),
            _ => panic!("a template has the hole @{kind}"),
        }
    }

    /// Two runs of four words. They are in different halves, since two arrays may be the same object.
    pub fn ranges(&self, random: &mut Random) -> [String; 2] {
        let half = self.length / 2;
        random.pick(&[[0, half], [half, 0]]).map(|start| {
            format!("({} + {start} + {})", recent(&self.arrays, random), self.below(half - 3, random))
        })
    }

    fn below(&self, bound: usize, random: &mut Random) -> String {
        let constant = random.below(bound);
        if self.numbers.is_empty() || random.one_in(2) {
            constant.to_string()
        } else {
            format!("(({} + {constant}) % {bound})", recent(&self.numbers, random))
        }
    }
}

/// Favours the latest offers, so that nested statements work on what the outer ones hold.
fn recent(offers: &[String], random: &mut Random) -> String {
    offers[random.below(offers.len()).max(random.below(offers.len()))].clone()
}

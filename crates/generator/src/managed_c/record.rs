//! Random structs and unions with references. Most are small enough to be passed in registers.

use crate::random::Random;

#[derive(Default)]
pub struct Record {
    members: String,
    /// The paths of the words that may hold a reference, such as `.f0.object`.
    reference_words: Vec<String>,
    /// Lines of a template that write each field of the lvalue `#`.
    writes: Vec<String>,
    /// Lines that add each field to the checksum.
    reads: Vec<String>,
}

impl Record {
    /// `kind` is `struct` or `union`, and `home` is `stack`, `heap` or `global`. The lines declare the
    /// type `$record` and its `$mask`. A record has at most twelve words, so that four fit in a mask.
    pub fn new(kind: &str, home: &str, random: &mut Random) -> (Self, [String; 2]) {
        let mut record = Self::default();
        let definition = if kind == "union" && random.one_in(3) {
            record.union("", home, random)
        } else {
            let count = random.pick(&[1, 2, 2, 2, 3, 4]);
            let certain = random.below(count);
            for index in 0..count {
                record.field(&format!("f{index}"), index == certain, kind, home, random);
            }
            format!("struct {{{} }}", record.members)
        };
        let words: Vec<_> =
            record.reference_words.iter().map(|path| format!("WORD_OF($record, {})", &path[1..])).collect();
        (record, [format!("typedef {definition} $record;"), format!("#define $mask ({})", words.join(" + "))])
    }

    pub fn writes(&self, lvalue: &str) -> Vec<String> {
        self.writes.iter().map(|line| line.replace('#', lvalue)).collect()
    }

    pub fn reads(&self, lvalue: &str) -> Vec<String> {
        self.reads.iter().map(|line| line.replace('#', lvalue)).collect()
    }

    fn field(&mut self, name: &str, has_reference: bool, kind: &str, home: &str, random: &mut Random) {
        let member = if !has_reference && random.one_in(2) {
            self.number(&format!(".{name}"));
            format!("{} {name}", random.pick(&["long", "int", "char", "double", "float"]))
        } else if kind == "union" && (has_reference || random.one_in(2)) {
            format!("{} {name}", self.union(&format!(".{name}"), home, random))
        } else if random.one_in(6) {
            (0..2).for_each(|index| self.reference(format!(".{name}[{index}]")));
            format!("ref {name}[2]")
        } else if random.one_in(6) {
            self.number(&format!(".{name}.tag"));
            self.reference(format!(".{name}.inner"));
            format!("struct {{ short tag; ref inner; }} {name}")
        } else {
            self.reference(format!(".{name}"));
            format!("ref {name}")
        };
        self.members += &format!(" {member};");
    }

    fn union(&mut self, path: &str, home: &str, random: &mut Random) -> String {
        // In a global the reference must be the first and widest member, and the heap is only 8-aligned.
        let number = random.pick(match home {
            "global" => &["double", "long", "int"][..],
            "heap" => &["double", "long", "int", "wide"],
            _ => &["double", "double", "long", "long", "int", "wide", "__int128"],
        });
        let object = format!("{path}.object");
        if random.one_in(6) {
            // An `int` over half of an old reference would look like an address in the heap.
            self.writes.push(format!("#{object} = 0;"));
            self.number(&format!("{path}.number"));
            self.reference_words.push(object);
        } else {
            self.reference(object);
        }
        if home == "global" || random.one_in(2) {
            format!("union {{ ref object; {number} number; }}")
        } else {
            format!("union {{ {number} number; ref object; }}")
        }
    }

    fn reference(&mut self, path: String) {
        self.writes.push(format!("#{path} = «@new|@ref»;"));
        self.reads.push(format!("see(#{path});"));
        self.reference_words.push(path);
    }

    /// The value fits a `char`, whether the target's is signed or not.
    fn number(&mut self, path: &str) {
        self.writes.push(format!("#{path} = @number % 100;"));
        self.reads.push(format!("note((long)#{path});"));
    }
}

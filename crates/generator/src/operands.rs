//! Where a statement's operands come from, and where its results go.

use crate::Tags;
use crate::builder::Builder;
use crate::kind::Kind;
use crate::options::FIELDS;

/// The address of references in the heap, on the stack or in a global.
#[derive(Clone)]
pub struct Place {
    pub pointer_type: &'static str,
    pub address: String,
}

impl Place {
    /// The suffix that overloads an intrinsic for this pointer.
    pub fn overload(&self) -> &'static str {
        if self.pointer_type == "ptr" { "p0" } else { "p1" }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}", self.pointer_type, self.address)
    }
}

impl Builder<'_> {
    pub fn variable(&mut self, kind: Kind) -> Option<usize> {
        let all: Vec<_> =
            (0..self.variables.len()).filter(|&index| self.variables[index].kind == kind).collect();
        (!all.is_empty()).then(|| self.random.pick(&all))
    }

    /// Some value of this kind, usually a variable's.
    pub fn operand(&mut self, kind: Kind) -> String {
        let kind = if kind == Kind::Value && self.random.one_in(2) { Kind::Object } else { kind };
        match self.variable(kind) {
            Some(index) => self.variables[index].value.clone(),
            None => self.construct(kind),
        }
    }

    pub fn construct(&mut self, kind: Kind) -> String {
        match kind {
            Kind::Int => self.random.below(1 << 20).to_string(),
            Kind::Object => self.allocate(),
            Kind::Value => self.immediate(),
            Kind::Cursor | Kind::Offset => unreachable!("a cursor and its offset are made together"),
            Kind::Bits(name, width) => {
                let small = value!(self, "and i64 {}, 16383", self.operand(Kind::Int));
                let bits = self.resize(&small, 64, width);
                value!(self, "bitcast i{width} {bits} to {name}")
            }
            Kind::Struct(_) | Kind::Array(..) | Kind::Vector(_) => {
                let start = self.random.pick(&["poison", "zeroinitializer"]).to_owned();
                (0..kind.members().len()).fold(start, |whole, index| self.insert(kind, &whole, index))
            }
        }
    }

    /// Makes the program's output depend on `value`, now or through a variable.
    pub fn absorb(&mut self, kind: Kind, value: String) {
        match self.variable(kind) {
            Some(index) => self.variables[index].value = value,
            None => self.observe(kind, &value),
        }
    }

    pub fn observe(&mut self, kind: Kind, value: &str) {
        match kind {
            Kind::Int => emit!(self, "call void @mix(i64 {value})"),
            Kind::Object | Kind::Value => emit!(self, "call void @observe(REF {value})"),
            Kind::Cursor | Kind::Offset => {}
            Kind::Bits(name, width) => {
                let bits = value!(self, "bitcast {name} {value} to i{width}");
                emit!(self, "call void @mix(i64 {})", self.resize(&bits, width, 64));
            }
            Kind::Struct(_) | Kind::Array(..) | Kind::Vector(_) => {
                for (index, member) in kind.members().into_iter().enumerate() {
                    let part = self.extract(kind, value, index);
                    self.observe(member, &part);
                }
            }
        }
    }

    pub fn observe_flag(&mut self, flag: &str) {
        self.observe(Kind::Bits("i1", 1), flag);
    }

    pub fn insert(&mut self, kind: Kind, whole: &str, index: usize) -> String {
        let member = kind.members()[index];
        let part = self.operand(member);
        match kind {
            Kind::Vector(_) => value!(self, "insertelement {kind} {whole}, {member} {part}, i32 {index}"),
            _ => value!(self, "insertvalue {kind} {whole}, {member} {part}, {index}"),
        }
    }

    pub fn extract(&mut self, kind: Kind, whole: &str, index: usize) -> String {
        match kind {
            Kind::Vector(_) => value!(self, "extractelement {kind} {whole}, i32 {index}"),
            _ => value!(self, "extractvalue {kind} {whole}, {index}"),
        }
    }

    fn resize(&mut self, value: &str, from: u32, to: u32) -> String {
        match from.cmp(&to) {
            std::cmp::Ordering::Less => value!(self, "zext i{from} {value} to i{to}"),
            std::cmp::Ordering::Equal => value.to_owned(),
            std::cmp::Ordering::Greater => value!(self, "trunc i{from} {value} to i{to}"),
        }
    }

    /// A number under `bound` that is known only at run time.
    pub fn index(&mut self, bound: usize) -> String {
        value!(self, "call i64 @roll(i64 {bound})")
    }

    pub fn condition(&mut self) -> String {
        match self.random.below(8) {
            0 => value!(self, "icmp ult i64 {}, 2", self.random.below(4)),
            1 => value!(self, "icmp eq REF {}, {}", self.operand(Kind::Value), self.operand(Kind::Value)),
            _ => value!(self, "icmp eq i64 {}, 0", self.index(2)),
        }
    }

    pub fn immediate(&mut self) -> String {
        let small = self.random.below(8192) * 8;
        match self.random.below(6) {
            0 => "null".to_owned(),
            1 => format!("inttoptr (i64 {small} to REF)"),
            2 => value!(self, "getelementptr i8, REF null, i64 {small}"),
            3 => {
                let sum = value!(self, "add i64 {}, 8", small / 16 * 8);
                value!(self, "inttoptr i64 {sum} to REF")
            }
            _ => {
                let (operation, constant) = match self.options.tags {
                    Tags::None => ("and", 65535),
                    Tags::LowBits => ("shl", 3),
                    Tags::NanBoxing => ("lshr", 2),
                };
                let bits = value!(self, "{operation} i64 {}, {constant}", self.operand(Kind::Int));
                value!(self, "inttoptr i64 {bits} to REF")
            }
        }
    }

    /// A new node, of any size and from any allocation call.
    pub fn allocate(&mut self) -> String {
        let (word, head) = (self.options.word(), self.options.head_words());
        let least = head + FIELDS;
        let (words, bytes, mask) = if self.random.one_in(4) {
            let words = value!(self, "add i64 {}, {least}", self.index(64 - least + 1));
            let unused = value!(self, "sub i64 64, {words}");
            let (bytes, mask) =
                (value!(self, "mul i64 {words}, WORD"), value!(self, "lshr i64 -1, {unused}"));
            (words, bytes, Some(value!(self, "and i64 {mask}, -8")))
        } else {
            let sizes = [least, least, least, least, least + 1, 12, 24, 48, 49, 64, 130, 1100, 4200];
            let choices = if self.random.one_in(4) { sizes.len() } else { 7 };
            let words = self.random.pick(&sizes[..choices]);
            let mask = (words <= 64).then(|| (u64::MAX >> (64 - words) ^ self.random.below(8) as u64) as i64);
            (words.to_string(), (words * word).to_string(), mask.map(|mask| mask.to_string()))
        };
        let node = match mask.filter(|_| !self.random.one_in(3)) {
            Some(mask) => self.call("REF", &format!("@rootward_alloc(i64 {bytes}, i64 {mask})")),
            None => self.call("REF", &format!("@rootward_alloc_refs(i64 {words})")),
        };
        emit!(self, "store i64 {}, REF {node}", self.random.below(8192) * 8);
        let size = value!(self, "getelementptr inbounds i64, REF {node}, i64 1");
        emit!(self, "store i64 {bytes}, REF {size}");
        if self.variable(Kind::Object).is_some() && self.random.one_in(2) {
            let from_end = value!(self, "sub i64 {words}, {}", self.random.within(1..=FIELDS));
            let field = value!(self, "getelementptr inbounds REF, REF {node}, i64 {from_end}");
            emit!(self, "store REF {}, REF {field}", self.operand(Kind::Value));
        }
        self.tag(node)
    }

    pub fn tag(&mut self, address: String) -> String {
        if self.options.tags == Tags::None { address } else { value!(self, "TAG({address})") }
    }

    /// The address of some node.
    pub fn node(&mut self) -> String {
        if self.random.one_in(3)
            && let Some(cursor) = self.variable(Kind::Cursor)
        {
            return self.rewind(cursor);
        }
        let object = self.operand(Kind::Object);
        if self.options.tags == Tags::None { object } else { value!(self, "UNTAG({object})") }
    }

    /// The address of a cursor's node.
    pub fn rewind(&mut self, cursor: usize) -> String {
        let back = value!(self, "sub i64 0, {}", self.variables[cursor + 1].value);
        value!(self, "getelementptr i8, REF {}, i64 {back}", self.variables[cursor].value)
    }

    pub fn heap_row(&mut self) -> Place {
        let address = value!(self, "getelementptr inbounds REF, REF {}, i64 HEAD_WORDS", self.node());
        Place { pointer_type: "REF", address }
    }

    /// [`FIELDS`] references that the checksums cover.
    pub fn row(&mut self) -> Place {
        let address = match self.random.below(8) {
            0 if !self.options.statepoints => "@row".to_owned(),
            1 | 2 if self.options.memory => "%row".to_owned(),
            3 if self.options.memory => {
                value!(
                    self,
                    "getelementptr [2 x {{ i64, [4 x REF] }}], ptr @table, i64 0, i64 {}, i32 1",
                    self.index(2)
                )
            }
            _ => return self.heap_row(),
        };
        Place { pointer_type: "ptr", address }
    }

    pub fn element(&mut self, row: &Place, index: impl std::fmt::Display) -> Place {
        Place { address: value!(self, "getelementptr inbounds REF, {row}, i64 {index}"), ..*row }
    }

    /// One reference that the checksums cover.
    pub fn field(&mut self) -> Place {
        if !self.options.statepoints && self.random.one_in(8) {
            return Place { pointer_type: "ptr", address: "@root".to_owned() };
        }
        let row = self.row();
        let index =
            if self.random.one_in(4) { self.index(FIELDS) } else { self.random.below(FIELDS).to_string() };
        self.element(&row, index)
    }
}

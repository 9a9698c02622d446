//! Allocation, loads, stores, selects and derived pointers.

use super::Choice;
use crate::Tags;
use crate::builder::Builder;
use crate::kind::Kind;

pub const STATEMENTS: &[Choice] = &[
    (allocate, 4),
    (store, 4),
    (store_young, 3),
    (load, 4),
    (select, 3),
    (swap, 1),
    (immediate, 1),
    (update_data, 2),
    (move_cursor, 4),
    (mask, 1),
    (scan_bytes, 1),
    (observe, 1),
    (|builder| builder.safepoint(), 2),
];

pub const TAGGED: &[Choice] = &[(lookalike, 4)];

/// Distances from a node: inside, at its edges, among its neighbours and far outside the heap.
const OFFSETS: &[i64] = &[0, 1, 8, 24, 55, 56, -1, -8, -64, 200, 20_000, -1 << 24, 1 << 40, -1 << 52];

impl Builder<'_> {
    /// A pointer derived from some node, and its distance from it.
    pub fn derive(&mut self) -> (String, String) {
        let offset = self.offset();
        (value!(self, "getelementptr i8, REF {}, i64 {offset}", self.node()), offset)
    }

    fn offset(&mut self) -> String {
        let offset = self.random.pick(OFFSETS);
        if self.random.one_in(3) {
            value!(self, "mul i64 {}, {offset}", self.index(3))
        } else {
            offset.to_string()
        }
    }

    /// Keeps a value that was read, as an object if it turns out to be one.
    pub fn absorb_value(&mut self, value: String) {
        if self.random.one_in(2) {
            return self.absorb(Kind::Value, value);
        }
        let is_object = value!(self, "call i1 @is_object(REF {value})");
        let object = value!(self, "select i1 {is_object}, REF {value}, REF {}", self.operand(Kind::Object));
        self.absorb(Kind::Object, object);
    }
}

fn allocate(builder: &mut Builder) {
    let object = builder.allocate();
    let kind = builder.random.pick(&[Kind::Object, Kind::Object, Kind::Value]);
    builder.absorb(kind, object);
}

fn store(builder: &mut Builder) {
    emit!(builder, "store REF {}, {}", builder.operand(Kind::Value), builder.field());
}

/// The field's address is taken before the allocation, and only the field keeps the new object.
fn store_young(builder: &mut Builder) {
    let field = builder.field();
    if builder.random.one_in(3) {
        builder.call("void", "@rootward_collect()");
    }
    emit!(builder, "store REF {}, {field}", builder.allocate());
    builder.safepoint();
    let young = value!(builder, "load REF, {field}");
    builder.observe(Kind::Value, &young);
}

fn load(builder: &mut Builder) {
    let field = builder.field();
    let value = value!(builder, "load REF, {field}");
    if builder.random.one_in(3) {
        // From here on, the loaded value may be its object's only reference.
        emit!(builder, "store REF null, {field}");
        builder.safepoint();
    }
    builder.absorb_value(value);
}

fn select(builder: &mut Builder) {
    let index = builder.random.below(builder.variables.len());
    let condition = builder.condition();
    let others = match builder.variables[index].kind {
        Kind::Offset => return,
        Kind::Cursor => <[String; 2]>::from(builder.derive()).to_vec(),
        kind => vec![builder.operand(kind)],
    };
    for (index, other) in (index..).zip(others) {
        let (kind, old) = (builder.variables[index].kind, builder.variables[index].value.clone());
        builder.variables[index].value =
            value!(builder, "select i1 {condition}, {kind} {old}, {kind} {other}");
    }
}

/// In a loop, this makes phis that feed each other.
fn swap(builder: &mut Builder) {
    let kind = builder.random.pick(&[Kind::Object, Kind::Value, Kind::Cursor]);
    if let (Some(first), Some(second)) = (builder.variable(kind), builder.variable(kind)) {
        builder.variables.swap(first, second);
        if kind == Kind::Cursor {
            builder.variables.swap(first + 1, second + 1);
        }
    }
}

fn immediate(builder: &mut Builder) {
    let immediate = builder.immediate();
    builder.absorb(Kind::Value, immediate);
}

fn update_data(builder: &mut Builder) {
    let node = builder.node();
    let old = value!(builder, "load i64, REF {node}");
    let scaled = value!(builder, "mul i64 {}, 6364136223846793005", builder.operand(Kind::Int));
    let sum = value!(builder, "add i64 {scaled}, {old}");
    let small = value!(builder, "and i64 {sum}, 65528");
    emit!(builder, "store i64 {small}, REF {node}");
    builder.absorb(Kind::Int, sum);
}

fn move_cursor(builder: &mut Builder) {
    let Some(cursor) = builder.variable(Kind::Cursor) else { return };
    let (pointer, offset) = if builder.random.one_in(2) {
        builder.derive()
    } else {
        let step = builder.offset();
        let pointer =
            value!(builder, "getelementptr i8, REF {}, i64 {step}", builder.variables[cursor].value);
        (pointer, value!(builder, "add i64 {}, {step}", builder.variables[cursor + 1].value))
    };
    builder.variables[cursor].value = pointer;
    builder.variables[cursor + 1].value = offset;
}

/// Sets bits that no address has, and clears them with `llvm.ptrmask`.
fn mask(builder: &mut Builder) {
    let (bits, mask) = builder.random.pick(&[(5, -8), (1i64 << 56, (1i64 << 48) - 1)]);
    let inside = if builder.options.statepoints {
        0
    } else {
        builder.random.pick(&[0, 8, builder.options.node_bytes() as i64 - 8])
    };
    let marked = value!(builder, "getelementptr i8, REF {}, i64 {}", builder.node(), bits + inside);
    builder.disturb();
    let mask = if builder.options.word() == 4 { i64::from(mask as i32) } else { mask };
    let masked = value!(builder, "call REF @llvm.ptrmask.p1.SIZE(REF {marked}, SIZE {mask})");
    builder.safepoint();
    let node = value!(builder, "getelementptr i8, REF {masked}, i64 -{inside}");
    let data = value!(builder, "load i64, REF {node}");
    builder.observe(Kind::Int, &data);
}

fn scan_bytes(builder: &mut Builder) {
    let length = value!(builder, "add i64 {}, 1", builder.index(5));
    let sum = builder.call("i64", &format!("@scan_bytes(i64 {length})"));
    builder.observe(Kind::Int, &sum);
}

fn observe(builder: &mut Builder) {
    let value = builder.operand(Kind::Value);
    builder.observe(Kind::Value, &value);
}

/// An immediate with the bits of a live address, which a collection must leave as they are.
fn lookalike(builder: &mut Builder) {
    let mask = if builder.options.tags == Tags::LowBits { -8 } else { (1i64 << 48) - 1 };
    let (object, copy) = (builder.operand(Kind::Object), builder.alloca("i64"));
    let holder = builder.call("REF", "@rootward_alloc_refs(i64 1)");
    emit!(builder, "call void @write_bits(ptr {copy}, REF {object}, i64 {mask})");
    let bits = value!(builder, "load volatile i64, ptr {copy}");
    let immediate = value!(builder, "inttoptr i64 {bits} to REF");
    emit!(builder, "store volatile REF {immediate}, REF {holder}");
    builder.disturb();
    for word in [value!(builder, "load volatile REF, REF {holder}"), immediate] {
        let same = value!(builder, "call i1 @has_bits(ptr {copy}, REF {word})");
        builder.observe_flag(&same);
    }
    builder.observe(Kind::Object, &object);
}

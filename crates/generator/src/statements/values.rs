//! References inside first-class aggregates and vectors.

use super::Choice;
use crate::builder::Builder;
use crate::kind::{self, Kind};

pub const STATEMENTS: &[Choice] = &[
    (replace_member, 3),
    (take_member, 3),
    (through_heap, 2),
    (copy_row, 2),
    (shuffle, 2),
    (derive_vector, 2),
    (derived_member, 1),
    (compare_and_exchange, 2),
    (loop_over_fields, 2),
];

/// Usually the kind of a variable, so that the result meets phis and calls.
fn aggregate(builder: &mut Builder) -> Kind {
    let mut kinds: Vec<_> = builder.variables.iter().map(|variable| variable.kind).collect();
    kinds.retain(|kind| !kind.members().is_empty());
    kinds.push(builder.random.pick(&[kind::SMALL, kind::LARGE].concat()));
    builder.random.pick(&kinds)
}

fn replace_member(builder: &mut Builder) {
    let kind = aggregate(builder);
    let (whole, index) = (builder.operand(kind), builder.random.below(kind.members().len()));
    let whole = builder.insert(kind, &whole, index);
    builder.absorb(kind, whole);
}

fn take_member(builder: &mut Builder) {
    let kind = aggregate(builder);
    let (whole, index) = (builder.operand(kind), builder.random.below(kind.members().len()));
    builder.disturb();
    let part = match kind {
        Kind::Vector(length) => {
            value!(builder, "extractelement {kind} {whole}, i64 {}", builder.index(length))
        }
        _ => builder.extract(kind, &whole, index),
    };
    builder.absorb(kind.members()[index], part);
}

fn through_heap(builder: &mut Builder) {
    let kind = aggregate(builder);
    let word = builder.options.word();
    let words = kind.words(word);
    let mask = words.iter().rev().fold(0, |mask, &is_reference| mask << 1 | u64::from(is_reference));
    let record = builder.call("REF", &format!("@rootward_alloc(i64 {}, i64 {mask})", words.len() * word));
    builder.safepoint();
    emit!(builder, "store {kind} {}, REF {record}, align 8", builder.construct(kind));
    builder.disturb();
    let whole = value!(builder, "load {kind}, REF {record}, align 8");
    builder.absorb(kind, whole);
}

fn copy_row(builder: &mut Builder) {
    let kind = builder.random.pick(&["<2 x REF>", "<4 x REF>", "[3 x REF]", "{ REF, [2 x REF] }"]);
    let whole = value!(builder, "load {kind}, {}, align WORD", builder.row());
    builder.disturb();
    emit!(builder, "store {kind} {whole}, {}, align WORD", builder.row());
}

fn shuffle(builder: &mut Builder) {
    let kind = Kind::Vector(4);
    let (first, second) =
        (builder.operand(kind), value!(builder, "load {kind}, {}, align WORD", builder.row()));
    let lanes = [(); 4].map(|()| format!("i32 {}", builder.random.below(8))).join(", ");
    let mixed = value!(builder, "shufflevector {kind} {first}, {kind} {second}, <4 x i32> <{lanes}>");
    let mask = builder.lane_mask();
    let chosen = value!(builder, "select <4 x i1> {mask}, {kind} {mixed}, {kind} {second}");
    builder.disturb();
    builder.absorb(kind, chosen);
}

/// A vector of derived pointers, from one base or from a vector of them.
fn derive_vector(builder: &mut Builder) {
    let mut bases = format!("REF {}", builder.node());
    if builder.random.one_in(2) {
        let half = value!(builder, "insertelement <2 x REF> poison, {bases}, i32 0");
        bases = format!(
            "<2 x REF> {}",
            value!(builder, "insertelement <2 x REF> {half}, REF {}, i32 1", builder.node())
        );
    }
    let derived = value!(builder, "getelementptr i8, {bases}, <2 x i64> <i64 24, i64 -4096>");
    builder.disturb();
    let nodes = value!(builder, "getelementptr i8, <2 x REF> {derived}, <2 x i64> <i64 -24, i64 4096>");
    let node = value!(builder, "extractelement <2 x REF> {nodes}, i64 {}", builder.index(2));
    let data = value!(builder, "load i64, REF {node}");
    builder.observe(Kind::Int, &data);
}

fn derived_member(builder: &mut Builder) {
    let [first, second] = [(); 2].map(|()| {
        let (pointer, offset) = builder.derive();
        let half = value!(builder, "insertvalue {{ i64, REF }} poison, i64 {offset}, 0");
        value!(builder, "insertvalue {{ i64, REF }} {half}, REF {pointer}, 1")
    });
    let pair =
        value!(builder, "select i1 {}, {{ i64, REF }} {first}, {{ i64, REF }} {second}", builder.condition());
    builder.disturb();
    let Some(cursor) = builder.variable(Kind::Cursor) else { return };
    builder.variables[cursor].value = value!(builder, "extractvalue {{ i64, REF }} {pair}, 1");
    builder.variables[cursor + 1].value = value!(builder, "extractvalue {{ i64, REF }} {pair}, 0");
}

fn compare_and_exchange(builder: &mut Builder) {
    let field = builder.field();
    let expected = if builder.random.one_in(3) {
        builder.operand(Kind::Value)
    } else {
        value!(builder, "load REF, {field}")
    };
    let new = builder.allocate();
    let pair = value!(builder, "cmpxchg {field}, REF {expected}, REF {new} seq_cst seq_cst");
    builder.disturb();
    let swapped = value!(builder, "extractvalue {{ REF, i1 }} {pair}, 1");
    builder.observe_flag(&swapped);
    let old = value!(builder, "extractvalue {{ REF, i1 }} {pair}, 0");
    builder.absorb_value(old);
}

fn loop_over_fields(builder: &mut Builder) {
    let routine = builder.random.pick(&["@copy_fields", "@fill_fields"]);
    let (to, from) = (builder.operand(Kind::Object), builder.operand(Kind::Object));
    builder.call("void", &format!("{routine}(REF {to}, REF {from})"));
}

impl Builder<'_> {
    pub fn lane_mask(&mut self) -> String {
        let bits = value!(self, "trunc i64 {} to i4", self.index(16));
        value!(self, "bitcast i4 {bits} to <4 x i1>")
    }
}

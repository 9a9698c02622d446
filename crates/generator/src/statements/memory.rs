//! References in stack memory, and every way to write a reference but a plain store.

use super::Choice;
use crate::builder::Builder;
use crate::kind::Kind;
use crate::options::FIELDS;

pub const STATEMENTS: &[Choice] = &[
    (escaping_slot, 3),
    (stack_array, 5),
    (atomic, 3),
    (masked, 2),
    (scatter, 2),
    (copy, 4),
    (copy_through_temporary, 2),
    (clear, 1),
];

fn escaping_slot(builder: &mut Builder) {
    let alignment = builder.random.pick(&[8, 8, 64, 256]);
    let slot = builder.alloca(format!("REF, align {alignment}"));
    let scoped = builder.random.one_in(2);
    if scoped {
        emit!(builder, "call void @llvm.lifetime.start.p0(ptr {slot})");
    }
    emit!(builder, "store REF {}, ptr {slot}", builder.operand(Kind::Value));
    builder.call("void", &format!("@box_in_place(ptr {slot})"));
    builder.disturb();
    let boxed = value!(builder, "load REF, ptr {slot}");
    if scoped {
        emit!(builder, "call void @llvm.lifetime.end.p0(ptr {slot})");
    }
    builder.absorb(Kind::Object, boxed);
}

/// An indexed array of fixed or variable length. Only the element that is read is ever written.
fn stack_array(builder: &mut Builder) {
    let element = "{ i64, REF, i32 }";
    let alignment = builder.random.pick(&[8, 16, 128]);
    let index = builder.index(5);
    let saved = builder.random.one_in(3).then(|| value!(builder, "call ptr @llvm.stacksave.p0()"));
    let array = if saved.is_some() || builder.random.one_in(3) {
        let length = value!(builder, "add i64 {index}, {}", builder.random.within(1..=2));
        value!(builder, "alloca {element}, i64 {length}, align {alignment}")
    } else {
        builder.alloca(format!("[5 x {element}], align {alignment}"))
    };
    let slot = value!(builder, "getelementptr {element}, ptr {array}, i64 {index}, i32 1");
    emit!(builder, "store REF {}, ptr {slot}", builder.allocate());
    if builder.random.one_in(2) {
        builder.call("void", &format!("@box_in_place(ptr {slot})"));
    }
    builder.disturb();
    let object = value!(builder, "load REF, ptr {slot}");
    if let Some(saved) = saved {
        emit!(builder, "call void @llvm.stackrestore.p0(ptr {saved})");
        builder.safepoint();
    }
    builder.absorb(Kind::Object, object);
}

fn atomic(builder: &mut Builder) {
    let (field, young) = (builder.field(), builder.allocate());
    let old = if builder.random.one_in(2) {
        value!(builder, "atomicrmw xchg {field}, REF {young} seq_cst")
    } else {
        let old = value!(builder, "load atomic REF, {field} acquire, align WORD");
        emit!(builder, "store atomic REF {young}, {field} release, align WORD");
        old
    };
    builder.safepoint();
    builder.absorb_value(old);
}

fn masked(builder: &mut Builder) {
    let (from, mask, rest) = (builder.row(), builder.lane_mask(), builder.operand(Kind::Vector(4)));
    let lanes = value!(
        builder,
        "call <4 x REF> @llvm.masked.load.v4p1.{}({} align WORD {}, <4 x i1> {mask}, <4 x REF> {rest})",
        from.overload(),
        from.pointer_type,
        from.address
    );
    builder.disturb();
    let lanes = value!(builder, "insertelement <4 x REF> {lanes}, REF {}, i32 1", builder.allocate());
    let (to, mask) = (builder.row(), builder.lane_mask());
    emit!(
        builder,
        "call void @llvm.masked.store.v4p1.{}(<4 x REF> {lanes}, {} align WORD {}, <4 x i1> {mask})",
        to.overload(),
        to.pointer_type,
        to.address
    );
}

fn scatter(builder: &mut Builder) {
    let mut fields = "poison".to_owned();
    for lane in 0..4 {
        let (row, index) = (builder.heap_row(), builder.random.below(FIELDS));
        fields =
            value!(builder, "insertelement <4 x REF> {fields}, {}, i32 {lane}", builder.element(&row, index));
    }
    let old = value!(
        builder,
        "call <4 x REF> @llvm.masked.gather.v4p1.v4p1(<4 x REF> align WORD {fields}, <4 x i1> {}, <4 x REF> zeroinitializer)",
        builder.lane_mask()
    );
    let new = value!(builder, "insertelement <4 x REF> {old}, REF {}, i32 2", builder.allocate());
    emit!(
        builder,
        "call void @llvm.masked.scatter.v4p1.v4p1(<4 x REF> {new}, <4 x REF> align WORD {fields}, <4 x i1> {})",
        builder.lane_mask()
    );
}

/// The size of at most `most` words.
fn length(builder: &mut Builder, most: usize) -> String {
    if builder.random.one_in(3) {
        value!(builder, "mul i64 {}, WORD", builder.index(most + 1))
    } else {
        (builder.random.within(1..=most) * builder.options.word()).to_string()
    }
}

fn copy(builder: &mut Builder) {
    let [to, from] = [(); 2].map(|()| {
        let (row, skip) = (builder.row(), builder.random.below(2));
        builder.element(&row, skip)
    });
    emit!(builder, "store REF {}, {from}", builder.allocate());
    // Two rows in one address space may overlap.
    let name = if to.pointer_type == from.pointer_type { "memmove" } else { "memcpy" };
    let (overloads, bytes) = ([to.overload(), from.overload()].join("."), length(builder, FIELDS - 1));
    emit!(builder, "call void @llvm.{name}.{overloads}.i64({to}, {from}, i64 {bytes}, i1 false)");
    emit!(builder, "store REF null, {from}");
}

/// The optimizer would like to hold the temporary in an integer.
fn copy_through_temporary(builder: &mut Builder) {
    let words = builder.random.within(1..=FIELDS);
    let (temporary, bytes) = (builder.alloca(format!("[{words} x REF]")), words * builder.options.word());
    let from = builder.row();
    emit!(
        builder,
        "call void @llvm.memcpy.p0.{}.i64(ptr {temporary}, {from}, i64 {bytes}, i1 false)",
        from.overload()
    );
    builder.disturb();
    let to = builder.row();
    emit!(
        builder,
        "call void @llvm.memcpy.{}.p0.i64({to}, ptr {temporary}, i64 {bytes}, i1 false)",
        to.overload()
    );
}

fn clear(builder: &mut Builder) {
    let (row, bytes) = (builder.row(), length(builder, FIELDS));
    emit!(builder, "call void @llvm.memset.{}.i64({row}, i8 0, i64 {bytes}, i1 false)", row.overload());
}

//! Calls of every form but the plain one.

use super::Choice;
use crate::Platform;
use crate::builder::Builder;
use crate::kind::Kind;
use crate::signature::Signature;

pub const STATEMENTS: &[Choice] = &[(variadic, 3), (tail_calls, 4), (assembly, 2), (sort_on_stack, 1)];

/// These let a pointer escape that is not a properly tagged word.
pub const UNTAGGED: &[Choice] = &[(pass_interior, 2), (store_interior, 1), (sort_in_heap, 1)];

impl Builder<'_> {
    /// A callee and its first argument, which may come from a closure.
    pub fn callee(&mut self, Signature { name, .. }: &Signature) -> (String, String) {
        let object = self.operand(Kind::Object);
        if !self.options.calls || self.random.one_in(3) {
            return (name.clone(), object);
        }
        emit!(self, "store volatile ptr {name}, ptr @callee");
        let code = value!(self, "load volatile ptr, ptr @callee");
        if self.random.one_in(3) {
            return (code, object);
        }
        let half = value!(self, "insertvalue {{ REF, ptr }} poison, REF {object}, 0");
        let mut closure = value!(self, "insertvalue {{ REF, ptr }} {half}, ptr {code}, 1");
        if self.random.one_in(2) {
            let record = self.call("REF", "@rootward_alloc(i64 16, i64 1)");
            emit!(self, "store {{ REF, ptr }} {closure}, REF {record}");
            self.safepoint();
            closure = value!(self, "load {{ REF, ptr }}, REF {record}");
        }
        self.safepoint();
        [1, 0].map(|member| value!(self, "extractvalue {{ REF, ptr }} {closure}, {member}")).into()
    }
}

fn variadic(builder: &mut Builder) {
    let count = builder.random.pick(&[2, 3, 10]);
    let values: Vec<_> = (0..count).map(|_| format!("REF {}", builder.operand(Kind::Value))).collect();
    let routine = if builder.options.platform == Platform::Linux { "@box_variadic" } else { "@box_va_arg" };
    let result = builder.call("REF (REF, ...)", &format!("{routine}({}, i64 7)", values.join(", ")));
    builder.absorb(Kind::Object, result);
}

fn tail_calls(builder: &mut Builder) {
    let (result, routine) =
        builder.random.pick(&[("REF", "@box_repeatedly"), ("tailcc REF", "@few_arguments")]);
    let (value, rounds) = (builder.operand(Kind::Value), builder.index(4));
    let result = builder.call(result, &format!("{routine}(REF {value}, i64 {rounds})"));
    builder.absorb_value(result);
}

fn assembly(builder: &mut Builder) {
    let value = builder.operand(Kind::Value);
    emit!(builder, "call void asm sideeffect \"\", \"r,~{{memory}}\"(REF {value})");
    let number = value!(builder, "call i64 asm \"\", \"=r,0\"(i64 {})", builder.operand(Kind::Int));
    builder.absorb(Kind::Int, number);
}

fn pass_interior(builder: &mut Builder) {
    let offset = builder.random.pick(&[0, 3, 8, 24, builder.options.node_bytes() - 9]);
    let inside = value!(builder, "getelementptr inbounds i8, REF {}, i64 {offset}", builder.node());
    let further = builder.call("REF", &format!("@advance(REF {inside})"));
    builder.disturb();
    let node = value!(builder, "getelementptr inbounds i8, REF {further}, i64 -{}", offset + 8);
    builder.absorb(Kind::Object, node);
}

/// For a while, only a pointer to one of its fields keeps the object.
fn store_interior(builder: &mut Builder) {
    let holder = builder.call("REF", "@rootward_alloc_refs(i64 1)");
    let offset = builder.random.pick(&[8, 29, builder.options.node_bytes() - 8]);
    let inside = value!(builder, "getelementptr inbounds i8, REF {}, i64 {offset}", builder.allocate());
    emit!(builder, "store volatile REF {inside}, REF {holder}");
    builder.disturb();
    let inside = value!(builder, "load volatile REF, REF {holder}");
    let node = value!(builder, "getelementptr inbounds i8, REF {inside}, i64 -{offset}");
    builder.absorb(Kind::Object, node);
}

fn sort_on_stack(builder: &mut Builder) {
    let numbers = builder.alloca("[3 x i64]");
    sort(builder, "ptr", &numbers);
}

fn sort_in_heap(builder: &mut Builder) {
    let numbers = builder.call("REF", "@rootward_alloc_bytes(i64 24)");
    sort(builder, "REF", &numbers);
}

/// The comparator allocates, with libc's frames between it and this function.
fn sort(builder: &mut Builder, pointer: &str, numbers: &str) {
    let unsorted = builder.construct(Kind::Array(3, &Kind::Int));
    emit!(builder, "store [3 x i64] {unsorted}, {pointer} {numbers}");
    let raw = if pointer == "ptr" {
        numbers.to_owned()
    } else {
        value!(builder, "addrspacecast REF {numbers} to ptr")
    };
    emit!(builder, "call void @qsort(ptr {raw}, SIZE 3, SIZE 8, ptr @compare)");
    let sorted = value!(builder, "load [3 x i64], {pointer} {numbers}");
    builder.observe(Kind::Array(3, &Kind::Int), &sorted);
}

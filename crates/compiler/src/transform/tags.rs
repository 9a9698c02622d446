//! Emits code that decodes or applies a tag, as [`Tags::address`] does in the runtime.

use rootward_map::Tags;

use crate::llvm::{Builder, EQ, Module, ULT, Value, op};

/// The address in a tagged word, or in each lane of a vector of them.
pub fn strip(builder: &Builder, tags: &Tags, bits: Value) -> Value {
    if !tags.is_declared() {
        return bits;
    }
    builder.binary(op::And, bits, builder.splat_like(builder.module.i64(!tags.mask()), bits))
}

fn tag_of(builder: &Builder, tags: &Tags, bits: Value) -> Value {
    builder.binary(op::And, bits, builder.module.i64(tags.mask()))
}

/// Whether a word has the tag of a reference.
pub fn is_reference(builder: &Builder, tags: &Tags, bits: Value) -> Value {
    let tag = tag_of(builder, tags, bits);
    let tests = tags.reference_tags().map(|wanted| builder.compare(EQ, tag, builder.module.i64(wanted)));
    tests.reduce(|any, next| builder.binary(op::Or, any, next)).expect("a scheme has a tag")
}

/// A test with one comparison, which also passes any immediate whose tag lies between those of references.
pub fn may_be_reference(builder: &Builder, tags: &Tags, bits: Value) -> Value {
    let [lowest, highest] =
        [tags.reference_tags().min(), tags.reference_tags().max()].map(|it| it.unwrap_or(0));
    let distance = builder.binary(op::Sub, tag_of(builder, tags, bits), builder.module.i64(lowest));
    builder.compare(ULT, distance, builder.module.i64(highest - lowest + 1))
}

/// Tags the result of an allocation, whose plain address would look like an immediate. The old uses get an
/// address that is derived from the tagged word, which is returned. Does nothing if 0 is a reference's tag.
pub fn tag_new_object(module: &Module, tags: &Tags, object: Value) -> Option<Value> {
    let tag = tags.reference_tags().next().filter(|&tag| tag != 0)?;
    let builder = Builder::after(module, object);
    let tagged = builder.offset(object, tag).named_after(object, ".tagged");
    object.replace_uses(builder.offset(tagged, tag.wrapping_neg()).named_after(object, ".untagged"));
    tagged.set_operand(0, object);
    Some(tagged)
}

//! Emits code that decodes or applies a tag, as [`Tags::address`] does in the runtime.

use rootward_map::Tags;

use crate::llvm::{Builder, EQ, Module, ULT, Value, op};

/// The address in a tagged word, or in each lane of a vector of them.
pub fn strip(builder: &Builder, tags: &Tags, bits: Value) -> Value {
    if !tags.is_declared() {
        return bits;
    }
    builder.binary(op::And, bits, builder.splat_like(builder.module.usize(!tags.mask()), bits))
}

fn tag_of(builder: &Builder, tags: &Tags, bits: Value) -> Value {
    builder.binary(op::And, bits, builder.module.usize(tags.mask()))
}

/// Whether a word has the tag of a reference. Tags that follow one another take one comparison.
pub fn is_reference(builder: &Builder, tags: &Tags, bits: Value) -> Value {
    let (module, tag) = (builder.module, tag_of(builder, tags, bits));
    let (wanted, step) = (Vec::from_iter(tags.reference_tags()), tags.mask() & tags.mask().wrapping_neg());
    let tests = wanted.chunk_by(|tag, next| tag + step == *next).map(|run| match *run {
        [first, .., last] => builder.compare(
            ULT,
            builder.binary(op::Sub, tag, module.usize(first)),
            module.usize(last - first + 1),
        ),
        _ => builder.compare(EQ, tag, module.usize(run[0])),
    });
    tests.reduce(|any, next| builder.binary(op::Or, any, next)).expect("a scheme has a tag")
}

/// Tags the result of an allocation, whose plain address would look like an immediate. The old uses get an
/// address that is derived from the tagged word, which is returned. Does nothing if 0 is a reference's tag.
pub fn tag_new_object(module: &Module, tags: &Tags, object: Value) -> Option<Value> {
    tags.reference_tags().next().filter(|&tag| tag != 0).map(|tag| tag_with(module, tag, object))
}

/// The same with a given tag, which is not 0.
pub fn tag_with(module: &Module, tag: u64, object: Value) -> Value {
    let builder = Builder::after(module, object);
    let tagged = builder.offset(object, tag).named_after(object, ".tagged");
    object.replace_uses(builder.offset(tagged, tag.wrapping_neg()).named_after(object, ".untagged"));
    tagged.set_operand(0, object);
    tagged
}

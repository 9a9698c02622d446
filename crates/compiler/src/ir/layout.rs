//! Finds where the references of a type are, as runs of equally spaced words.

use rootward_map::abi::Run;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::{Kind, Module, Type, Value, word_bytes};

/// The most runs that one type may have.
const MAX_RUNS: usize = 1 << 20;

/// The runs of a struct are remembered if there are no more than these.
const MAX_REMEMBERED_RUNS: usize = 16;

/// `count` values of one type, `stride` bytes apart.
struct Row {
    ty: Type,
    offset: u64,
    count: u64,
    stride: u64,
}

/// The references of `ty`, which is the type of the memory `owner`. An array takes one run for each
/// reference of its element, however long it is.
pub fn runs(module: &Module, ty: Type, owner: Value) -> Fallible<Vec<Run>> {
    remember_structs(module, ty, owner);
    walk(module, ty, owner)
}

/// Caches the runs of the nested structs, innermost first, so that many deeply nested types take linear time
/// in all.
fn remember_structs(module: &Module, ty: Type, owner: Value) {
    let inner = |ty: Type| {
        let fields = if let Kind::Struct(fields) = ty.kind() { fields.into() } else { 0 };
        let types = (0..fields).map(move |field| ty.element(field));
        types.filter(|ty| matches!(ty.kind(), Kind::Struct(_)) && ty.holds_references())
    };
    let mut pending = Vec::from_iter(inner(ty).map(|ty| (ty, false)));
    while let Some((ty, is_ready)) = pending.pop() {
        if module.layouts.borrow().contains_key(&ty) {
            continue;
        } else if !is_ready {
            pending.push((ty, true));
            pending.extend(inner(ty).map(|ty| (ty, false)));
            continue;
        }
        let has_few = inner(ty).all(|ty| module.layouts.borrow()[&ty].is_some());
        let runs = has_few.then(|| walk(module, ty, owner).ok()).flatten();
        module.layouts.borrow_mut().insert(ty, runs.filter(|runs| runs.len() <= MAX_REMEMBERED_RUNS));
    }
}

fn walk(module: &Module, ty: Type, owner: Value) -> Fallible<Vec<Run>> {
    let refuse = |what: &str, remedy: &str| {
        let name = if owner.is_variable() { format!("@{}", owner.name()) } else { "this memory".to_owned() };
        Box::new(Diagnostic::unsupported(format!("{name} holds {what}"), remedy).at(owner))
    };
    let scalable = || refuse("references in a scalable type", "use fixed-width vectors for references");
    let too_large = || {
        refuse(
            "too many references",
            "keep a root under 32 GB and 2^20 separate fields, or move it to the heap",
        )
    };
    let (mut runs, mut fields_left) = (Vec::<Run>::new(), MAX_RUNS);
    let mut pending = vec![Row { ty, offset: 0, count: 1, stride: word_bytes() }];
    while let Some(Row { ty, offset, count, stride }) = pending.pop() {
        let length = match ty.kind() {
            _ if count == 0 || !ty.holds_references() => continue,
            Kind::Reference
                if !offset.is_multiple_of(word_bytes()) || !stride.is_multiple_of(word_bytes()) =>
            {
                return Err(refuse(
                    &format!("a reference that is not {}-aligned", word_bytes()),
                    "pad the packed struct",
                ));
            }
            Kind::Reference => {
                fields_left = fields_left.checked_sub(1).ok_or_else(too_large)?;
                let field = |number| u32::try_from(number).map_err(|_| too_large());
                let run = Run {
                    offset: field(offset / word_bytes())?,
                    count: field(count)?,
                    stride: field(stride / word_bytes())?,
                };
                match runs.last_mut() {
                    Some(last)
                        if last.stride == 1 && run.stride == 1 && last.end() == u64::from(run.offset) =>
                    {
                        last.count += run.count
                    }
                    _ => runs.push(run),
                }
                continue;
            }
            Kind::Struct(fields) => {
                if let Some(Some(known)) = module.layouts.borrow().get(&ty).filter(|_| count == 1) {
                    pending.extend(known.iter().rev().map(|run| Row {
                        ty: module.reference(),
                        offset: offset + u64::from(run.offset) * word_bytes(),
                        count: run.count.into(),
                        stride: u64::from(run.stride) * word_bytes(),
                    }));
                    continue;
                }
                for field in (0..fields.into()).rev() {
                    let offset = offset + module.offset_of(ty, field).ok_or_else(scalable)?;
                    pending.push(Row { ty: ty.element(field), offset, count, stride });
                }
                continue;
            }
            Kind::Array(length) => length,
            Kind::Vector(lanes) => lanes.into(),
            _ => return Err(scalable()),
        };
        let (ty, size) = (ty.element(0), module.size_of(ty.element(0)).ok_or_else(scalable)?);
        // Two dimensions become one if they are contiguous. Otherwise the shorter one is unrolled.
        if count == 1 || length.checked_mul(size) == Some(stride) {
            pending.push(Row { ty, offset, count: count.saturating_mul(length), stride: size });
        } else if (count.min(length) as usize).saturating_add(pending.len() + runs.len()) > MAX_RUNS {
            return Err(too_large());
        } else if count < length {
            pending.extend((0..count).rev().map(|at| Row {
                ty,
                offset: offset + at * stride,
                count: length,
                stride: size,
            }));
        } else {
            pending.extend((0..length).rev().map(|at| Row { ty, offset: offset + at * size, count, stride }));
        }
    }
    Ok(runs)
}

/// Whether a reference starts at this offset of an array of `ty`.
pub fn is_reference_at(module: &Module, mut ty: Type, offset: i64) -> bool {
    let mut offset = offset as u64;
    loop {
        let Some(size) = module.size_of(ty).filter(|&size| size > 0) else { return ty.holds_references() };
        offset %= size;
        ty = match ty.kind() {
            Kind::Array(_) | Kind::Vector(_) => ty.element(0),
            Kind::Struct(fields) => {
                let start = |field| module.offset_of(ty, field).unwrap_or(0);
                let field = (0..fields.into()).rfind(|&field| start(field) <= offset).unwrap_or(0);
                offset -= start(field);
                if module.size_of(ty.element(field)).is_none_or(|size| offset >= size) {
                    return false;
                }
                ty.element(field)
            }
            kind => return kind == Kind::Reference && offset == 0,
        };
    }
}

//! Counts the references in stack memory.
//!
//! - Needs: SSA values are counted, so that every exception leaves through a `resume`.
//! - Ensures: the memory starts as null, and is released when its scope or its frame ends. If its address
//!   escapes, it is also registered with the runtime, so that stores through that address are counted.
//!
//! ```diff
//!  %variable = alloca ptr addrspace(1)
//! +call void @llvm.memset(ptr %variable, i8 0, i64 8, i1 false)
//! +call void @rootward_abi_push_region(ptr %region)       ; describes %variable
//!  call void @take_raw(ptr %variable)
//! +call void @rootward_abi_pop_region(ptr %variable)
//! ```

use rootward_map::abi::symbol;
use rustc_hash::FxHashMap;

use super::runtime::{call_runtime, release, retain};
use super::{stores, tail_calls};
use crate::diagnostic::Fallible;
use crate::ir::place::Place;
use crate::ir::{calls, layout};
use crate::llvm::{Builder, Module, Position, Type, Value, op, word_bytes};
use crate::transform::regions;

/// Memory with at most this many references is counted word by word, so that the optimizer can still promote
/// it.
const MAX_INLINE_WORDS: usize = 8;

/// An alloca or a `byval` parameter.
#[derive(Clone, Copy)]
struct Area {
    start: Value,
    ty: Type,
    count: Value,
    is_registered: bool,
    /// Whether it is an ambiguous root, whose counts the runtime keeps.
    is_ambiguous: bool,
}

pub struct Frame {
    function: Value,
    fixed: Vec<Area>,
    dynamic: Vec<Area>,
    by_start: FxHashMap<Value, Area>,
}

impl Frame {
    pub fn new(module: &Module, function: Value) -> Self {
        let instructions = function.instructions();
        // After a `longjmp`, only values in memory are reliable. Registering the memory keeps the optimizer
        // from promoting it.
        let reenters = instructions.iter().any(|&instruction| calls::returns_twice(instruction));
        let copied = function.parameters().into_iter().enumerate().filter_map(|(index, parameter)| {
            Some((parameter, function.attribute(Position::Parameter(index), "byval")?.ty(), module.usize(1)))
        });
        let allocas = instructions.iter().filter(|instruction| instruction.is(op::Alloca));
        let areas: Vec<Area> = copied
            .chain(allocas.map(|&alloca| (alloca, alloca.allocated_type(), alloca.operand(0))))
            .map(|(start, ty, count)| (start, ty, count, Place::of(module, start).is_ambiguous()))
            .filter(|&(_, ty, count, is_ambiguous)| {
                (is_ambiguous || ty.holds_references()) && module.size_of(ty) != Some(0) && !count.is_zero()
            })
            .map(|(start, ty, count, is_ambiguous)| Area {
                start,
                ty,
                count,
                is_registered: is_ambiguous || reenters || escapes(module, start),
                is_ambiguous,
            })
            .collect();
        let (fixed, dynamic) =
            areas.iter().partition(|area| area.start.is_argument() || area.start.is_static_alloca());
        Self {
            function,
            fixed,
            dynamic,
            by_start: areas.into_iter().map(|area| (area.start, area)).collect(),
        }
    }

    pub fn holds_references(&self) -> bool {
        !self.fixed.is_empty() || !self.dynamic.is_empty()
    }

    /// Whether an instruction ends the scope of some of the memory.
    pub fn is_cleared_by(&self, instruction: Value) -> bool {
        instruction.calls("llvm.lifetime.end") && self.by_start.contains_key(&instruction.operand(0))
            || instruction.calls("llvm.stackrestore") && !self.dynamic.is_empty()
    }

    pub fn add_slot(&mut self, module: &Module, ty: Type) -> Value {
        let start = Builder::at_entry(module, self.function).alloca(ty);
        self.fixed.push(Area { start, ty, count: module.usize(1), is_registered: true, is_ambiguous: false });
        start
    }

    pub fn count(self, module: &Module) -> Fallible {
        let instructions = self.function.instructions();
        for &call in instructions.iter().filter(|&&call| call.is(op::Call) && calls::returns_twice(call)) {
            let builder = Builder::after(module, call);
            trim(&builder, stack_pointer(&builder));
        }
        if !self.holds_references() {
            return Ok(());
        }
        let entry = Builder::before(module, self.function.entry().first_point());
        self.fixed.iter().try_for_each(|area| area.begin(&entry))?;
        let top = (!self.dynamic.is_empty()).then(|| stack_pointer(&entry));
        for area in &self.dynamic {
            // The size is made opaque. If it became constant, the memory could move into the fixed frame,
            // above `top`.
            let builder = Builder::before(module, area.start);
            let count = builder.opaque(module.word(), "=r,0", builder.bits(area.count));
            module.mark(count, &["nounwind"]);
            area.start.set_operand(0, count);
            Area { count, is_registered: true, ..*area }.begin(&Builder::after(module, area.start))?;
        }
        for instruction in instructions {
            let builder = || Builder::before(module, instruction);
            if instruction.calls("llvm.lifetime")
                && let Some(area) = self.by_start.get(&instruction.operand(0))
            {
                if self.is_cleared_by(instruction) {
                    area.visit(&builder(), symbol::RELEASE_REGION, clear)?;
                }
                instruction.erase();
            } else if self.is_cleared_by(instruction) {
                trim(&builder(), instruction.operand(0));
            } else if is_exit(instruction) {
                top.into_iter().for_each(|top| trim(&builder(), top));
                self.fixed.iter().rev().try_for_each(|area| area.end(&builder()))?;
            }
        }
        Ok(())
    }
}

impl Area {
    fn begin(&self, builder: &Builder) -> Fallible {
        let module = builder.module;
        if self.start.is_argument() {
            self.visit(builder, symbol::RETAIN_REGION, |builder, word| {
                retain(builder, builder.load(builder.module.reference(), word));
            })?;
        } else {
            let size = module.usize(module.size_of(self.ty).unwrap_or(0));
            self.start.aligned(self.start.alignment().max(word_bytes() as u32));
            builder.clear(self.start, builder.multiply(builder.bits(self.count), size));
        }
        if self.is_registered { self.pass(builder, symbol::PUSH_REGION) } else { Ok(()) }
    }

    fn end(&self, builder: &Builder) -> Fallible {
        if self.is_registered {
            call_runtime(builder, symbol::POP_REGION, &[self.start]);
            return Ok(());
        }
        self.visit(builder, symbol::RELEASE_REGION, clear)
    }

    /// Builds `inline` for each reference word if they are few, and otherwise calls the runtime.
    fn visit(&self, builder: &Builder, runtime: &str, inline: impl Fn(&Builder, Value)) -> Fallible {
        let runs = layout::runs(builder.module, self.ty, self.start)?;
        let words: Vec<usize> =
            runs.into_iter().flat_map(|run| run.words()).take(MAX_INLINE_WORDS + 1).collect();
        if self.is_ambiguous || self.count.integer() != Some(1) || words.len() > MAX_INLINE_WORDS {
            return self.pass(builder, runtime);
        }
        words
            .into_iter()
            .for_each(|word| inline(builder, builder.offset(self.start, word as u64 * word_bytes())));
        Ok(())
    }

    fn pass(&self, builder: &Builder, runtime: &str) -> Fallible {
        let (module, count) = (builder.module, builder.bits(self.count));
        let fields = match self.is_ambiguous {
            true => regions::ambiguous(
                builder,
                self.start,
                builder.multiply(count, module.usize(module.size_of(self.ty).unwrap_or(0))),
            ),
            false => regions::fields(module, self.start, count, self.ty, self.start)?,
        };
        regions::call_with(builder, runtime, &fields);
        Ok(())
    }
}

fn clear(builder: &Builder, word: Value) {
    let old = builder.load(builder.module.reference(), word);
    builder.store(old.ty().zero(), word);
    release(builder, old);
}

fn stack_pointer(builder: &Builder) -> Value {
    builder.call(builder.module.intrinsic("llvm.stacksave", &[builder.module.pointer()]), &[])
}

/// Releases and unregisters the memory below `top`.
fn trim(builder: &Builder, top: Value) {
    call_runtime(builder, symbol::TRIM_REGIONS, &[stack_pointer(builder), top]);
}

fn is_exit(instruction: Value) -> bool {
    tail_calls::is_jump(instruction)
        || instruction.is(op::Resume)
        || instruction.is(op::Ret) && !instruction.previous().is_some_and(tail_calls::is_jump)
}

/// Whether anything but this function's own stores may write a reference to the memory.
fn escapes(module: &Module, start: Value) -> bool {
    let mut pending = vec![start];
    while let Some(pointer) = pending.pop() {
        for user in pointer.users() {
            let is_copied = |(index, argument)| {
                argument != pointer || user.attribute(Position::Parameter(index), "byval").is_some()
            };
            let is_harmless = match user.opcode() {
                Some(op::Gep | op::AddrSpaceCast | op::BitCast) => {
                    pending.push(user);
                    Place::of(module, user).root == start
                }
                Some(op::Load | op::ICmp) => true,
                Some(op::Store) if user.operand(0) == pointer => false,
                Some(op::Store) => !user.operand(0).is_reference() || stores::is_known_owner(module, user),
                Some(op::Call) if user.calls("llvm.lifetime") || user.calls("llvm.memset") => true,
                Some(op::Call) if user.calls_exactly(symbol::COUNTED_COPY) => user.operand(0) != pointer,
                _ => {
                    user.is_call() && user.bundles().is_empty() && user.arguments().enumerate().all(is_copied)
                }
            };
            if !is_harmless {
                return true;
            }
        }
    }
    false
}

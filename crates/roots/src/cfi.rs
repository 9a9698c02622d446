//! Reduces the unwind table's row for one return address to a [`Step`] over three registers.

use gimli::{CfaRule, Reader, RegisterRule, UnwindContext, UnwindExpression};
use rootward_map::record::Register;
use rootward_platform::arch::{DWARF_REGISTERS, SIGNS_RETURN_ADDRESSES, strip_signature, thunk_jump_bytes};

use crate::Anchor;
use crate::anchor::strip_frame_flags;
use crate::error::Cause;
use crate::fde::{Entry, Section};

/// How to get from a frame to its caller. The canonical frame address (CFA) is the caller's `sp`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    cfa_register: Register,
    /// If this is `Some(n)`, the CFA is `*(register + offset) + n`, and not `register + offset`. GCC saves the
    /// CFA of a realigned frame in memory, and LLVM saves the frame register around a call that clobbers it.
    above_saved: Option<u8>,
    /// The return address is authenticated, and cannot be replaced.
    is_signed: bool,
    /// The frame is the thunk of a watermark that another copy of the runtime has set. It takes no stack, and
    /// `return_address_offset` is from its code to the word that says how much further the address is kept.
    is_thunk: bool,
    cfa_offset: i32,
    return_address_offset: i32,
    frame: Saved,
    base: Saved,
}

/// Where the caller's value of a register is saved. An offset of 0 from the CFA means that it is not saved,
/// because the register still holds it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed)]
struct Saved {
    offset: i32,
    from_frame_register: bool,
}

impl Step {
    /// Whether it has only the rules of an ordinary frame.
    pub fn is_plain(&self) -> bool {
        let is_from_frame_register = self.frame.from_frame_register || self.base.from_frame_register;
        !(self.above_saved.is_some() || self.is_thunk || is_from_frame_register)
    }

    /// Where the frame whose caller has this `sp` keeps its return address, if that may be replaced.
    pub fn return_address_word(&self, sp: usize) -> Option<*mut usize> {
        let word = sp.wrapping_add_signed(self.return_address_offset as isize);
        (!self.is_signed && !self.is_thunk).then_some(word as *mut usize)
    }

    /// # Safety
    /// `at` is a live frame at the return address that this step was made for.
    pub unsafe fn caller(&self, at: &Anchor) -> Anchor {
        let origin = at.register(self.cfa_register);
        // SAFETY: the caller's obligation.
        unsafe {
            if self.is_thunk {
                let distance = at.pc.wrapping_add_signed(self.return_address_offset as isize);
                let target = distance.wrapping_add((distance as *const usize).read_unaligned());
                return Anchor { pc: read(target, 0), ..*at };
            }
            let sp = match self.above_saved {
                None => origin.wrapping_add_signed(self.cfa_offset as isize),
                Some(distance) => read(origin, self.cfa_offset) + usize::from(distance),
            };
            let restore = |Saved { offset, from_frame_register }, value| match offset {
                _ if from_frame_register => read(at.frame, offset),
                0 => value,
                _ => read(sp, offset),
            };
            Anchor {
                pc: strip_signature(read(sp, self.return_address_offset)),
                sp,
                frame: strip_frame_flags(restore(self.frame, at.frame)),
                base: restore(self.base, at.base),
            }
        }
    }

    /// Makes `at` its caller.
    ///
    /// # Safety
    /// As for [`Self::caller`], and the step is plain.
    #[inline(always)]
    pub unsafe fn take_plain(&self, at: &mut Anchor) {
        let sp = at.register(self.cfa_register).wrapping_add_signed(self.cfa_offset as isize);
        // SAFETY: the caller's obligation.
        unsafe {
            (at.pc, at.sp) = (strip_signature(read(sp, self.return_address_offset)), sp);
            if self.frame.offset != 0 {
                at.frame = strip_frame_flags(read(sp, self.frame.offset));
            }
            if self.base.offset != 0 {
                at.base = read(sp, self.base.offset);
            }
        }
    }
}

/// # Safety
/// The unwind table says that a live frame has a word there.
#[inline(always)]
unsafe fn read(from: usize, offset: i32) -> usize {
    // SAFETY: the caller's obligation.
    unsafe { *(from as *const usize).byte_offset(offset as isize) }
}

/// What the unwind table says of a return address.
pub struct Unwind {
    /// The start of the function.
    pub entry: usize,
    /// `None` in the outermost frame of a stack.
    pub step: Option<Step>,
}

/// # Safety
/// The code that `pc` returns to stays loaded during the call.
pub unsafe fn find(pc: usize) -> Result<Unwind, Cause> {
    // A call that does not return may be the last instruction of its function.
    let call = pc - 1;
    // SAFETY: the caller's obligation.
    let entry = unsafe { Entry::find(call) }.ok_or(Cause::NoUnwindInformation)?;
    if entry.is_signal_trampoline {
        return Err(Cause::SignalHandler);
    }
    let (section, bases, fde) = (entry.section(), &entry.bases, entry.parse()?);
    let mut context = UnwindContext::new();
    let row = fde.unwind_info_for_address(&section, bases, &mut context, call as u64)?;
    let expression = |expression| simple_expression(&section, expression);

    let start = fde.initial_address() as usize;
    let return_address_offset = match row.register(fde.cie().return_address_register()) {
        Some(RegisterRule::Undefined) => return Ok(Unwind { entry: start, step: None }),
        Some(RegisterRule::Offset(offset)) => narrow(offset)?,
        Some(RegisterRule::ValExpression(rule)) => {
            let offset = thunk_jump_bytes(rule.get(&section)?.0.slice()).ok_or(Cause::UnusualFrame)?;
            let step = Step { is_thunk: true, return_address_offset: offset.into(), ..Step::default() };
            return Ok(Unwind { entry: start, step: Some(step) });
        }
        None | Some(RegisterRule::SameValue) => return Err(Cause::NoReturnAddress),
        _ => return Err(Cause::UnusualFrame),
    };
    let (cfa_register, cfa_offset, above_saved) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => (tracked(register)?, narrow(offset)?, None),
        CfaRule::Expression(rule) => expression(rule)?,
    };
    let saved = |register: Register| match row.register(gimli::Register(DWARF_REGISTERS[register as usize])) {
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => Ok(Saved::default()),
        Some(RegisterRule::Offset(offset)) if offset != 0 => {
            Ok(Saved { offset: narrow(offset)?, from_frame_register: false })
        }
        Some(RegisterRule::Expression(rule)) => match expression(rule)? {
            (Register::Frame, offset, None) => Ok(Saved { offset, from_frame_register: true }),
            _ => Err(Cause::UnusualFrame),
        },
        Some(_) => Err(Cause::UnusualFrame),
    };
    let (frame, base) = (saved(Register::Frame)?, saved(Register::Base)?);
    let is_signed = SIGNS_RETURN_ADDRESSES
        && !matches!(row.register(gimli::AArch64::RA_SIGN_STATE), None | Some(RegisterRule::Constant(0)));
    let step = Step {
        cfa_register,
        above_saved,
        is_signed,
        is_thunk: false,
        cfa_offset,
        return_address_offset,
        frame,
        base,
    };
    Ok(Unwind { entry: start, step: Some(step) })
}

/// Reads `register + offset`. If the word at that address is meant, also gives what is added to it.
/// Gimli's parser of all operations would add several kilobytes to every program.
fn simple_expression(
    section: &Section,
    expression: UnwindExpression<usize>,
) -> Result<(Register, i32, Option<u8>), Cause> {
    const DEREF: u8 = gimli::DW_OP_deref.0;
    const PLUS_CONSTANT: u8 = gimli::DW_OP_plus_uconst.0;
    const CONSTANT: u8 = gimli::DW_OP_consts.0;
    const PLUS: u8 = gimli::DW_OP_plus.0;
    let mut bytes = expression.get(section)?.0;
    let register = bytes.read_u8()?.checked_sub(gimli::DW_OP_breg0.0).ok_or(Cause::UnusualFrame)?;
    let (register, offset) = (tracked(gimli::Register(register.into()))?, narrow(bytes.read_sleb128()?)?);
    let (added, rest): (u64, &[u8]) = match *bytes.slice() {
        [] => return Ok((register, offset, None)),
        [DEREF] => return Ok((register, offset, Some(0))),
        [DEREF, PLUS_CONSTANT, ..] => (bytes.skip(2).and_then(|()| bytes.read_uleb128())?, &[]),
        [DEREF, CONSTANT, ..] => (bytes.skip(2).and_then(|()| bytes.read_sleb128())? as u64, &[PLUS]),
        _ => return Err(Cause::UnusualFrame),
    };
    let added = u8::try_from(added).ok().filter(|_| bytes.slice() == rest).ok_or(Cause::UnusualFrame)?;
    Ok((register, offset, Some(added)))
}

fn tracked(register: gimli::Register) -> Result<Register, Cause> {
    let index = DWARF_REGISTERS.iter().position(|&known| known == register.0).ok_or(Cause::UnusualFrame)?;
    Ok([Register::Stack, Register::Frame, Register::Base][index])
}

fn narrow(offset: i64) -> Result<i32, Cause> {
    i32::try_from(offset).or(Err(Cause::UnusualFrame))
}

//! Reduces the unwind table's row for one return address to a [`Step`] over three registers.

use std::ffi::c_void;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, EndianSlice, NativeEndian, Operation, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection,
};
use rootward_map::record::Register;

use crate::Anchor;
use crate::anchor::{DWARF_REGISTERS, VENDOR, strip_signature};
use crate::error::Cause;

/// How to get from a frame to its caller. The canonical frame address (CFA) is the caller's `sp`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    cfa_register: Register,
    /// The register and offset give the place where the CFA is saved, as in GCC's realigned frames.
    cfa_is_saved: bool,
    /// The return address is authenticated, and cannot be replaced.
    is_signed: bool,
    cfa_offset: i32,
    return_address_offset: i32,
    frame: Saved,
    base: Saved,
}

/// Where the caller's value of a register is. Zero from the CFA means that it is still in place.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed)]
struct Saved {
    offset: i32,
    from_frame_register: bool,
}

impl Step {
    /// Whether it has only the rules that LLVM writes.
    pub fn is_plain(&self) -> bool {
        !(self.cfa_is_saved || self.frame.from_frame_register || self.base.from_frame_register)
    }

    /// Where the frame whose caller has this `sp` keeps its return address, if that may be replaced.
    pub fn return_address_word(&self, sp: usize) -> Option<*mut usize> {
        (!self.is_signed).then_some(sp.wrapping_add_signed(self.return_address_offset as isize) as *mut usize)
    }

    /// # Safety
    /// `at` is a live frame at the return address that this step was made for.
    pub unsafe fn caller(&self, at: &Anchor) -> Anchor {
        let origin = at.register(self.cfa_register);
        // SAFETY: the caller's obligation.
        unsafe {
            let sp = match self.cfa_is_saved {
                false => origin.wrapping_add_signed(self.cfa_offset as isize),
                true => read(origin, self.cfa_offset),
            };
            let restore = |Saved { offset, from_frame_register }, value| match offset {
                _ if from_frame_register => read(at.frame, offset),
                0 => value,
                _ => read(sp, offset),
            };
            Anchor {
                pc: strip_signature(read(sp, self.return_address_offset)),
                sp,
                frame: restore(self.frame, at.frame),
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
                at.frame = read(sp, self.frame.offset);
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

#[derive(Default)]
#[repr(C)]
struct Bases {
    text: usize,
    data: usize,
    function: usize,
}

unsafe extern "C" {
    fn _Unwind_Find_FDE(pc: *const c_void, bases: *mut Bases) -> *const u8;
}

type Section = EhFrame<EndianSlice<'static, NativeEndian>>;

/// # Safety
/// The code that `pc` returns to stays loaded during the call.
pub unsafe fn find(pc: usize) -> Result<Unwind, Cause> {
    // A call that does not return may be the last instruction of its function.
    let call = pc - 1;
    let mut found = Bases::default();
    // SAFETY: any address may be looked up.
    let fde = unsafe { _Unwind_Find_FDE(call as *const c_void, &mut found) };
    if fde.is_null() {
        return Err(Cause::NoUnwindInformation);
    }
    // SAFETY: an FDE starts with its length and the distance back to its CIE, in the same section.
    let (bytes, fde_offset) = unsafe {
        let [length, distance] = fde.cast::<[u32; 2]>().read_unaligned().map(|field| field as usize);
        let fde_offset = distance - size_of::<u32>();
        (std::slice::from_raw_parts(fde.sub(fde_offset), distance + length), fde_offset)
    };
    let mut section = EhFrame::new(bytes, NativeEndian);
    section.set_vendor(VENDOR);
    let bases = BaseAddresses::default()
        .set_eh_frame(bytes.as_ptr() as u64)
        .set_text(found.text as u64)
        .set_got(found.data as u64);
    let fde = section.fde_from_offset(&bases, EhFrameOffset(fde_offset), Section::cie_from_offset)?;
    if fde.is_signal_trampoline() {
        return Err(Cause::SignalHandler);
    }
    let mut context = UnwindContext::new();
    let row = fde.unwind_info_for_address(&section, &bases, &mut context, call as u64)?;
    let expression = |expression| simple_expression(&section, fde.cie().encoding(), expression);

    let entry = fde.initial_address() as usize;
    let return_address_offset = match row.register(fde.cie().return_address_register()) {
        Some(RegisterRule::Undefined) => return Ok(Unwind { entry, step: None }),
        Some(RegisterRule::Offset(offset)) => narrow(offset)?,
        _ => return Err(Cause::UnusualFrame),
    };
    let (cfa_register, cfa_offset, cfa_is_saved) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => (tracked(register)?, narrow(offset)?, false),
        CfaRule::Expression(rule) => expression(rule)?,
    };
    let saved = |register: Register| match row.register(DWARF_REGISTERS[register as usize]) {
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => Ok(Saved::default()),
        Some(RegisterRule::Offset(offset)) if offset != 0 => {
            Ok(Saved { offset: narrow(offset)?, from_frame_register: false })
        }
        Some(RegisterRule::Expression(rule)) => match expression(rule)? {
            (Register::Frame, offset, false) => Ok(Saved { offset, from_frame_register: true }),
            _ => Err(Cause::UnusualFrame),
        },
        Some(_) => Err(Cause::UnusualFrame),
    };
    let (frame, base) = (saved(Register::Frame)?, saved(Register::Base)?);
    let is_signed = VENDOR == gimli::Vendor::AArch64
        && !matches!(row.register(gimli::AArch64::RA_SIGN_STATE), None | Some(RegisterRule::Constant(0)));
    let step = Step { cfa_register, cfa_is_saved, is_signed, cfa_offset, return_address_offset, frame, base };
    Ok(Unwind { entry, step: Some(step) })
}

/// Reads `register + offset`, and whether the word at that address is meant.
fn simple_expression(
    section: &Section,
    encoding: gimli::Encoding,
    expression: UnwindExpression<usize>,
) -> Result<(Register, i32, bool), Cause> {
    let mut operations = expression.get(section)?.operations(encoding);
    match (operations.next()?, operations.next()?, operations.next()?) {
        (
            Some(Operation::RegisterOffset { register, offset, .. }),
            load @ (None | Some(Operation::Deref { size: 8, .. })),
            None,
        ) => Ok((tracked(register)?, narrow(offset)?, load.is_some())),
        _ => Err(Cause::UnusualFrame),
    }
}

fn tracked(register: gimli::Register) -> Result<Register, Cause> {
    let index = DWARF_REGISTERS.iter().position(|&known| known == register).ok_or(Cause::UnusualFrame)?;
    Ok([Register::Stack, Register::Frame, Register::Base][index])
}

fn narrow(offset: i64) -> Result<i32, Cause> {
    i32::try_from(offset).or(Err(Cause::UnusualFrame))
}

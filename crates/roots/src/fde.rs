//! Finds a function's entry in the unwind table, and copies it in a form that gimli reads.
//!
//! AArch64 has extensions that gimli refuses. They tell how a return address was signed or that a frame
//! is tagged, and the walker needs to know neither.

use std::hash::Hasher;

use gimli::{
    BaseAddresses, EhFrame, EhFrameOffset, EndianSlice, FrameDescriptionEntry, NativeEndian, UnwindSection,
};
use rootward_platform::arch::SIGNS_RETURN_ADDRESSES;
use rootward_platform::os::unwind::find_fde;

/// A CIE and an FDE each start with a field for the length of the rest.
const LENGTH_BYTES: usize = size_of::<u32>();
/// Where a CIE's augmentation string starts.
const AUGMENTATION: usize = 9;
/// `DW_CFA_AARCH64_negate_ra_state_with_pc`.
const NEGATE_WITH_PC: u8 = 0x2c;

type Bytes<'a> = EndianSlice<'a, NativeEndian>;
pub type Section<'a> = EhFrame<Bytes<'a>>;

/// A CIE, followed by one of its FDEs.
pub struct Entry {
    bytes: Vec<u8>,
    fde_offset: usize,
    pub bases: BaseAddresses,
    pub is_signal_trampoline: bool,
}

/// # Safety
/// A CIE or an FDE starts there, and stays loaded while the result is used.
unsafe fn record<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: the caller's obligation.
    unsafe { std::slice::from_raw_parts(start, LENGTH_BYTES + start.cast::<u32>().read_unaligned() as usize) }
}

/// # Safety
/// An FDE starts there, and stays loaded while the result is used.
unsafe fn cie_and_fde<'a>(start: *const u8) -> (&'a [u8], &'a [u8]) {
    // SAFETY: an FDE's second field is the distance from there back to its CIE.
    unsafe {
        let field = start.add(LENGTH_BYTES);
        (record(field.sub(field.cast::<u32>().read_unaligned() as usize)), record(start))
    }
}

/// A hash of the place and the bytes of the entry that covers `pc`. It is never zero.
///
/// # Safety
/// The code at `pc` stays loaded during the call.
pub unsafe fn fingerprint(pc: usize) -> u32 {
    let mut hasher = rustc_hash::FxHasher::default();
    if let Some((start, _)) = find_fde(pc) {
        // SAFETY: the caller's obligation.
        let (cie, fde) = unsafe { cie_and_fde(start) };
        hasher.write_usize(start as usize);
        [cie, fde].iter().for_each(|bytes| hasher.write(bytes));
    }
    (hasher.finish() as u32).max(1)
}

impl Entry {
    /// # Safety
    /// The code at `pc` stays loaded during the call.
    pub unsafe fn find(pc: usize) -> Option<Self> {
        let (start, found) = find_fde(pc)?;
        // SAFETY: the caller's obligation.
        let (cie, fde) = unsafe { cie_and_fde(start) };
        let distance = ((cie.len() + LENGTH_BYTES) as u32).to_ne_bytes();
        let mut bytes = [cie, &fde[..LENGTH_BYTES], &distance, fde.get(2 * LENGTH_BYTES..)?].concat();

        let mut is_signal_trampoline = false;
        for letter in bytes.iter_mut().skip(AUGMENTATION).take_while(|letter| **letter != 0) {
            is_signal_trampoline |= *letter == b'S';
            // These say that the B key signs, and that the frame is tagged. Like `S`, they have no data.
            if matches!(letter, b'B' | b'G') {
                *letter = b'S';
            }
        }
        let bases = BaseAddresses::default()
            .set_eh_frame((start as usize - cie.len()) as u64)
            .set_text(found.text as u64)
            .set_got(found.data as u64);
        let mut entry = Self { bytes, fde_offset: cie.len(), bases, is_signal_trampoline };
        if SIGNS_RETURN_ADDRESSES {
            entry.simplify_signing();
        }
        Some(entry)
    }

    pub fn section(&self) -> Section<'_> {
        let mut section = EhFrame::new(&self.bytes, NativeEndian);
        section.set_vendor(if SIGNS_RETURN_ADDRESSES {
            gimli::Vendor::AArch64
        } else {
            gimli::Vendor::Default
        });
        section
    }

    pub fn parse(&self) -> gimli::Result<FrameDescriptionEntry<Bytes<'_>>> {
        self.section().fde_from_offset(&self.bases, EhFrameOffset(self.fde_offset), Section::cie_from_offset)
    }

    /// How many instructions come before the first [`NEGATE_WITH_PC`], if there is one.
    fn first_negation_with_pc(&self) -> Option<usize> {
        let (section, fde) = (self.section(), self.parse().ok()?);
        let mut instructions = fde.instructions(&section, &self.bases);
        let mut count = 0;
        loop {
            match instructions.next() {
                Ok(Some(_)) => count += 1,
                Err(gimli::Error::UnknownCallFrameInstruction(gimli::DwCfa(NEGATE_WITH_PC))) => {
                    return Some(count);
                }
                _ => return None,
            }
        }
    }

    /// Makes each [`NEGATE_WITH_PC`] the plain negation. Gimli does not say where an instruction lies,
    /// so each byte of that value is changed in turn, and changed back if gimli gets no further.
    fn simplify_signing(&mut self) {
        let mut obstacle = self.first_negation_with_pc();
        for at in self.fde_offset + 2 * LENGTH_BYTES..self.bytes.len() {
            if obstacle.is_some() && self.bytes[at] == NEGATE_WITH_PC {
                self.bytes[at] = gimli::DW_CFA_AARCH64_negate_ra_state.0;
                let next = self.first_negation_with_pc();
                if next == obstacle {
                    self.bytes[at] = NEGATE_WITH_PC;
                }
                obstacle = next;
            }
        }
    }
}

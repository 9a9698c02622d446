//! Uses ORC as a plain loader of finished objects. They share one name space, and ORC looks in the
//! process for the symbols that it lacks.

use std::ffi::c_void;
use std::ptr::null_mut;

use llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use llvm_sys::error::LLVMErrorRef;
use llvm_sys::orc2::lljit::*;
use llvm_sys::orc2::*;

use super::{c_string, take_error};

/// Links objects into this process and registers their unwind tables. It runs none of their code.
#[derive(Debug)]
pub struct Loader {
    raw: LLVMOrcLLJITRef,
    /// The causes of a failed lookup, which ORC passes to a callback and leaves out of the error.
    causes: *mut Vec<String>,
}

/// Objects that are unloaded together. Pass it to [`Loader::unload`] of the loader that made it.
#[derive(Debug)]
pub struct Group(LLVMOrcResourceTrackerRef);

// ORC ties nothing to a thread, and with no compile threads it works only during our calls.
unsafe impl Send for Loader {}
unsafe impl Send for Group {}

extern "C" fn on_error(causes: *mut c_void, error: LLVMErrorRef) {
    unsafe { (*causes.cast::<Vec<String>>()).extend(take_error(error).err()) }
}

impl Loader {
    /// A loader that knows only the symbols that the process exports.
    pub(crate) fn new() -> Result<Self, String> {
        let mut raw = null_mut();
        unsafe {
            take_error(LLVMOrcCreateLLJIT(&mut raw, null_mut()))?;
            let loader = Self { raw, causes: Box::into_raw(Box::default()) };
            LLVMOrcExecutionSessionSetErrorReporter(loader.session(), on_error, loader.causes.cast());
            // This removes ORC's own `atexit`, whose handlers `exit` would never run.
            take_error(LLVMOrcJITDylibClear(loader.library())).map(|()| loader)
        }
    }

    fn session(&self) -> LLVMOrcExecutionSessionRef {
        unsafe { LLVMOrcLLJITGetExecutionSession(self.raw) }
    }

    fn library(&self) -> LLVMOrcJITDylibRef {
        unsafe { LLVMOrcLLJITGetMainJITDylib(self.raw) }
    }

    /// Gives a name to an address of the host.
    pub fn define(&mut self, name: &str, address: usize) -> Result<(), String> {
        let exported = LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8;
        let flags = LLVMJITSymbolFlags { GenericFlags: exported, TargetFlags: 0 };
        unsafe {
            let mut symbol = LLVMOrcCSymbolMapPair {
                Name: LLVMOrcExecutionSessionIntern(self.session(), c_string(name).as_ptr()),
                Sym: LLVMJITEvaluatedSymbol { Address: address as u64, Flags: flags },
            };
            let unit = LLVMOrcAbsoluteSymbols(&mut symbol, 1);
            take_error(LLVMOrcJITDylibDefine(self.library(), unit))
                .inspect_err(|_| LLVMOrcDisposeMaterializationUnit(unit))
        }
    }

    /// An empty group.
    pub fn group(&mut self) -> Group {
        Group(unsafe { LLVMOrcJITDylibCreateResourceTracker(self.library()) })
    }

    /// Adds an object, which is linked when one of its symbols is first looked up.
    pub fn add(&mut self, group: &Group, name: &str, object: &[u8]) -> Result<(), String> {
        let (start, name) = (object.as_ptr().cast(), c_string(name));
        unsafe {
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(start, object.len(), name.as_ptr());
            take_error(LLVMOrcLLJITAddObjectFileWithRT(self.raw, group.0, buffer))
        }
    }

    /// The address of a symbol that was defined or added.
    pub fn lookup(&mut self, name: &str) -> Result<usize, String> {
        let mut address = 0;
        let found =
            unsafe { take_error(LLVMOrcLLJITLookup(self.raw, &mut address, c_string(name).as_ptr())) };
        let cause = std::mem::take(unsafe { &mut *self.causes }).into_iter().next();
        found.map(|()| address as usize).map_err(|failure| cause.unwrap_or(failure))
    }

    /// Frees a group's memory and names.
    pub fn unload(&mut self, group: Group) -> Result<(), String> {
        unsafe {
            let removed = take_error(LLVMOrcResourceTrackerRemove(group.0));
            LLVMOrcReleaseResourceTracker(group.0);
            LLVMOrcSymbolStringPoolClearDeadEntries(LLVMOrcExecutionSessionGetSymbolStringPool(
                self.session(),
            ));
            removed
        }
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        unsafe {
            drop(take_error(LLVMOrcDisposeLLJIT(self.raw)));
            drop(Box::from_raw(self.causes));
        }
    }
}

//! A target machine: LLVM's passes and its back end.

use std::ptr::null_mut;
use std::sync::Once;

use llvm_sys::target::*;
use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::*;

use super::{Module, c_string, take_buffer, take_error, take_message};

pub struct Machine {
    raw: LLVMTargetMachineRef,
    vectorizes: bool,
}

/// The name and the features of this computer's processor.
pub fn host_cpu() -> (String, String) {
    unsafe { (take_message(LLVMGetHostCPUName()), take_message(LLVMGetHostCPUFeatures())) }
}

/// LLVM's five `LLVMInitialize` functions for one processor. They may be called at any time, and no other
/// function may be listed here.
pub type BackEnd = [unsafe extern "C" fn()];

/// Only the first call has an effect, because LLVM's registry must not change while another thread reads it.
pub fn initialize_back_ends<'a>(back_ends: impl Iterator<Item = &'a BackEnd>) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| back_ends.flatten().for_each(|initialize| unsafe { initialize() }));
}

impl Machine {
    /// A machine for an optimization level from 0 to 3.
    pub fn new(triple: &str, cpu: &str, features: &str, level: u8, is_pic: bool) -> Result<Self, String> {
        use LLVMCodeGenOptLevel::*;
        let (triple, cpu, features) = (c_string(triple), c_string(cpu), c_string(features));
        let effort = match level {
            0 => LLVMCodeGenLevelNone,
            1 => LLVMCodeGenLevelLess,
            2 => LLVMCodeGenLevelDefault,
            _ => LLVMCodeGenLevelAggressive,
        };
        let (mut target, mut message) = (null_mut(), null_mut());
        unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut message) != 0 {
                return Err(take_message(message));
            }
            let relocation =
                if is_pic { LLVMRelocMode::LLVMRelocPIC } else { LLVMRelocMode::LLVMRelocStatic };
            let raw = LLVMCreateTargetMachine(
                target,
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                effort,
                relocation,
                LLVMCodeModel::LLVMCodeModelDefault,
            );
            // GlobalISel lowers no safepoint, and outlining would move them out of their functions.
            LLVMSetTargetMachineGlobalISel(raw, 0);
            LLVMSetTargetMachineMachineOutliner(raw, 0);
            Ok(Self { raw, vectorizes: level >= 2 })
        }
    }

    pub fn data_layout(&self) -> String {
        unsafe {
            let layout = LLVMCreateTargetDataLayout(self.raw);
            let text = take_message(LLVMCopyStringRepOfTargetData(layout));
            LLVMDisposeTargetData(layout);
            text
        }
    }

    /// Whether a global is `dso_local`.
    pub fn binds_directly(&self, global: super::Value) -> bool {
        unsafe extern "C" {
            /// The C API has no such query. Its handles are the C++ objects' addresses.
            #[link_name = "_ZNK4llvm13TargetMachine20shouldAssumeDSOLocalEPKNS_11GlobalValueE"]
            fn should_assume_dso_local(
                machine: LLVMTargetMachineRef,
                global: llvm_sys::prelude::LLVMValueRef,
            ) -> bool;
        }
        unsafe { should_assume_dso_local(self.raw, global.0) }
    }

    pub fn optimize(&self, module: &Module, passes: &str) -> Result<(), String> {
        module.assert_no_erased_operand();
        module.with_pass_options(|options| unsafe {
            LLVMPassBuilderOptionsSetSLPVectorization(options, self.vectorizes.into());
            LLVMRunPasses(module.raw, c_string(passes).as_ptr(), self.raw, options)
        })
    }

    /// The object file, or the assembly. The module is of no further use.
    pub fn emit(&self, module: &Module, assembly: bool) -> Result<Vec<u8>, String> {
        module.assert_no_erased_operand();
        let kind = if assembly {
            LLVMCodeGenFileType::LLVMAssemblyFile
        } else {
            LLVMCodeGenFileType::LLVMObjectFile
        };
        let (mut buffer, mut message) = (null_mut(), null_mut());
        if unsafe {
            LLVMTargetMachineEmitToMemoryBuffer(self.raw, module.raw, kind, &mut message, &mut buffer)
        } != 0
        {
            return Err(unsafe { take_message(message) });
        }
        let bytes = unsafe { take_buffer(buffer) };
        module.reported_error().map(|()| bytes)
    }
}

impl Module {
    /// Runs passes that need no target on one function, even if it is `optnone`.
    pub fn transform(&self, function: super::Value, passes: &str) -> Result<(), String> {
        let optnone = function.attribute(super::Position::Function, "optnone");
        function.remove_attributes(super::Position::Function, &["optnone"]);
        let result = self.with_pass_options(|options| unsafe {
            LLVMRunPassesOnFunction(function.0, c_string(passes).as_ptr(), null_mut(), options)
        });
        optnone.into_iter().for_each(|optnone| function.add_attribute(super::Position::Function, optnone));
        result
    }

    fn with_pass_options(
        &self,
        run: impl FnOnce(LLVMPassBuilderOptionsRef) -> llvm_sys::error::LLVMErrorRef,
    ) -> Result<(), String> {
        let options = unsafe { LLVMCreatePassBuilderOptions() };
        let error = run(options);
        unsafe { LLVMDisposePassBuilderOptions(options) };
        unsafe { take_error(error) }.and_then(|()| self.reported_error())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        unsafe { LLVMDisposeTargetMachine(self.raw) }
    }
}

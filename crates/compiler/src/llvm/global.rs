//! Functions and global variables.

use std::ffi::CStr;

use llvm_sys::core::*;
use llvm_sys::{LLVMThreadLocalMode, LLVMVisibility, analysis, comdat};

use super::{Block, Linkage, Module, Type, UNNAMED, Value, c_string, list};

impl Value {
    pub fn is_function(self) -> bool {
        self.is_a(LLVMIsAFunction)
    }

    pub fn is_variable(self) -> bool {
        self.is_a(LLVMIsAGlobalVariable)
    }

    pub fn is_alias(self) -> bool {
        self.is_a(LLVMIsAGlobalAlias)
    }

    pub fn is_ifunc(self) -> bool {
        self.is_a(LLVMIsAGlobalIFunc)
    }

    pub fn is_declaration(self) -> bool {
        unsafe { LLVMIsDeclaration(self.0) != 0 }
    }

    /// Whether a function passes LLVM's verifier.
    pub fn is_valid(self) -> bool {
        unsafe {
            analysis::LLVMVerifyFunction(self.0, analysis::LLVMVerifierFailureAction::LLVMReturnStatusAction)
                == 0
        }
    }

    /// Whether the body here is the one that will run: the linker cannot pick another. What the
    /// dynamic linker may interpose has been given a weak linkage by `prepare::overrides`.
    pub fn is_exact_definition(self) -> bool {
        use Linkage::{LLVMExternalLinkage, LLVMInternalLinkage, LLVMPrivateLinkage};
        !self.is_declaration()
            && matches!(self.linkage(), LLVMExternalLinkage | LLVMInternalLinkage | LLVMPrivateLinkage)
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage)
    }

    /// Whether a function is `local_unnamed_addr`. The optimizer adds that to most functions and front ends
    /// do not, so it shows that a module has been optimized.
    pub fn has_local_unnamed_address(self) -> bool {
        unsafe { LLVMGetUnnamedAddress(self.0) == llvm_sys::LLVMUnnamedAddr::LLVMLocalUnnamedAddr }
    }

    pub fn linkage(self) -> Linkage {
        unsafe { LLVMGetLinkage(self.0) }
    }

    pub fn set_linkage(self, linkage: Linkage) {
        unsafe { LLVMSetLinkage(self.0, linkage) }
    }

    pub fn has_default_visibility(self) -> bool {
        unsafe { LLVMGetVisibility(self.0) == LLVMVisibility::LLVMDefaultVisibility }
    }

    pub fn has_comdat(self) -> bool {
        !unsafe { comdat::LLVMGetComdat(self.0) }.is_null()
    }

    pub fn hide(self) {
        unsafe { LLVMSetVisibility(self.0, LLVMVisibility::LLVMHiddenVisibility) }
    }

    /// Makes it `dso_local`, which the C API only does for what is hidden. It must not stay hidden, or
    /// the linker would not export its definition.
    pub fn bind_directly(self) {
        self.hide();
        unsafe { LLVMSetVisibility(self.0, LLVMVisibility::LLVMDefaultVisibility) }
    }

    /// The type of a function, or of what a variable holds.
    pub fn value_type(self) -> Type {
        Type(unsafe { LLVMGlobalGetValueType(self.0) })
    }

    pub fn initializer(self) -> Option<Value> {
        Value::new(unsafe { LLVMGetInitializer(self.0) })
    }

    pub fn set_initializer(self, value: Value) {
        unsafe { LLVMSetInitializer(self.0, value.0) }
    }

    pub fn is_read_only(self) -> bool {
        unsafe { LLVMIsGlobalConstant(self.0) != 0 }
    }

    pub fn is_thread_local(self) -> bool {
        unsafe { LLVMIsThreadLocal(self.0) != 0 }
    }

    /// Puts a variable in static thread-local storage, and in the executable's own if `in_executable`.
    pub fn set_thread_local(self, in_executable: bool) {
        use LLVMThreadLocalMode::{LLVMInitialExecTLSModel, LLVMLocalExecTLSModel};
        unsafe {
            LLVMSetThreadLocalMode(
                self.0,
                if in_executable { LLVMLocalExecTLSModel } else { LLVMInitialExecTLSModel },
            )
        }
    }

    pub fn has_section(self) -> bool {
        let section = unsafe { LLVMGetSection(self.0) };
        !section.is_null() && !unsafe { CStr::from_ptr(section) }.is_empty()
    }

    pub fn set_section(self, name: &str) {
        unsafe { LLVMSetSection(self.0, c_string(name).as_ptr()) }
    }

    pub fn set_comdat(self, module: &Module, name: &str) {
        // Mach-O has none, and its linker merges weak definitions without.
        if module.triple().contains("apple") {
            return;
        }
        unsafe {
            comdat::LLVMSetComdat(self.0, comdat::LLVMGetOrInsertComdat(module.raw, c_string(name).as_ptr()))
        }
    }

    pub fn share_comdat(self, with: Value) {
        unsafe { comdat::LLVMSetComdat(self.0, comdat::LLVMGetComdat(with.0)) }
    }

    /// Has the linker keep or drop this variable together with `function`.
    pub fn associate_with(self, function: Value) {
        self.share_comdat(function);
        unsafe {
            let node = LLVMMDNodeInContext2(self.context(), &mut LLVMValueAsMetadata(function.0), 1);
            LLVMGlobalSetMetadata(self.0, self.metadata_kind("associated"), node);
        }
    }

    /// Whether a function already has data just before its entry.
    pub fn has_prefix(self) -> bool {
        let mut count = 0;
        let entries = unsafe { LLVMGlobalCopyAllMetadata(self.0, &mut count) };
        let mut kinds =
            (0..count as u32).map(|entry| unsafe { LLVMValueMetadataEntriesGetKind(entries, entry) });
        let is_typed = kinds
            .any(|kind| ["kcfi_type", "func_sanitize"].iter().any(|name| kind == self.metadata_kind(name)));
        unsafe { LLVMDisposeValueMetadataEntries(entries) };
        is_typed
            || unsafe { LLVMHasPrefixData(self.0) } != 0
            || self.has_attribute("patchable-function-prefix")
    }

    pub fn set_prefix(self, data: Value) {
        unsafe { LLVMSetPrefixData(self.0, data.0) }
    }

    /// Whether a function names one of LLVM's strategies for statepoints.
    pub fn has_statepoint_strategy(self) -> bool {
        let name = unsafe { LLVMGetGC(self.0) };
        !name.is_null() && [c"statepoint-example", c"coreclr"].contains(&unsafe { CStr::from_ptr(name) })
    }

    pub fn has_strategy(self) -> bool {
        !unsafe { LLVMGetGC(self.0) }.is_null()
    }

    pub fn clear_strategy(self) {
        unsafe { LLVMSetGC(self.0, std::ptr::null()) }
    }

    /// Gives a function a personality that runs cleanups, unless it has one.
    pub fn ensure_personality(self, module: &Module) {
        let is_windows = module.triple().contains("windows");
        self.default_personality(
            module,
            if is_windows { "__gcc_personality_seh0" } else { "__gcc_personality_v0" },
        );
    }

    pub(super) fn default_personality(self, module: &Module, name: &str) {
        if unsafe { LLVMHasPersonalityFn(self.0) } == 0 {
            let personality = module.declare(name, module.int(32).function(&[]));
            unsafe { LLVMSetPersonalityFn(self.0, personality.0) }
        }
    }

    pub fn parameters(self) -> Vec<Value> {
        list(unsafe { LLVMGetFirstParam(self.0) }, LLVMGetNextParam).map(Value).collect()
    }

    pub fn entry(self) -> Block {
        Block(unsafe { LLVMGetFirstBasicBlock(self.0) })
    }

    pub fn blocks(self) -> Vec<Block> {
        list(self.entry().0, LLVMGetNextBasicBlock).map(Block).collect()
    }

    /// A function's instructions as they are now.
    pub fn instructions(self) -> Vec<Value> {
        self.blocks().into_iter().flat_map(Block::instructions).collect()
    }

    pub fn add_block(self) -> Block {
        Block(unsafe { LLVMAppendBasicBlockInContext(self.context(), self.0, UNNAMED) })
    }

    /// Erases a function or variable that nothing uses.
    #[track_caller]
    pub fn erase_global(self) {
        // An unused constant expression may still be among the users.
        assert!(!self.users().any(Value::is_instruction), "an erased global still has users");
        unsafe { if self.is_function() { LLVMDeleteFunction(self.0) } else { LLVMDeleteGlobal(self.0) } }
    }
}

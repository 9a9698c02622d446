//! A module to work on.

use std::fmt;
use std::path::Path;

use llvm_sys::prelude::LLVMModuleRef;

use crate::{Error, Result};

/// A module, as text or bitcode. It belongs to no LLVM context, and may go to another thread.
pub struct Input(pub(crate) rootward_compiler::Input);

impl Input {
    /// Text or bitcode in memory. The name is for messages.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self(rootward_compiler::Input { name: name.into(), bytes: bytes.into() })
    }

    /// A `.ll` or `.bc` file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::cannot_read(path, cause))?;
        Ok(Self::new(path.to_string_lossy(), bytes))
    }

    /// A copy of a module that was built in memory, which stays the caller's and is not changed.
    /// With inkwell, pass `module.as_mut_ptr()`.
    ///
    /// # Safety
    /// `module` is a live module of LLVM 22, and no other thread is using its context.
    pub unsafe fn from_module(name: impl Into<String>, module: LLVMModuleRef) -> Self {
        // SAFETY: the caller's obligation.
        Self::new(name, unsafe { rootward_compiler::bitcode_of(module) })
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its text or bitcode.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl Clone for Input {
    fn clone(&self) -> Self {
        Self::new(self.name(), self.bytes())
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Input").field("name", &self.name()).finish_non_exhaustive()
    }
}

//! A thin wrapper of LLVM's C API, and the only `unsafe` code of the compiler.
//!
//! [`Value`], [`Type`] and [`Block`] are plain handles. Every `unsafe` block here has the same
//! obligation, which the stages of this crate meet and no outside code can break: a handle is used
//! while its [`Module`] lives and before one of LLVM's passes deletes it, and a method whose name
//! speaks of one kind of value is called on that kind. Each module has a context of its own, on one
//! thread. The use of an instruction that we have erased fails an assertion.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod atomic;
mod attributes;
mod block;
mod builder;
mod call;
mod copy;
mod debug;
mod erased;
mod funclet;
mod global;
mod machine;
mod module;
mod orc;
mod types;
mod value;
mod word;
mod worker;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};

use llvm_sys::prelude::{
    LLVMBasicBlockRef, LLVMBuilderRef, LLVMContextRef, LLVMModuleRef, LLVMTypeRef, LLVMValueRef,
};
use rootward_map::abi::Run;
use rustc_hash::FxHashMap;

pub use attributes::{Attribute, Memory, Position};
pub use builder::Odds;
pub use call::{Bundle, Call, Convention, Tail};
pub use debug::{DebugValue, DebugWriter};
pub use llvm_sys::LLVMIntPredicate::{
    LLVMIntEQ as EQ, LLVMIntNE as NE, LLVMIntUGE as UGE, LLVMIntUGT as UGT, LLVMIntULT as ULT,
};
pub use llvm_sys::{LLVMLinkage as Linkage, LLVMOpcode as Opcode};
pub use machine::{BackEnd, Machine, host_cpu, initialize_back_ends};
pub use module::bitcode_of;
pub use orc::{Group, Loader};
pub use types::Kind;
pub use word::{in_words, word_bits, word_bytes};
pub use worker::{Failure, isolated, memory_limit};

/// A module, with the context that it owns.
pub struct Module {
    raw: LLVMModuleRef,
    context: LLVMContextRef,
    /// Boxed, as the context points to it.
    errors: Box<RefCell<Vec<String>>>,
    /// Of aggregates, which LLVM may walk anew for each question.
    sizes: RefCell<FxHashMap<Type, Option<u64>>>,
    /// Where the references of each struct lie, if they make few runs. `ir::layout` fills it.
    pub layouts: RefCell<FxHashMap<Type, Option<Vec<Run>>>>,
}

/// Inserts instructions at one position.
pub struct Builder<'m> {
    raw: LLVMBuilderRef,
    pub module: &'m Module,
}

/// An instruction, a constant, a global, an argument or metadata.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value(LLVMValueRef);

/// A type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Type(LLVMTypeRef);

/// A basic block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Block(LLVMBasicBlockRef);

/// Opcodes under their names in the IR.
pub mod op {
    pub use llvm_sys::LLVMOpcode::{
        LLVMAShr as AShr, LLVMAdd as Add, LLVMAddrSpaceCast as AddrSpaceCast, LLVMAlloca as Alloca,
        LLVMAnd as And, LLVMAtomicCmpXchg as CmpXchg, LLVMAtomicRMW as AtomicRmw, LLVMBitCast as BitCast,
        LLVMBr as Br, LLVMCall as Call, LLVMCallBr as CallBr, LLVMCatchPad as CatchPad,
        LLVMCatchRet as CatchRet, LLVMCatchSwitch as CatchSwitch, LLVMCleanupPad as CleanupPad,
        LLVMCleanupRet as CleanupRet, LLVMExtractElement as ExtractElement, LLVMExtractValue as ExtractValue,
        LLVMFreeze as Freeze, LLVMGetElementPtr as Gep, LLVMICmp as ICmp, LLVMIndirectBr as IndirectBr,
        LLVMInsertElement as InsertElement, LLVMInsertValue as InsertValue, LLVMIntToPtr as IntToPtr,
        LLVMInvoke as Invoke, LLVMLShr as LShr, LLVMLandingPad as LandingPad, LLVMLoad as Load, LLVMOr as Or,
        LLVMPHI as Phi, LLVMPtrToAddr as PtrToAddr, LLVMPtrToInt as PtrToInt, LLVMResume as Resume,
        LLVMRet as Ret, LLVMSelect as Select, LLVMShl as Shl, LLVMShuffleVector as ShuffleVector,
        LLVMStore as Store, LLVMSub as Sub, LLVMTrunc as Trunc, LLVMUnreachable as Unreachable,
        LLVMXor as Xor,
    };
}

const UNNAMED: *const c_char = c"".as_ptr();

/// A C string of `text` up to its first NUL, which is all that LLVM would read.
fn c_string(text: impl AsRef<[u8]>) -> CString {
    let text = text.as_ref().iter().copied().take_while(|&byte| byte != 0);
    CString::new(Vec::from_iter(text)).unwrap_or_default()
}

/// Copies and frees a message that LLVM allocated.
unsafe fn take_message(message: *mut c_char) -> String {
    let text = unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned();
    unsafe { llvm_sys::core::LLVMDisposeMessage(message) };
    text
}

/// Copies and frees an error, if there is one.
unsafe fn take_error(error: llvm_sys::error::LLVMErrorRef) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    let message = unsafe { llvm_sys::error::LLVMGetErrorMessage(error) };
    let text = unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned();
    unsafe { llvm_sys::error::LLVMDisposeErrorMessage(message) };
    Err(text)
}

/// Copies and frees a buffer.
unsafe fn take_buffer(buffer: llvm_sys::prelude::LLVMMemoryBufferRef) -> Vec<u8> {
    use llvm_sys::core::{LLVMDisposeMemoryBuffer, LLVMGetBufferSize, LLVMGetBufferStart};
    let copy = unsafe { bytes(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)) }.to_vec();
    unsafe { LLVMDisposeMemoryBuffer(buffer) };
    copy
}

/// Bytes that LLVM owns, which may be null if there are none.
unsafe fn bytes<'a>(start: *const c_char, len: usize) -> &'a [u8] {
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), len) } }
}

/// Walks one of LLVM's linked lists.
fn list<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> impl Iterator<Item = *mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |&item| present(unsafe { next(item) }))
}

/// A slice of transparent handles, as the array that the C API reads.
fn array<Handle, Raw>(handles: &[Handle]) -> *mut *mut Raw {
    handles.as_ptr().cast_mut().cast()
}

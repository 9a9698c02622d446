//! Inputs, outputs, and the calls from one to the other.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use llvm_sys::prelude::LLVMModuleRef;
use rootward::{Linker, Result};

use crate::arguments::{array, given, os_text, text};
use crate::options::Options;
use crate::report::{Report, reporting};

/// A module to work on. It belongs to no LLVM context.
pub struct Input(rootward::Input);

/// An object, or assembly, text or bitcode.
pub struct Output(rootward::Output);

/// Gives a copy of the input to one of the library's calls.
pub unsafe fn produce(
    input: Option<&Input>,
    report: *mut *mut Report,
    call: impl FnOnce(rootward::Input) -> Result<rootward::Output>,
) -> Option<Box<Output>> {
    let work = |warnings: &mut Vec<_>| {
        let mut output = call(given(input, "input")?.0.clone())?;
        warnings.append(&mut output.warnings);
        Ok(Box::new(Output(output)))
    };
    unsafe { reporting(report, work) }
}

pub unsafe fn objects(start: *const *mut Output, count: usize) -> Result<Vec<rootward::Output>> {
    let copy = |&object: &*mut Output| Ok(given(unsafe { object.as_ref() }, "objects[i]")?.0.clone());
    unsafe { array(start, count, "objects") }?.iter().map(copy).collect()
}

/// A copy of a module of LLVM 22, whose context no other thread is using. The module is not changed.
/// `name` is for messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_input_from_module(
    name: *const c_char,
    module: LLVMModuleRef,
) -> Option<Box<Input>> {
    let name = unsafe { text(name, "name") }.unwrap_or_default();
    (!module.is_null()).then(|| Box::new(Input(unsafe { rootward::Input::from_module(name, module) })))
}

/// A copy of text or bitcode, which may come from an earlier LLVM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_input_from_bytes(
    name: *const c_char,
    bytes: *const c_void,
    size: usize,
) -> Option<Box<Input>> {
    let name = unsafe { text(name, "name") }.unwrap_or_default();
    Some(Box::new(Input(rootward::Input::new(
        name,
        unsafe { array(bytes.cast::<u8>(), size, "bytes") }.ok()?,
    ))))
}

#[unsafe(no_mangle)]
pub extern "C" fn rootward_input_free(input: Option<Box<Input>>) {
    drop(input);
}

/// Looks for what would lose a root. True if there is no error, though there may be warnings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_check(
    input: Option<&Input>,
    options: Option<&Options>,
    report: *mut *mut Report,
) -> bool {
    let options = Options::or_default(options).compiler;
    let work = |warnings: &mut Vec<_>| {
        rootward::check(given(input, "input")?.0.clone(), &options).map(|found| *warnings = found)
    };
    unsafe { reporting(report, work) }.is_some()
}

/// An object with its GC map, or what the option "emit" asks for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_compile(
    input: Option<&Input>,
    options: Option<&Options>,
    report: *mut *mut Report,
) -> Option<Box<Output>> {
    unsafe {
        produce(input, report, |input| rootward::compile(input, &Options::or_default(options).compiler))
    }
}

/// Standard gc.statepoint IR: bitcode, or text if "emit" is "llvm-ir".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_rewrite(
    input: Option<&Input>,
    options: Option<&Options>,
    report: *mut *mut Report,
) -> Option<Box<Output>> {
    unsafe {
        produce(input, report, |input| rootward::rewrite(input, &Options::or_default(options).compiler))
    }
}

/// The bytes, which last as long as the output. Text does not end in NUL.
#[unsafe(no_mangle)]
pub extern "C" fn rootward_output_bytes(output: Option<&Output>) -> *const c_char {
    output.map_or(null(), |output| output.0.bytes.as_ptr().cast())
}

#[unsafe(no_mangle)]
pub extern "C" fn rootward_output_size(output: Option<&Output>) -> usize {
    output.map_or(0, |output| output.0.bytes.len())
}

#[unsafe(no_mangle)]
pub extern "C" fn rootward_output_free(output: Option<Box<Output>>) {
    drop(output);
}

/// Links objects with the runtime, and writes the file `path`. `arguments` follow the objects on the
/// C compiler's command line: further files, "-lz" and the like.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_link(
    path: *const c_char,
    objects: *const *mut Output,
    object_count: usize,
    arguments: *const *const c_char,
    argument_count: usize,
    options: Option<&Options>,
    report: *mut *mut Report,
) -> bool {
    let Options { compiler, shared, is_static, linker: driver } = Options::or_default(options);
    let work = |warnings: &mut Vec<_>| unsafe {
        let mut linker = Linker::new(&compiler).shared(shared).statically(is_static);
        linker = driver.into_iter().fold(linker, Linker::driver);
        linker = self::objects(objects, object_count)?.into_iter().fold(linker, Linker::object);
        for &argument in array(arguments, argument_count, "arguments")? {
            linker = linker.argument(os_text(argument, "arguments[i]")?);
        }
        linker.link(os_text(path, "path")?).map(|found| *warnings = found)
    };
    unsafe { reporting(report, work) }.is_some()
}

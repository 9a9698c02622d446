//! `rootward run`.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rootward::{Heap, Input, Jit, Result};
use rootward_map::abi::symbol;

use crate::arguments::Run;
use crate::{build, files};

/// This process has these already, and their `.so` files are linker scripts or missing.
const PRESENT: [&str; 8] = ["c", "m", "dl", "rt", "pthread", "stdc++", "gcc", "gcc_s"];

type Main = unsafe extern "C-unwind" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;

unsafe extern "C" {
    static environ: *mut *mut c_char;
}

/// Ends the process as the program does, unless it cannot be started.
pub fn run(arguments: &Run) -> Result<Infallible> {
    let jit = Jit::new(&arguments.reports.ask(arguments.code.options()))?;
    let (mut inputs, mut libraries) = (Vec::new(), Vec::new());
    for path in &arguments.inputs {
        let input = files::read(path)?;
        if is_library(&input) { libraries.push(Path::new(".").join(path)) } else { inputs.push(input) }
    }
    let named =
        arguments.libraries.names.iter().filter(|&name| PRESENT.iter().all(|present| name != present));
    libraries.extend(named.map(|name| find_library(name, &arguments.libraries.folders)));
    let objects = build::compile_all(inputs, None, |input| jit.compile(input))?;
    arguments.reports.show(&objects)?;

    let words =
        [arguments.inputs[0].as_os_str()].into_iter().chain(arguments.arguments.iter().map(AsRef::as_ref));
    let words = words.map(|word| CString::new(word.as_bytes()).expect("arguments hold no NUL").into_raw());
    let mut argv: Vec<_> = words.chain([std::ptr::null_mut()]).collect();
    // SAFETY: running this program is what the user asked for, and the JIT is never dropped after it
    // starts, since threads and exit handlers may outlast `main`.
    unsafe {
        let (jit, start) = (Box::leak(Box::new(jit)), Instant::now());
        libraries.iter().try_for_each(|library| jit.add_library(library))?;
        if arguments.code.gc == Heap::External {
            ignore_registration(jit)?;
        }
        jit.load(objects)?;
        let main: Main = std::mem::transmute(jit.lookup("main")?);
        arguments.reports.show_time("link", start.elapsed());
        libc::exit(main(argv.len() as c_int - 1, argv.as_mut_ptr(), environ))
    }
}

/// A collector that came without the `roots` library has no use for modules' roots.
fn ignore_registration(jit: &Jit) -> Result<()> {
    extern "C" fn ignore() {}
    for name in [symbol::REGISTER, symbol::UNREGISTER] {
        let c_name = CString::new(name).expect("it holds no NUL");
        // SAFETY: it only looks the name up.
        if unsafe { libc::dlsym(libc::RTLD_DEFAULT, c_name.as_ptr()) }.is_null() {
            jit.define(name, ignore as *const _)?;
        }
    }
    Ok(())
}

fn is_library(input: &Input) -> bool {
    const SHARED_OBJECT: &[u8] = &[3, 0];
    files::is_machine_code(input)
        && (input.bytes()[0] == b'!' || input.bytes().get(16..18) == Some(SHARED_OBJECT))
}

/// The library in the first folder that has it, or else a name for the system to look up.
fn find_library(name: &OsStr, folders: &[PathBuf]) -> PathBuf {
    let [shared, archive] =
        [".so", ".a"].map(|ending| OsString::from_iter(["lib".as_ref(), name, ending.as_ref()]));
    let mut candidates = folders.iter().flat_map(|folder| [folder.join(&shared), folder.join(&archive)]);
    candidates.find(|path| path.exists()).unwrap_or_else(|| shared.clone().into())
}

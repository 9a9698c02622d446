//! MMTk's collectors behind the allocation calls of `rootward.h`. README.md says how to use them.
//!
//! | Module | Job |
//! |---|---|
//! | `roots` | declares `rootward_roots.h` |
//! | `object` | the header and the layout of an object |
//! | `slot` | finds the object of a word, which may be tagged or point into it |
//! | `binding::threads` | stops and resumes the program's threads |
//! | `binding` | answers MMTk's questions |
//! | `binding::heap` | starts MMTk, allocates and collects |
//! | `api` | the calls of `rootward.h` |

mod api;
mod binding;
mod object;
mod roots;
mod slot;

/// Ends the program with a message.
fn stop(reason: &str) -> ! {
    eprintln!("rootward-mmtk: {reason}");
    std::process::abort()
}

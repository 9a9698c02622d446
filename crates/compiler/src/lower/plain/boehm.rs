//! Sends Boehm's calls to the runtime.
//!
//! - Needs: nothing. It follows the optimizer, which should not see one function stand for several.
//! - Ensures: no declaration has a name of Boehm's. One that is refused has a name that no library defines and that
//!   says what to use, so the linker's error does, unless it drops the code.
//!
//! ```diff
//! -declare ptr @GC_malloc(i64)
//! -declare void @GC_dump()
//! +declare ptr @rootward_gc_malloc(i64)
//! +declare hidden void @"GC_dump is not supplied by Rootward: use ROOTWARD_LOG=1 or rootward_stat"()
//! ```

use crate::ir::boehm::{self, Fate};
use crate::llvm::Module;

pub fn rename(module: &Module) {
    for global in [module.functions(), module.variables()].concat() {
        match boehm::fate(global) {
            Some(Fate::Supplied(symbol)) => {
                global.replace_uses(module.declare(&symbol, global.value_type()));
                global.erase_global();
            }
            Some(Fate::Refused(remedy)) if global.is_used() => {
                global.set_name(&format!("{} is not supplied by Rootward: use {remedy}", global.name()));
                global.hide();
            }
            _ => {}
        }
    }
}

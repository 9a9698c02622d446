//! Lets a debugger follow a variable to the new address of its object.

use rustc_hash::FxHashMap;

use crate::llvm::{DebugValue, DebugWriter, Value};
use crate::transform::rooted::Rooted;

/// Adds a debug record after each version of a root, if that root is the only value that some variable ever
/// has. For any other variable, its value at a safepoint is not known here.
pub fn follow_relocation(rooted: &Rooted, function: Value) {
    if !function.has_debug_info() {
        return;
    }
    let writer = DebugWriter::new(rooted.module);
    let records = Vec::from_iter(function.instructions().into_iter().flat_map(Value::debug_values));
    let mut assignments = FxHashMap::default();
    records.iter().for_each(|record| *assignments.entry(record.identity()).or_insert(0) += 1);
    let mut variables: FxHashMap<Value, Vec<DebugValue>> = FxHashMap::default();
    for record in
        records.into_iter().filter(|record| assignments[&record.identity()] == 1 && writer.is_plain(record))
    {
        record.value.into_iter().for_each(|value| variables.entry(value).or_default().push(record));
    }
    let roots: FxHashMap<Value, Value> =
        rooted.versions().map(|(root, version)| (version, rooted.values[root])).collect();
    for version in function.instructions() {
        for record in roots.get(&version).and_then(|root| variables.get(root)).into_iter().flatten() {
            writer.place(record, version, version.first_point_of_use());
        }
    }
}

//! Maps as JSON. Fields may be added, but none changes its meaning.

use serde_json::{Value, json};

use super::{Function, Maps, live_runs, register_name, spell_state};

impl Maps {
    /// Everything, on one line. A safepoint's `live` lists the first and last slot of each run.
    pub fn to_json(&self) -> String {
        let functions: Vec<_> = self.functions.iter().map(function).collect();
        json!({ "bytes": self.bytes(), "safepoints": self.safepoints(), "functions": functions }).to_string()
            + "\n"
    }
}

fn function(function: &Function) -> Value {
    let memory = function.frame.memory.iter();
    let memory: Vec<_> =
        memory.map(|run| json!({ "word": run.offset, "count": run.count, "stride": run.stride })).collect();
    let safepoints = function.map_safepoints(|safepoint| {
        let mut fields = json!({
            "return_offset": safepoint.offset,
            "frame_register": register_name(safepoint.location.register),
            "frame_offset": safepoint.location.offset,
            "live": live_runs(safepoint),
        });
        if let Some(state) = spell_state(safepoint) {
            fields["deopt"] = json!(state);
        }
        fields
    });
    json!({
        "name": function.name,
        "address": function.address,
        "bytes": function.record.len(),
        "slots": function.frame.slots,
        "pinning_slots": function.frame.pinning_slots,
        "memory_roots": memory,
        "dynamic_list_word": function.frame.dynamic_list,
        "safepoints": safepoints,
    })
}

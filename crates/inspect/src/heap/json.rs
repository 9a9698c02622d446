//! The reports as JSON, on one line. Fields may be added, but none changes its meaning.

use serde_json::{Value, json};

use super::paths::{Path, Step};
use super::report::{Amount, Change, Growth, Summary};

fn amount(amount: Amount) -> Value {
    json!({ "bytes": amount.bytes, "objects": amount.objects })
}

/// The middle of a long path is one entry, which says how many references are left out.
fn path(path: &Path) -> Value {
    let step = |step: &Step| json!({ "field": step.field, "type": step.name, "repeats": step.repeats });
    let shown: u64 = path.first_steps.iter().chain(&path.last_steps).map(|step| step.repeats).sum();
    let middle = (shown < path.length).then(|| json!({ "omitted": path.length - shown }));
    let steps = path.first_steps.iter().map(step).chain(middle).chain(path.last_steps.iter().map(step));
    json!({ "root": path.root, "length": path.length, "steps": Value::from_iter(steps) })
}

impl Summary {
    /// All of it.
    pub fn to_json(&self) -> String {
        let roots =
            self.roots.iter().map(|root| json!({ "name": root.name, "retained": amount(root.retained) }));
        let objects = self.objects.iter().map(|object| {
            json!({ "type": object.name, "bytes": object.bytes, "retained": amount(object.retained), "path": path(&object.path) })
        });
        let types = self
            .types
            .iter()
            .map(|it| json!({ "name": it.name, "own": amount(it.own), "retained": amount(it.retained) }));
        let [roots, objects, types] =
            [Value::from_iter(roots), Value::from_iter(objects), Value::from_iter(types)];
        json!({ "total": amount(self.total), "roots": roots, "objects": objects, "types": types }).to_string()
            + "\n"
    }
}

impl Growth {
    /// All of it.
    pub fn to_json(&self) -> String {
        let change = |change: &Change| {
            let mut fields = json!({ "name": change.name, "growth": amount(change.growth) });
            change.path.iter().for_each(|it| fields["path"] = path(it));
            fields
        };
        let [roots, types] =
            [&self.roots, &self.types].map(|changes| Value::from_iter(changes.iter().map(change)));
        json!({ "before": amount(self.before), "after": amount(self.after), "roots": roots, "types": types })
            .to_string()
            + "\n"
    }
}

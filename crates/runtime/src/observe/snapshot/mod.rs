//! Heap snapshots, in the format of Chrome's DevTools.
//!
//! The file lists all nodes, then all edges in the order of the nodes that they leave, then the strings. It is
//! written as the heap is read, in a pass for each list, so the graph is never copied:
//!
//! ```text
//! node 0      the format's root
//! node 1      "(GC roots)"
//! holders     "global cache", "function main, frame 0 of thread 1", "a handle"
//! objects     in the order of `Reached`, with an edge for each reference, labelled by the index of its word
//! ```

mod graph;
mod reached;
mod roots;
mod types;

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

pub use self::graph::{Description, Graph, Reference};
use self::reached::Reached;
pub use self::roots::{Frame, Roots};
use self::types::{Layout, Namer};
pub use self::types::{is_naming, set_namer};
use super::numbering::Numbering;
use super::output::Output;
use crate::limit;
use crate::settings::settings;
use crate::tagging::Tagging;

const META: &str = concat!(
    r#"{"snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count","trace_node_id","detachedness"],"#,
    r#""node_types":[["hidden","array","string","object","code","closure","regexp","number","native","synthetic","#,
    r#""concatenated string","sliced string","symbol","bigint"],"string","number","number","number","number","number"],"#,
    r#""edge_fields":["type","name_or_index","to_node"],"#,
    r#""edge_types":[["context","element","property","internal","hidden","shortcut","weak"],"string_or_number","node"],"#,
    r#""trace_function_info_fields":[],"trace_node_fields":[],"sample_fields":[],"location_fields":[]},"#,
);
const NODE_FIELDS: usize = 7;
/// Positions in the lists of types above.
const OBJECT: usize = 3;
const SYNTHETIC: usize = 9;
const ELEMENT: usize = 1;
const WEAK: usize = 6;
const FIRST_HOLDER: usize = 2;

/// The file of `ROOTWARD_SNAPSHOT`.
pub fn at_out_of_memory() -> Option<PathBuf> {
    settings().snapshot.as_ref().map(|destination| destination.path())
}

/// The same for a failure from which the program may go on, but only the first time.
pub fn at_first_failure() -> Option<PathBuf> {
    static WAS_TAKEN: AtomicBool = AtomicBool::new(false);
    at_out_of_memory().filter(|_| !WAS_TAKEN.swap(true, Relaxed))
}

/// The same, if there is an out-of-memory hook to be called.
pub fn before_hook() -> Option<PathBuf> {
    limit::has_oom_hook().then(at_first_failure)?
}

/// The argument of `rootward_write_snapshot`. It is copied, since it may lie in an object that is about to move.
///
/// # Safety
/// It is null or a string.
pub unsafe fn path_from_c(path: *const c_char) -> PathBuf {
    // SAFETY: the caller's obligation.
    rootward_platform::os::output::path_of(if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } })
}

/// Writes all that the roots reach, and returns whether that succeeded.
pub fn write(path: &Path, graph: &mut dyn Graph, mut roots: Roots, tagging: Tagging) -> bool {
    let mut output = Output::create("snapshot", path);
    if !output.has_failed() {
        let mut reached = Reached::default();
        roots.held.iter().flatten().for_each(|(_, root)| _ = reached.trace(graph, root.object));
        for (holder, object) in std::mem::take(&mut roots.otherwise) {
            if reached.trace(graph, object) {
                roots.add(holder, Reference { object, word: None });
            }
        }
        let mut snapshot = Snapshot { graph, roots, reached, strings: Numbering::new() };
        snapshot.write(&mut output, tagging);
    }
    output.finish()
}

/// The tag with which the program refers to each object. The namer gets no object whose tag is unknown, since it
/// would misread one that has a wrong tag.
struct ObjectTags {
    tagging: Tagging,
    tags: Vec<usize>,
    /// For each object, the position of its tag plus one. It is empty if no tag is needed.
    of_object: Vec<u8>,
}

impl ObjectTags {
    fn note(&mut self, rank: usize, word: Option<usize>) {
        if let (Some(known @ 0), Some(word)) = (self.of_object.get_mut(rank), word) {
            let tag = word ^ self.tagging.untagged(word);
            let position = self.tags.iter().position(|&other| other == tag).unwrap_or(self.tags.len());
            self.tags.extend((position == self.tags.len()).then_some(tag));
            *known = u8::try_from(position + 1).unwrap_or(0);
        }
    }

    fn word(&self, rank: usize, object: usize) -> Option<usize> {
        let Some(&known) = self.of_object.get(rank) else { return Some(object) };
        Some(object | self.tags[usize::from(known).checked_sub(1)?])
    }
}

/// Writes the rows of an array of numbers.
struct Rows<'a, 'p> {
    output: &'a mut Output<'p>,
    count: usize,
}

impl Rows<'_, '_> {
    fn add(&mut self, numbers: &[usize]) {
        self.output.bytes(if self.count == 0 { b"" } else { b"\n," });
        self.output.numbers(numbers);
        self.count += 1;
    }
}

/// Visits the index of each word that makes an edge, whether it is weak, and its target with the number of that.
fn for_each_edge(
    graph: &mut dyn Graph,
    reached: &mut Reached,
    object: usize,
    visit: &mut dyn FnMut(usize, bool, usize, Reference),
) {
    let is_ephemeron = graph.describe(object).is_ephemeron;
    graph.for_each_field(object, &mut |index, reference| {
        if let Some((rank, reference)) = reference.and_then(|it| Some((reached.rank(it.object)?, it))) {
            visit(index, is_ephemeron && index == 0, rank, reference);
        }
    });
}

struct Snapshot<'a, 's> {
    graph: &'a mut dyn Graph,
    roots: Roots<'s>,
    reached: Reached,
    strings: Numbering,
}

impl Snapshot<'_, '_> {
    fn write(&mut self, output: &mut Output, tagging: Tagging) {
        let (objects, namer) = (self.reached.number(), Namer::current());
        let needs_tags = namer.is_some() && tagging.untagged(usize::MAX) != usize::MAX;
        let of_object = vec![0; if needs_tags { objects } else { 0 }];
        let mut tags = ObjectTags { tagging, tags: Vec::new(), of_object };
        let (nodes, edges) = (FIRST_HOLDER + self.roots.held.len() + objects, self.count_edges(&mut tags));

        let counts = format!("\"node_count\":{nodes},\"edge_count\":{edges},\"trace_function_count\":0}},\n");
        [META, &counts, "\"nodes\":["].iter().for_each(|part| output.bytes(part.as_bytes()));
        self.write_nodes(&mut Rows { output, count: 0 }, nodes, namer, &tags);
        output.bytes(b"\n],\n\"edges\":[");
        self.write_edges(&mut Rows { output, count: 0 });
        output.bytes(
            b"\n],\n\"trace_function_infos\":[],\n\"trace_tree\":[],\n\"samples\":[],\n\"locations\":[],\n",
        );
        for (index, text) in self.strings.keys().enumerate() {
            output.bytes(if index == 0 { b"\"strings\":[" } else { b",\n" });
            output.string(text);
        }
        output.bytes(b"]}\n");
    }

    /// Also finds the objects' tags.
    fn count_edges(&mut self, tags: &mut ObjectTags) -> usize {
        let mut count = 1 + self.roots.held.len();
        for (_, root) in self.roots.held.iter().flatten() {
            self.reached.rank(root.object).into_iter().for_each(|rank| tags.note(rank, root.word));
            count += 1;
        }
        self.reached.for_each(&mut |reached, object| {
            for_each_edge(self.graph, reached, object, &mut |_, _, rank, reference| {
                tags.note(rank, reference.word);
                count += 1;
            });
        });
        count
    }

    fn write_nodes(&mut self, rows: &mut Rows, count: usize, namer: Option<Namer>, tags: &ObjectTags) {
        // DevTools takes the nodes of two snapshots for the same object if they have one id, so none is used again.
        static USED_IDS: AtomicU32 = AtomicU32::new(0);
        let first_id = USED_IDS.fetch_add(count as u32, Relaxed);
        let mut add = |kind, name: &[u8], bytes, edges| {
            let id = first_id.wrapping_add(rows.count as u32).wrapping_mul(2) as usize + 1;
            rows.add(&[kind, self.strings.number(name), id, bytes, edges, 0, 0]);
        };
        add(SYNTHETIC, b"", 0, 1);
        add(SYNTHETIC, b"(GC roots)", 0, self.roots.held.len());
        self.roots
            .holders
            .keys()
            .zip(&self.roots.held)
            .for_each(|(name, held)| add(SYNTHETIC, name, 0, held.len()));

        let (mut rank, mut last_layout, mut layout_name) = (0, Layout::default(), String::new());
        self.reached.for_each(&mut |reached, object| {
            let Description { bytes, words, is_ephemeron } = self.graph.describe(object);
            let (mut layout, mut edges) = (Layout::new(words), 0);
            self.graph.for_each_field(object, &mut |index, reference| {
                layout.add_reference(index);
                let is_edge = |it: Reference| !is_ephemeron || reached.rank(it.object).is_some();
                edges += usize::from(reference.is_some_and(is_edge));
            });
            if std::mem::replace(&mut last_layout, layout) != layout {
                layout.write_name(&mut layout_name);
            }
            let name = match (namer, tags.word(rank, object)) {
                _ if is_ephemeron => Some(&b"(weak reference or ephemeron)"[..]),
                // SAFETY: the object is alive, and `add` copies the name.
                (Some(namer), Some(word)) => unsafe { namer.name(word) },
                _ => None,
            };
            add(OBJECT, name.unwrap_or(layout_name.as_bytes()), bytes, edges);
            rank += 1;
        });
    }

    fn write_edges(&mut self, rows: &mut Rows) {
        let (first_object, key) = (FIRST_HOLDER + self.roots.held.len(), self.strings.number(b"key"));
        let mut add = |kind, label, node: usize| rows.add(&[kind, label, node * NODE_FIELDS]);
        add(ELEMENT, 1, 1);
        (FIRST_HOLDER..first_object).for_each(|holder| add(ELEMENT, holder - 1, holder));
        for &(index, root) in self.roots.held.iter().flatten() {
            add(ELEMENT, index, first_object + self.reached.rank(root.object).expect("each root was traced"));
        }
        self.reached.for_each(&mut |reached, object| {
            for_each_edge(self.graph, reached, object, &mut |index, is_weak, rank, _| match is_weak {
                true => add(WEAK, key, first_object + rank),
                false => add(ELEMENT, index, first_object + rank),
            });
        });
    }
}

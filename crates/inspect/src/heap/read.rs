//! Reads a `.heapsnapshot` file as a stream, and checks all of it. Its counts are compared with what it has, and
//! never trusted for an allocation.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::error::Category;

use super::progress::{Progress, READING};
use super::snapshot::{Edge, EdgeKind, NONE, Node, Snapshot};

/// Why a file cannot be read as a snapshot.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The system fails.
    #[error(transparent)]
    Io(io::Error),
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// It does not start as a snapshot does.
    #[error("this is not a heap snapshot")]
    Foreign,
    /// It starts as one, and ends too soon.
    #[error("the snapshot is cut short")]
    Cut,
    /// It starts as one, and then has something else.
    #[error("the snapshot is damaged: {0}")]
    Damaged(String),
}

impl ReadError {
    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Foreign => {
                "give a file of ROOTWARD_SNAPSHOT or rootward_write_snapshot; \
                 pprof reads those of ROOTWARD_PROFILE, and Perfetto those of ROOTWARD_TRACE"
            }
            Self::Empty | Self::Cut => {
                "take it again, with room on the disk, and let the program finish writing it"
            }
            _ => "take the snapshot again",
        }
    }
}

/// `length` is only for the progress.
pub fn read(source: impl Read, length: u64, progress: &Progress) -> Result<Snapshot, ReadError> {
    let mut source = Counted { source, bytes: 0, length, progress };
    let mut contents = Contents::default();
    let mut parser = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 20, &mut source));
    let parsed = parser.deserialize_map(&mut contents).and_then(|()| parser.end());
    match parsed.map_err(|error| (error.classify(), error)) {
        Err((Category::Io, error)) => Err(ReadError::Io(error.into())),
        _ if source.bytes == 0 => Err(ReadError::Empty),
        Err((Category::Eof, _)) if contents.has_started => Err(ReadError::Cut),
        _ if contents.format.is_none() => Err(ReadError::Foreign),
        Err((_, error)) => Err(ReadError::Damaged(error.to_string())),
        Ok(()) => contents.check().map_err(|cause| ReadError::Damaged(cause.to_owned())),
    }
}

struct Counted<'a, R> {
    source: R,
    bytes: usize,
    length: u64,
    progress: &'a Progress,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.progress.set(READING, self.bytes, self.length as usize);
        self.source.read(buffer).inspect(|bytes| self.bytes += bytes)
    }
}

/// How the rows of one of the two long arrays are laid out.
struct Table<const FIELDS: usize> {
    /// The numbers in a row, and the positions of those that are needed. The first of those is its type.
    width: usize,
    fields: [usize; FIELDS],
    types: Vec<String>,
    rows: u64,
}

impl<const FIELDS: usize> Table<FIELDS> {
    fn of(header: &Value, kind: &str, needed: [&str; FIELDS]) -> Option<Self> {
        let names = header["meta"][format!("{kind}_fields")].as_array()?;
        let fields = needed.iter().map(|field| names.iter().position(|name| name == field));
        let fields: [usize; FIELDS] = fields.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let types = header["meta"][format!("{kind}_types")][fields[0]].as_array()?;
        let types = types.iter().map(|name| name.as_str().map(str::to_owned)).collect::<Option<_>>()?;
        Some(Self { width: names.len(), fields, types, rows: header[format!("{kind}_count")].as_u64()? })
    }

    /// Reads the array, and gives each row's fields to `add`, which fails if one is out of range.
    fn rows<F: FnMut([u64; FIELDS]) -> Option<()>>(&self, add: F) -> Rows<'_, FIELDS, F> {
        Rows { table: self, add }
    }
}

struct Rows<'a, const FIELDS: usize, F> {
    table: &'a Table<FIELDS>,
    add: F,
}

impl<'de, const FIELDS: usize, F: FnMut([u64; FIELDS]) -> Option<()>> DeserializeSeed<'de>
    for Rows<'_, FIELDS, F>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_seq(self)
    }
}

impl<'de, const FIELDS: usize, F: FnMut([u64; FIELDS]) -> Option<()>> Visitor<'de> for Rows<'_, FIELDS, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array of numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut numbers: A) -> Result<(), A::Error> {
        let (mut row, mut filled) = (vec![0; self.table.width], 0);
        while let Some(number) = numbers.next_element()? {
            (row[filled], filled) = (number, filled + 1);
            if filled == row.len() {
                let fields = std::array::from_fn(|index| row[self.table.fields[index]]);
                (self.add)(fields).ok_or_else(|| de::Error::custom("a number is out of range"))?;
                filled = 0;
            }
        }
        if filled == 0 { Ok(()) } else { Err(de::Error::custom("an array ends within a row")) }
    }
}

struct Format {
    nodes: Table<4>,
    edges: Table<3>,
}

impl Format {
    fn of(header: &Value) -> Option<Self> {
        let nodes = Table::of(header, "node", ["type", "name", "self_size", "edge_count"])?;
        Some(Self { nodes, edges: Table::of(header, "edge", ["type", "name_or_index", "to_node"])? })
    }
}

fn narrow(number: u64) -> Option<u32> {
    u32::try_from(number).ok().filter(|&number| number != NONE)
}

#[derive(Default)]
struct Contents {
    has_started: bool,
    format: Option<Format>,
    snapshot: Snapshot,
}

impl<'de> Visitor<'de> for &mut Contents {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a heap snapshot")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        // Like DevTools, this needs the header first.
        self.has_started = members.next_key::<String>()?.is_some_and(|key| key == "snapshot");
        self.format = if self.has_started { Format::of(&members.next_value()?) } else { None };
        let format = self.format.as_ref().ok_or_else(|| de::Error::custom("no header"))?;
        let Snapshot { nodes, edge_ends, edges, strings } = &mut self.snapshot;
        let is_synthetic = Vec::from_iter(format.nodes.types.iter().map(|name| name == "synthetic"));
        let kinds = Vec::from_iter(format.edges.types.iter().map(|name| match name.as_str() {
            "element" | "hidden" => EdgeKind::Indexed,
            "weak" => EdgeKind::Weak,
            _ => EdgeKind::Named,
        }));
        let width = format.nodes.width as u64;
        while let Some(key) = members.next_key::<String>()? {
            match key.as_str() {
                "nodes" => {
                    members.next_value_seed(format.nodes.rows(|[kind, name, bytes, edge_count]| {
                        nodes.push(Node {
                            bytes,
                            name: narrow(name)?,
                            is_synthetic: *is_synthetic.get(kind as usize)?,
                        });
                        edge_ends.push(narrow(
                            edge_count.checked_add(edge_ends.last().map_or(0, |&end| end.into()))?,
                        )?);
                        Some(())
                    }))?
                }
                "edges" => members.next_value_seed(format.edges.rows(|[kind, label, position]| {
                    let target = narrow(position / width).filter(|_| position % width == 0)?;
                    // The index of a word may be larger. It is only shown, so it saturates.
                    edges.push(Edge {
                        target,
                        label: narrow(label).unwrap_or(NONE),
                        kind: *kinds.get(kind as usize)?,
                    });
                    Some(())
                }))?,
                "strings" => *strings = members.next_value()?,
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl Contents {
    fn check(self) -> Result<Snapshot, &'static str> {
        let Self { format, mut snapshot, .. } = self;
        let Snapshot { nodes, edge_ends, edges, strings } = &mut snapshot;
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
        let counts = format.map(|format| (format.nodes.rows, format.edges.rows));
        require(
            counts == Some((nodes.len() as u64, edges.len() as u64)),
            "its header has other counts than its arrays",
        )?;
        require(
            narrow(nodes.len() as u64).is_some_and(|count| count > 0),
            "it has no nodes, or 2^32 or more",
        )?;
        require(
            edge_ends.last().map(|&end| end as usize) == Some(edges.len()),
            "its nodes miscount their edges",
        )?;
        require(edges.iter().all(|edge| (edge.target as usize) < nodes.len()), "an edge leads to no node")?;
        let has_label = |edge: &Edge| edge.kind != EdgeKind::Named || (edge.label as usize) < strings.len();
        require(edges.iter().all(has_label), "an edge's name is missing")?;
        let bytes = nodes.iter().try_fold(0i64, |sum, node| sum.checked_add_unsigned(node.bytes));
        require(bytes.is_some(), "its objects are larger than any memory")?;

        let mut seen = HashMap::new();
        let first_equal =
            Vec::from_iter(strings.iter().zip(0..).map(|(text, index)| *seen.entry(text).or_insert(index)));
        for node in nodes {
            node.name = *first_equal.get(node.name as usize).ok_or("a node's name is missing")?;
        }
        Ok(snapshot)
    }
}

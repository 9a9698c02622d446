//! Reports on snapshots of any graph, and on files that are not whole.

use proptest::prelude::*;
use rootward_inspect::heap::{Amount, Heap, Progress, ReadError};
use serde_json::json;

/// For each node, its edges: whether each is weak, and its target. Node 0 is the root, and node `n` has `n` bytes.
type Graph = Vec<Vec<(bool, usize)>>;

/// Its fields are in another order than the runtime's, and nodes have three names between them.
fn file(graph: &Graph) -> String {
    let nodes =
        graph.iter().enumerate().flat_map(|(node, edges)| [edges.len(), node % 3, node, (node > 0).into()]);
    let edges = graph.iter().flatten().flat_map(|&(is_weak, target)| [4 * target, is_weak.into(), 0]);
    let meta = json!({
        "node_fields": ["edge_count", "name", "self_size", "type"],
        "node_types": ["number", "string", "number", ["synthetic", "object"]],
        "edge_fields": ["to_node", "type", "name_or_index"],
        "edge_types": ["node", ["element", "weak"], "string_or_number"],
    });
    let header =
        json!({ "meta": meta, "node_count": graph.len(), "edge_count": graph.iter().flatten().count() });
    let (nodes, edges) = (Vec::from_iter(nodes), Vec::from_iter(edges));
    format!(r#"{{"snapshot":{header},"nodes":{nodes:?},"edges":{edges:?},"strings":["a","b","c"]}}"#)
}

fn read(bytes: &[u8]) -> Result<Heap, ReadError> {
    Heap::read(bytes, bytes.len() as u64, &Progress::default())
}

fn reachable(graph: &Graph, removed: Option<usize>) -> Amount {
    let (mut seen, mut pending, mut amount) = (vec![false; graph.len()], vec![0], Amount::default());
    while let Some(node) = pending.pop() {
        if Some(node) != removed && !std::mem::replace(&mut seen[node], true) {
            amount += Amount { bytes: node as i64, objects: (node > 0).into() };
            pending.extend(graph[node].iter().filter(|edge| !edge.0).map(|edge| edge.1));
        }
    }
    amount
}

fn graphs() -> impl Strategy<Value = Graph> {
    let edges = |nodes| prop::collection::vec((prop::bool::weighted(0.1), 0..nodes), 1..4);
    (1..40usize).prop_flat_map(move |nodes| prop::collection::vec(edges(nodes), nodes))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn an_object_retains_what_is_unreachable_without_it(graph in graphs()) {
        let (heap, total) = (read(file(&graph).as_bytes()).unwrap(), reachable(&graph, None));
        assert_eq!((heap.summary(1).total, heap.retained_sizes().count() as i64), (total, total.objects));
        for (node, retained) in heap.retained_sizes() {
            assert_eq!(retained, total - reachable(&graph, Some(node as usize)));
        }
        let largest = heap.retained_sizes().map(|(_, retained)| retained.bytes).max();
        assert_eq!(heap.summary(1).objects.first().map(|object| object.retained.bytes), largest);
    }

    #[test]
    fn a_changed_file_gives_a_report_or_an_error(graph in graphs(), at: prop::sample::Index, text in "[0-9]{1,20}|[-\\[\\]{}\",:a]") {
        let mut file = file(&graph);
        let at = at.index(file.len());
        file.replace_range(at..=at, &text);
        if let Ok(heap) = read(file.as_bytes()) {
            let (summary, census) = (heap.summary(3), read(self::file(&graph).as_bytes()).unwrap().into_census());
            assert_eq!(summary.roots.iter().map(|root| root.retained.bytes).sum::<i64>(), summary.total.bytes);
            assert!(summary.to_text(3).lines().count() <= 16 && heap.growth(&census, 3).to_text(3).lines().count() <= 14);
        }
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_said_to_be() {
    let file = file(&vec![vec![(false, 1)], vec![(false, 2), (true, 0)], vec![]]);
    for length in r#"{"snapshot""#.len()..file.len() {
        assert!(matches!(read(&file.as_bytes()[..length]), Err(ReadError::Cut)), "{}", &file[..length]);
    }
}

/// A search for dominators that climbs the tree for each item would take hours.
#[test]
fn a_long_list_whose_items_are_in_a_table_too() {
    const LENGTH: usize = 300_000;
    let (table, item) = (2 * LENGTH + 1, |index| (false, LENGTH + index));
    let mut graph = vec![vec![(false, 1), (false, table)]];
    graph.extend((1..=LENGTH).map(|node| vec![(false, LENGTH.min(node + 1)), item(node)]));
    graph.extend((0..LENGTH).map(|_| Vec::new()));
    graph.push((1..=LENGTH).map(item).collect());
    let heap = read(file(&graph).as_bytes()).unwrap();
    let retained =
        |wanted: usize| heap.retained_sizes().find(|&(node, _)| node as usize == wanted).unwrap().1.objects;
    assert_eq!([1, table].map(retained), [LENGTH as i64, 1]);
}

#[test]
fn a_long_path_keeps_its_ends() {
    let graph = Vec::from_iter((0..=1000).map(|node| vec![(node == 1000, 1000.min(node + 1))]));
    let file = file(&graph).replace("1, 1, 1000, 1]", "1, 3, 1000, 1]").replace(r#""c"]"#, r#""c","end"]"#);
    let summary = read(file.as_bytes()).unwrap().summary(4);
    let line = "a -> b [0]-> c [0]-> a ... 994 more ... [0]-> c [0]-> a [0]-> end\n";
    assert!(summary.to_text(4).contains(line), "{}", summary.to_text(4));
    assert!(summary.to_json().contains(r#"{"omitted":968}"#));
}

//! Describes a function's safepoints, live references and slots, for `rootward explain`.

use rootward_analysis::{Function, Home, Node, Op, Slots};
use rootward_inspect::explain::{self, Line, Reference};
use rootward_map::abi::symbol;
use rustc_hash::FxHashMap;

use crate::ir::calls::Calls;
use crate::llvm::{Tail, Value};
use crate::transform::rooted::Rooted;

pub fn function(function: Value, rooted: &Rooted, slots: &Slots, calls: &Calls) -> explain::Function {
    let (graph, roots) = (&rooted.roots.function, &rooted.roots);
    let (mut lines, line_of) = listing(function);
    let name = |value: Value| match line_of.get(&value) {
        Some(&line) => lines[line].text.split(" = ").next().unwrap_or_default().trim().to_owned(),
        None => format!("%{}", value.to_string().split_once('%').unwrap_or_default().1),
    };
    let defined =
        Vec::from_iter(graph.nodes().filter(|&node| graph[node].op != Op::Use && roots.bases.moves(node)));
    let index: FxHashMap<Node, usize> =
        defined.iter().enumerate().map(|(index, &node)| (node, index)).collect();
    let describe = |&node: &Node| Reference {
        name: name(rooted.values[node]),
        base: roots.bases.of(node).filter(|&base| base != node).and_then(|base| index.get(&base).copied()),
        home: match (slots.home[node], slots.slot[node]) {
            (Some(Home::Register | Home::Stored(_) | Home::Merged), Some(slot)) => explain::Home::Slot(slot),
            _ => explain::Home::Register,
        },
        live_lines: Vec::new(),
    };
    let mut references = Vec::from_iter(defined.iter().map(describe));

    let liveness = roots.liveness_of_all();
    let mut live_over = FxHashMap::default();
    for block in graph.blocks() {
        let instructions = || rooted.blocks[block].instructions().map(|instruction| line_of[&instruction]);
        let (top, bottom) = (instructions().next().unwrap_or(0), instructions().last().unwrap_or(0));
        let line = |node: Node| {
            line_of.get(&rooted.values[node]).copied().filter(|line| (top..=bottom).contains(line))
        };
        for (node, first, last) in liveness.live_ranges(graph, block) {
            references[index[&node]].live_lines.push(
                first.and_then(line).unwrap_or(top.saturating_sub(1))
                    ..last.and_then(line).unwrap_or(bottom) + 1,
            );
        }
        for &node in graph.nodes_in(block).iter().filter(|&&node| node != Function::CONSTANT) {
            let live = liveness
                .over(node)
                .map(|set| Vec::from_iter(liveness.members(set).map(|member| index[&member])));
            live_over.extend(live.map(|live| (rooted.values[node], live)));
        }
    }
    for call in function
        .instructions()
        .into_iter()
        .filter(|call| call.is_call() && !call.calls("llvm.threadlocal.address"))
    {
        let is_jump = call.tail() == Tail::Must && calls.may_collect(call);
        let why = match () {
            _ if is_jump => "a tail call leaves no frame",
            _ if call.calls_exactly(symbol::REFILL) => "an allocation found no room, and may collect",
            _ if call.calls_exactly(symbol::POLL) => "another thread may be waiting to collect",
            _ => calls.effect(call).reason(),
        }
        .to_owned();
        let live = live_over.remove(&call);
        lines[line_of[&call]].call =
            Some(explain::Call { is_safepoint: live.is_some(), why, live: live.unwrap_or_default() });
    }
    explain::Function { name: function.name().into_owned(), lines, references }
}

/// The function's lines, and the line of each instruction. The function is printed once, since printing a
/// single instruction takes as long.
fn listing(function: Value) -> (Vec<Line>, FxHashMap<Value, usize>) {
    let (mut lines, mut line_of) = (Vec::<Line>::new(), FxHashMap::default());
    let mut instructions = function.instructions().into_iter();
    for text in function.to_string().lines().skip_while(|line| !line.starts_with("define ")).skip(1) {
        let indent = text.len() - text.trim_start().len();
        match (indent, text.trim(), lines.last_mut()) {
            (_, "" | "}", _) => {}
            (_, record, _) if record.starts_with("#dbg_") => {}
            (0, label, _) => lines.push(Line {
                text: label.split("  ").next().unwrap_or(label).to_owned(),
                is_label: true,
                call: None,
            }),
            (3.., more, Some(last)) | (_, more @ "]", Some(last)) => last.text += &format!(" {more}"),
            (_, more, Some(last)) if more.starts_with("], ") => last.text += &format!(" {more}"),
            (_, code, _) => {
                line_of.extend(instructions.next().map(|instruction| (instruction, lines.len())));
                lines.push(Line { text: code.to_owned(), is_label: false, call: None });
            }
        }
    }
    (lines, line_of)
}

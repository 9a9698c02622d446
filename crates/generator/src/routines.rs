//! Completes a module: adds what it uses of `routines.ll`, and expands the shorthands described there.

use crate::random::Random;
use crate::{Options, Platform, Tags};

const LIBRARY: &str = include_str!("routines.ll");
const NAN_TAG: i64 = 0x7ffd << 48;

pub fn complete(mut text: String, random: &mut Random, options: &Options) -> String {
    let mut unused: Vec<_> =
        LIBRARY.split("\n\n").filter_map(|item| Some((defined_name(item)?, item))).collect();
    while let Some(index) = unused.iter().position(|(name, _)| mentions(&text, name)) {
        text = text + unused.remove(index).1.trim_end() + "\n\n";
    }

    let (declaration, is_object) = match options.tags {
        Tags::None => (None, "%yes = icmp ugt i64 %bits, 65535"),
        Tags::LowBits => (Some("low:1,3"), "%tag = and i64 %bits, 5\n  %yes = icmp eq i64 %tag, 1"),
        Tags::NanBoxing => {
            (Some("nan:0x7ffd"), "%tag = lshr i64 %bits, 48\n  %yes = icmp eq i64 %tag, 32765")
        }
    };
    if let Some(scheme) = declaration {
        text += &format!("@rootward_tags = constant [{} x i8] c\"{scheme}\\00\"\n", scheme.len() + 1);
    }
    let attributes = if options.statepoints {
        " \"frame-pointer\"=\"all\" gc \"statepoint-example\""
    } else {
        random.pick(&[
            "",
            "",
            " uwtable",
            " \"frame-pointer\"=\"all\"",
            " gc \"statepoint-example\"",
            " gc \"coreclr\"",
        ])
    };
    let lines = text.lines().map(|line| expand(line, random, options.tags) + "\n");
    let personality =
        if options.platform == Platform::Windows { "personality_seh0" } else { "personality_v0" };
    (lines.collect::<String>())
        .replace("personality_v0", personality)
        .replace("NODE_BYTES", &options.node_bytes().to_string())
        .replace("NODE_MASK", &(0b1111 << options.head_words()).to_string())
        .replace("HEAD_WORDS", &options.head_words().to_string())
        .replace("WORD", &options.word().to_string())
        .replace("SIZE", &format!("i{}", options.word() * 8))
        .replace("TEST_BITS", is_object)
        .replace(" ATTRIBUTES", attributes)
        .replace("REF", "ptr addrspace(1)")
}

fn expand(line: &str, random: &mut Random, tags: Tags) -> String {
    let add = |value: &str, offset: i64| format!("getelementptr i8, REF {value}, i64 {offset}");
    let mask = |value: &str, mask: i64| format!("call REF @llvm.ptrmask.p1.SIZE(REF {value}, SIZE {mask})");
    let Some((result, (shorthand, value))) = line
        .split_once(" = ")
        .and_then(|(result, rest)| Some((result, rest.strip_suffix(')')?.split_once("TAG(")?)))
    else {
        return line.replace(" INLINING", random.pick(&["", " noinline", " noinline"]));
    };
    let instruction = match (shorthand == "UN", tags) {
        (_, Tags::None) => format!("bitcast REF {value} to REF"),
        (false, Tags::LowBits) => add(value, random.pick(&[1, 3])),
        (true, Tags::LowBits) => mask(value, -8),
        (false, Tags::NanBoxing) => add(value, NAN_TAG),
        (true, Tags::NanBoxing) if random.one_in(2) => add(value, -NAN_TAG),
        (true, Tags::NanBoxing) => mask(value, (1 << 48) - 1),
    };
    format!("{result} = {instruction}")
}

fn defined_name(item: &str) -> Option<&str> {
    let line = item.lines().find(|line| !line.starts_with(';'))?;
    line[line.find('@')?..].split(['(', ' ']).next()
}

fn mentions(text: &str, name: &str) -> bool {
    let continues = |next: char| next.is_alphanumeric() || next == '_';
    text.match_indices(name).any(|(at, _)| !text[at + name.len()..].starts_with(continues))
}

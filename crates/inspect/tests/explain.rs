//! The two renderings of an explanation.

use rootward_inspect::explain::{Call, Function, Home, Line, Reference, to_html, to_text};

fn example(name: &str, reference: &str) -> Function {
    let line = |text: &str, call| Line { text: text.to_owned(), is_label: text.ends_with(':'), call };
    let call = |is_safepoint, why: &str, live: &[usize]| {
        Some(Call { is_safepoint, why: why.to_owned(), live: live.to_vec() })
    };
    let value = |name: &str, base, home, lines| Reference {
        name: name.to_owned(),
        base,
        home,
        live_lines: vec![lines],
    };
    Function {
        name: name.to_owned(),
        lines: vec![
            line("entry:", None),
            line(&format!("{reference} = call ptr addrspace(1) @make()"), call(true, "it may allocate", &[])),
            line(&format!("%field = getelementptr i8, ptr addrspace(1) {reference}, i64 8"), None),
            line("call void @collect()", call(true, name, &[0, 1])),
            line("%next = load ptr addrspace(1), ptr addrspace(1) %field", None),
            line("call void @leaf(ptr addrspace(1) %next)", call(false, "it is a leaf", &[])),
        ],
        references: vec![
            value(reference, None, Home::Slot(0), 1..4),
            value("%field", Some(0), Home::Register, 2..5),
            value("%next", None, Home::Register, 4..6),
        ],
    }
}

#[test]
fn text_gives_a_verdict_under_each_call() {
    let expected = "\
; f: calls 3, safepoints 2, references 3, slots 1
entry:
  %pair = call ptr addrspace(1) @make()
    ; safepoint: it may allocate
    ; live: nothing
  %field = getelementptr i8, ptr addrspace(1) %pair, i64 8
  call void @collect()
    ; safepoint: f
    ; live: %pair (slot 0), %field (from %pair)
  %next = load ptr addrspace(1), ptr addrspace(1) %field
  call void @leaf(ptr addrspace(1) %next)
    ; not a safepoint: it is a leaf
";
    assert_eq!(to_text(&[example("f", "%pair")]), expected);
}

#[test]
fn bars_follow_their_lines_and_reuse_lanes() {
    let page = to_html("title", &[example("f", "%pair")]);
    assert!(page.contains(r#"<svg width="36" height="220">"#), "{page}");
    for (x, y, height) in [(1, 21, 138), (19, 81, 98), (1, 161, 58)] {
        assert!(page.contains(&format!(r#"<rect x="{x}" y="{y}" width="15" height="{height}""#)), "{page}");
    }
}

#[test]
fn names_stay_text() {
    let name = "<i>\"&\x1b[2J";
    let functions = [example(name, name)];
    let page = to_html(name, &functions);
    assert!(!page.contains("<i>") && page.contains("&lt;i&gt;&quot;&amp;"), "{page}");
    assert!(!to_text(&functions).contains('\x1b'));
}

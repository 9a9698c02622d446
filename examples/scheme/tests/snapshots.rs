//! Heap snapshots have Scheme's names for types.

mod support;

use support::{HEAPS, run, scheme};

const PROGRAM: &str = r#"
(define-record-type größe (make-size n) size? (n size-n))
(define (counter) (let ((n 0)) (lambda () (set! n (+ n 1)) n)))
(define kept (vector (make-size 1) (counter) (list (string #\a) (sqrt 2) 'b) (delay 1)))
(display (list (write-heap-snapshot "größe") (write-heap-snapshot "no/such/folder") (vector-length kept)))
"#;

#[test]
fn objects_have_the_names_of_their_types() {
    for (heap, level) in HEAPS.into_iter().zip(["-O2", "-O0"]) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("program.scm"), PROGRAM).unwrap();
        let mut command = scheme(heap);
        command.args(["run", "program.scm", level]).current_dir(&folder).env("ROOTWARD_STRESS", "1");
        let (status, output, errors) = run(&mut command, "");
        assert_eq!((status, &*output), (0, "(#t #f 4)"), "{errors}");

        let snapshot = std::fs::read_to_string(folder.path().join("größe")).unwrap();
        let names = Vec::from_iter(snapshot.split_once("\"strings\":").unwrap().1.split('"'));
        for name in [r"gr\u00f6\u00dfe", "pair", "procedure", "promise", "real", "string", "symbol", "vector"]
        {
            assert!(names.contains(&name), "{heap}: no {name} in {names:?}");
        }
        // The counted heap does not know the tag of an object that only a frame holds.
        assert!(
            heap == "rc" || !names.iter().any(|name| name.starts_with('{')),
            "a layout is among {names:?}"
        );
    }
}

//! The collector of `examples/semispace` runs programs on `rootward_roots.h` alone.

mod support;

use rootward_generator::Options;
use support::{Scratch, checkout};

#[test]
fn the_example_collector_grows_a_list() {
    let scratch = Scratch::new();
    let collector =
        scratch.native_c(checkout("examples/semispace/semispace.c"), &["-Wall", "-Wextra", "-Werror"]);
    scratch.rootward(&["build", "--gc=external", &checkout("examples/list.ll"), &collector]).ok();
    assert_eq!(scratch.run("a.out", &[], &[]).ok(), "the sum is 500000500000\n");
}

#[test]
fn generated_programs_survive_a_move_at_every_allocation() {
    let stress = [("SEMISPACE_STRESS", "1")];
    let built = Scratch::new();
    let collector = built.path(built.native_c(checkout("examples/semispace/semispace.c"), &[]));
    let collector = collector.to_str().unwrap();
    built.rootward(&["runtime", "."]).ok();
    built.tool("cc", &["-shared", collector, "lib/librootward_roots.a", "-o", "libsemispace.so"]).ok();
    let library = built.path("libsemispace.so");
    support::for_each(&support::seeds(4), |&seed| {
        // Without pinning: `memory` and `calls` pass addresses to code that has no map.
        let (scratch, options) =
            (Scratch::new(), Options { memory: false, calls: false, ..Options::for_seed(seed) });
        let expected = scratch.generate(seed, &options);
        let flags = ["generated.ll", "--gc=external", &format!("-O{}", seed % 4)];
        scratch.rootward(&[&["build", collector][..], &flags].concat()).ok();
        assert_eq!(scratch.run("a.out", &[], &stress).ok(), expected);
        assert_eq!(scratch.jit(&[&flags[..], &[library.to_str().unwrap()]].concat(), &stress).ok(), expected);
    });
}

//! The header in the tree is what the sources give.

#[test]
fn the_header_is_current() {
    let folder = env!("CARGO_MANIFEST_DIR");
    let config = cbindgen::Config::from_file(format!("{folder}/cbindgen.toml")).unwrap();
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src(format!("{folder}/src/lib.rs")).generate();
    let (mut generated, path) = (Vec::new(), format!("{folder}/include/rootward_compiler.h"));
    bindings.unwrap().write(&mut generated);
    if std::env::var_os("ROOTWARD_TEST_UPDATE").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == generated, "run this test with ROOTWARD_TEST_UPDATE=1");
}

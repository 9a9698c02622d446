//! Seeded programs in managed C and C++, and their trial against a build that never collects.
//!
//! A program keeps Rootward's contract, has no undefined behaviour, and prints a checksum after each
//! statement of `main`. It is made of the constructs in `c/managed`, nested at random.

mod catalog;
mod configuration;
mod expander;
mod record;
mod scope;
mod trial;

use std::collections::BTreeSet;

pub use catalog::construct_names;
pub use configuration::Configuration;
pub use trial::{Failure, Trial, Verdict};

use crate::random::Random;

/// Narrows the program of a seed. The default narrows nothing.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// If there are any, the constructs to choose from: `word_copy`, `double` or `word_copy.double`.
    pub only: Vec<String>,
    /// Constructs not to choose, named in the same way.
    pub without: Vec<String>,
    /// How many statements there are, nested ones included.
    pub statements: Option<usize>,
    /// The numbers of statements to leave out. All others stay exactly as they are.
    pub omit: BTreeSet<usize>,
    /// Whether it has plain pointers and calls Boehm's collector, for `--references=all`. That allows more constructs.
    pub is_plain: bool,
}

/// The sources of a program, and how clang is to read them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// Each file's name and text: a header, the modules, and the reference build's one source.
    pub files: Vec<(String, String)>,
    /// The modules' names, without the extension.
    pub modules: Vec<String>,
    /// `c` or `cpp`.
    pub extension: &'static str,
    /// Clang's flags for making IR.
    pub clang_flags: String,
    /// See [`Limits::is_plain`].
    pub is_plain: bool,
    /// The number and the construct of each statement.
    pub statements: Vec<(usize, String)>,
}

impl Program {
    /// The program of a seed, which depends only on the arguments. `None` if the limits leave no construct.
    pub fn generate(seed: u64, limits: &Limits) -> Option<Self> {
        let mut random = Random::new(seed);
        let mut is_cxx = random.one_in(6);
        if catalog::allowed(limits, is_cxx).is_empty() {
            is_cxx = !is_cxx;
        }
        let constructs = Some(catalog::allowed(limits, is_cxx)).filter(|all| !all.is_empty())?;
        let extension = if is_cxx { "cpp" } else { "c" };
        let clang_flags = clang_flags(&mut random);
        let text = expander::expand(random, &constructs, limits);

        let modules: Vec<_> = (0..text.modules.len()).map(|index| format!("module{index}")).collect();
        let is_plain = limits.is_plain;
        let plain = if is_plain { "#define PLAIN\n" } else { "" };
        let mut files = vec![("program.h".to_owned(), format!("{plain}{}", text.header))];
        let mut reference = "#define REFERENCE\n".to_owned();
        for (module, body) in modules.iter().zip(text.modules) {
            files.push((format!("{module}.{extension}"), format!("#include \"program.h\"\n\n{body}")));
            reference += &format!("#include \"{module}.{extension}\"\n");
        }
        files.push((format!("reference.{extension}"), reference + crate::CALLOC_RUNTIME));
        Some(Self { files, modules, extension, clang_flags, is_plain, statements: text.statements })
    }
}

fn clang_flags(random: &mut Random) -> String {
    let level = random.pick(&["-O0", "-O1", "-O2", "-O2", "-O2"]);
    let mut flags = format!("{level} -Xclang -disable-llvm-passes");
    for flag in
        ["-fno-strict-aliasing -DNO_STRICT_ALIASING", "-D_FORTIFY_SOURCE=2", "-g", "-fno-omit-frame-pointer"]
    {
        if random.one_in(4) {
            flags = format!("{flags} {flag}");
        }
    }
    flags
}

//! Finds which files of a crate import which, by parsing them and resolving their paths.
//!
//! A path counts whether it is in a `use`, in code or in a macro's arguments. A re-export is followed to
//! the file that defines the item. Modules under `#[cfg(test)]` are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, Item, Lit, Meta, UseTree};

/// A source file, as the path of its module without `crate`.
pub type File = Vec<String>;
/// The files that each file imports.
pub type Imports = BTreeMap<File, BTreeSet<File>>;

type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    file: File,
    parent: usize,
    /// Several children have one name if `#[cfg]` chooses among them.
    children: Vec<(String, usize)>,
    items: BTreeSet<String>,
    /// Each name that a `use` brings in, with its path. The name of a glob is `*`.
    uses: Vec<(String, Segments)>,
    /// The paths in the module's code.
    paths: BTreeSet<Segments>,
}

/// What a path names.
#[derive(Clone, Copy)]
enum Named {
    Module(usize),
    ItemOf(usize),
}

/// The modules of a crate, with its root first.
struct Crate(Vec<Module>);

/// `root` is a crate's `lib.rs` or `main.rs`.
pub fn imports(root: &Path) -> Imports {
    let mut tree = Crate(Vec::new());
    tree.add(Module::default(), &parse(root), root.parent().unwrap(), root.parent().unwrap());
    let mut imports = Imports::new();
    for (index, module) in tree.0.iter().enumerate() {
        let resolve = |path: &Segments| tree.resolve(index, path, &mut Vec::new());
        let mut named = Vec::from_iter(module.uses.iter().flat_map(|(_, path)| resolve(path)));
        // A path in code that names a module is really a local variable of the same name.
        named.extend(module.paths.iter().flat_map(resolve).filter(|it| matches!(it, Named::ItemOf(_))));
        let files = named.into_iter().map(|(Named::Module(it) | Named::ItemOf(it))| tree.0[it].file.clone());
        imports.entry(module.file.clone()).or_default().extend(files.filter(|file| *file != module.file));
    }
    imports
}

fn parse(path: &Path) -> Vec<Item> {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display())).items
}

impl Crate {
    /// `folder` has the module's children, and a `#[path]` starts from `beside`.
    fn add(&mut self, module: Module, items: &[Item], folder: &Path, beside: &Path) -> usize {
        let index = self.0.len();
        self.0.push(module);
        for item in items {
            let Item::Mod(child) = item else {
                self.0[index].items.extend(defined_name(item));
                self.0[index].visit_item(item);
                continue;
            };
            if child.attrs.iter().any(is_for_tests) {
                continue;
            }
            let name = child.ident.to_string();
            let mut module = Module { file: self.0[index].file.clone(), parent: index, ..Module::default() };
            let inner = folder.join(&name);
            let added = match &child.content {
                Some((_, items)) => self.add(module, items, &inner, &inner),
                None => {
                    module.file.push(name.clone());
                    let given = child.attrs.iter().find_map(path_attribute).map(|path| beside.join(path));
                    let plain = Some(inner.with_extension("rs")).filter(|path| path.exists());
                    let path = given.clone().or(plain).unwrap_or(inner.join("mod.rs"));
                    let beside = path.parent().unwrap();
                    self.add(module, &parse(&path), if given.is_some() { beside } else { &inner }, beside)
                }
            };
            self.0[index].children.push((name, added));
        }
        index
    }

    /// Gives nothing for a path into another crate. `open` has the lookups in progress.
    fn resolve(&self, from: usize, path: &[String], open: &mut Vec<(usize, String)>) -> Vec<Named> {
        let mut found = vec![Named::Module(from)];
        for (position, name) in path.iter().enumerate() {
            // In the middle of a path, a module hides a function of the same name.
            if found.iter().any(|named| matches!(named, Named::Module(_))) {
                found.retain(|named| matches!(named, Named::Module(_)));
            }
            let step = |named| match (named, name.as_str()) {
                (Named::ItemOf(_), _) | (_, "self") => vec![named],
                (_, "crate") => vec![Named::Module(0)],
                (Named::Module(module), "super") => vec![Named::Module(self.0[module].parent)],
                (Named::Module(module), _) => match self.look_up(module, name, open) {
                    // A macro has defined it, or the module re-exports it from another crate.
                    none if none.is_empty() && position > 0 => vec![Named::ItemOf(module)],
                    some => some,
                },
            };
            found = found.into_iter().flat_map(step).collect();
        }
        found
    }

    fn look_up(&self, index: usize, name: &str, open: &mut Vec<(usize, String)>) -> Vec<Named> {
        let module = &self.0[index];
        let children = module.children.iter().filter(|child| child.0 == name);
        let mut found = Vec::from_iter(children.map(|child| Named::Module(child.1)));
        found.extend(module.items.contains(name).then_some(Named::ItemOf(index)));
        if open.contains(&(index, name.to_owned())) {
            return found;
        }
        open.push((index, name.to_owned()));
        let paths_for = |name| module.uses.iter().filter(move |it| it.0 == name).map(|it| &it.1);
        paths_for(name).for_each(|path| found.extend(self.resolve(index, path, open)));
        if found.is_empty() {
            for named in Vec::from_iter(paths_for("*").flat_map(|path| self.resolve(index, path, open))) {
                if let Named::Module(source) = named {
                    found.extend(self.look_up(source, name, open));
                }
            }
        }
        open.pop();
        found
    }
}

fn is_for_tests(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|it| it == "test")
}

fn path_attribute(attribute: &syn::Attribute) -> Option<PathBuf> {
    let Meta::NameValue(pair) = &attribute.meta else { return None };
    let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = &pair.value else { return None };
    pair.path.is_ident("path").then(|| text.value().into())
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_use(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Glob(_) => self.uses.push(("*".to_owned(), prefix.to_vec())),
            UseTree::Name(it) if it.ident == "self" => {
                self.uses.push((prefix[prefix.len() - 1].clone(), prefix.to_vec()));
            }
            UseTree::Name(it) => self.uses.push((it.ident.to_string(), with(&it.ident))),
            UseTree::Rename(it) => self.uses.push((it.rename.to_string(), with(&it.ident))),
        }
    }

    /// A macro's arguments have no known grammar, so each run of names joined by `::` counts as a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            match &token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(_) if colons == 2 => {}
                _ => self.paths.extend(Some(std::mem::take(&mut path)).filter(|path| path.len() > 1)),
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
            colons = 0;
        }
        self.paths.extend(Some(path).filter(|path| path.len() > 1));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.add_tokens(tokens.clone());
    }
}

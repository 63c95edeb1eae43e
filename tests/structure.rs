//! The modules of each crate depend one way, at every depth.
//!
//! The parts of a module are its children, each with all that is under it, and the items that its
//! own file defines. No parts of one module may name each other in a circle. So children may use
//! their parent's items, or the parent theirs, but not both. Declaring a child or re-exporting an
//! item is no use of it, and a name counts for the module that defines it. Methods have no path,
//! so calls of them are not followed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

type Names = Vec<String>;

/// What stands for a module's own items among its parts.
const OWN: &str = "self";

#[derive(Default)]
struct Module {
    /// The path of each name that a `use` brings in.
    imports: BTreeMap<String, Names>,
    /// The paths in its code and its private imports, as written.
    paths: Vec<Names>,
}

/// Each module, by its path from the root.
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn read(source: &Path) -> Self {
        let mut all = Self(BTreeMap::new());
        all.add(&source.join("lib.rs"), source, Vec::new());
        all
    }

    /// Adds the module in `file`, and its children, which are in `folder`.
    fn add(&mut self, file: &Path, folder: &Path, path: Names) {
        let text = fs::read_to_string(file).unwrap();
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let (mut module, mut children) = (Module::default(), Vec::new());
        module.scan(before_tests.parse().unwrap(), &mut children);
        for child in children.into_iter().filter(|child| child != "tests") {
            let folder = folder.join(&child);
            let files = [folder.with_extension("rs"), folder.join("mod.rs")];
            let file = files.into_iter().find(|file| file.exists()).unwrap();
            self.add(&file, &folder, [&path[..], &[child]].concat());
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `path` means in the module `from`, if it is of this crate.
    fn definer(&self, from: &[String], path: &[String]) -> Option<Names> {
        let mut at = from.to_vec();
        for (position, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => at.clear(),
                "self" => {}
                "super" => drop(at.pop()),
                _ if self.0.contains_key(&child) => at = child,
                _ => {
                    let import = self.0[&at].imports.get(name);
                    return match import.filter(|import| import[0] != *name) {
                        Some(import) => {
                            self.definer(&at, &[import, &path[position + 1..]].concat())
                        }
                        None => (position > 0 || path.len() == 1).then_some(at),
                    };
                }
            }
        }
        Some(at)
    }

    /// For each module, the pairs of its parts of which the first names the second.
    fn uses(&self) -> BTreeMap<Names, BTreeSet<[String; 2]>> {
        let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, module) in &self.0 {
            let used = (module.paths.iter()).filter_map(|path| self.definer(from, path));
            for to in used.filter(|to| to != from) {
                let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
                let part = |path: &Names| path.get(depth).map_or(OWN, |name| name).to_owned();
                let parent = uses.entry(to[..depth].to_vec()).or_default();
                parent.insert([part(from), part(&to)]);
            }
        }
        uses
    }

    /// Each largest set of parts that all reach each other, as `parent::{a, b}`.
    fn cycles(&self) -> BTreeSet<String> {
        let mut cycles = BTreeSet::new();
        for (parent, uses) in self.uses() {
            let reach = |start: &String| {
                let (mut reached, mut next) = (BTreeSet::new(), vec![start.clone()]);
                while let Some(part) = next.pop() {
                    let onward = uses.iter().filter(|[from, _]| *from == part);
                    let onward = onward.map(|[_, to]| to.clone());
                    next.extend(onward.filter(|to| reached.insert(to.clone())));
                }
                reached
            };
            for [part, _] in &uses {
                let circle = reach(part).into_iter();
                let circle = Vec::from_iter(circle.filter(|other| reach(other).contains(part)));
                let path = [&parent[..], &[format!("{{{}}}", circle.join(", "))]].concat();
                cycles.extend((!circle.is_empty()).then(|| path.join("::")));
            }
        }
        cycles
    }
}

impl Module {
    fn scan(&mut self, code: TokenStream, children: &mut Names) {
        let tokens = Vec::from_iter(code);
        let is = |at: usize, text: &str| tokens.get(at).is_some_and(|own| is(own, text));
        let mut at = 0;
        while at < tokens.len() {
            let follows = |text| (1..=2).any(|back| at >= back && is(at - back, text));
            match &tokens[at] {
                // The path in `pub(in …)` is no use.
                TokenTree::Group(_) if at > 0 && is(at - 1, "pub") => {}
                // What a macro writes belongs to its caller.
                TokenTree::Group(_)
                    if follows("!") && (follows("quote") || follows("quote_spanned")) => {}
                TokenTree::Group(group) if at > 1 && is(at - 2, "mod") => {
                    self.inline(group.stream())
                }
                TokenTree::Group(group) => self.scan(group.stream(), children),
                _ if is(at, "mod") && is(at + 2, ";") => children.push(tokens[at + 1].to_string()),
                // A macro's `$crate` paths belong to its caller.
                _ if is(at, "$") => at += 1,
                _ if is(at, "use") && !is(at + 1, "<") => {
                    let end = (at..tokens.len()).find(|&end| is(end, ";")).unwrap();
                    self.import(Vec::new(), &tokens[at + 1..end], follows("pub"));
                    at = end;
                }
                TokenTree::Ident(first) if at == 0 || !is(at - 1, ".") => {
                    let mut path = vec![first.to_string()];
                    while let (true, true, Some(TokenTree::Ident(name))) =
                        (is(at + 1, ":"), is(at + 2, ":"), tokens.get(at + 3))
                    {
                        path.push(name.to_string());
                        at += 3;
                    }
                    // A lone name is a use only if it may be a type or a constant that is re-exported.
                    if path.len() > 1 || path[0].starts_with(char::is_uppercase) {
                        self.paths.push(path);
                    }
                }
                _ => {}
            }
            at += 1;
        }
    }

    /// An inline module counts as part of its file.
    fn inline(&mut self, code: TokenStream) {
        let mut inner = Self::default();
        inner.scan(code, &mut Vec::new());
        for mut path in inner.paths {
            if path[0] == "super" {
                path[0] = OWN.into();
            }
            self.paths.push(path);
        }
    }

    fn import(&mut self, mut path: Names, tree: &[TokenTree], is_exported: bool) {
        let mut parts = tree.split(|token| is(token, "as"));
        for token in parts.next().unwrap() {
            match token {
                TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
                    let list = Vec::from_iter(list.stream());
                    let trees = list
                        .split(|token| is(token, ","))
                        .filter(|tree| !tree.is_empty());
                    return trees.for_each(|tree| self.import(path.clone(), tree, is_exported));
                }
                _ if is(token, ":") || is(token, "self") && !path.is_empty() => {}
                _ => path.push(token.to_string()),
            }
        }
        let name = parts.next().map(|alias| alias[0].to_string());
        self.imports.insert(
            name.unwrap_or_else(|| path[path.len() - 1].clone()),
            path.clone(),
        );
        self.paths.extend((!is_exported).then_some(path));
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn read(package: &str) -> Crate {
    Crate::read(
        &Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(package)
            .join("src"),
    )
}

#[test]
fn no_modules_use_each_other() {
    let mut cycles = Vec::new();
    for package in [
        "macros",
        "runtime",
        "runtime/gpu",
        "runtime/ir",
        "runtime/kernels",
    ] {
        let modules = read(package);
        assert!(modules.uses().len() > 1, "{package} has nested modules");
        cycles.extend(
            modules
                .cycles()
                .iter()
                .map(|cycle| format!("{package}: {cycle}")),
        );
    }
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn the_executor_is_under_the_compiler_and_that_under_the_cluster() {
    let top = &read("runtime").uses()[&Vec::new()];
    let uses = |from: &str, to: &str| top.contains(&[from.into(), to.into()]);
    assert!(uses("cluster", "compile") && uses("compile", "exec"));
    assert!(!uses("compile", "cluster") && !uses("exec", "compile") && !uses("exec", "cluster"));
}

#[track_caller]
fn check_cycles(files: &[(&str, &str)], expected: &[&str]) {
    let source = tempfile::tempdir().unwrap();
    for (file, text) in files {
        let file = source.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    assert_eq!(
        Vec::from_iter(Crate::read(source.path()).cycles()),
        expected
    );
}

#[test]
fn a_cycle_through_the_root_is_found() {
    let files = [
        (
            "lib.rs",
            "mod high; mod leaf; mod low; pub use high::{First, Second};",
        ),
        ("high.rs", "use crate::low::Thing;"),
        ("low.rs", "use crate::{Second, leaf};"),
        ("leaf.rs", "// crate::high"),
    ];
    check_cycles(&files, &["{high, low}"]);
}

#[test]
fn nested_cycles_are_found() {
    let with = |parent, first, second, expected: &[&str]| {
        let parent = format!("mod a; mod b; pub(crate) use b::B; {parent}");
        let files = [
            ("lib.rs", "mod top;"),
            ("top/mod.rs", &parent),
            ("top/a.rs", first),
            ("top/b/mod.rs", "mod c; pub use c::B;"),
            ("top/b/c.rs", second),
        ];
        check_cycles(&files, expected);
    };
    with("", "use super::B;", "", &[]);
    with(
        "struct Own;",
        "use super::Own;",
        "use super::super::a::A;",
        &[],
    );
    with(
        "",
        "use super::B;",
        "fn f() { crate::top::a::g() }",
        &["top::{a, b}"],
    );
    with(
        "fn f() { a::g() }",
        "use super::{self as up}; up::f!();",
        "",
        &["top::{a, self}"],
    );
    with(
        "struct Own(B);",
        "",
        "use crate::top::Own;",
        &["top::{b, self}"],
    );
}

/// See `runtime/src/cluster/mod.rs` for why.
#[test]
fn every_function_of_the_partitioner_is_inline() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("runtime/src/cluster");
    let files = fs::read_dir(folder.join("partition")).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    for file in files.chain([folder.join("planning.rs")]) {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.lines().filter(|line| !line.trim().starts_with("//"));
        let functions = code.filter(|line| line.contains("fn ")).count();
        assert_eq!(text.matches("#[inline]").count(), functions, "in {file:?}");
    }
}

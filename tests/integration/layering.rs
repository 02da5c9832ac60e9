//! Imports point down the list of modules in lib.rs, and make no circle within any folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, ItemUse, UseTree, Visibility};

/// The names that lead from the crate's root to a module or an item.
type ItemPath = Vec<String>;

/// What one source file declares and names, outside its tests.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// The path, as written, behind each name that a `use` brings in.
    imports: BTreeMap<String, ItemPath>,
    /// Every path as written, but for re-exports.
    mentions: Vec<ItemPath>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|attribute| attribute.meta.require_list().ok()).any(|list| {
        list.tokens
            .to_string()
            .split(|letter: char| !letter.is_alphabetic())
            .any(|word| word == "test")
    })
}

impl Module {
    fn add_use(&mut self, mut path: ItemPath, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.add_use(path.clone(), item, is_reexport));
            }
            UseTree::Glob(_) => return self.mentions.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if !is_reexport {
            self.mentions.push(path.clone());
        }
        self.imports.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        if module.content.is_none() && !is_for_tests(&module.attrs) {
            self.children.push(module.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.mentions.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    // `pub(in crate::format)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// The library's modules that have a file.
struct Tree(BTreeMap<ItemPath, Module>);

impl Tree {
    fn read(root: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let mut pending = vec![ItemPath::new()];
        while let Some(path) = pending.pop() {
            let stem = root.join(path.join("/"));
            let files = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
            let source = files.iter().find_map(|file| read_to_string(file).ok()).unwrap();
            let items: Vec<Item> = syn::parse_file(&source).unwrap().items;
            let mut module = Module::default();
            items.iter().for_each(|item| module.visit_item(item));
            pending.extend(
                module
                    .children
                    .iter()
                    .map(|child| [&path[..], std::slice::from_ref(child)].concat()),
            );
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// The module that defines what `written` means in `scope`. Other crates' items count as the scope's.
    fn defining_module(&self, scope: &[String], written: &[String]) -> ItemPath {
        let Some((name, rest)) = written.split_first() else { return scope.into() };
        let module = &self.0[scope];
        match (name.as_str(), module.imports.get(name)) {
            ("crate", _) => self.defining_module(&[], rest),
            ("super", _) => self.defining_module(&scope[..scope.len() - 1], rest),
            ("self", _) => self.defining_module(scope, rest),
            _ if module.children.contains(name) => {
                self.defining_module(&[scope, std::slice::from_ref(name)].concat(), rest)
            }
            (_, Some(import)) if import[0] != *name => {
                self.defining_module(scope, &[import, rest].concat())
            }
            _ => scope.into(),
        }
    }

    /// Each dependency, as an edge between two entries of the one folder that holds both ends.
    fn edges(&self) -> BTreeSet<(ItemPath, ItemPath)> {
        let mut edges = BTreeSet::new();
        for (user, module) in &self.0 {
            for written in &module.mentions {
                let used = self.defining_module(user, written);
                let depth = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
                let entry = |path: &ItemPath| path[..path.len().min(depth + 1)].to_vec();
                if *user != used {
                    edges.insert((entry(user), entry(&used)));
                }
            }
        }
        edges
    }

    /// The edges from which a way leads back.
    fn circles(&self) -> Vec<String> {
        let folder = |(from, to): &(ItemPath, ItemPath)| from.len().max(to.len());
        let edges = self.edges();
        let leads_back = |edge: &&(ItemPath, ItemPath)| {
            let neighbours = || edges.iter().filter(|other| folder(other) == folder(edge));
            let mut reached = BTreeSet::from([&edge.1]);
            while let Some((_, next)) =
                neighbours().find(|(from, to)| reached.contains(from) && !reached.contains(to))
            {
                reached.insert(next);
            }
            reached.contains(&edge.0)
        };
        edges.iter().filter(leads_back).map(describe).collect()
    }
}

fn describe((from, to): &(ItemPath, ItemPath)) -> String {
    format!("{} -> {}", from.join("/"), to.join("/"))
}

#[test]
fn imports_point_down_the_list_of_modules() {
    let tree = Tree::read("src".as_ref());
    let layers = &tree.0[&ItemPath::new()].children;
    let depth = |layer: &str| layers.iter().position(|known| known == layer).unwrap();
    let is_wrong = |(from, to): &&(ItemPath, ItemPath)| match (&from[..], &to[..]) {
        ([from], _) if from == "testing" => false,
        ([from], [to]) => {
            let knows_files = ["dataset", "format", "layout", "store", "codec"].contains(&&**from);
            depth(to) < depth(from) || to == "testing" || (knows_files && to == "device")
        }
        _ => false,
    };
    assert_eq!(tree.edges().iter().filter(is_wrong).map(describe).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_folder_has_an_import_circle() {
    let circles = Tree::read("src".as_ref()).circles();
    assert!(circles.is_empty(), "these imports lie on a circle:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_is_seen_through_reexports_and_through_the_items_of_a_mod_file() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("folder")).unwrap();
    for (file, source) in [
        ("lib.rs", "mod folder; pub use folder::A;"),
        ("folder/mod.rs", "mod a; mod b; mod c; pub use a::A; struct Parent(b::B);"),
        ("folder/a.rs", "use super::Parent; pub struct A;"),
        ("folder/b.rs", "pub struct B(crate::A);"),
        ("folder/c.rs", "use super::A;"),
    ] {
        std::fs::write(root.path().join(file), source).unwrap();
    }
    let expected = ["folder -> folder/b", "folder/a -> folder", "folder/b -> folder/a"];
    assert_eq!(Tree::read(root.path()).circles(), expected);
}

//! An open store, and the documents of its groups and arrays.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::json::{self, Object};
use crate::format::limits::{self, HeaderSize};
use crate::layout::ZarrRoot;
use crate::store::{CancelFlag, FileHandle, Folder, OpenOptions, read_whole};
use crate::util::parallel;
use crate::{Error, Result};

/// Holds the document of nearly any array.
pub(super) const DOCUMENT_HEAD_BYTES: u64 = 64 << 10;
/// What each folder counts towards the header's size, so that links cannot make a walk endless.
const BYTES_PER_FOLDER: u64 = 1 << 10;
const MAX_CONCURRENT_LISTINGS: usize = 32;
const GROUP_FIELDS: [&str; 4] = ["zarr_format", "node_type", "attributes", "consolidated_metadata"];

pub(in crate::format) struct OpenStore {
    /// For messages.
    pub path: PathBuf,
    pub folder: Arc<dyn Folder>,
    /// The key of the document at the root, and that document.
    pub root_key: &'static str,
    pub root: Arc<dyn FileHandle>,
    pub cancel: CancelFlag,
}

/// A group or an array.
#[derive(Default)]
pub(super) struct Node {
    /// `None` for a group.
    pub array: Option<Object>,
    pub attributes: Object,
}

/// Nodes by their folders: nothing for the root, and else a path and a slash.
pub(super) type Nodes = BTreeMap<String, Node>;

impl OpenStore {
    /// Every node of the store.
    pub(super) fn read_nodes(&self) -> Result<(ZarrRoot, Nodes)> {
        let size = HeaderSize::default();
        let (root, mut nodes) = self.read_root(&size)?;
        let mut groups = Vec::new();
        if !root.is_consolidated() && nodes[""].array.is_none() {
            groups.push(String::new());
        }
        while !groups.is_empty() {
            let children = self.read_folders(root, &self.subfolders(&groups, &size)?, &size)?;
            let is_group = |(_, node): &(&String, &Node)| node.array.is_none();
            groups = children.iter().filter(is_group).map(|(folder, _)| folder.clone()).collect();
            nodes.extend(children);
        }
        Ok((root, nodes))
    }

    /// The root, and with consolidated metadata every other node too.
    pub(super) fn read_root(&self, size: &HeaderSize) -> Result<(ZarrRoot, Nodes)> {
        let mut document = self.parse(self.root_key, &*self.root, size)?;
        let (root, mut nodes) = match self.root_key {
            "zarr.json" => {
                let consolidated = document.remove("consolidated_metadata").unwrap_or_default();
                let mut nodes = Nodes::from([(String::new(), self.version_3_node("", document)?)]);
                let Some(copies) = take_object(consolidated, "metadata") else {
                    return Ok((ZarrRoot::Node3, nodes));
                };
                for (path, copy) in copies {
                    let node = self.version_3_node(&path, self.as_object(&path, copy)?)?;
                    nodes.insert(path + "/", node);
                }
                (ZarrRoot::Consolidated3, nodes)
            }
            ".zmetadata" => (ZarrRoot::Consolidated2, self.version_2_nodes(document)?),
            key => {
                let root = if key == ".zarray" { ZarrRoot::Array2 } else { ZarrRoot::Group2 };
                (root, self.read_folders(root, &[String::new()], size)?)
            }
        };
        nodes.entry(String::new()).or_default();
        nodes.keys().try_for_each(|folder| self.check_folder(folder))?;
        Ok((root, nodes))
    }

    fn subfolders(&self, groups: &[String], size: &HeaderSize) -> Result<Vec<String>> {
        let list = |group: &String, (): &mut ()| {
            let names = self.folder.subfolders(group, &self.cancel);
            let names = names.map_err(|cause| Error::io(&self.path.join(group), cause))?;
            size.add(names.len() as u64 * BYTES_PER_FOLDER)
                .map_err(|fault| self.too_large(fault))?;
            Ok(names.iter().map(|name| format!("{group}{name}/")).collect::<Vec<_>>())
        };
        let folders = parallel::map(groups, MAX_CONCURRENT_LISTINGS, list).map(|all| all.concat());
        folders.and_then(|folders| {
            folders.iter().try_for_each(|folder| self.check_folder(folder))?;
            Ok(folders)
        })
    }

    /// The nodes in those `folders` that hold one.
    fn read_folders(&self, root: ZarrRoot, folders: &[String], size: &HeaderSize) -> Result<Nodes> {
        let keys = document_keys(root, folders);
        let options =
            OpenOptions { head_bytes: DOCUMENT_HEAD_BYTES, cancel: &self.cancel, share: None };
        let mut opened = self.folder.open_all(&keys, options);
        let mut nodes = Nodes::new();
        for folder in folders {
            let node = self.read_node(root, folder, &mut opened, size)?;
            nodes.extend(node.map(|node| (folder.clone(), node)));
        }
        Ok(nodes)
    }

    /// Takes the folder's [documents](document_keys) from `opened`. `None` if it holds no node.
    pub(super) fn read_node(
        &self,
        root: ZarrRoot,
        folder: &str,
        opened: &mut dyn Iterator<Item = std::io::Result<Option<Arc<dyn FileHandle>>>>,
        size: &HeaderSize,
    ) -> Result<Option<Node>> {
        let mut documents = Vec::new();
        for (key, file) in document_keys(root, &[folder.into()]).iter().zip(opened) {
            let file = file.map_err(|cause| Error::io(&self.path.join(key), cause))?;
            documents.push(file.map(|file| self.parse(key, &*file, size)).transpose()?);
        }
        match &mut documents[..] {
            [Some(document)] => self.version_3_node(folder, std::mem::take(document)).map(Some),
            [array, group, attributes] if array.is_some() || group.is_some() => Ok(Some(Node {
                array: array.take(),
                attributes: attributes.take().unwrap_or_default(),
            })),
            _ => Ok(None),
        }
    }

    fn version_2_nodes(&self, consolidated: Object) -> Result<Nodes> {
        let copies = take_object(consolidated.into(), "metadata");
        let copies = copies.ok_or_else(|| self.damaged(self.root_key, "it lists no metadata"))?;
        let mut nodes = Nodes::new();
        for (key, copy) in copies {
            let (folder, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
            let node = nodes.entry(folder.into()).or_default();
            match name {
                ".zarray" => node.array = Some(self.as_object(&key, copy)?),
                ".zattrs" => node.attributes = self.as_object(&key, copy)?,
                _ => {}
            }
        }
        Ok(nodes)
    }

    fn version_3_node(&self, folder: &str, mut document: Object) -> Result<Node> {
        let key = PathBuf::from(folder).join("zarr.json").to_string_lossy().into_owned();
        let attributes = match document.remove("attributes") {
            None | Some(Value::Null) => Object::new(),
            Some(attributes) => self.as_object(&key, attributes)?,
        };
        let unsupported = |fault: String| Err(Error::unsupported(&self.path.join(&key), fault));
        match (json::field(&document, "zarr_format"), json::field(&document, "node_type")) {
            (Value::Number(version), _) if version.as_u64() != Some(3) => {
                unsupported(format!("it is of Zarr version {version}, and ncfeed reads 2 and 3"))
            }
            (_, kind) if kind == "array" => Ok(Node { array: Some(document), attributes }),
            (_, kind) if kind == "group" => match json::unknown_field(&document, &GROUP_FIELDS) {
                Some(name) => {
                    unsupported(format!("it has the extension {name}, which ncfeed lacks"))
                }
                None => Ok(Node { array: None, attributes }),
            },
            _ => Err(self.damaged(&key, "it describes neither a group nor an array")),
        }
    }

    /// Refuses a path that is over a limit, or that would lead out of the store.
    fn check_folder(&self, folder: &str) -> Result<()> {
        let names = || folder.split_terminator('/');
        if names().any(|name| ["", ".", ".."].contains(&name) || name.contains('\0')) {
            return Err(self.damaged(self.root_key, format!("{folder:?} is no path in a store")));
        }
        limits::check_depth(names().count())
            .and_then(|()| names().try_for_each(|name| limits::check_name(name.len() as u64)))
            .map_err(|fault| Error::unsupported(&self.path, fault))
    }

    fn parse(&self, key: &str, file: &dyn FileHandle, size: &HeaderSize) -> Result<Object> {
        size.add(file.version().len).map_err(|fault| self.too_large(fault))?;
        let text = read_whole(&self.path.join(key), file)?;
        json::parse_object(&text, size).map_err(|fault| match size.check() {
            Ok(()) => self.damaged(key, fault),
            Err(_) => self.too_large(fault),
        })
    }

    fn as_object(&self, key: &str, value: Value) -> Result<Object> {
        match value {
            Value::Object(object) => Ok(object),
            _ => {
                Err(Error::damaged(&self.path, format!("the metadata of {key} is no JSON object")))
            }
        }
    }

    fn damaged(&self, key: &str, fault: impl Into<String>) -> Error {
        Error::damaged(&self.path.join(key), fault)
    }

    fn too_large(&self, fault: String) -> Error {
        Error::unsupported(&self.path, format!("its metadata cannot be read: {fault}"))
    }
}

/// The keys of all documents that may describe a node in each of `folders`.
pub(super) fn document_keys(root: ZarrRoot, folders: &[String]) -> Vec<String> {
    let names: &[&str] =
        if root.version() == 3 { &["zarr.json"] } else { &[".zarray", ".zgroup", ".zattrs"] };
    let keys_in = |folder| names.iter().map(move |name| format!("{folder}{name}"));
    folders.iter().flat_map(keys_in).collect()
}

fn take_object(mut value: Value, key: &str) -> Option<Object> {
    match value.get_mut(key)?.take() {
        Value::Object(object) => Some(object),
        _ => None,
    }
}

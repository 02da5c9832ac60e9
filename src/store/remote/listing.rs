//! Expands a prefix or a glob into objects, by the rules for local folders and globs.

use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use object_store::list::PaginatedListOptions;

use super::fault::Fault;
use super::reply::ObjectVersion;
use super::service::Service;
use super::url::{Url, in_folder};
use crate::store::handle::CancelFlag;
use crate::util::parallel;
use crate::{Error, Result};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MAX_CONCURRENT_LISTINGS: usize = 32;
const MATCH_OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

#[derive(Default)]
pub(super) struct Listing {
    /// Keys, each with its version.
    pub objects: Vec<(String, ObjectVersion)>,
    /// Keys, without the final slash.
    pub folders: Vec<String>,
}

/// `None` if the URL should be taken for one object.
pub(super) fn expand(
    service: &Arc<Service>,
    url: &Url,
    cancel: &CancelFlag,
) -> Result<Option<Listing>> {
    let key = &url.key;
    let is_folder = key.is_empty() || key.ends_with('/');
    let wildcards = if url.is_http() { &WILDCARDS[..1] } else { &WILDCARDS };
    let lister = Lister { service, url, cancel };
    if let Some(first_wildcard) = key.find(wildcards) {
        let glob = if is_folder || key.ends_with("**") { in_folder(key, "*") } else { key.clone() };
        let glob_start = glob[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1);
        return lister.matches(&glob[..glob_start], &glob[glob_start..]).map(Some);
    }
    if url.is_http() && !is_folder {
        return Ok(None);
    }
    match lister.list_matching(&[in_folder(key, "")], "*").map(|mut listings| listings.remove(0)) {
        Ok(listing) => {
            let is_prefix = is_folder || !listing.objects.is_empty() || !listing.folders.is_empty();
            Ok(is_prefix.then_some(listing))
        }
        // A bucket may let anyone read its objects, and nobody list them.
        Err(Error::Io { cause, .. })
            if !is_folder && cause.kind() == std::io::ErrorKind::PermissionDenied =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The names of the visible folders below `url`, whose key is empty or ends with a slash.
pub(super) fn subfolders(
    service: &Arc<Service>,
    url: &Url,
    cancel: &CancelFlag,
) -> Result<Vec<String>, Fault> {
    let listing = Lister { service, url, cancel }.list(url.key.clone(), false)?;
    let names = listing.folders.iter().filter_map(|key| key.strip_prefix(&url.key));
    Ok(names.filter(|name| !name.starts_with('.')).map(String::from).collect())
}

struct Lister<'a> {
    service: &'a Arc<Service>,
    url: &'a Url,
    cancel: &'a CancelFlag,
}

impl Lister<'_> {
    /// What `glob` matches below `folder`. `folder` is empty, or ends with a slash.
    fn matches(&self, folder: &str, mut glob: &str) -> Result<Listing> {
        let mut folders = vec![folder.to_owned()];
        while let Some((component, rest)) = glob.split_once('/')
            && component != "**"
        {
            let listings = self.list_matching(&folders, component)?;
            let found = listings.into_iter().flat_map(|listing| listing.folders);
            folders = found.map(|key| key + "/").collect();
            glob = rest;
        }
        let mut all = Listing::default();
        for listing in self.list_matching(&folders, glob)? {
            all.objects.extend(listing.objects);
            all.folders.extend(listing.folders);
        }
        Ok(all)
    }

    /// What matches `glob` in each of `folders`. The glob has one component, or starts with `**`.
    fn list_matching(&self, folders: &[String], glob: &str) -> Result<Vec<Listing>> {
        let pattern = Pattern::new(glob).map_err(|cause| {
            Error::InvalidArgument(format!("{}: {cause}", self.url.name().display()))
        })?;
        let literal_start = glob.split(WILDCARDS).next().unwrap_or_default();
        parallel::map(folders, MAX_CONCURRENT_LISTINGS, |folder, (): &mut ()| {
            // The empty object that marks the folder itself is listed without its slash, and is no match.
            let is_match = |key: &str| {
                key.strip_prefix(folder)
                    .is_some_and(|name| name == glob || pattern.matches_with(name, MATCH_OPTIONS))
            };
            let mut listing = self
                .list(format!("{folder}{literal_start}"), glob.starts_with("**/"))
                .map_err(|fault| Error::io(&self.url.name(), fault.into_io()))?;
            listing.objects.retain(|(key, _)| is_match(key));
            listing.folders.retain(|key| is_match(key));
            Ok(listing)
        })
    }

    fn list(&self, prefix: String, is_recursive: bool) -> Result<Listing, Fault> {
        let service = Arc::clone(self.service);
        let list_all = async move {
            let delimiter = (!is_recursive).then_some("/".into());
            let mut options = PaginatedListOptions { delimiter, ..Default::default() };
            let mut listing = Listing::default();
            loop {
                let page = service.list_page(&prefix, &options).await?;
                listing.folders.extend(page.result.common_prefixes.into_iter().map(String::from));
                for object in page.result.objects {
                    let version = ObjectVersion::new(object.size, object.e_tag.as_deref(), None);
                    listing.objects.push((object.location.into(), version));
                }
                match page.page_token {
                    None => return Ok(listing),
                    token if token == options.page_token => {
                        return Err(Fault::Unusable("the server's listing never ends".into()));
                    }
                    token => options.page_token = token,
                }
            }
        };
        self.service.network.get()?.run(list_all, &[self.cancel])
    }
}

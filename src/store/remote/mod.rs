//! The store of objects in S3, GCS and Azure, and of files on HTTP servers.
//!
//! | module | job |
//! |---|---|
//! | [`listing`] | expands a prefix or a glob |
//! | [`url_store`], [`folder`] | open one object, and many below a prefix |
//! | [`file`] | the blocking handle of an open object, which reads ahead for a scan |
//! | [`prefetch`] | fetches a list of ranges at once, and hands each to the thread that reads it |
//! | [`ranges`] | joins and splits ranges into requests |
//! | [`object`] | keeps an object to one version, and hedges slow requests |
//! | [`disk_cache`] | keeps fetched bytes on disk |
//! | [`service`] | one bucket or server: follows its region, and renews refused credentials |
//! | [`clouds`], [`credentials`] | find credentials, with which the `object_store` crate signs requests |
//! | [`transport`], [`reply`] | send a request, follow redirects, retry, and check the answer |
//! | [`link`] | measures latency and bandwidth |
//! | [`network`] | the threads and connections |
//!
//! Every message is a [`fault::Fault`] written here. No text of a server or a URL is passed on, because
//! either may hold a secret.

mod body;
mod clouds;
mod credentials;
mod digest;
mod disk_cache;
mod fault;
mod file;
mod folder;
mod link;
mod listing;
mod network;
mod object;
mod prefetch;
mod ranges;
mod reply;
mod service;
mod transport;
mod url;
mod url_store;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use self::network::NetworkCell;
use self::object::{KnownVersion, Object};
use self::reply::ObjectVersion;
use self::service::Service;
use self::url::Url;
use self::url_store::UrlStore;
use super::handle::{CancelFlag, FileVersion};
use super::location::{FileLocation, Listed};
use super::options::StorageOptions;
use crate::{Error, Result};

pub(super) struct Remote {
    options: StorageOptions,
    network: Arc<NetworkCell>,
    /// By [`Url::root`].
    services: Mutex<HashMap<Url, Arc<Service>>>,
}

impl Remote {
    pub fn new(options: &StorageOptions) -> Self {
        Self { options: options.clone(), network: Arc::default(), services: Mutex::default() }
    }

    pub fn identity(url: &Path) -> Result<PathBuf> {
        Ok(Url::parse(url)?.identity())
    }

    pub fn locate(&self, url: &Path, assumed: Option<FileVersion>) -> Result<FileLocation> {
        Ok(self.location(
            Url::parse(url)?,
            assumed.map_or(KnownVersion::Nothing, KnownVersion::Assumed),
        ))
    }

    pub fn list(&self, url: &Path, cancel: &CancelFlag) -> Result<Option<Listed>> {
        let url = Url::parse(url)?;
        let Some(listing) = listing::expand(&self.service(&url), &url, cancel)? else {
            return Ok(None);
        };
        let locate = |(key, found): (String, ObjectVersion)| {
            let known = if found.has_validator {
                KnownVersion::Confirmed(found)
            } else {
                KnownVersion::Nothing
            };
            self.location(url.with_key(key), known)
        };
        let locate_folder = |key| self.location(url.with_key(key), KnownVersion::Nothing);
        Ok(Some(Listed {
            files: listing.objects.into_iter().map(locate).collect(),
            folders: listing.folders.into_iter().map(locate_folder).collect(),
        }))
    }

    pub fn write(&self, url: &Path, bytes: Vec<u8>) -> Result<()> {
        let url = Url::parse(url)?;
        let name = url.name();
        let service = self.service(&url);
        let put = async move { service.put(&url.key, bytes.into()).await };
        let outcome = self.network.get().and_then(|network| network.run(put, &[]));
        outcome.map_err(|fault| Error::io(&name, fault.into_io()))
    }

    pub fn stay_connected(&self) -> impl Send + use<> {
        self.network.get().ok()
    }

    fn location(&self, url: Url, known: KnownVersion) -> FileLocation {
        let path = url.name();
        let absolute = url.identity();
        let object = Object::new(self.service(&url), url, known);
        FileLocation { path, absolute, store: Arc::new(UrlStore(Arc::new(object))) }
    }

    fn service(&self, url: &Url) -> Arc<Service> {
        let mut services = self.services.lock();
        let service = services.entry(url.root()).or_insert_with_key(|root| {
            Arc::new(Service::new(root.clone(), &self.options, &self.network))
        });
        Arc::clone(service)
    }
}

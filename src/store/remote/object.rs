//! One remote object. Its bytes come from one version only, from the disk cache if they are there.

use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;

use super::body::{Body, len_of};
use super::digest::digest;
use super::disk_cache::CachedObject;
use super::fault::Fault;
use super::network::{blocking, connections};
use super::ranges::Wanted;
use super::reply::{ObjectVersion, RangeRequest};
use super::service::Service;
use super::transport::Content;
use super::url::Url;
use crate::store::handle::FileVersion;

/// What is known of an object's version.
#[derive(Clone)]
pub(super) enum KnownVersion {
    Nothing,
    /// From a saved series or an index. It is dropped if the server has another.
    Assumed(FileVersion),
    /// From the server. It never changes, so no series mixes the values of two versions.
    Confirmed(ObjectVersion),
}

/// The version of an object, and any first bytes that came with it.
pub(super) struct Head {
    pub version: FileVersion,
    pub body: Option<Body>,
}

pub(super) struct Object {
    pub service: Arc<Service>,
    pub url: Url,
    known: Mutex<KnownVersion>,
}

impl Object {
    pub fn new(service: Arc<Service>, url: Url, known: KnownVersion) -> Self {
        Self { service, url, known: Mutex::new(known) }
    }

    pub fn known(&self) -> KnownVersion {
        self.known.lock().clone()
    }

    /// Asks the server for the version, and for up to `head_bytes` first bytes. It asks for at least one
    /// byte, since a URL may be signed for GET alone.
    pub async fn fetch_head(&self, head_bytes: u64) -> Result<Head, Fault> {
        if self.url.key.is_empty() || self.url.key.ends_with('/') {
            return Err(Fault::Unusable("it names a folder, and not a file".into()));
        }
        let request = RangeRequest { range: 0..head_bytes.max(1), version: None };
        let (found, body) = match self.get(&request, None).await {
            Ok(Content { body, version }) => (version.expect("a range was asked for"), Some(body)),
            // The object has no first byte.
            Err(Fault::Replaced) => (ObjectVersion::new(0, Some(""), None), None),
            Err(fault) => return Err(fault),
        };
        let found_version = found.version;
        let version = self.confirm(found);
        Ok(Head { version, body: body.filter(|_| head_bytes > 0 && version == found_version) })
    }

    /// Returns the first version that was confirmed.
    fn confirm(&self, found: ObjectVersion) -> FileVersion {
        let mut known = self.known.lock();
        if let KnownVersion::Confirmed(first) = &*known {
            return first.version;
        }
        if !found.has_validator {
            self.service.warn_of_missing_validators();
        }
        let version = found.version;
        *known = KnownVersion::Confirmed(found);
        version
    }

    /// The `wanted` bytes of `version`.
    pub async fn fetch(&self, version: FileVersion, wanted: Wanted) -> Result<Body, Fault> {
        let confirmed = match self.known() {
            KnownVersion::Confirmed(found) if found.version != version => {
                return Err(Fault::Replaced);
            }
            KnownVersion::Confirmed(found) => Some(found),
            _ => None,
        };
        let range = wanted.bounds();
        let cached =
            confirmed.as_ref().map(|found| self.in_disk_cache(found)).transpose()?.flatten();
        if let Some(cached) = cached.clone()
            && let Some(body) = blocking(move || cached.read(&wanted.0)).await?
        {
            return Ok(body);
        }

        let request = RangeRequest { range: range.clone(), version: Some(version) };
        let if_match = confirmed.and_then(|found| found.strong_etag);
        let Content { body, version: found } =
            self.get(&request, if_match.as_deref()).await.inspect_err(|fault| {
                let mut known = self.known.lock();
                if matches!((fault, &*known), (Fault::Replaced, KnownVersion::Assumed(_))) {
                    *known = KnownVersion::Nothing;
                }
            })?;
        if self.confirm(found.expect("a range was asked for")) != version {
            return Err(Fault::Replaced);
        }
        match cached {
            Some(cached) => blocking(move || cached.write(range.start, body)).await,
            None => Ok(body),
        }
    }

    /// A version that only its length identifies is never cached.
    fn in_disk_cache(&self, found: &ObjectVersion) -> Result<Option<CachedObject>, Fault> {
        let Some(disk_cache) = self.service.disk_cache.as_ref().filter(|_| found.has_validator)
        else {
            return Ok(None);
        };
        let FileVersion { inode, modified_seconds, len, .. } = found.version;
        let key = digest(&[
            self.service.endpoint()?.as_bytes(),
            self.service.options.query.as_deref().unwrap_or_default().as_bytes(),
            self.url.identity().as_os_str().as_encoded_bytes(),
            [inode, modified_seconds as u64, len].map(u64::to_le_bytes).as_flattened(),
        ]);
        Ok(Some(disk_cache.object(key)))
    }

    /// If the answer is slow to come, the request is sent a second time, and the first answer counts.
    async fn get(&self, request: &RangeRequest, if_match: Option<&str>) -> Result<Content, Fault> {
        let service = &self.service;
        let connections = connections();
        let _permit = connections.permits.acquire().await;
        let mut first = pin!(service.get(&self.url, request, if_match));
        if !service.options.hedges() {
            return first.await;
        }
        let delay = service.link.hedge_delay(len_of(&request.range));
        loop {
            if let Ok(outcome) = tokio::time::timeout(delay, &mut first).await {
                return outcome;
            }
            if let Ok(_permit) = connections.permits.try_acquire()
                && service.link.take_hedge()
            {
                return tokio::select! {
                    outcome = first => outcome,
                    Ok(content) = Box::pin(service.get(&self.url, request, if_match)) => Ok(content),
                };
            }
        }
    }
}

//! One bucket or HTTP server. It follows a bucket to its region, and renews credentials that are refused.

use std::sync::{Arc, Once};

use bytes::Bytes;
use http::header::{AUTHORIZATION, IF_MATCH, RANGE};
use http::{HeaderMap, Method};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStoreExt};
use parking_lot::Mutex;

use super::clouds::{self, Bucket, BucketApi, Setup};
use super::credentials::Identity;
use super::disk_cache::DiskCache;
use super::fault::Fault;
use super::link::Link;
use super::network::NetworkCell;
use super::reply::RangeRequest;
use super::transport::{Content, Request, Transport, parse_url, secret_header_value};
use super::url::{Query, Scheme, Url};
use crate::store::options::StorageOptions;

/// One for the region, and two for credentials that expire meanwhile.
const MAX_CORRECTIONS: usize = 3;

pub(super) struct Service {
    root: Url,
    pub options: StorageOptions,
    pub network: Arc<NetworkCell>,
    pub link: Arc<Link>,
    pub disk_cache: Option<Arc<DiskCache>>,
    /// Made for the first request, because that reads the environment and files.
    client: Mutex<Option<Arc<Client>>>,
    validator_warning: Once,
}

struct Client {
    api: Api,
    identity: Identity,
    endpoint: String,
    found_region: Option<String>,
    /// A forked child makes its own client, because a lock in this one may have been held at the fork.
    process: u32,
}

enum Api {
    Bucket(Box<dyn BucketApi>),
    Http(Transport),
}

impl Service {
    pub fn new(root: Url, options: &StorageOptions, network: &Arc<NetworkCell>) -> Self {
        let disk_cache =
            options.cache_dir().map(|folder| DiskCache::new(folder, options.cache_bytes()));
        Self {
            root,
            options: options.clone(),
            network: Arc::clone(network),
            link: Arc::default(),
            disk_cache: disk_cache.map(Arc::new),
            client: Mutex::default(),
            validator_warning: Once::new(),
        }
    }

    /// Tells this service from others whose URLs look the same.
    pub fn endpoint(&self) -> Result<String, Fault> {
        Ok(self.client(None)?.endpoint.clone())
    }

    pub fn warn_of_missing_validators(&self) {
        self.validator_warning.call_once(|| {
            log::warn!(
                "{} sends neither an ETag nor a time of modification, so a file that is replaced by \
                 one of the same length goes unnoticed",
                self.root.host
            );
        });
    }

    pub async fn get(
        &self,
        url: &Url,
        wanted: &RangeRequest,
        if_match: Option<&str>,
    ) -> Result<Content, Fault> {
        self.request(|client| async move {
            match &client.api {
                Api::Bucket(api) => get_from_bucket(&**api, &url.key, wanted, if_match).await,
                Api::Http(transport) => {
                    let request = self.http_request(&client, url, wanted, if_match).await?;
                    Ok(transport.send(&request).await?.content)
                }
            }
        })
        .await
    }

    pub async fn list_page(
        &self,
        prefix: &str,
        options: &PaginatedListOptions,
    ) -> Result<PaginatedListResult, Fault> {
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        self.request(|client| async move {
            let api = client.bucket().ok_or(Fault::NoListing)?;
            api.list_paginated(prefix, options.clone()).await.map_err(|error| Fault::of(&error))
        })
        .await
    }

    pub async fn put(&self, key: &str, bytes: Bytes) -> Result<(), Fault> {
        let bytes = &bytes;
        self.request(|client| async move {
            let refusal = "ncfeed writes to buckets, but not to an HTTP server";
            let api = client.bucket().ok_or_else(|| Fault::Unusable(refusal.into()))?;
            let outcome = api.put(&parse_key(key)?, bytes.clone().into()).await;
            outcome.map(drop).map_err(|error| Fault::of(&error))
        })
        .await
    }

    async fn request<T, Sent: Future<Output = Result<T, Fault>>>(
        &self,
        send: impl Fn(Arc<Client>) -> Sent,
    ) -> Result<T, Fault> {
        let mut client = self.client(None)?;
        let mut corrections = 0;
        loop {
            let may_correct = corrections < MAX_CORRECTIONS;
            corrections += 1;
            let used = match &client.identity {
                Identity::Own(renewed) => Some((Arc::clone(renewed), renewed.get().await?)),
                _ => None,
            };
            match send(Arc::clone(&client)).await {
                Err(Fault::WrongRegion(Some(region))) if may_correct && self.follows_regions() => {
                    client = self.client(Some(region))?;
                }
                Err(Fault::Denied { refusal, .. }) => match used {
                    Some((renewed, refused)) if may_correct && renewed.renew(&refused).await? => {}
                    _ => {
                        let hint = client.identity.hint(!self.root.is_http());
                        return Err(Fault::Denied { refusal, hint });
                    }
                },
                outcome => return outcome,
            }
        }
    }

    fn follows_regions(&self) -> bool {
        self.root.scheme == Scheme::S3 && self.options.get("region").is_none()
    }

    /// The client for `found_region`, or else the last one.
    fn client(&self, found_region: Option<String>) -> Result<Arc<Client>, Fault> {
        let mut last = self.client.lock();
        if let Some(client) = &*last
            && client.process == std::process::id()
            && (found_region.is_none() || found_region == client.found_region)
        {
            return Ok(Arc::clone(client));
        }
        Ok(Arc::clone(last.insert(Arc::new(self.connect(found_region)?))))
    }

    fn connect(&self, found_region: Option<String>) -> Result<Client, Fault> {
        if let Some(disk_cache) = &self.disk_cache {
            disk_cache.create()?;
        }
        let mut options = self.options.clone();
        if let Query::Given(query) = &self.root.query {
            let invalid = |_| Fault::Unusable("the URL's query is not valid".into());
            options = options.set("sas_token", query).map_err(invalid)?;
        }
        let setup = Setup {
            bucket: &self.root.host,
            options: &options,
            found_region: found_region.as_deref(),
            link: &self.link,
        };
        let of_bucket =
            |bucket: Bucket| (Api::Bucket(bucket.api), bucket.identity, bucket.endpoint);
        let (api, identity, endpoint) = match self.root.scheme {
            Scheme::S3 => of_bucket(clouds::connect_s3(&setup)?),
            Scheme::Gcs => of_bucket(clouds::connect_gcs(&setup)?),
            Scheme::Azure => of_bucket(clouds::connect_azure(&setup)?),
            Scheme::Http | Scheme::Https => {
                let transport = Transport::new(&self.root.with_user(None), &options, &self.link)?;
                let identity = Identity::from_options(&options, &["token"]);
                (Api::Http(transport), identity.unwrap_or(Identity::Anonymous), String::new())
            }
        };
        Ok(Client { api, identity, endpoint, found_region, process: std::process::id() })
    }

    async fn http_request(
        &self,
        client: &Client,
        url: &Url,
        wanted: &RangeRequest,
        if_match: Option<&str>,
    ) -> Result<Request, Fault> {
        let mut full_url = parse_url(&url.with_user(url.user.as_deref()))?;
        match (&url.query, &self.options.query) {
            (Query::Given(query), _) | (_, Some(query)) => full_url.set_query(Some(query)),
            (Query::None, None) => {}
            (Query::LeftOut(_), None) => {
                let cause = "its URL had a query, and queries are never saved; \
                             open the URL again, or give the storage option query";
                return Err(Fault::Unusable(cause.into()));
            }
        }
        let authorization = match &client.identity {
            Identity::Own(renewed) => match renewed.get().await?.get("token") {
                Some(token) => Some(format!("Bearer {token}")),
                None => return Err(renewed.fault("HTTP needs a token")),
            },
            _ => None,
        };
        let range = format!("bytes={}-{}", wanted.range.start, wanted.range.end - 1);
        let values = [
            (RANGE, Some(&*range)),
            (IF_MATCH, if_match),
            (AUTHORIZATION, authorization.as_deref()),
        ];
        let headers: HeaderMap = values
            .into_iter()
            .filter_map(|(name, value)| Some((name, secret_header_value(value?)?)))
            .collect();
        let range = Some(wanted.clone());
        Ok(Request { method: Method::GET, url: full_url, headers, body: Bytes::new(), range })
    }
}

impl Client {
    fn bucket(&self) -> Option<&dyn BucketApi> {
        match &self.api {
            Api::Bucket(api) => Some(&**api),
            Api::Http(_) => None,
        }
    }
}

async fn get_from_bucket(
    api: &dyn BucketApi,
    key: &str,
    wanted: &RangeRequest,
    if_match: Option<&str>,
) -> Result<Content, Fault> {
    let mut options = GetOptions {
        range: Some(wanted.range.clone().into()),
        if_match: if_match.map(Into::into),
        ..GetOptions::default()
    };
    options.extensions.insert(wanted.clone());
    let outcome = api.get_opts(&parse_key(key)?, options).await;
    let content = outcome.map_err(|error| Fault::of(&error))?.extensions.remove();
    Ok(content.expect("the transport returns the content as an extension"))
}

fn parse_key(key: &str) -> Result<Key, Fault> {
    Key::parse(key).map_err(|_| Fault::InvalidKey)
}

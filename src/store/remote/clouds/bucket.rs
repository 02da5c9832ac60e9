//! What every cloud's set-up takes and gives.

use std::sync::Arc;

use object_store::list::PaginatedListStore;
use object_store::{ObjectStore, RetryConfig};

use crate::store::options::StorageOptions;
use crate::store::remote::credentials::Identity;
use crate::store::remote::fault::Fault;
use crate::store::remote::link::Link;
use crate::store::remote::transport::Transport;

pub(super) const INSTANCE: Identity = Identity::Delegated("this machine's metadata service");

pub(in crate::store::remote) struct Setup<'a> {
    pub bucket: &'a str,
    pub options: &'a StorageOptions,
    /// The region that the server has named for the bucket.
    pub found_region: Option<&'a str>,
    pub link: &'a Arc<Link>,
}

impl Setup<'_> {
    pub(super) fn transport(&self, server: &str) -> Result<Transport, Fault> {
        Transport::new(server, self.options, self.link)
    }
}

/// Holds a value from the environment or a file to the rules for its option. The crate panics on some others.
pub(super) fn check_setting(key: &str, value: &str) -> Result<(), Fault> {
    let invalid = |error| {
        Fault::Unusable(format!("the environment or a profile has an invalid {key}: {error}"))
    };
    StorageOptions::default().set(key, value).map(drop).map_err(invalid)
}

/// The transport retries, so the crate must not.
pub(super) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

pub(in crate::store::remote) trait BucketApi:
    ObjectStore + PaginatedListStore
{
}

impl<T: ObjectStore + PaginatedListStore> BucketApi for T {}

pub(in crate::store::remote) struct Bucket {
    pub api: Box<dyn BucketApi>,
    pub identity: Identity,
    /// Tells this bucket from others of the same name.
    pub endpoint: String,
}

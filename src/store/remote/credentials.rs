//! Keeps credentials, and renews them before they expire or after a server has refused them.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::CredentialProvider;
use tokio::sync::Mutex;

use super::fault::Fault;
use super::network::blocking;
use crate::store::options::{Credentials, CredentialsCallback, StorageOptions};

/// Credentials are renewed this long before they expire, or half-way through a shorter life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// After an early renewal has failed, the old credentials serve for this long before the next.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);
pub(super) const TIMEOUTS_PER_RENEWAL: u32 = 3;

/// Who a service's requests are made as.
pub(super) enum Identity {
    Anonymous,
    /// The `object_store` crate gets and renews the credentials. The text says where from.
    Delegated(&'static str),
    Own(Arc<RenewedCredentials>),
}

impl Identity {
    /// The identity that the options themselves give, if they give one. `keys` are those of which a
    /// service needs one.
    pub fn from_options(options: &StorageOptions, keys: &[&str]) -> Option<Self> {
        if options.is_anonymous() {
            Some(Self::Anonymous)
        } else if let Some(callback) = &options.callback {
            Some(Self::renewed(
                "the callback",
                Arc::clone(callback),
                options.timeout() * TIMEOUTS_PER_RENEWAL,
            ))
        } else {
            Self::fixed("the storage options", options.credentials.clone(), keys)
        }
    }

    /// `variables` pairs each key with an environment variable that may hold it.
    pub fn from_environment(
        variables: &[(&str, &str)],
        keys: &[&str],
    ) -> Result<Option<Self>, Fault> {
        let mut credentials = Credentials::default();
        for (key, variable) in variables {
            let invalid =
                |_| Fault::NoCredentials(format!("{variable} is not one line of ASCII text"));
            credentials =
                credentials.set(key, environment(variable).unwrap_or_default()).map_err(invalid)?;
        }
        Ok(Self::fixed("the environment", credentials, keys))
    }

    fn fixed(source: &str, credentials: Credentials, keys: &[&str]) -> Option<Self> {
        let is_usable = keys.iter().any(|key| credentials.get(key).is_some());
        is_usable.then(|| {
            Self::renewed(source, Arc::new(move || Ok(credentials.clone())), Duration::MAX)
        })
    }

    pub fn renewed(source: &str, find: CredentialsCallback, patience: Duration) -> Self {
        let current = Mutex::default();
        Self::Own(Arc::new(RenewedCredentials { source: source.into(), find, patience, current }))
    }

    /// What to add to the message of a 403.
    pub fn hint(&self, is_cloud: bool) -> String {
        let sent = match self {
            Self::Anonymous if !is_cloud => {
                return "; the server may want the storage option token or header".into();
            }
            Self::Anonymous => "the request was anonymous, so give credentials, or".into(),
            Self::Delegated(source) => return format!("; the credentials came from {source}"),
            Self::Own(own) if !is_cloud => return format!("; the token came from {}", own.source),
            Self::Own(own) => format!(
                "the credentials came from {}; use anonymous=true for a public bucket, or",
                own.source
            ),
        };
        format!("; {sent} the storage option credentials=instance for this machine's own role")
    }
}

/// The value of an environment variable, unless it is empty.
pub(super) fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) struct RenewedCredentials {
    source: String,
    find: CredentialsCallback,
    /// How long a request waits for a renewal.
    patience: Duration,
    /// Locked during a renewal, which all requests then share.
    current: Mutex<Option<Current>>,
}

struct Current {
    credentials: Arc<Credentials>,
    renew_at: Option<SystemTime>,
}

impl RenewedCredentials {
    pub async fn get(&self) -> Result<Arc<Credentials>, Fault> {
        self.get_other_than(None).await
    }

    /// Whether other credentials can be had than those that a server has `refused`.
    pub async fn renew(&self, refused: &Arc<Credentials>) -> Result<bool, Fault> {
        Ok(self.get_other_than(Some(refused)).await? != *refused)
    }

    async fn get_other_than(
        &self,
        refused: Option<&Arc<Credentials>>,
    ) -> Result<Arc<Credentials>, Fault> {
        let outcome = tokio::time::timeout(self.patience, self.renew_if_due(refused)).await;
        outcome.map_err(|_| self.fault(&format!("it gave no answer in {:?}", self.patience)))?
    }

    async fn renew_if_due(
        &self,
        refused: Option<&Arc<Credentials>>,
    ) -> Result<Arc<Credentials>, Fault> {
        let mut current = self.current.lock().await;
        if let Some(Current { credentials, renew_at }) = &*current
            && renew_at.is_none_or(|time| SystemTime::now() < time)
            && refused.is_none_or(|refused| !Arc::ptr_eq(refused, credentials))
        {
            return Ok(Arc::clone(credentials));
        }
        let find = Arc::clone(&self.find);
        let found = blocking(move || find().map_err(|cause| cause.to_string())).await?;
        if let (Err(cause), Some(old), None) = (&found, &mut *current, refused)
            && let Some(expiry) =
                old.credentials.expiry.filter(|&expiry| SystemTime::now() < expiry)
        {
            log::warn!("{}; the old ones serve until they expire", self.fault(cause));
            old.renew_at = Some(expiry.min(SystemTime::now() + RENEWAL_PAUSE));
            return Ok(Arc::clone(&old.credentials));
        }
        let credentials = Arc::new(found.map_err(|cause| self.fault(&cause))?);
        let renew_at = credentials.expiry.map(|expiry| {
            let life = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - RENEWAL_MARGIN.min(life / 2)
        });
        *current = Some(Current { credentials: Arc::clone(&credentials), renew_at });
        Ok(credentials)
    }

    pub fn fault(&self, cause: &str) -> Fault {
        Fault::NoCredentials(format!("{}: {cause}", self.source))
    }

    /// These credentials for the `object_store` crate. `convert` says what is missing if it fails.
    pub fn provider<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        convert: fn(&Credentials) -> Result<T, &'static str>,
    ) -> Arc<dyn CredentialProvider<Credential = T>> {
        Arc::new(Provider { renewed: Arc::clone(self), convert })
    }
}

struct Provider<T> {
    renewed: Arc<RenewedCredentials>,
    convert: fn(&Credentials) -> Result<T, &'static str>,
}

#[async_trait::async_trait]
impl<T: Send + Sync> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let convert = |credentials: Arc<Credentials>| {
            (self.convert)(&credentials).map_err(|cause| self.renewed.fault(cause))
        };
        match self.renewed.get().await.and_then(convert) {
            Ok(credential) => Ok(Arc::new(credential)),
            Err(fault) => {
                Err(object_store::Error::Generic { store: "ncfeed", source: fault.into() })
            }
        }
    }
}

impl<T> fmt::Debug for Provider<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "credentials from {}", self.renewed.source)
    }
}

//! The options for object stores and HTTP, and the credentials among them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::util::size::parse_size;
use crate::{Error, Result};

/// The keys that say where the objects lie. An index keeps these.
const PLACE_KEYS: [&str; 3] = ["endpoint", "region", "account"];
/// The other keys that are no secret. A saved series keeps these too.
const SETTING_KEYS: [&str; 8] = [
    "profile",
    "anonymous",
    "credentials",
    "cache_dir",
    "cache_size",
    "timeout",
    "retries",
    "hedge",
];
/// These may hold secrets, and are never saved or shown.
const REQUEST_KEYS: [&str; 2] = ["header", "query"];
const CREDENTIAL_KEYS: [&str; 6] =
    ["access_key_id", "secret_access_key", "session_token", "token", "account_key", "sas_token"];

const DEFAULT_CACHE_BYTES: usize = 16 << 30;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const DEFAULT_RETRIES: u32 = 8;

pub(super) type CredentialsCallback =
    Arc<dyn Fn() -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>> + Send + Sync>;

/// How object stores and HTTP servers are reached. By default, credentials come from the environment or
/// from profile files, and without any, requests are anonymous.
///
/// ```
/// let storage = ncfeed::StorageOptions::default().set("region", "us-west-2")?.set("anonymous", "true")?;
/// let builder = ncfeed::Series::builder().storage(storage);
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct StorageOptions {
    /// The values of the keys that are no secret. Each has been checked.
    settings: BTreeMap<&'static str, String>,
    /// Names and values.
    pub(super) headers: Vec<(String, String)>,
    pub(super) query: Option<String>,
    pub(super) credentials: Credentials,
    pub(super) callback: Option<CredentialsCallback>,
}

/// What options are saved for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SavedFor {
    /// For another process of the same job.
    Series,
    /// For anyone who is given the file.
    Index,
}

impl StorageOptions {
    /// Sets one option. The error never shows the value.
    ///
    /// | key | value |
    /// |---|---|
    /// | `endpoint` | the URL of a server that stands in for the cloud's own |
    /// | `region` | an S3 bucket's region, which is otherwise found out |
    /// | `account` | an Azure storage account |
    /// | `profile` | a profile of the AWS files |
    /// | `anonymous` | `true` sends no credentials, even where there are some |
    /// | `credentials` | `instance` asks the cloud's metadata service |
    /// | `header` | `Name: value`, sent with each request; may be set several times |
    /// | `query` | a signed query for the HTTP URLs that have none |
    /// | `cache_dir`, `cache_size` | a folder that keeps fetched bytes, and its cap, by default `16G` |
    /// | `timeout` | the seconds after which a stalled request is tried again; 20 by default |
    /// | `retries` | how often a request is tried again; 8 by default |
    /// | `hedge` | `false` never sends a slow request a second time |
    ///
    /// It also takes the keys of [`Credentials::set`].
    pub fn set(mut self, key: &str, value: impl Into<String>) -> Result<Self> {
        let value = value.into();
        let invalid = |expected: &str| {
            Error::InvalidArgument(format!("the storage option {key} takes {expected}"))
        };
        if let Some(key) = find_key(&PLACE_KEYS, key).or(find_key(&SETTING_KEYS, key)) {
            self.settings.insert(key, checked_setting(key, value.trim().into()).map_err(invalid)?);
        } else if key == "header" {
            let (name, value) = value.split_once(':').ok_or_else(|| invalid("`Name: value`"))?;
            self.headers.push((name.trim().into(), value.trim().into()));
        } else if key == "query" {
            self.query = Some(value.trim_start_matches('?').into());
        } else if CREDENTIAL_KEYS.contains(&key) {
            self.credentials = self.credentials.set(key, value)?;
        } else {
            let known = [&PLACE_KEYS[..], &SETTING_KEYS, &REQUEST_KEYS, &CREDENTIAL_KEYS];
            return Err(unknown_key(key, &known.concat()));
        }
        Ok(self)
    }

    /// Sets an option from `KEY=VALUE`.
    #[doc(hidden)]
    pub fn set_pair(self, pair: &str) -> Result<Self> {
        let fault = || Error::InvalidArgument("a storage option is written KEY=VALUE".into());
        let (key, value) = pair.split_once('=').ok_or_else(fault)?;
        self.set(key, value)
    }

    /// Takes credentials from `callback`, which runs on a background thread. It is called again shortly
    /// before they [expire](Credentials::expires), and when a server refuses them.
    pub fn credentials(
        self,
        callback: impl Fn() -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { callback: Some(Arc::new(callback)), ..self }
    }

    /// The options that may be written down.
    pub(crate) fn saved(&self, saved_for: SavedFor) -> impl Iterator<Item = (&str, &str)> {
        let settings = self.settings.iter().map(|(&key, value)| (key, value.as_str()));
        settings.filter(move |(key, _)| saved_for == SavedFor::Series || PLACE_KEYS.contains(key))
    }

    /// These options, and for each key that they lack, what was saved. `None` if a saved pair is invalid.
    pub(crate) fn or_saved<'a>(
        &self,
        pairs: impl Iterator<Item = (&'a str, &'a str)>,
        saved_for: SavedFor,
    ) -> Option<Self> {
        let mut saved = Self::default();
        for (key, value) in pairs {
            saved = saved.set(key, value).ok()?;
        }
        let mut merged = self.clone();
        for (key, value) in saved.saved(saved_for) {
            if !merged.settings.contains_key(key) {
                merged = merged.set(key, value).ok()?;
            }
        }
        Some(merged)
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    pub(super) fn is_anonymous(&self) -> bool {
        self.get("anonymous") == Some("true")
    }

    pub(super) fn hedges(&self) -> bool {
        self.get("hedge") != Some("false")
    }

    pub(super) fn uses_instance(&self) -> bool {
        self.get("credentials") == Some("instance")
    }

    pub(super) fn cache_dir(&self) -> Option<&Path> {
        self.get("cache_dir").map(Path::new)
    }

    pub(super) fn cache_bytes(&self) -> u64 {
        self.get("cache_size").and_then(|size| parse_size(size).ok()).unwrap_or(DEFAULT_CACHE_BYTES)
            as u64
    }

    pub(super) fn timeout(&self) -> Duration {
        let seconds = self.get("timeout").and_then(|seconds| seconds.parse().ok());
        seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64)
    }

    pub(super) fn retries(&self) -> u32 {
        self.get("retries").and_then(|count| count.parse().ok()).unwrap_or(DEFAULT_RETRIES)
    }
}

/// The value as it is kept, or else what the key takes.
fn checked_setting(key: &str, value: String) -> Result<String, &'static str> {
    let is_name =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_of_endpoint = |byte: u8| byte.is_ascii_alphanumeric() || b":/.-_~%[]".contains(&byte);
    let is_timeout = |seconds: f64| seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS;
    let is_http = value.starts_with("http://") || value.starts_with("https://");
    match key {
        _ if value.is_empty() => Err("a value"),
        "endpoint" if !is_http || !value.bytes().all(is_of_endpoint) => {
            Err("an http:// or https:// URL, with no password, query or space")
        }
        "region" | "account" if !is_name(&value) => Err("a name of letters, digits and hyphens"),
        "anonymous" | "hedge" => match &*value.to_ascii_lowercase() {
            "true" | "1" => Ok("true".into()),
            "false" | "0" => Ok("false".into()),
            _ => Err("true or false"),
        },
        "credentials" if value != "instance" => Err("only the value instance"),
        // A saved series must find the same folder from another directory.
        "cache_dir" => std::path::absolute(&value)
            .ok()
            .and_then(|path| path.into_os_string().into_string().ok())
            .ok_or("a folder"),
        "cache_size" if parse_size(&value).is_err() => Err("a size such as 512M or 2GiB"),
        "timeout" if !value.parse().is_ok_and(is_timeout) => Err("seconds, up to a day"),
        "retries" if value.parse::<u32>().is_err() => Err("a count"),
        _ => Ok(value),
    }
}

fn find_key(keys: &[&'static str], key: &str) -> Option<&'static str> {
    keys.iter().copied().find(|&known| known == key)
}

fn unknown_key(key: &str, known: &[&str]) -> Error {
    // What does not look like a key may be a secret that was given without its key.
    let is_word = key.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte));
    let name = if is_word { key } else { "of this name" };
    Error::InvalidArgument(format!("there is no storage option {name}; use {}", known.join(", ")))
}

impl fmt::Debug for StorageOptions {
    /// Shows no secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StorageOptions").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// The secrets that a [callback](StorageOptions::credentials) returns.
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Credentials {
    values: BTreeMap<&'static str, String>,
    pub(super) expiry: Option<SystemTime>,
}

impl Credentials {
    /// Sets one secret.
    ///
    /// | key | for |
    /// |---|---|
    /// | `access_key_id`, `secret_access_key`, `session_token` | S3 |
    /// | `token` | a bearer token for GCS, Azure or HTTP |
    /// | `account_key`, `sas_token` | Azure |
    pub fn set(mut self, key: &str, value: impl Into<String>) -> Result<Self> {
        let key =
            find_key(&CREDENTIAL_KEYS, key).ok_or_else(|| unknown_key(key, &CREDENTIAL_KEYS))?;
        // A secret that was read from a file often ends with a line feed.
        let value = value.into().trim().to_owned();
        if !value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            let fault = format!("the storage option {key} takes one line of ASCII text");
            return Err(Error::InvalidArgument(fault));
        }
        if !value.is_empty() {
            self.values.insert(key, value);
        }
        Ok(self)
    }

    /// When the credentials stop working.
    pub fn expires(self, time: SystemTime) -> Self {
        Self { expiry: Some(time), ..self }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }
}

impl fmt::Debug for Credentials {
    /// Shows no secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("keys", &self.values.keys()).finish_non_exhaustive()
    }
}

//! Parses a URL, and keeps its secrets apart from its name.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::digest::digest;
use crate::{Error, Result};

/// Stands in the place of a user's name, and is followed by the digest of a query that was left out.
const QUERY_MARK: &str = "query-";
const RESERVED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Scheme {
    S3,
    Gcs,
    Azure,
    Http,
    Https,
}

const SCHEMES: [(&str, Scheme); 7] = [
    ("s3", Scheme::S3),
    ("gs", Scheme::Gcs),
    ("az", Scheme::Azure),
    ("http", Scheme::Http),
    ("https", Scheme::Https),
    ("s3a", Scheme::S3),
    ("gcs", Scheme::Gcs),
];

/// It has no `Debug`, because it may hold secrets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Url {
    pub scheme: Scheme,
    /// A bucket, a container, or a host with its port.
    pub host: String,
    /// Without the leading slash. An HTTP path is percent-encoded, and a cloud's key is literal.
    pub key: String,
    /// `user:password`.
    pub user: Option<String>,
    pub query: Query,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Query {
    None,
    Given(String),
    /// The URL was saved with only this digest of its query.
    LeftOut(String),
}

impl Url {
    pub fn parse(path: &Path) -> Result<Self> {
        let text = path.to_string_lossy();
        let (name, rest) = text.trim_start().split_once(':').unwrap_or_default();
        let invalid = |fault: &str| Error::InvalidArgument(format!("the {name}:// URL {fault}"));
        let known = SCHEMES.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
        let Some(&(_, scheme)) = known else {
            return Err(invalid("cannot be read; use s3://, gs://, az://, http(s):// or file://"));
        };
        let is_http = matches!(scheme, Scheme::Http | Scheme::Https);

        let rest = rest.strip_prefix("//").or(rest.strip_prefix('/')).unwrap_or(rest);
        let rest = rest.split_once('#').filter(|_| is_http).map_or(rest, |(before, _)| before);
        let (rest, query) = match rest.split_once('?') {
            Some((before, query)) if is_http || is_query(query) => (before, Some(query)),
            _ => (rest, None),
        };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, host) = match authority.rsplit_once('@') {
            Some((user, host)) => (Some(user), host),
            None => (None, authority),
        };
        if !is_http && (user.is_some() || query.is_some() && scheme != Scheme::Azure) {
            return Err(invalid("holds credentials; give those as storage options"));
        }
        let is_valid_host = match is_http {
            true => reqwest::Url::parse(&format!("http://{host}/")).is_ok(),
            false => {
                host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._$".contains(&byte))
            }
        };
        if host.is_empty() || !is_valid_host {
            return Err(invalid(if is_http { "has no valid host" } else { "has no valid bucket" }));
        }

        let left_out = user.and_then(|user| user.strip_prefix(QUERY_MARK));
        let left_out = left_out.filter(|digest| u64::from_str_radix(digest, 16).is_ok());
        let query = match (query.filter(|query| !query.is_empty()), left_out) {
            (Some(query), _) => Query::Given(query.into()),
            (None, Some(digest)) => Query::LeftOut(digest.into()),
            (None, None) => Query::None,
        };
        let user = user.filter(|_| left_out.is_none()).map(Into::into);
        Ok(Self { scheme, host: host.into(), key: key.into(), user, query })
    }

    pub fn is_http(&self) -> bool {
        matches!(self.scheme, Scheme::Http | Scheme::Https)
    }

    /// The URL without its secrets, for messages.
    pub fn name(&self) -> PathBuf {
        self.with_user(None).into()
    }

    /// The URL without its secrets, to be saved and parsed again. URLs that differ in their query may
    /// name different files, so they get different identities.
    pub fn identity(&self) -> PathBuf {
        let query_digest = match &self.query {
            // Azure's query only grants access.
            _ if !self.is_http() => None,
            Query::None => None,
            Query::Given(query) => Some(format!("{:016x}", digest(&[query.as_bytes()])[0])),
            Query::LeftOut(digest) => Some(digest.clone()),
        };
        self.with_user(query_digest.map(|digest| format!("{QUERY_MARK}{digest}")).as_deref()).into()
    }

    /// The URL with `user` before its host, and no query.
    pub fn with_user(&self, user: Option<&str>) -> String {
        let (scheme, _) = SCHEMES.iter().find(|(_, known)| *known == self.scheme).expect("listed");
        let user = user.map(|user| format!("{user}@")).unwrap_or_default();
        format!("{scheme}://{user}{}/{}", self.host, self.key)
    }

    pub fn with_key(&self, key: String) -> Self {
        Self { key, ..self.clone() }
    }

    /// The URL of a relative path below this one.
    pub fn below(&self, relative: &str) -> Self {
        let relative = match self.is_http() {
            true => utf8_percent_encode(relative, RESERVED_IN_PATHS).to_string(),
            false => relative.into(),
        };
        self.with_key(in_folder(&self.key, &relative))
    }

    /// What the URLs of one bucket or server share.
    pub fn root(&self) -> Self {
        let query = if self.is_http() { Query::None } else { self.query.clone() };
        Self { scheme: self.scheme, host: self.host.clone(), key: String::new(), user: None, query }
    }
}

/// The key of `name` in a folder, whose own key may be empty or end with a slash.
pub(super) fn in_folder(folder: &str, name: &str) -> String {
    let separator = if folder.is_empty() || folder.ends_with('/') { "" } else { "/" };
    format!("{folder}{separator}{name}")
}

/// Tells `a.nc?sig=x` from the globs `day?.nc` and `year=202?/month=01`.
fn is_query(after_question_mark: &str) -> bool {
    after_question_mark.split_once('=').is_some_and(|(name, _)| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Url {
        Url::parse(text.as_ref()).unwrap()
    }

    #[test]
    fn a_name_has_no_secret() {
        for (given, name) in [
            ("https://me:secret@host:8/a%20b.nc?sig=secret#part", "https://host:8/a%20b.nc"),
            ("az://container/a.nc?sv=1&sig=secret", "az://container/a.nc"),
            ("s3:/bucket/year=202?/month=01/a#?.nc", "s3://bucket/year=202?/month=01/a#?.nc"),
            ("gcs://bucket", "gs://bucket/"),
        ] {
            assert_eq!(parse(given).name().to_str(), Some(name));
            assert!(!parse(given).identity().to_str().unwrap().contains("secret"));
        }
    }

    #[test]
    fn an_identity_tells_queries_apart_and_survives_parsing() {
        let [first, second] = ["http://host/get?id=1", "http://host/get?id=2"].map(parse);
        assert_ne!(first.identity(), second.identity());
        let restored = Url::parse(&first.identity()).unwrap();
        assert_eq!((restored.identity(), restored.name()), (first.identity(), first.name()));
    }

    #[test]
    fn a_refusal_shows_no_secret() {
        for given in [
            "ftp://me:secret@host/a.nc",
            "s3://id:secret@bucket/a.nc",
            "s3://id:secret/more@bucket/a.nc",
            "s3://bucket/a.nc?X-Amz-Signature=secret",
            "https://me:secret/more@host/a.nc",
            "https://",
        ] {
            let message = Url::parse(given.as_ref()).err().unwrap().to_string();
            assert!(message.contains("URL") && !message.contains("secret"), "{message}");
        }
    }
}

//! Reads the status and headers of an answer. It does no I/O.

use std::ops::Range;

use http::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, StatusCode};

use super::digest::digest;
use super::fault::{Fault, Refusal};
use crate::store::handle::FileVersion;

const MAX_WORD_BYTES: usize = 64;
const REGION_CODES: [&str; 4] = [
    "PermanentRedirect",
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
    "InvalidRegion",
];
/// S3 sends these with status 400.
const CREDENTIAL_CODES: [&str; 3] = ["ExpiredToken", "InvalidToken", "TokenRefreshRequired"];

/// A version of an object, as its server has told it.
#[derive(Debug, Clone)]
pub(super) struct ObjectVersion {
    pub version: FileVersion,
    /// The value for `If-Match`, which a weak ETag never satisfies.
    pub strong_etag: Option<String>,
    /// False if only the length tells this version from the next.
    pub has_validator: bool,
}

impl ObjectVersion {
    pub fn new(len: u64, etag: Option<&str>, last_modified: Option<&str>) -> Self {
        let is_weak = etag.is_some_and(|etag| etag.starts_with("W/"));
        // Azure quotes an ETag in a header, but not in a listing.
        let bare_etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let validator = bare_etag.or(last_modified);
        Self {
            version: FileVersion::of_object(len, digest(&[validator.unwrap_or("").as_bytes()])),
            strong_etag: bare_etag.filter(|_| !is_weak).map(|etag| format!("\"{etag}\"")),
            has_validator: validator.is_some(),
        }
    }
}

/// A request's range, and the version that it must come from.
#[derive(Clone)]
pub(super) struct RangeRequest {
    pub range: Range<u64>,
    pub version: Option<FileVersion>,
}

impl RangeRequest {
    /// The version that a successful answer is of, if the answer has the bytes that were asked for.
    pub fn check(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        host: &str,
    ) -> Result<ObjectVersion, Fault> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let sent = match status {
            StatusCode::PARTIAL_CONTENT => text(CONTENT_RANGE).and_then(parse_content_range),
            // A server may send the whole object, if that is what the range is.
            _ => text(CONTENT_LENGTH).and_then(|len| len.parse().ok()).map(|len| (0..len, len)),
        };
        let found = sent
            .map(|(range, len)| (range, ObjectVersion::new(len, text(ETAG), text(LAST_MODIFIED))));
        let is_other_version =
            |found: &ObjectVersion| self.version.is_some_and(|version| version != found.version);
        // A request for a head may be for more bytes than a page has.
        let may_be_login = self.version.is_none() && status != StatusCode::PARTIAL_CONTENT;
        match found {
            _ if may_be_login && is_web_page(headers) => {
                Err(Fault::LoginPage { host: host.into() })
            }
            Some((range, found))
                if !is_other_version(&found)
                    && range == (self.range.start..self.range.end.min(found.version.len)) =>
            {
                Ok(found)
            }
            _ if is_web_page(headers) => Err(Fault::LoginPage { host: host.into() }),
            _ if status != StatusCode::PARTIAL_CONTENT && self.version.is_none() => {
                Err(Fault::NoRanges)
            }
            Some((_, found)) if is_other_version(&found) => Err(Fault::Replaced),
            _ => Err(Fault::Broken("it has other bytes than were asked for".into())),
        }
    }
}

/// The range and the object's length in `bytes 0-99/1000`.
fn parse_content_range(value: &str) -> Option<(Range<u64>, u64)> {
    let (range, len) = value.trim().strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, len.parse().ok()?))
}

pub(super) fn is_web_page(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
}

/// What an answer that is no success means.
pub(super) fn fault_of(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Fault {
    let body = String::from_utf8_lossy(body);
    let element = |name: &str| {
        let (_, rest) = body.split_once(&format!("<{name}>"))?;
        as_word(rest.split_once('<')?.0)
    };
    let header = |name: &str| as_word(headers.get(name)?.to_str().ok()?);
    let code = element("Code").or_else(|| header("x-ms-error-code"));
    let has_code = |codes: &[&str]| code.as_deref().is_some_and(|code| codes.contains(&code));
    let is_about_region = has_code(&REGION_CODES) || status == StatusCode::MOVED_PERMANENTLY;
    let is_about_credentials = has_code(&CREDENTIAL_CODES) || matches!(status.as_u16(), 401 | 403);
    let refusal = Refusal { status, code };
    match status.as_u16() {
        _ if is_about_region => {
            Fault::WrongRegion(header("x-amz-bucket-region").or_else(|| element("Region")))
        }
        _ if is_about_credentials => Fault::Denied { refusal, hint: String::new() },
        404 | 410 => Fault::NotFound(refusal),
        // Ranges lie within the length that is known, so with 416 the object is shorter than it was.
        412 | 416 => Fault::Replaced,
        _ => Fault::Refused(refusal),
    }
}

/// The rest of an error's body may repeat the request, with its secrets.
fn as_word(text: &str) -> Option<String> {
    let is_word = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_word && (1..=MAX_WORD_BYTES).contains(&text.len())).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Saved series and indexes hold these numbers. They are from Python's `hashlib`.
    #[test]
    fn the_version_of_an_etag_is_frozen_and_ignores_its_quotes() {
        for etag in ["\"abc\"", "W/\"abc\"", "abc"] {
            let version = ObjectVersion::new(7, Some(etag), Some("any time")).version;
            assert_eq!(
                (version.inode, version.modified_seconds),
                (12482009956949463502, -2994514274433330704)
            );
        }
    }
}

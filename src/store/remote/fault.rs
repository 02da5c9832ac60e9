//! What can go wrong with a request, in words that hold no secret.

use std::io::{self, ErrorKind};
use std::time::Duration;

use http::StatusCode;

use crate::error::{ReadStopped, ServiceFault};

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Fault {
    #[error("not found ({0})")]
    NotFound(Refusal),
    /// The service fills in the hint, which depends on the credentials that were sent.
    #[error("access denied ({refusal}){hint}")]
    Denied { refusal: Refusal, hint: String },
    #[error("{}", wrong_region(.0.as_deref()))]
    WrongRegion(Option<String>),
    #[error(
        "{host} sent a web page, such as a login form, in place of the data; \
         give the storage option token or header"
    )]
    LoginPage { host: String },
    #[error(
        "the server ignores requests for byte ranges; download the file, or find another server"
    )]
    NoRanges,
    #[error(
        "HTTP cannot list files; give the URL of each, and consolidate a Zarr store's metadata"
    )]
    NoListing,
    #[error("the server refused the request ({0})")]
    Refused(Refusal),
    #[error("the server redirects in a circle, as it may if it wants a login")]
    RedirectLoop,
    #[error("cannot connect to {host}: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("the server stalled for {0:?}")]
    Stalled(Duration),
    #[error("the answer was broken: {0}")]
    Broken(String),
    #[error("{last}; gave up after {attempts} attempts")]
    GaveUp { attempts: u32, last: Box<Fault> },
    #[error("a key cannot have `//`, a part that is `.` or `..`, or a control character")]
    InvalidKey,
    #[error("cannot get credentials: {0}")]
    NoCredentials(String),
    /// No request could be made, or its answer could not be used.
    #[error("{0}")]
    Unusable(String),
    #[error("the object was replaced")]
    Replaced,
    #[error("the read was cancelled")]
    Cancelled,
}

/// The status of an answer, and the cloud's one word for it, such as `NoSuchBucket`.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{status}{}", code.as_ref().map(|code| format!(", {code}")).unwrap_or_default())]
pub(super) struct Refusal {
    pub status: StatusCode,
    pub code: Option<String>,
}

fn wrong_region(region: Option<&str>) -> String {
    match region {
        Some(region) => {
            format!("the bucket is in another region; use the storage option region={region}")
        }
        None => "the bucket is in another region; name that with the storage option region".into(),
    }
}

impl Fault {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(Refusal { status, .. }) => {
                matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 506..=599)
            }
            Self::Unreachable { .. } | Self::Stalled(_) | Self::Broken(_) => true,
            _ => false,
        }
    }

    /// The fault that the transport gave the `object_store` crate, if there is one. The crate's own
    /// messages quote URLs and answers.
    pub fn of(error: &object_store::Error) -> Self {
        let causes =
            || std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
        match causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            Some(fault) => fault.clone(),
            None if matches!(error, object_store::Error::InvalidPath { .. }) => Self::InvalidKey,
            None => Self::Unusable(
                "the answer is not that of an object store; check the endpoint".into(),
            ),
        }
    }

    pub fn into_io(self) -> io::Error {
        match self {
            Self::Replaced => io::Error::other(ReadStopped::Replaced),
            Self::Cancelled => io::Error::other(ReadStopped::Cancelled),
            Self::NotFound(_) => io::Error::new(self.kind(), self),
            _ => io::Error::new(self.kind(), ServiceFault(self.to_string())),
        }
    }

    fn kind(&self) -> ErrorKind {
        match self {
            Self::NotFound(_) => ErrorKind::NotFound,
            Self::Denied { .. } | Self::LoginPage { .. } | Self::NoCredentials(_) => {
                ErrorKind::PermissionDenied
            }
            Self::NoRanges | Self::NoListing => ErrorKind::Unsupported,
            Self::Unreachable { .. } => ErrorKind::HostUnreachable,
            Self::Stalled(_) => ErrorKind::TimedOut,
            Self::GaveUp { last, .. } => last.kind(),
            _ => ErrorKind::Other,
        }
    }
}

pub(super) fn innermost_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost_cause)
}

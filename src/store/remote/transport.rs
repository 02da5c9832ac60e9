//! Sends a request until it has a whole and right answer, or a lasting fault.
//!
//! The `object_store` crate addresses and signs requests, and sends them through here. It sees only
//! answers that are complete, so this is the one place that retries.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, IF_MATCH, LOCATION, RANGE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use lru::LruCache;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;
use reqwest::{Response, Url};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::body::{Body, len_of};
use super::fault::{Fault, innermost_cause};
use super::link::Link;
use super::network::connections;
use super::reply::{ObjectVersion, RangeRequest, fault_of, is_web_page};
use crate::store::options::StorageOptions;

const MAX_REDIRECTS: usize = 10;
const REMEMBERED_REDIRECTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// No attempt starts once a request has taken this many timeouts.
const TIMEOUTS_PER_REQUEST: u32 = 3;
/// A server that has never answered is more likely misspelt than down.
const RETRIES_OF_FIRST_CONTACT: u32 = 2;
/// A body has stalled unless this much of it arrives within the timeout.
const PROGRESS_BYTES: u64 = 16 << 10;
/// An upload has one more timeout for each of these.
const UPLOAD_BYTES_PER_TIMEOUT: usize = 1 << 20;
const MAX_ERROR_BYTES: u64 = 64 << 10;
const MAX_LISTING_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(super) struct Transport(Arc<Shared>);

struct Shared {
    /// The server that has the objects. Any other gives credentials, or is redirected to.
    server: Url,
    /// The caller's own, which only `server` gets.
    headers: HeaderMap,
    timeout: Duration,
    retries: u32,
    link: Arc<Link>,
    has_answered: AtomicBool,
    /// Where redirects have led, so that each range of an object need not take the same detour.
    redirects: Mutex<LruCache<Url, Url>>,
}

pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub range: Option<RangeRequest>,
}

pub(super) struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    pub content: Content,
}

#[derive(Clone)]
pub(super) struct Content {
    pub body: Body,
    /// Given if a range was asked for.
    pub version: Option<ObjectVersion>,
}

/// A failed attempt.
struct Failure {
    fault: Fault,
    retry_after: Duration,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, retry_after: Duration::ZERO }
    }
}

impl Transport {
    pub fn new(server: &str, options: &StorageOptions, link: &Arc<Link>) -> Result<Self, Fault> {
        let mut headers = HeaderMap::new();
        for (name, value) in &options.headers {
            let header = HeaderName::try_from(name).ok().zip(secret_header_value(value));
            let invalid =
                || Fault::Unusable("a header's name or value is not valid in HTTP".into());
            let (name, value) = header.ok_or_else(invalid)?;
            headers.append(name, value);
        }
        Ok(Self(Arc::new(Shared {
            server: parse_url(server)?,
            headers,
            timeout: options.timeout(),
            retries: options.retries(),
            link: Arc::clone(link),
            has_answered: false.into(),
            redirects: Mutex::new(LruCache::new(REMEMBERED_REDIRECTS)),
        })))
    }

    pub async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        let shared = &self.0;
        let deadline = Instant::now() + shared.timeout * TIMEOUTS_PER_REQUEST;
        let mut backoff = FIRST_BACKOFF;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let Failure { fault, retry_after } = match shared.attempt(request).await {
                Ok(reply) => return Ok(reply),
                Err(failure) if failure.fault.is_transient() => failure,
                Err(failure) => return Err(failure.fault),
            };
            let retries = match fault {
                Fault::Unreachable { .. } if !shared.has_answered.load(Relaxed) => {
                    shared.retries.min(RETRIES_OF_FIRST_CONTACT)
                }
                _ => shared.retries,
            };
            // Requests that failed together must not all come back together.
            let pause = backoff.mul_f64(0.5 + fastrand::f64() / 2.0).max(retry_after);
            if attempts > retries || Instant::now() + pause > deadline {
                return Err(Fault::GaveUp { attempts, last: fault.into() });
            }
            log::debug!("trying {} again in {pause:.1?}: {fault}", host_of(&request.url));
            sleep(pause).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
    }
}

impl Shared {
    async fn attempt(&self, request: &Request) -> Result<Reply, Failure> {
        // A request for whatever version there is must see where the redirect leads now.
        let wants_known_version =
            request.range.as_ref().is_some_and(|range| range.version.is_some());
        let shortcut = self.redirects.lock().get(&request.url).cloned();
        if let Some(url) = shortcut.filter(|_| wants_known_version) {
            match self.attempt_from(url, request).await {
                // The target's signature may have expired.
                Err(failure) if !failure.fault.is_transient() => {
                    self.redirects.lock().pop(&request.url);
                }
                outcome => return outcome,
            }
        }
        self.attempt_from(request.url.clone(), request).await
    }

    async fn attempt_from(&self, mut url: Url, request: &Request) -> Result<Reply, Failure> {
        let start = Instant::now();
        for _ in 0..MAX_REDIRECTS {
            let response = self.exchange(&url, request).await?;
            self.has_answered.store(true, Relaxed);
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            if let Some(location) = location.filter(|_| response.status().is_redirection()) {
                let invalid = |_| Fault::Unusable("the server redirects to no valid URL".into());
                url = url.join(location).map_err(invalid)?;
                continue;
            }
            let reply = self.receive(response, request, start.elapsed()).await?;
            if url != request.url {
                self.redirects.lock().put(request.url.clone(), url);
            }
            return Ok(reply);
        }
        Err(Fault::RedirectLoop.into())
    }

    /// Sends the request to `url`, and waits for the headers of the answer.
    async fn exchange(&self, url: &Url, request: &Request) -> Result<Response, Fault> {
        let mut builder = connections().client.request(request.method.clone(), url.clone());
        if url.origin() == self.server.origin() {
            builder = builder.headers(self.headers.clone());
        }
        if url.origin() == request.url.origin() {
            builder = builder.headers(request.headers.clone());
            if request.method != Method::GET {
                // Unlike `header`, this replaces a length that is there, and Azure refuses two.
                builder = builder
                    .headers(HeaderMap::from_iter([(CONTENT_LENGTH, request.body.len().into())]));
                builder = builder.body(request.body.clone());
            }
        } else if request.method == Method::GET {
            // Any other header may hold a secret.
            for (name, value) in &request.headers {
                if name == RANGE || name == IF_MATCH {
                    builder = builder.header(name, value);
                }
            }
        } else {
            return Err(Fault::Unusable("the server redirects an upload to another host".into()));
        }
        let patience = self.timeout * (1 + (request.body.len() / UPLOAD_BYTES_PER_TIMEOUT) as u32);
        let outcome =
            timeout(patience, builder.send()).await.map_err(|_| Fault::Stalled(patience))?;
        outcome.map_err(|error| {
            let error = error.without_url();
            let cause = innermost_cause(&error);
            match error {
                _ if error.is_builder() => Fault::Unusable(cause),
                _ if error.is_connect() => Fault::Unreachable { host: host_of(url), cause },
                _ => Fault::Broken(cause),
            }
        })
    }

    async fn receive(
        &self,
        mut response: Response,
        request: &Request,
        latency: Duration,
    ) -> Result<Reply, Failure> {
        let status = response.status();
        let headers = std::mem::take(response.headers_mut());
        let host = host_of(response.url());
        if !status.is_success() {
            let body = self.read_body(response, 0, MAX_ERROR_BYTES).await.unwrap_or_default();
            let seconds =
                headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            return Err(Failure {
                fault: fault_of(status, &headers, &body.to_vec()),
                retry_after: Duration::from_secs(seconds.unwrap_or(0)).min(self.timeout),
            });
        }
        let content = match &request.range {
            Some(wanted) => {
                let found = wanted.check(status, &headers, &host)?;
                let len = len_of(&(wanted.range.start..wanted.range.end.min(found.version.len)));
                let start = Instant::now();
                let body = self.read_body(response, wanted.range.start, len).await?;
                if body.len() < len {
                    return Err(Fault::Broken("it ends too soon".into()).into());
                }
                self.link.record(latency, len, start.elapsed());
                Content { body, version: Some(found) }
            }
            None if is_web_page(&headers) && request.method == Method::GET => {
                return Err(Fault::LoginPage { host }.into());
            }
            None => Content {
                body: self.read_body(response, 0, MAX_LISTING_BYTES).await?,
                version: None,
            },
        };
        Ok(Reply { status, headers, content })
    }

    /// `offset` is where the body starts in its object.
    async fn read_body(
        &self,
        mut response: Response,
        offset: u64,
        max_bytes: u64,
    ) -> Result<Body, Fault> {
        let mut body = Body::default();
        let mut received = 0;
        let mut received_at_progress = 0;
        let mut deadline = Instant::now() + self.timeout;
        loop {
            let next = timeout_at(deadline, response.chunk()).await;
            let next = next.map_err(|_| Fault::Stalled(self.timeout))?;
            let next =
                next.map_err(|error| Fault::Broken(innermost_cause(&error.without_url())))?;
            let Some(bytes) = next else { return Ok(body) };
            let start = offset + received;
            received += bytes.len() as u64;
            if received > max_bytes {
                return Err(Fault::Broken("it is too long".into()));
            }
            body.push(start, bytes);
            if received >= received_at_progress + PROGRESS_BYTES {
                received_at_progress = received;
                deadline = Instant::now() + self.timeout;
            }
        }
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    /// The bytes of a range are returned as the extension [`Content`], and not in the body. That way
    /// they stay in the buffers in which they arrived.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let to_http_error = |fault: Fault| HttpError::new(HttpErrorKind::Unknown, fault);
        let (mut parts, body) = request.into_parts();
        let request = Request {
            method: parts.method,
            url: parse_url(&parts.uri.to_string()).map_err(to_http_error)?,
            headers: parts.headers,
            body: object_store::client::HttpResponseBody::new(body).bytes().await?,
            range: parts.extensions.remove(),
        };
        let is_for_objects = request.url.origin() == self.0.server.origin();
        let reply = self.send(&request).await.map_err(|fault| match is_for_objects {
            true => to_http_error(fault),
            false => {
                to_http_error(Fault::NoCredentials(format!("{}: {fault}", host_of(&request.url))))
            }
        })?;

        let body = if request.range.is_some() { Vec::new() } else { reply.content.body.to_vec() };
        let mut response = HttpResponse::new(body.into());
        *response.status_mut() = reply.status;
        *response.headers_mut() = reply.headers;
        response.headers_mut().insert(CONTENT_LENGTH, reply.content.body.len().into());
        response.extensions_mut().insert(reply.content);
        Ok(response)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transport({})", host_of(&self.0.server))
    }
}

pub(super) fn parse_url(text: &str) -> Result<Url, Fault> {
    Url::parse(text).map_err(|cause| Fault::Unusable(format!("a URL is not valid: {cause}")))
}

/// A value that the HTTP crates do not show.
pub(super) fn secret_header_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn host_of(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}{port}", url.host_str().unwrap_or_default())
}

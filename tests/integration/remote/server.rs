//! A server on loopback that shows a folder as the bucket `bucket`, over as much of the protocols of S3,
//! GCS, Azure and plain HTTP as reading needs. It counts requests, and adds latency, caps and faults.
//!
//! The benchmark uses it too.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PAGE_KEYS: usize = 1000;
const PACED_BYTES: u64 = 512 << 10;
const MODIFIED: &str = "Wed, 01 Jan 2020 00:00:00 GMT";

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// Decoded, and without `/bucket/`.
    pub key: String,
    pub query: HashMap<String, String>,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub range: Option<Range<u64>>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// What the server does with a request.
#[derive(Clone)]
pub enum Action {
    Serve,
    /// Answers with this status, these header lines and this body.
    Answer(u16, String, String),
    /// Closes the connection without an answer.
    Hangup,
    /// Closes the connection half-way through the body.
    CutBody,
    /// Sends half of the body, and then nothing until the client hangs up.
    Stall,
    IgnoreRange,
    /// Serves a range that starts one byte later, and says so.
    ShiftRange,
    IgnoreIfMatch,
    WeakEtag,
    NoValidators,
}

impl Action {
    pub fn status(status: u16) -> Self {
        Self::Answer(status, String::new(), String::new())
    }

    pub fn error(status: u16, code: &str, rest: &str) -> Self {
        Self::Answer(status, String::new(), format!("<Error><Code>{code}</Code>{rest}</Error>"))
    }

    pub fn redirect(location: &str) -> Self {
        Self::Answer(302, format!("Location: {location}\r\n"), String::new())
    }
}

type Steering = Arc<dyn Fn(&Request) -> Action + Send + Sync>;

#[derive(Clone, Copy, Default)]
pub struct Link {
    pub latency: Duration,
    /// For each connection.
    pub bytes_per_second: Option<f64>,
}

pub struct Server(Arc<Shared>);

struct Shared {
    root: PathBuf,
    address: SocketAddr,
    link: Link,
    steering: Mutex<Steering>,
    requests: Mutex<Vec<Request>>,
    bytes_sent: AtomicU64,
    stalled: AtomicUsize,
    is_stopped: AtomicBool,
    /// The keys that the first page of a listing found, for the later pages.
    listings: Mutex<HashMap<String, Arc<Listing>>>,
}

/// By key. A folder has no metadata.
type Listing = BTreeMap<String, Option<fs::Metadata>>;

impl Server {
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self::with_link(root, Link::default())
    }

    pub fn with_link(root: impl AsRef<Path>, link: Link) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // SAFETY: the socket is open. The standard library's queue is too short for hundreds of clients.
        unsafe { libc::listen(listener.as_raw_fd(), 4096) };
        let shared = Arc::new(Shared {
            root: root.as_ref().into(),
            address: listener.local_addr().unwrap(),
            link,
            steering: Mutex::new(Arc::new(|_: &Request| Action::Serve)),
            requests: Mutex::default(),
            bytes_sent: 0.into(),
            stalled: 0.into(),
            is_stopped: false.into(),
            listings: Mutex::default(),
        });
        let server = Arc::clone(&shared);
        thread::spawn(move || {
            for stream in
                listener.incoming().take_while(|_| !server.is_stopped.load(SeqCst)).flatten()
            {
                let server = Arc::clone(&server);
                thread::spawn(move || drop(server.serve(stream)));
            }
        });
        Self(shared)
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.0.address)
    }

    /// The plain HTTP URL of a key.
    pub fn url(&self, key: &str) -> String {
        format!("{}/bucket/{key}", self.endpoint())
    }

    /// The function may block, which holds the answer up.
    pub fn steer(&self, steering: impl Fn(&Request) -> Action + Send + Sync + 'static) {
        *self.0.steering.lock() = Arc::new(steering);
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.0.requests.lock())
    }

    /// The bytes of objects that were sent since the last call.
    pub fn take_bytes_sent(&self) -> u64 {
        self.0.bytes_sent.swap(0, SeqCst)
    }

    /// How many clients are waiting for a [stalled](Action::Stall) body.
    pub fn stalled(&self) -> usize {
        self.0.stalled.load(SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, SeqCst);
        drop(TcpStream::connect(self.0.address));
    }
}

impl Shared {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut input = BufReader::new(stream.try_clone()?);
        loop {
            let request = read_request(&mut input)?;
            let mut body = Vec::new();
            (&mut input)
                .take(request.header("content-length").parse().unwrap_or(0))
                .read_to_end(&mut body)?;
            self.requests.lock().push(request.clone());
            let steering = Arc::clone(&self.steering.lock());
            let action = steering(&request);
            thread::sleep(self.link.latency);
            match action {
                Action::Hangup => return Ok(()),
                Action::Answer(status, headers, body) => {
                    answer(&mut stream, status, &headers, &body)?
                }
                _ if request.method == "PUT" => {
                    fs::write(self.root.join(&request.key), body)?;
                    answer(&mut stream, 200, "ETag: \"new\"\r\n", "")?;
                }
                _ if request.query.contains_key("list-type")
                    || request.query.contains_key("comp") =>
                {
                    answer(&mut stream, 200, "", &self.list(&request))?;
                }
                _ => self.send_object(&mut stream, &request, &action)?,
            }
        }
    }

    fn send_object(
        &self,
        stream: &mut TcpStream,
        request: &Request,
        action: &Action,
    ) -> io::Result<()> {
        let path = self.root.join(&request.key);
        let Some(file) = File::open(&path).ok().filter(|_| path.is_file()) else {
            let body =
                if request.method == "HEAD" { "" } else { "<Error><Code>NoSuchKey</Code></Error>" };
            return answer(stream, 404, "", body);
        };
        let metadata = file.metadata()?;
        let len = metadata.len();
        let etag = format!("\"{}\"", etag(&metadata));
        let mut headers = match action {
            Action::NoValidators => String::new(),
            Action::WeakEtag => format!("ETag: W/{etag}\r\n"),
            _ => format!("ETag: {etag}\r\nLast-Modified: {MODIFIED}\r\n"),
        };
        let is_satisfied = match (request.header("if-match"), action) {
            ("", _) | (_, Action::IgnoreIfMatch) => true,
            (_, Action::WeakEtag) => false,
            (wanted, _) => wanted == etag,
        };
        let (status, range) = match (&request.range, action) {
            _ if !is_satisfied => return answer(stream, 412, "", ""),
            (None, _) | (_, Action::IgnoreRange) => (200, 0..len),
            (Some(range), _) if range.start >= len => return answer(stream, 416, "", ""),
            (Some(range), Action::ShiftRange) => (206, range.start + 1..len.min(range.end + 1)),
            (Some(range), _) => (206, range.start..len.min(range.end)),
        };
        if status == 206 {
            headers += &format!("Content-Range: bytes {}-{}/{len}\r\n", range.start, range.end - 1);
        }
        let body_len = range.end - range.start;
        stream.write_all(head(status, &headers, body_len).as_bytes())?;

        let is_cut = matches!(action, Action::CutBody | Action::Stall);
        let sent_len =
            if request.method == "HEAD" { 0 } else { body_len / (1 + u64::from(is_cut)) };
        self.bytes_sent.fetch_add(sent_len, SeqCst);
        let start = Instant::now();
        for offset in (0..sent_len).step_by(PACED_BYTES as usize) {
            let part_len = PACED_BYTES.min(sent_len - offset);
            if let Some(rate) = self.link.bytes_per_second {
                let due = Duration::from_secs_f64((offset + part_len) as f64 / rate);
                thread::sleep(due.saturating_sub(start.elapsed()));
            }
            send_file(stream, &file, range.start + offset, part_len)?;
        }
        if matches!(action, Action::Stall) {
            self.stalled.fetch_add(1, SeqCst);
            drop(stream.read(&mut [0]));
            self.stalled.fetch_sub(1, SeqCst);
        }
        if is_cut { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }

    fn list(&self, request: &Request) -> String {
        let parameter = |name: &str| request.query.get(name).map_or("", String::as_str);
        let prefix = parameter("prefix");
        let after = [parameter("continuation-token"), parameter("marker")].concat();
        let name = format!("{prefix} {}", parameter("delimiter"));
        if after.is_empty() {
            let mut listing = Listing::new();
            let folder = &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)];
            self.collect(folder, parameter("delimiter").is_empty(), &mut listing);
            listing.retain(|key, _| key.starts_with(prefix));
            self.listings.lock().insert(name.clone(), listing.into());
        }
        let listing = Arc::clone(&self.listings.lock()[&name]);
        let mut entries = listing.iter().filter(|(key, _)| **key > after);
        let page: Vec<_> = entries.by_ref().take(PAGE_KEYS).collect();
        let next = entries.next().and(page.last()).map(|(key, _)| key.as_str());
        if request.query.contains_key("comp") {
            azure_page(&page, next)
        } else {
            s3_page(&page, next)
        }
    }

    fn collect(&self, folder: &str, is_recursive: bool, listing: &mut Listing) {
        for entry in fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten() {
            let key = format!("{folder}{}", entry.file_name().to_string_lossy());
            match fs::metadata(entry.path()).unwrap() {
                metadata if metadata.is_file() => drop(listing.insert(key, Some(metadata))),
                _ if is_recursive => self.collect(&(key + "/"), true, listing),
                _ => drop(listing.insert(key + "/", None)),
            }
        }
    }
}

/// With no copy, so that the server leaves the cores to its client, as one on another machine does.
fn send_file(stream: &TcpStream, file: &File, start: u64, len: u64) -> io::Result<()> {
    let mut offset = start as libc::off_t;
    while let left @ 1.. = (start + len - offset as u64) as usize {
        // SAFETY: both descriptors are open, and the call writes only `offset`.
        match unsafe { libc::sendfile(stream.as_raw_fd(), file.as_raw_fd(), &mut offset, left) } {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            ..0 => return Err(io::Error::last_os_error()),
            _ => {}
        }
    }
    Ok(())
}

type Page<'a> = [(&'a String, &'a Option<fs::Metadata>)];

fn s3_page(page: &Page<'_>, next: Option<&str>) -> String {
    let entries = page.iter().map(|(key, metadata)| match metadata {
        Some(metadata) => format!(
            "<Contents><Key>{key}</Key><Size>{}</Size><ETag>\"{}\"</ETag>\
             <LastModified>2020-01-01T00:00:00Z</LastModified></Contents>",
            metadata.len(),
            etag(metadata)
        ),
        None => format!("<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"),
    });
    let (objects, folders): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.starts_with("<Contents"));
    let token = next.map(|key| format!("<NextContinuationToken>{key}</NextContinuationToken>"));
    format!(
        "<ListBucketResult><IsTruncated>{}</IsTruncated>{}{}{}</ListBucketResult>",
        next.is_some(),
        token.unwrap_or_default(),
        objects.concat(),
        folders.concat()
    )
}

fn azure_page(page: &Page<'_>, next: Option<&str>) -> String {
    let entries = page.iter().map(|(key, metadata)| match metadata {
        Some(metadata) => format!(
            "<Blob><Name>{key}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified><Etag>{}</Etag>\
             <Content-Length>{}</Content-Length><Content-Type>none</Content-Type></Properties></Blob>",
            etag(metadata),
            metadata.len()
        ),
        None => format!("<BlobPrefix><Name>{key}</Name></BlobPrefix>"),
    });
    let marker = next.map(|key| format!("<NextMarker>{key}</NextMarker>")).unwrap_or_default();
    let entries: String = entries.collect();
    format!("<EnumerationResults><Blobs>{entries}</Blobs>{marker}</EnumerationResults>")
}

fn etag(metadata: &fs::Metadata) -> String {
    let parts =
        [metadata.ino() as i64, metadata.len() as i64, metadata.mtime(), metadata.mtime_nsec()];
    parts.map(|part| format!("{part:x}")).join("-")
}

fn head(status: u16, headers: &str, body_len: u64) -> String {
    format!("HTTP/1.1 {status} Status\r\n{headers}Content-Length: {body_len}\r\n\r\n")
}

fn answer(stream: &mut TcpStream, status: u16, headers: &str, body: &str) -> io::Result<()> {
    stream.write_all((head(status, headers, body.len() as u64) + body).as_bytes())
}

fn read_request(input: &mut impl BufRead) -> io::Result<Request> {
    let lines = input.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let lines = lines.collect::<io::Result<Vec<_>>>()?;
    let (first, header_lines) = lines.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let header_pairs = header_lines.iter().filter_map(|line| line.split_once(':'));
    let headers: HashMap<_, String> =
        header_pairs.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();
    assert_eq!(headers.len(), header_lines.len(), "a header is repeated");
    let range = headers.get("range").and_then(|range| {
        let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..last.parse().map_or(u64::MAX, |last: u64| last + 1))
    });
    let decode =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query_pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    Ok(Request {
        method: method.into(),
        key: decode(path.trim_start_matches("/bucket").trim_start_matches('/')),
        query: query_pairs
            .map(|(name, value)| (name.into(), decode(&value.replace('+', " "))))
            .collect(),
        headers,
        range,
    })
}

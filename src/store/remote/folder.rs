//! The objects below a prefix, of which many are opened at once.
//!
//! Nothing is known of such an object, so opening it takes a request. That request also fetches the
//! object's first bytes, which are often all that it has.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::fault::Fault;
use super::file::RemoteFile;
use super::listing;
use super::network::{Network, Pending, task_was_lost};
use super::object::{Head, KnownVersion, Object};
use super::service::Service;
use super::url::Url;
use crate::store::fetch_window::{FetchWindow, Permits, WindowShare};
use crate::store::handle::{CancelFlag, FileHandle, Folder, OpenOptions, OpenedFiles};

/// The limits of requests that belong to no loader.
const OWN_WINDOW_REQUESTS: usize = 256;
const OWN_WINDOW_BYTES: u64 = 64 << 20;

pub(super) struct RemoteFolder {
    pub service: Arc<Service>,
    pub url: Url,
}

impl Folder for RemoteFolder {
    fn open_all<'a>(&'a self, keys: &'a [String], options: OpenOptions<'a>) -> OpenedFiles<'a> {
        let network = match self.service.network.get() {
            Ok(network) => network,
            Err(fault) => return Box::new(keys.iter().map(move |_| Err(fault.clone().into_io()))),
        };
        let own_window = FetchWindow::new(OWN_WINDOW_REQUESTS, OWN_WINDOW_BYTES);
        let share = options.share.unwrap_or(WindowShare { window: &own_window, load_number: 0 });
        // The disk cache is looked up by an object's version, which one byte tells.
        let head_bytes = if self.service.disk_cache.is_some() { 0 } else { options.head_bytes };
        let started: Vec<_> =
            keys.iter().map(|key| self.start(&network, key, head_bytes, share)).collect();
        Box::new(started.into_iter().map(
            move |(object, head)| match head.wait(&[options.cancel]) {
                Ok(head) => {
                    let file = RemoteFile::with_head(object, head, Arc::clone(&network));
                    Ok(Some(Arc::new(file) as Arc<dyn FileHandle>))
                }
                Err(Fault::NotFound(_)) => Ok(None),
                Err(fault) => Err(fault.into_io()),
            },
        ))
    }

    fn subfolders(&self, key: &str, cancel: &CancelFlag) -> io::Result<Vec<String>> {
        listing::subfolders(&self.service, &self.url.below(key), cancel).map_err(Fault::into_io)
    }
}

impl RemoteFolder {
    fn start(
        &self,
        network: &Network,
        key: &str,
        head_bytes: u64,
        share: WindowShare<'_>,
    ) -> (Arc<Object>, Pending<Head>) {
        let service = Arc::clone(&self.service);
        let object = Arc::new(Object::new(service, self.url.below(key), KnownVersion::Nothing));
        let (turn, permits) = share.window.enqueue(share.load_number, head_bytes);
        share.window.hurry(turn);
        let opening = Arc::clone(&object);
        let head = network.start(async move {
            let Permits { transit, .. } = permits.await.map_err(|_| task_was_lost())?;
            let start = Instant::now();
            let head = Box::pin(opening.fetch_head(head_bytes)).await;
            transit.arrive_after(start.elapsed());
            head
        });
        (object, head)
    }
}

//! The threads and connections through which a series' requests go.
//!
//! They exist only while a remote file is open, and belong to the process that started them. So a forked
//! child starts its own, and an idle series has none.

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::fault::{Fault, innermost_cause};
use crate::store::descriptors::max_open_files;
use crate::store::handle::CancelFlag;
use crate::util::cores::default_threads;

/// How often a waiting thread looks at its cancel flags.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_THREADS: usize = 16;
/// For the disk cache, name look-ups and the callback for credentials.
const MAX_BLOCKING_THREADS: usize = 32;
const MAX_CONNECTIONS: usize = 1024;
/// S3 closes a connection that has been idle for about 20 s.
const MAX_IDLE_TIME: Duration = Duration::from_secs(15);

tokio::task_local! {
    static CONNECTIONS: Arc<Connections>;
}

pub(super) struct Connections {
    pub client: reqwest::Client,
    /// One permit for each request that may be in transit, since each takes a descriptor.
    pub permits: Semaphore,
}

/// The connections of the network that runs the calling task.
pub(super) fn connections() -> Arc<Connections> {
    CONNECTIONS.get()
}

/// Finds the network that is running, or starts one.
pub(super) struct NetworkCell {
    running: Mutex<Weak<Network>>,
    /// Reading the system's certificates takes some milliseconds.
    roots: LazyLock<Arc<rustls::RootCertStore>>,
}

impl Default for NetworkCell {
    fn default() -> Self {
        Self { running: Mutex::default(), roots: LazyLock::new(system_roots) }
    }
}

fn system_roots() -> Arc<rustls::RootCertStore> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
}

impl NetworkCell {
    pub fn get(&self) -> Result<Arc<Network>, Fault> {
        let mut running = self.running.lock();
        if let Some(network) = running.upgrade().filter(|network| network.is_of_this_process()) {
            return Ok(network);
        }
        let network = Network::new(Arc::clone(&self.roots)).map_err(|cause| {
            Fault::Unusable(format!("cannot start the network: {}", innermost_cause(&*cause)))
        })?;
        let network = Arc::new(network);
        *running = Arc::downgrade(&network);
        Ok(network)
    }
}

/// No task holds it, so dropping the last open file ends every task.
pub(super) struct Network {
    /// `None` only while it is dropped.
    parts: Option<(Runtime, Arc<Connections>)>,
    process: u32,
}

impl Network {
    fn new(roots: Arc<rustls::RootCertStore>) -> Result<Self, Box<dyn std::error::Error>> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far sooner")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // HTTP/2 would put all requests on one connection, and a cloud caps the rate of each.
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(MAX_IDLE_TIME)
            .user_agent(concat!("ncfeed/", env!("CARGO_PKG_VERSION")))
            .build()?;
        let permits = Semaphore::new(max_open_files().min(MAX_CONNECTIONS));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(default_threads().min(MAX_THREADS))
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_name("ncfeed-network")
            .enable_all()
            .build()?;
        let parts = Some((runtime, Arc::new(Connections { client, permits })));
        Ok(Self { parts, process: std::process::id() })
    }

    fn is_of_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Task {
        let (runtime, connections) = self.parts.as_ref().expect("the network is running");
        Task(runtime.spawn(CONNECTIONS.scope(Arc::clone(connections), task)).abort_handle())
    }

    pub fn start<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Pending<T> {
        let (sender, outcome) = oneshot::channel();
        Pending { outcome, _task: self.spawn(async move { drop(sender.send(work.await)) }) }
    }

    /// Starts `work`, and [waits](Pending::wait) for it.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Fault>> + Send + 'static,
        cancel: &[&CancelFlag],
    ) -> Result<T, Fault> {
        self.start(work).wait(cancel)
    }
}

/// Work that has started. Dropping this stops it.
pub(super) struct Pending<T> {
    outcome: oneshot::Receiver<Result<T, Fault>>,
    _task: Task,
}

impl<T> Pending<T> {
    /// Waits for the outcome, unless a flag is set first. The caller may itself be a task of another runtime.
    pub fn wait(self, cancel: &[&CancelFlag]) -> Result<T, Fault> {
        loop {
            match self.outcome.recv_timeout(POLL_INTERVAL) {
                Ok(outcome) => return outcome,
                Err(oneshot::RecvTimeoutError::Disconnected) => return Err(task_was_lost()),
                Err(oneshot::RecvTimeoutError::Timeout) => check_not_cancelled(cancel)?,
            }
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        match self.parts.take() {
            Some((runtime, _)) if self.is_of_this_process() => runtime.shutdown_background(),
            // A forked child has none of the threads, and shares the sockets with its parent.
            inherited => std::mem::forget(inherited),
        }
    }
}

/// Stops its task when it is dropped.
pub(super) struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) fn check_not_cancelled(flags: &[&CancelFlag]) -> Result<(), Fault> {
    if flags.iter().any(|flag| flag.is_cancelled()) { Err(Fault::Cancelled) } else { Ok(()) }
}

pub(super) fn task_was_lost() -> Fault {
    Fault::Unusable("a network thread panicked".into())
}

/// Runs blocking work beside the network's threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(|_| task_was_lost())
}

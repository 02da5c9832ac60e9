//! What the reads of one series share: checked variables, chunk indexes and helper threads.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::helpers::Helpers;
use super::warnings::Warnings;
use crate::dataset::{CheckedVariable, VariableKey};
use crate::load::IndexCache;
use crate::store::descriptors::{KeptFiles, max_open_files};
use crate::store::is_url;
use crate::util::cores::default_threads;
use crate::{Channel, Device, Result, Series};

/// Holds the chunk indexes of about 150 files of 1,000 chunks.
const MAX_INDEX_BYTES: usize = 64 << 20;
/// A thread waits for the server for most of the time that it spends on a remote file.
const MIN_REMOTE_THREADS: usize = 64;

pub(super) struct Context {
    pub device: Device,
    pub indexes: IndexCache,
    pub helpers: Helpers,
    pub default_threads: usize,
    variables: Mutex<HashMap<VariableKey, Arc<KnownVariable>>>,
}

/// A variable that has been read before.
pub(super) struct KnownVariable {
    pub checked: CheckedVariable,
    pub warnings: Warnings,
}

/// A context, with the process that made it. A forked child has none of its threads, and shares its temporary
/// files with the parent. So the child neither uses nor drops the context.
struct OwnedContext {
    context: Arc<Context>,
    process: u32,
}

impl OwnedContext {
    fn is_of_this_process(&self) -> bool {
        self.process == std::process::id()
    }
}

impl Drop for OwnedContext {
    fn drop(&mut self) {
        if !self.is_of_this_process() {
            std::mem::forget(Arc::clone(&self.context));
        }
    }
}

impl Context {
    /// The context that the series keeps, which its first read in each process makes.
    pub fn of(series: &Series) -> Arc<Self> {
        let mut kept = series.read_context().lock();
        let owned = kept.as_ref().and_then(|owned| owned.downcast_ref::<OwnedContext>());
        if let Some(owned) = owned.filter(|owned| owned.is_of_this_process()) {
            return Arc::clone(&owned.context);
        }
        let context = Arc::new(Self::new(series));
        let process = std::process::id();
        *kept = Some(Box::new(OwnedContext { context: Arc::clone(&context), process }));
        context
    }

    fn new(series: &Series) -> Self {
        let is_remote = series.paths().any(is_url);
        let threads = default_threads().max(if is_remote { MIN_REMOTE_THREADS } else { 1 });
        // A local file is quickly opened again. An open remote file keeps the connections to its server.
        let kept_open = KeptFiles::new(usize::from(is_remote), usize::MAX);
        Self {
            device: Device::host(),
            indexes: IndexCache::new(None, MAX_INDEX_BYTES, kept_open),
            helpers: Helpers::default(),
            default_threads: threads.min(max_open_files()),
            variables: Mutex::default(),
        }
    }

    /// The channel's variable. Its files are checked unless they have passed before.
    pub fn variable(&self, series: &Series, channel: &Channel) -> Result<Arc<KnownVariable>> {
        let key = VariableKey::of(channel);
        if let Some(known) = self.variables.lock().get(&key) {
            return Ok(Arc::clone(known));
        }
        // The check may read files, so it runs outside the lock.
        let checked = CheckedVariable::new(series, channel)?;
        let known = Arc::new(KnownVariable { checked, warnings: Warnings::default() });
        Ok(Arc::clone(self.variables.lock().entry(key).or_insert(known)))
    }
}

//! The first stage: finds where a request's values lie in its file, and plans the pieces to fetch.

use std::sync::Arc;
use std::time::Instant;

use super::absent_frames::report_absent_frames;
use super::admission::Permit;
use super::attempt::Attempt;
use super::fetch::{Fetcher, LocateJob, MetadataReader};
use super::file_read::{FileRead, FileRequest};
use super::index_cache::IndexCache;
use super::metrics::{Counter, Counters};
use super::sizing::Sizing;
use super::workload::Workload;
use crate::format::{Coalescer, OpenFile, OpenVariable};
use crate::layout::{PieceLimits, VariableLayout, plan};
use crate::store::descriptors::{self, FileUse};
use crate::store::{FetchWindow, WindowShare, retry};
use crate::util::cores::noting_sleep;
use crate::util::escape::escape_controls;
use crate::{Error, Reader, Result};

pub(super) struct Locator {
    pub indexes: Arc<IndexCache>,
    pub fetcher: Arc<Fetcher>,
    pub metadata_reader: MetadataReader,
    /// The limits on fetching remote files ahead, if there are any such files.
    pub window: Option<Arc<FetchWindow>>,
    pub workload: Workload,
    pub sizing: Sizing,
    pub counters: Arc<Counters>,
}

impl Locator {
    /// Plans the request, and hands its pieces to the fetch stage. `open_file` counts the file as
    /// open until the last of those pieces has been decoded.
    pub fn locate(&self, job: LocateJob, open_file: Permit) -> Result<()> {
        let start = Instant::now();
        let request = Arc::clone(&job.request);
        let selection = &request.selection;
        let open = || retry::while_stale(|| self.open_variable(&request));
        let file_use = FileUse::begin();
        let opened = match open().map(|located| (located, file_use)) {
            Err(error) if error.is_out_of_descriptors() => {
                // The loader's other open files may need this thread, so the job waits for them in the queue.
                if self.fetcher.queue.lower_open_files() {
                    self.fetcher.queue.push_locate(job);
                    return Ok(());
                }
                descriptors::when_available(open)
            }
            opened => opened,
        };
        let ((variable, layout), file_use) = match opened {
            Ok(opened) => opened,
            Err(error) => {
                request.load.mark_bad(selection.frames.clone(), error)?;
                request.load.count_written(selection.elements());
                return Ok(());
            }
        };
        if let Some(reason) = variable.library_reason() {
            self.counters.add(Counter::LibraryOpens, 1);
            log_library_path(&request, reason);
        }

        let (coalescer, layout) = match &selection.coalesced {
            Some(coalesced) => {
                let (coalescer, layout) = Coalescer::new(&variable, layout, coalesced.clone());
                (Some(coalescer), layout)
            }
            None => (None, layout),
        };

        let element_bytes = request.element_bytes();
        let selected_bytes = selection.elements() as usize * element_bytes;
        // This request is not in the workload yet.
        let file_reads = self.workload.size().file_reads + 1;
        let job_bytes = self.sizing.job_bytes(selected_bytes, file_reads);
        let limits = PieceLimits { max_bytes: job_bytes, max_gap: variable.max_gap() };
        let mut pieces = plan(&layout, &selection.boxes, limits);
        if !selection.verifies_checksums {
            pieces.iter_mut().for_each(|piece| piece.waive_checksums(element_bytes));
        }

        // A later attempt would count the same elements again.
        if job.attempt == 1 && selection.file().is_zarr_store() {
            report_absent_frames(&request, &pieces);
        }

        let for_gpu = pieces.iter().filter(|piece| piece.as_gpu_chunk(element_bytes).is_some());
        let entry = self.workload.add(&request.load.cancel, for_gpu.count());
        let file_read = FileRead {
            variable: variable.expecting(&pieces, self.share(&request)),
            coalescer,
            _workload_entry: entry,
            _file_use: file_use,
            _open_file: open_file,
            request,
            attempt: self.attempt(job),
        };
        self.fetcher.submit(&Arc::new(file_read), pieces, job_bytes, self.workload.size());
        self.counters.add_time(Counter::Planning, start.elapsed());
        Ok(())
    }

    fn share(&self, request: &FileRequest) -> Option<WindowShare<'_>> {
        self.window.as_ref().map(|window| WindowShare { window, load_number: request.load.number })
    }

    fn attempt(&self, job: LocateJob) -> Attempt {
        // The queue holds the attempt's jobs, so a strong reference would make a cycle.
        let queue = Arc::downgrade(&self.fetcher.queue);
        let next = LocateJob { attempt: job.attempt + 1, ..job.clone() };
        Attempt::new(&job.request.load, job.attempt, move || {
            if let Some(queue) = queue.upgrade() {
                queue.push_locate(next.clone());
            }
        })
    }

    fn open_variable(&self, request: &FileRequest) -> Result<(OpenVariable, VariableLayout)> {
        let selection = &request.selection;
        let locate = |file: &OpenFile| {
            let (variable, layout) = file.locate(
                selection.variable_index(),
                &selection.boxes_to_read(),
                &self.metadata_reader,
                self.share(request),
            )?;
            // A chunk that the index seemed to lack is never read, so no later check would see this.
            match request.needs_file_at_rest() && variable.has_changed() {
                true => Err(Error::Changed { path: variable.path().into() }),
                false => Ok((variable, layout)),
            }
        };
        let (located, has_slept) =
            noting_sleep(|| self.indexes.with_file(selection, &request.load.cancel, locate));
        // On the library path the wait is for libnetcdf's lock, which more threads would not shorten.
        if has_slept && selection.variable().is_direct() {
            self.fetcher.queue.add_working_threads();
        }
        located
    }
}

/// Logs once for each channel, as a warning unless the caller asked for the library path.
fn log_library_path(request: &FileRequest, reason: &str) {
    request.channels.0[0].state.library_path_warning.call_once(|| {
        let was_asked_for = request.selection.file().reader == Reader::Library;
        let level = if was_asked_for { log::Level::Info } else { log::Level::Warn };
        let what = request.describe();
        let reason = escape_controls(reason);
        log::log!(level, "{what} is read by libnetcdf, on one core, because {reason}");
    });
}

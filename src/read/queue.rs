//! The jobs of one read, which the calling thread and its helpers take one by one.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::context::{Context, KnownVariable};
use super::file_part::{FilePart, ReadSettings, release_large_workspace};
use super::values::Values;
use super::warnings::FrameTally;
use crate::dataset::{FileSelection, ResolvedChannel};
use crate::decode::cpu::Target;
use crate::error::catch_panic;
use crate::format::split_for_locating;
use crate::layout::ReadGroup;
use crate::store::{CancelFlag, FetchWindow};
use crate::{Error, Result};

/// A smaller job would not repay the waking of a helper.
const MIN_JOB_BYTES: usize = 256 << 10;
const MAX_JOB_BYTES: usize = 2 << 20;
/// Planning this many chunks takes about 8 MiB.
const MAX_CHUNKS_IN_PART: u64 = 1 << 14;
/// Fewer threads work where their chunks would take more memory than this.
const MAX_WORKSPACE_BYTES: usize = 4 << 30;
const MAX_REMOTE_REQUESTS: usize = 512;
const MAX_PREFETCHED_BYTES: u64 = 1 << 30;

pub(super) struct Request<'a> {
    pub context: &'a Arc<Context>,
    pub variable: &'a Arc<KnownVariable>,
    pub channel: &'a ResolvedChannel,
    /// Together they have each element of the array once.
    pub selections: &'a [FileSelection],
    pub threads: Option<usize>,
    pub cancel: &'a CancelFlag,
}

enum Job {
    /// With the part's number in the read.
    Locate(FileSelection, u64),
    Decode(Arc<FilePart>, ReadGroup),
}

struct Queue {
    settings: ReadSettings,
    /// The array, which only running jobs may touch.
    target_address: usize,
    target_len: usize,
    max_helpers: usize,
    state: Mutex<State>,
    job_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// The jobs of open files come first, so that few files are open at once.
    jobs: VecDeque<Job>,
    running: usize,
    written_elements: u64,
    failure: Option<Error>,
}

/// What a job has done.
#[derive(Default)]
struct Progress {
    new_jobs: Vec<Job>,
    written_elements: u64,
}

/// Writes every element of `values`. When this returns, no thread touches them or has a file open for them.
pub(super) fn fill(request: &Request<'_>, values: &mut Values) -> Result<()> {
    let Request { context, channel, selections, .. } = request;
    let threads = thread_count(request);
    let frame_count = values.steps().len();
    let target = values.as_bytes_mut();
    let queue = Arc::new(Queue {
        settings: ReadSettings {
            context: Arc::clone(context),
            variable: Arc::clone(request.variable),
            cancel: request.cancel.clone(),
            window: FetchWindow::new(MAX_REMOTE_REQUESTS, MAX_PREFETCHED_BYTES),
            job_bytes: (target.len() / threads).clamp(MIN_JOB_BYTES, MAX_JOB_BYTES),
            is_followed: channel.is_followed(),
            tally: FrameTally::new(channel.frame_len()),
        },
        target_address: target.as_mut_ptr() as usize,
        target_len: target.len(),
        max_helpers: threads - 1,
        state: Mutex::new(State { jobs: locate_jobs(selections), ..State::default() }),
        job_ended: Condvar::new(),
    });
    let mut state = loop {
        queue.work();
        let must_wait = |state: &mut State| state.jobs.is_empty() && state.running > 0;
        let waited = queue.job_ended.wait_while(queue.lock(), must_wait);
        let state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.jobs.is_empty() {
            break state;
        }
    };
    release_large_workspace();
    if let Some(error) = state.failure.take() {
        return Err(error);
    }
    let elements = (frame_count * channel.frame_len()) as u64;
    assert_eq!(state.written_elements, elements, "a read has left elements unwritten");
    queue.settings.tally.warn(&request.variable.warnings, &channel.steps, &channel.name);
    Ok(())
}

fn thread_count(request: &Request<'_>) -> usize {
    let chunk_bytes = request.channel.stored_sizes().filter_map(|size| size.chunk_bytes).max();
    // A thread holds a chunk both as it is stored and decompressed.
    let affordable = MAX_WORKSPACE_BYTES / 2 / chunk_bytes.unwrap_or(0).max(1);
    request.threads.unwrap_or(request.context.default_threads).min(affordable).max(1)
}

fn locate_jobs(selections: &[FileSelection]) -> VecDeque<Job> {
    let mut jobs = VecDeque::new();
    for selection in selections {
        let mut empty = selection.clone();
        let boxes = std::mem::take(&mut empty.boxes);
        for boxes in split_for_locating(selection.variable(), boxes, MAX_CHUNKS_IN_PART) {
            let mut part = empty.clone();
            part.boxes = boxes;
            jobs.push_back(Job::Locate(part, jobs.len() as u64));
        }
    }
    jobs
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs jobs until none is queued.
    fn work(self: &Arc<Self>) {
        while let Some(job) = self.take_job() {
            let outcome = catch_panic("a read", || self.run(job));
            self.end_job(outcome);
        }
    }

    /// Also asks for one more helper, if more jobs are waiting.
    fn take_job(self: &Arc<Self>) -> Option<Job> {
        let mut state = self.lock();
        let job = state.jobs.pop_front()?;
        state.running += 1;
        let has_more_jobs = !state.jobs.is_empty();
        drop(state);
        if has_more_jobs {
            let queue = Arc::clone(self);
            self.settings.context.helpers.try_start(self.max_helpers, move || queue.work());
        }
        Some(job)
    }

    fn run(&self, job: Job) -> Result<Progress> {
        if self.settings.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        match job {
            Job::Locate(selection, number) => {
                let (part, groups) = FilePart::locate(&self.settings, selection, number)?;
                let part = Arc::new(part);
                let jobs = groups.into_iter().map(|group| Job::Decode(Arc::clone(&part), group));
                Ok(Progress { new_jobs: jobs.collect(), ..Progress::default() })
            }
            Job::Decode(part, group) => {
                // SAFETY: `fill` borrows the array until no job is queued or running, and the plan gives each
                // element to one piece.
                let mut target =
                    unsafe { Target::shared(self.target_address as *mut u8, self.target_len) };
                let written_elements = part.decode(&self.settings, &group, &mut target)?;
                Ok(Progress { written_elements, ..Progress::default() })
            }
        }
    }

    /// After the first failure, no job starts.
    fn end_job(&self, outcome: Result<Progress>) {
        let mut state = self.lock();
        match outcome {
            Ok(Progress { new_jobs, written_elements }) => {
                state.written_elements += written_elements;
                new_jobs.into_iter().rev().for_each(|job| state.jobs.push_front(job));
            }
            Err(error) => drop(state.failure.get_or_insert(error)),
        }
        if state.failure.is_some() {
            state.jobs.clear();
        }
        state.running -= 1;
        self.job_ended.notify_one();
    }
}

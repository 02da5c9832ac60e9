//! Several devices, each with a dedicated thread.

use std::fmt;
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;

use crate::device::{Device, Stream};
use crate::error::catch_panic;
use crate::{Error, Result};

struct Job<'a> {
    work: Box<dyn FnOnce() + Send + 'a>,
    /// Declared last, so that it disconnects only when `work` and all its borrows are gone.
    done: oneshot::Sender<()>,
}

/// The thread of one member.
struct MemberThread {
    jobs: Sender<Job<'static>>,
    handle: JoinHandle<()>,
}

impl MemberThread {
    fn spawn(device: Device, rank: usize) -> Result<Self> {
        let (jobs, queue) = crossbeam_channel::unbounded::<Job<'static>>();
        let run = move || {
            let mut run_jobs = || {
                for job in &queue {
                    (job.work)();
                    drop(job.done);
                }
            };
            device
                .backend()
                .with_context(&mut run_jobs)
                .unwrap_or_else(|error| log::error!("{error}"));
        };
        let thread = thread::Builder::new().name(format!("ncfeed-member-{rank}"));
        Ok(Self { jobs, handle: thread.spawn(run).map_err(Error::thread_spawn_failed)? })
    }
}

/// One thread for each device, with that device's context current for as long as the group lives.
///
/// ```
/// use ncfeed::{Device, Frames, Group, Series};
///
/// let options = Frames::builder(&Series::open("data/storm")?).variables(["T"]);
/// let mut group = Group::new(Device::all()?)?;
/// let counts = group.execute(|member| {
///     options.clone().member(member).build()?.try_fold(0, |count, window| window.map(|_| count + 1))
/// });
/// assert_eq!(counts.into_iter().sum::<ncfeed::Result<usize>>()?, 29);
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Group {
    members: Vec<Member>,
    threads: Vec<MemberThread>,
}

/// One device of a [`Group`], with its stream.
#[derive(Debug)]
pub struct Member {
    rank: usize,
    group_size: usize,
    stream: Stream,
}

impl Member {
    /// The member's position in the group, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many members the group has.
    pub fn group_size(&self) -> usize {
        self.group_size
    }

    /// The member's device.
    pub fn device(&self) -> &Device {
        self.stream.device()
    }

    /// The member's stream, which is the same in every call.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }
}

impl Group {
    /// A member for each device, with a separate stream. A device may appear more than once.
    pub fn new(devices: impl IntoIterator<Item = Device>) -> Result<Self> {
        let streams = devices.into_iter().map(|device| device.stream());
        Self::with_streams(streams.collect::<Result<Vec<_>>>()?)
    }

    /// A member for each stream, on that stream's device. [`Stream::from_raw`] wraps a foreign stream.
    pub fn with_streams(streams: impl IntoIterator<Item = Stream>) -> Result<Self> {
        let streams: Vec<Stream> = streams.into_iter().collect();
        let group_size = streams.len();
        if group_size == 0 {
            return Err(Error::InvalidArgument("a group needs at least one device".into()));
        }
        let mut group = Self { members: Vec::new(), threads: Vec::new() };
        for (rank, stream) in streams.into_iter().enumerate() {
            group.threads.push(MemberThread::spawn(stream.device().clone(), rank)?);
            group.members.push(Member { rank, group_size, stream });
        }
        Ok(group)
    }

    /// The members, by rank.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.members.iter()
    }

    /// Runs `work` on every member's thread at once, and gives the outcomes by rank when all have
    /// returned. It does not wait for what they have queued on their streams.
    ///
    /// A panic becomes that member's [`Error::Panicked`], and the group stays usable.
    pub fn execute<R: Send, E: From<Error> + Send>(
        &mut self,
        work: impl Fn(&Member) -> Result<R, E> + Sync,
    ) -> Vec<Result<R, E>> {
        self.execute_with(std::iter::repeat_n((), self.members.len()), |member, ()| work(member))
    }

    /// As [`Self::execute`], and gives each member one of `items`, such as its part of the data or a
    /// borrow of its state. Unless there is exactly one item for each member, no work runs and every
    /// outcome is an error.
    pub fn execute_with<I: Send, R: Send, E: From<Error> + Send>(
        &mut self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(&Member, I) -> Result<R, E> + Sync,
    ) -> Vec<Result<R, E>> {
        let size = self.members.len();
        let work = &work;
        let items: Vec<I> = items.into_iter().take(size + 1).collect();
        if items.len() != size {
            let given = if items.len() < size { "fewer" } else { "more" };
            let message = format!("the group has {size} members, but is given {given} items");
            return (0..size)
                .map(|_| Err(Error::InvalidArgument(message.clone()).into()))
                .collect();
        }
        let thread_ended =
            || Error::Device { operation: "a member's work", cause: "its thread has ended".into() };
        let mut outcomes: Vec<Result<Result<R, E>>> =
            (0..size).map(|_| Err(thread_ended())).collect();

        let mut running = RunningJobs(Vec::with_capacity(size));
        for (rank, (outcome, item)) in outcomes.iter_mut().zip(items).enumerate() {
            let member = &self.members[rank];
            let run = move || *outcome = catch_panic("a group's member", || Ok(work(member, item)));
            let (done, ended) = oneshot::channel();
            running.0.push(ended);
            let job = Job { work: Box::new(run), done };
            // SAFETY: what the job borrows outlives `running`, whose drop waits until the job is gone.
            let job = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) };
            drop(self.threads[rank].jobs.send(job));
        }
        drop(running);
        outcomes.into_iter().map(|outcome| outcome?).collect()
    }
}

/// Waits for the jobs when dropped, including when the caller unwinds.
struct RunningJobs(Vec<oneshot::Receiver<()>>);

impl Drop for RunningJobs {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|ended| ended.recv().unwrap_or(()));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for thread in self.threads.drain(..) {
            drop(thread.jobs);
            drop(thread.handle.join());
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Group")
            .field(&self.members().map(Member::device).collect::<Vec<_>>())
            .finish()
    }
}

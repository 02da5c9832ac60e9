//! Several devices, each with a thread of its own.

use std::fmt;
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;

use crate::device::{Device, Stream};
use crate::error::catch_panic;
use crate::{Error, Result};

/// Work, and a sender that is dropped when nothing of that work is left.
type Job<'a> = (Box<dyn FnOnce() + Send + 'a>, oneshot::Sender<()>);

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
    threads: Vec<(Sender<Job<'static>>, JoinHandle<()>)>,
}

/// One device of a [`Group`], with its stream.
#[derive(Debug)]
pub struct Member {
    rank: usize,
    group_size: usize,
    stream: Stream,
}

impl Member {
    /// Its place in the group, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many members the group has.
    pub fn group_size(&self) -> usize {
        self.group_size
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        self.stream.device()
    }

    /// Its stream, which is the same in every call.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }
}

impl Group {
    /// A member for each device, with a stream of its own. A device may come more than once.
    pub fn new(devices: impl IntoIterator<Item = Device>) -> Result<Self> {
        let streams = devices.into_iter().map(|device| device.stream());
        Self::with_streams(streams.collect::<Result<Vec<_>>>()?)
    }

    /// A member for each stream, on that stream's device. [`Stream::from_raw`] wraps a foreign one.
    pub fn with_streams(streams: impl IntoIterator<Item = Stream>) -> Result<Self> {
        let streams: Vec<Stream> = streams.into_iter().collect();
        let (group_size, mut group) = (streams.len(), Self { members: vec![], threads: vec![] });
        if group_size == 0 {
            return Err(Error::InvalidArgument("a group needs at least one device".into()));
        }
        for (rank, stream) in streams.into_iter().enumerate() {
            let (jobs, queue) = crossbeam_channel::unbounded::<Job<'static>>();
            let device = stream.device().clone();
            let serve = move || {
                let mut serve = || queue.iter().for_each(|(work, _done)| work());
                device.backend().bound(&mut serve).unwrap_or_else(|error| log::error!("{error}"));
            };
            let thread = thread::Builder::new().name(format!("ncfeed-member-{rank}")).spawn(serve);
            group.threads.push((jobs, thread.map_err(Error::no_thread)?));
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
    /// borrow of its own state. Unless there are as many as members, none runs and each has an error.
    pub fn execute_with<I: Send, R: Send, E: From<Error> + Send>(
        &mut self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(&Member, I) -> Result<R, E> + Sync,
    ) -> Vec<Result<R, E>> {
        let (size, work) = (self.members.len(), &work);
        let items: Vec<I> = items.into_iter().take(size + 1).collect();
        if items.len() != size {
            let given = if items.len() < size { "fewer" } else { "more" };
            let fault = format!("the group has {size} members, but is given {given} items");
            return (0..size).map(|_| Err(Error::InvalidArgument(fault.clone()).into())).collect();
        }
        let lost =
            || Error::Device { operation: "a member's work", cause: "its thread has ended".into() };
        let mut outcomes: Vec<Result<Result<R, E>>> = (0..size).map(|_| Err(lost())).collect();

        let mut running = Running(Vec::with_capacity(size));
        let seats = self.members.iter().zip(&self.threads).zip(&mut outcomes);
        for (((member, (jobs, _)), outcome), item) in seats.zip(items) {
            let run = move || *outcome = catch_panic("a group's member", || Ok(work(member, item)));
            let (done, ended) = oneshot::channel();
            running.0.push(ended);
            // SAFETY: what the job borrows outlives `running`, whose drop waits until the job is gone.
            let job =
                unsafe { std::mem::transmute::<Job<'_>, Job<'static>>((Box::new(run), done)) };
            drop(jobs.send(job));
        }
        drop(running);
        outcomes.into_iter().map(|outcome| outcome?).collect()
    }
}

/// Waits for its jobs when dropped, and so also if the caller unwinds.
struct Running(Vec<oneshot::Receiver<()>>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|ended| ended.recv().unwrap_or(()));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for (jobs, thread) in self.threads.drain(..) {
            drop(jobs);
            drop(thread.join());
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

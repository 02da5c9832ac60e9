//! Which CPUs the threads that feed a device run on, and so which NUMA node their staging is on.

mod affinity;
mod sysfs;

use std::str::FromStr;
use std::sync::Arc;
use std::thread;

use super::Device;
use super::backend::PciLocation;
use crate::{Error, Result};

/// Where the threads that fill staging run. Staging is allocated from there too, which puts it on
/// their NUMA node.
///
/// It parses from `near`, `any`, or a list such as `0-7,16`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// On the GPU's NUMA node, if the system reports one and the process may run there; else anywhere.
    #[default]
    NearDevice,
    /// Wherever the thread that starts them may run.
    Anywhere,
    /// On these CPUs, numbered as the system does. A CPU that does not exist, or that the process's
    /// cgroup forbids, is an error.
    Cpus(Vec<usize>),
}

impl Placement {
    pub(crate) fn resolve(&self, device: &Device) -> Result<Cpus> {
        let cpus = match self {
            Self::Anywhere => Cpus::ANY,
            Self::NearDevice => {
                let near = |location: PciLocation| {
                    let allowed = affinity::allowed().ok()?;
                    sysfs::cpus_near(&location.sysfs_root, &location.address, &allowed)
                };
                Cpus(device.backend().pci_location().and_then(near).map(Into::into))
            }
            Self::Cpus(list) => Cpus::checked(list)?,
        };
        if let Some(list) = &cpus.0 {
            log::info!("the threads that feed {device} run on CPUs {list:?}");
        }
        Ok(cpus)
    }
}

impl FromStr for Placement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "near" => Ok(Self::NearDevice),
            "any" => Ok(Self::Anywhere),
            _ => sysfs::parse_list(text).map(Self::Cpus).ok_or_else(|| {
                Error::InvalidArgument(format!(
                    "unknown placement {text:?}; expected near, any, or CPUs such as 0-7,16"
                ))
            }),
        }
    }
}

/// The CPUs that threads are restricted to, in ascending order; or `None` for no restriction.
#[derive(Debug, Clone)]
pub(crate) struct Cpus(Option<Arc<[usize]>>);

impl Cpus {
    pub const ANY: Self = Self(None);

    /// The system silently ignores CPUs that it will not grant, so a new thread tests the list.
    fn checked(list: &[usize]) -> Result<Self> {
        let mut list = list.to_vec();
        list.sort_unstable();
        list.dedup();
        if list.is_empty() {
            return Err(Error::InvalidArgument("the list of CPUs is empty".into()));
        }
        let granted =
            run_on_new_thread(|| affinity::restrict_to(&list).and_then(|()| affinity::allowed()))?;
        let granted = granted.unwrap_or_default();
        match list.iter().find(|cpu| !granted.contains(cpu)) {
            Some(cpu) => Err(Error::InvalidArgument(format!(
                "CPU {cpu} does not exist, or this process may not run on it"
            ))),
            None => Ok(Self(Some(list.into()))),
        }
    }

    pub fn count(&self) -> Option<usize> {
        self.0.as_ref().map(|list| list.len())
    }

    /// Restricts the calling thread to these CPUs. Only for threads that ncfeed started.
    pub fn restrict_this_thread(&self) {
        if let Some(Err(error)) = self.0.as_deref().map(affinity::restrict_to) {
            log::warn!("a thread could not be restricted to its CPUs: {error}");
        }
    }

    /// Runs `work` on one of these CPUs, so that the memory which it pins is on their NUMA node.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if self.0.is_none() {
            return work();
        }
        run_on_new_thread(|| {
            self.restrict_this_thread();
            work()
        })?
    }
}

fn run_on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("ncfeed-place".into()).spawn_scoped(scope, work);
        let outcome = thread.map_err(Error::thread_spawn_failed)?.join();
        Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

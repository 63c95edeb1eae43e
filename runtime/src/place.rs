//! Where a node runs or a variable lives: on which workers, and on which kind of device.

use std::fmt;

use eingraph_ir::table::DEVICES;

/// A kind of device that a worker computes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Device {
    /// The worker's own cores and memory.
    #[default]
    Cpu,
    /// The [`Gpu`](crate::Gpu) that the session has chosen. It needs the feature `gpu`.
    Gpu,
}

impl Device {
    const ALL: [Self; DEVICES.len()] = [Self::Cpu, Self::Gpu];

    /// What a block calls it.
    pub(crate) fn name(self) -> &'static str {
        DEVICES[self as usize]
    }

    /// The device with this name, in any case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        (Self::ALL.into_iter()).find(|device| device.name().eq_ignore_ascii_case(name))
    }
}

/// The workers and the device for nodes and variables, as [`Graph::on`](crate::Graph::on) takes it.
///
/// It changes where a value is computed and kept, and never what it is, but for rounding. So a
/// graph with places also runs on one machine, which is a cluster of one worker.
///
/// ```
/// use eingraph::{Device, Place};
///
/// assert_eq!(Place::worker(2).device(Device::Cpu).to_string(), "worker = 2, device = cpu");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Place {
    pub(crate) workers: Workers,
    pub(crate) device: Option<Device>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Workers {
    #[default]
    Any,
    One(usize),
    All,
    Split(usize),
}

impl Place {
    /// Wherever the planner finds best. This is the default.
    pub fn anywhere() -> Self {
        Self::default()
    }

    /// On the worker with this MPI rank.
    ///
    /// On a cluster with fewer workers the ranks wrap around, unless the [`Config`](crate::Config)
    /// asks for [strict placement](crate::Config::strict_placement).
    pub fn worker(rank: usize) -> Self {
        Self::of(Workers::One(rank))
    }

    /// Whole on every worker that needs it.
    pub fn everywhere() -> Self {
        Self::of(Workers::All)
    }

    /// Cut along `axis` into a block for each worker.
    ///
    /// The planner places a tensor that has no such axis, or that cannot be cut along it.
    pub fn split(axis: usize) -> Self {
        Self::of(Workers::Split(axis))
    }

    /// The same workers, on this kind of device.
    pub fn device(mut self, device: Device) -> Self {
        self.device = Some(device);
        self
    }

    fn of(workers: Workers) -> Self {
        Self {
            workers,
            device: None,
        }
    }

    /// Whether it leaves both the workers and the device to the planner.
    pub(crate) fn is_open(self) -> bool {
        self == Self::anywhere()
    }

    /// This place inside `outer`, which fills in what this leaves open. One that leaves all open
    /// sets `outer` aside.
    pub(crate) fn within(self, outer: Self) -> Self {
        match self.workers {
            _ if self.is_open() => self,
            Workers::Any => Self {
                workers: outer.workers,
                ..self
            },
            _ => Self {
                device: self.device.or(outer.device),
                ..self
            },
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// As between the parentheses of `on(…)` in a [`graph!`](crate::graph) block.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.workers, self.device) {
            (Workers::Any, Some(device)) => return write!(f, "device = {device}"),
            (Workers::Any, None) => f.write_str("anywhere"),
            (Workers::One(rank), _) => write!(f, "worker = {rank}"),
            (Workers::All, _) => f.write_str("everywhere"),
            (Workers::Split(axis), _) => write!(f, "split = {axis}"),
        }?;
        (self.device.iter()).try_for_each(|device| write!(f, ", device = {device}"))
    }
}

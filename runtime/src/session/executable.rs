//! All that planning gives for one set of layouts: a schedule, and on a cluster the others' part.

#![allow(unsafe_code)]

use crate::array::{ArrayIn, ArrayOut, Results};
use crate::cluster::sharding::Sharding;
use crate::cluster::team::{ClusterPlan, Others, Shards};
use crate::compile::passes::merge::Regrouping;
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::schedule::Schedule;

#[derive(Debug)]
pub(super) struct Executable {
    /// On a cluster, that of rank 0.
    pub(super) schedule: Schedule,
    pub(super) cluster: Option<Box<ClusterPlan>>,
    /// What the printed plan points out.
    pub(super) regroupings: Vec<Regrouping>,
}

impl Executable {
    /// A plan that other workers take part in needs `shards`, if it has variables.
    ///
    /// # Safety
    ///
    /// As for [`Schedule::run`].
    #[inline]
    pub(super) unsafe fn run(
        &self,
        feeds: &[ArrayIn<'_>],
        destinations: &mut [ArrayOut<'_>],
        shards: Option<&Shards>,
        context: &Context<'_>,
    ) -> Result<Results> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.cluster {
                None => self.schedule.run(feeds, destinations, context),
                Some(cluster) => cluster.run(&self.schedule, feeds, destinations, shards, context),
            }
        }
    }

    /// The other workers' part in the plan, if they have any.
    pub(super) fn others(&self) -> Option<&Others> {
        self.cluster.as_ref()?.others.as_ref()
    }

    /// Where a plan for a cluster needs one of its variables to be, if it looks at that one.
    pub(super) fn variable_sharding(&self, variable: usize) -> Option<&Sharding> {
        self.cluster.as_ref()?.read[variable].as_ref()
    }

    /// The peak bytes and the bytes sent of each worker that takes part.
    pub(super) fn loads(&self) -> impl Iterator<Item = (usize, usize)> {
        let own = (self.schedule.peak_bytes, self.schedule.sent());
        let reports = self.others().into_iter().flat_map(|others| &others.reports);
        let others = reports.map(|report| (report.peak_bytes, report.sent));
        [own].into_iter().chain(others)
    }
}

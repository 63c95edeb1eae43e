//! The `after` and `on` blocks of a table, as scopes of the graph.

use eingraph_ir::Extent;
use eingraph_ir::table::{Effect, Scope, Workers};

use super::{OpenPlaces, Replay};
use crate::error::{Error, Result};
use crate::expansion::depth::Level;
use crate::place::{Device, Place};

impl Replay<'_> {
    /// Adds all the rows of an `after`. An `on` only joins `places`.
    pub(super) fn enter(&mut self, scope: &Scope, places: &mut OpenPlaces) -> Result<()> {
        let after = match &scope.effect {
            Effect::After(rows) => Some(self.graph.gathered(self.flat(rows))?),
            Effect::AfterNone => None,
            Effect::On(workers, device) => {
                // The device has a scope of its own, so that `anywhere` does not set it aside.
                let device = device.as_deref().and_then(Device::named);
                let device = device.map(|device| Place::anywhere().device(device));
                for place in self.workers(workers)?.into_iter().chain(device) {
                    places.push((scope.end, self.graph.open_place(place)));
                }
                return Ok(());
            }
        };
        let _level = Level::open(&self.table.name)?;
        self.graph.after(after, || self.rows_until(scope.end))
    }

    fn workers(&self, workers: &Workers) -> Result<Option<Place>> {
        Ok(match workers {
            Workers::Same => None,
            Workers::Anywhere => Some(Place::anywhere()),
            Workers::Everywhere => Some(Place::everywhere()),
            Workers::One(worker) => Some(Place::worker(self.worker(worker)?)),
            Workers::Split(axis) => Some(Place::split(*axis)),
        })
    }

    fn worker(&self, declared: &Extent) -> Result<usize> {
        let worker = self.extent(declared).known();
        let rank = worker.and_then(|worker| usize::try_from(worker).ok());
        rank.ok_or_else(|| {
            let fault = match worker {
                Some(worker) => format!("is {worker}, and workers count from 0"),
                None => "overflows or divides by zero".into(),
            };
            let item = &self.table.name;
            Error::invalid(format!(
                "the worker `{declared}` of an `on` in `{item}` {fault}"
            ))
        })
    }
}

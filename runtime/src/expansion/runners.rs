//! The runners behind a function's own `run`: one for each graph that its arguments call for.
//!
//! As in [`runner`](super::runner), what is generic here is never inlined.

use std::any::TypeId;
use std::sync::{Arc, LazyLock, OnceLock};

use super::layout::RecordLayout;
use super::runner::{Runner, Take};
use super::site::{Build, Site};
use crate::array::{ArrayIn, ArrayOut};
use crate::config::Config;
use crate::element::DType;
use crate::error::Result;
use crate::graph::Graph;
use crate::record::Leaves;
use crate::session::Engine;

/// All instances of a generic function share one `static`, so this is a list with an entry for each
/// choice of element types, ranks, records and lengths of arrays. It only grows, and reading it takes
/// no lock.
#[derive(Debug, Default)]
pub struct Runners(OnceLock<Box<Entry>>);

#[derive(Debug)]
struct Entry {
    elems: Box<[DType]>,
    /// For a function of any rank or over any record, the Rust type of those records, and the element
    /// type and the rank of each array.
    kinds: Option<(TypeId, Vec<(eingraph_ir::DType, usize)>)>,
    runner: Runner,
    next: Runners,
}

/// The record parameters of a function of any rank or over any record.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "it holds a closure")]
pub struct Generic<'a>(pub TypeId, pub &'a dyn Fn() -> Vec<RecordLayout>);

/// All that chooses an entry.
struct Request<'a> {
    build: Build,
    elems: &'a [DType],
    feeds: &'a [ArrayIn<'a>],
    lengths: &'a [usize],
    generic: Option<Generic<'a>>,
}

impl<'a> Request<'a> {
    #[inline]
    fn plain(build: Build, elems: &'a [DType]) -> Self {
        Self {
            build,
            elems,
            feeds: &[],
            lengths: &[],
            generic: None,
        }
    }

    #[inline]
    fn of_leaves(self, feeds: &'a Leaves<ArrayIn<'a>>, generic: Option<Generic<'a>>) -> Self {
        Self {
            feeds: &feeds.items,
            lengths: &feeds.lengths,
            generic,
            ..self
        }
    }

    #[inline]
    fn kinds(&self) -> impl Iterator<Item = (eingraph_ir::DType, usize)> {
        let layouts = self.feeds.iter().map(ArrayIn::layout);
        layouts.map(|layout| (layout.dtype, layout.shape.len()))
    }

    #[inline]
    fn is_met_by(&self, entry: &Entry) -> bool {
        let mut kinds = entry.kinds.iter().zip(self.generic);
        *entry.elems == *self.elems
            && (entry.runner.lengths.parameters.values.iter()).eq(self.lengths)
            && kinds.all(|((id, all), own)| *id == own.0 && self.kinds().eq(all.iter().copied()))
    }
}

impl Runners {
    #[must_use]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline(never)]
    pub fn run<R, const N: usize>(
        &self,
        build: Build,
        elems: &[DType],
        feeds: [ArrayIn<'_>; N],
        take: Take<R>,
    ) -> Result<R> {
        self.get(&Request::plain(build, elems))?.taken(&feeds, take)
    }

    #[inline(never)]
    pub fn run_into<const N: usize, const M: usize>(
        &self,
        build: Build,
        elems: &[DType],
        feeds: [ArrayIn<'_>; N],
        mut destinations: [ArrayOut<'_>; M],
    ) -> Result<()> {
        self.get(&Request::plain(build, elems))?
            .written(&feeds, &mut destinations)
    }

    #[inline(never)]
    pub fn run_with<R>(
        &self,
        build: Build,
        elems: &[DType],
        generic: Option<Generic<'_>>,
        feeds: Leaves<ArrayIn<'_>>,
        take: Take<R>,
    ) -> Result<R> {
        self.get(&Request::plain(build, elems).of_leaves(&feeds, generic))?
            .taken(&feeds.items, take)
    }

    pub fn run_into_with(
        &self,
        build: Build,
        elems: &[DType],
        generic: Option<Generic<'_>>,
        feeds: Leaves<ArrayIn<'_>>,
        destinations: Leaves<ArrayOut<'_>>,
    ) -> Result<()> {
        self.get(&Request::plain(build, elems).of_leaves(&feeds, generic))?
            .run_into_with(feeds, destinations)
    }

    #[inline]
    fn get(&self, request: &Request<'_>) -> Result<&Runner> {
        let mut list = self;
        loop {
            match list.0.get() {
                Some(entry) if request.is_met_by(entry) => return Ok(&entry.runner),
                Some(entry) => list = &entry.next,
                None => list.append(request)?,
            }
        }
    }

    /// Builds with no lock held. If another thread appends first, the caller looks again.
    #[cold]
    fn append(&self, request: &Request<'_>) -> Result<()> {
        // One engine, so that a program's functions share their buffers.
        static ENGINE: LazyLock<Arc<Engine>> = LazyLock::new(|| Engine::new(&Config::default()));
        let mut site = Site::instance(&Graph::new(), &[]);
        site.lengths = Some(request.lengths.to_vec());
        if let Some(Generic(_, records)) = request.generic {
            (site.records, site.kinds) = (records(), request.kinds().collect());
        }
        let runner = Runner::new(request.build, &site, Arc::clone(&ENGINE))?;
        self.0.get_or_init(|| {
            Box::new(Entry {
                elems: request.elems.into(),
                kinds: request.generic.map(|Generic(id, _)| (id, site.kinds)),
                runner,
                next: Self::new(),
            })
        });
        Ok(())
    }
}

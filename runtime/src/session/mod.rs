//! Running a graph: a request is pruned once, planned once for each set of shapes, and executed.

mod cache;
mod callable;
mod dimensions;
mod executable;
mod feeds;
mod fetch;
#[cfg(feature = "safetensors")]
pub(crate) mod history;
mod leaves;
mod open;
mod plan;
mod state;
mod variables;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use callable::Plans;
pub(crate) use callable::{Callable, Engine};
pub use feeds::{FedBy, Feeds, feed_record};
pub use fetch::{Fetch, OptionalFetch};
use open::Open;
pub use plan::Plan;
use smallvec::SmallVec;

use crate::compile::prune::Request;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::graph::{AnyTensor, Graph, Operations, Reference, References};
use crate::interrupt;
use crate::metadata::RunMetadata;
use crate::watch::{RunOptions, Watch};

/// Runs parts of a graph, and keeps its variables, plans and buffers between runs.
///
/// A run computes only what its fetches need. The first run with given fetches and feed shapes
/// makes a plan, which later ones reuse. Nodes that are added to the graph later run too.
///
/// Any number of threads may use one session, also from inside a rayon job. Runs that only read
/// variables are concurrent, and each sees one committed state. Runs that assign take turns.
///
/// ```
/// use eingraph::{DType, Graph, Session, feeds};
///
/// let graph = Graph::new();
/// let x = graph.input("x", DType::F32, [3])?;
/// let total = x.sum(&[0])?.typed::<f32, ()>()?;
/// let best = x.argmax(0)?.typed::<i64, ()>()?;
///
/// let session = Session::new(&graph);
/// assert_eq!(session.run((&total, &best), feeds![x => &[1.0_f32, 5.0, 2.0]])?, (8.0, 1));
/// # Ok::<(), eingraph::Error>(())
/// ```
pub struct Session {
    graph: Graph,
    open: RwLock<Option<Arc<Open>>>,
    #[cfg(feature = "safetensors")]
    files: std::sync::Mutex<history::History>,
}

impl Session {
    /// A session with the default [`Config`].
    pub fn new(graph: &Graph) -> Self {
        Self::with_config(graph, &Config::default())
    }

    /// A session with the given threads, memory limit and search effort.
    pub fn with_config(graph: &Graph, config: &Config) -> Self {
        Self::holding(Open {
            graph: graph.clone(),
            engine: Engine::new(config),
            plans: Arc::default(),
            state: state::State::default(),
        })
    }

    /// A session that starts with this one's variables and shares its plans.
    ///
    /// Nothing is copied. A variable's memory is shared until one side gives it a new value, which
    /// the other does not see.
    ///
    /// ```
    /// use eingraph::{Graph, Session};
    ///
    /// let graph = Graph::new();
    /// let w = graph.variable("w", &graph.constant(1.0)?)?.typed::<f64, ()>()?;
    /// let session = Session::new(&graph);
    /// let trial = session.fork()?;
    /// trial.set(&w, 2.0)?;
    /// assert_eq!((session.get(&w)?, trial.get(&w)?), (1.0, 2.0));
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the session is closed.
    pub fn fork(&self) -> Result<Self> {
        let open = self.open()?;
        let fork = Self::holding(Open {
            graph: self.graph.clone(),
            engine: open.engine.fork(),
            plans: Arc::clone(&open.plans),
            state: open.state.fork(),
        });
        #[cfg(feature = "safetensors")]
        fork.files().clone_from(&self.files());
        Ok(fork)
    }

    /// Frees the variables, plans and buffers, as dropping the session does. Any later use is an
    /// error, except another `close`. Runs in progress finish, and keep their memory until then.
    pub fn close(&self) {
        let open = (self.open.write().unwrap_or_else(PoisonError::into_inner)).take();
        drop(open);
    }

    /// The graph that this session runs.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Computes `fetches` from `feeds`, and commits the assigns that they depend on.
    ///
    /// Any tensor may be fed. What lies upstream of it is then not needed.
    ///
    /// # Errors
    ///
    /// Before any work starts: if the session is closed, a name is unknown, a tensor is from
    /// another graph, a needed input is not fed, a tensor is fed twice, a feed has the wrong
    /// element type or shape, two feeds disagree on a dimension, a variable has no value or two
    /// unordered assigns, or there is not enough memory. During the run: if an integer is divided
    /// by zero or raised to a negative power, or an index is out of bounds. A run that fails changes no variable.
    #[allow(unsafe_code)]
    pub fn run<F: Fetch>(&self, fetches: F, feeds: Feeds<'_>) -> Result<F::Output> {
        let open = self.open()?;
        let plans = open.plans_for(&fetches, &feeds, false)?;
        let schedule = open.schedule(&plans, &feeds.arrays)?;
        let context = open.engine.context();
        // SAFETY: the schedule was just found for these feeds.
        let mut results = unsafe { open.run(&plans.pruned, &schedule, &feeds.arrays, &context) }?;
        Ok(fetches.collect(&mut results))
    }

    /// [`run`](Self::run) with a timeout, cancellation, tracing, a progress callback or a check for NaN.
    ///
    /// ```
    /// use eingraph::{DType, Graph, RunOptions, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let y = graph.arange(DType::F64, 1000)?.sqrt()?.sum(&[0])?;
    /// let options = RunOptions::default().trace(true);
    /// let (_, metadata) = Session::new(&graph).run_with(&y, feeds![], &options)?;
    /// println!("{metadata}");
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `run`, and if the run is cancelled, passes its timeout or makes a NaN that it checks for.
    #[allow(unsafe_code)]
    pub fn run_with<F: Fetch>(
        &self,
        fetches: F,
        feeds: Feeds<'_>,
        options: &RunOptions<'_>,
    ) -> Result<(F::Output, RunMetadata)> {
        let (start, open) = (Instant::now(), self.open()?);
        let stoppable = options
            .stop(start)
            .map(|stop| open.engine.threads.until(stop));
        let threads = stoppable.as_ref().unwrap_or(&open.engine.threads);
        let plans = open.plans_for(&fetches, &feeds, options.checks_finite)?;
        let schedule = interrupt::during(threads, || open.schedule(&plans, &feeds.arrays));
        let schedule = schedule.map_err(|error| options.explain(error))?;
        let watch = Watch::new(options, &schedule.schedule, start);
        let context = Context {
            threads,
            observer: watch.observer(),
            ..open.engine.context()
        };
        // SAFETY: the schedule was just found for these feeds.
        let results = unsafe { open.run(&plans.pruned, &schedule, &feeds.arrays, &context) };
        let mut results = results.map_err(|error| options.explain(error))?;
        Ok((
            fetches.collect(&mut results),
            watch.finish(schedule.loads().collect()),
        ))
    }

    /// The plan that [`run`](Self::run) would follow, without running it.
    ///
    /// # Errors
    ///
    /// Those that `run` gives before any work starts, but for variables without a value.
    pub fn plan(&self, fetches: impl Fetch, feeds: Feeds<'_>) -> Result<Plan> {
        let open = self.open()?;
        let plans = open.plans_for(&fetches, &feeds, false)?;
        let schedule = open.schedule(&plans, &feeds.arrays)?;
        Ok(Plan(schedule.into_owned()))
    }

    fn holding(open: Open) -> Self {
        Self {
            graph: open.graph.clone(),
            open: RwLock::new(Some(Arc::new(open))),
            #[cfg(feature = "safetensors")]
            files: Default::default(),
        }
    }

    fn open(&self) -> Result<Arc<Open>> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        open.clone().ok_or(Error::Closed)
    }
}

impl Open {
    fn plans_for(
        &self,
        fetches: &impl Operations,
        feeds: &Feeds<'_>,
        checks_finite: bool,
    ) -> Result<Cow<'_, Arc<Plans>>> {
        if let Some(mistake) = &feeds.mistake {
            return Err(Error::clone(mistake));
        }
        let mut references = References::new();
        fetches.references(&mut references);
        self.plans(&references, &feeds.tensors, checks_finite)
    }

    fn plans(
        &self,
        fetches: &[Reference<'_>],
        feeds: &[Reference<'_>],
        checks_finite: bool,
    ) -> Result<Cow<'_, Arc<Plans>>> {
        let mut tensors: SmallVec<[Cow<'_, AnyTensor>; 8]> = SmallVec::new();
        let mut key: SmallVec<[usize; 32]> = SmallVec::new();
        key.push(2 * fetches.len() + usize::from(checks_finite));
        let is_target = |reference: &Reference<'_>| matches!(reference, Reference::Effect(_));
        for reference in fetches.iter().chain(feeds) {
            let tensor = self.graph.resolve(*reference)?;
            // The plans keep these entries alive, so no other takes their addresses, which are even.
            key.push(Arc::as_ptr(tensor.entry()).addr() | usize::from(is_target(reference)));
            tensors.push(tensor);
        }
        self.plans.get_or_make(
            |other| other.iter().eq(&key),
            || {
                let mut request = Request::default();
                let mut entries = tensors.iter().map(|tensor| tensor.entry());
                for (reference, entry) in fetches.iter().zip(&mut entries) {
                    match is_target(reference) {
                        true => request.targets.push(entry),
                        false => request.fetches.push(entry),
                    }
                }
                request.feeds = entries.collect();
                let mut plans = Plans::new(&self.graph, &request)?;
                plans.checks_finite = checks_finite;
                Ok((key.to_vec(), plans))
            },
        )
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("graph", &self.graph)
            .field("closed", &self.open().is_err())
            .finish_non_exhaustive()
    }
}

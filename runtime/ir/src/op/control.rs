//! What the ops with several results hold besides a [`Body`].

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::extent::Extent;
use crate::types::Type;

/// How often a loop runs its body.
#[derive(Clone, Debug, PartialEq)]
pub enum Trips {
    /// A negative count is 0.
    Count(Extent),
    /// For as long as the first value that it carries, a `bool[]`, is true. That may be never.
    While,
}

/// A user's kernel for one set of argument types.
#[derive(Clone, Debug)]
pub struct Extern {
    /// What a stored graph knows it by.
    pub name: Arc<str>,
    pub parameters: Vec<Type>,
    pub results: Vec<Type>,
    /// The code, whose type only the runtime knows.
    pub kernel: Arc<dyn Any + Send + Sync>,
}

// A panic of the kernel is caught where it is called.
impl UnwindSafe for Extern {}
impl RefUnwindSafe for Extern {}

impl PartialEq for Extern {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kernel, &other.kernel)
            && self.parameters == other.parameters
            && self.results == other.results
    }
}

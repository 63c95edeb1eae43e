//! The type of a tensor: an element type and an extent for each axis.

use std::fmt;

use crate::element::{Bound, Elem};
use crate::extent::{Extent, Symbol};
use crate::text::list;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub elem: Elem,
    pub shape: Vec<Extent>,
}

impl Type {
    pub fn new(elem: impl Into<Elem>, shape: Vec<Extent>) -> Self {
        Self {
            elem: elem.into(),
            shape,
        }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Whether it holds floats or complex numbers, and so has derivatives.
    pub fn is_continuous(&self) -> bool {
        self.elem.is_in(Bound::Field.members())
    }

    /// Whether it holds integers or `bool`, whatever an element parameter may be.
    pub fn is_discrete(&self) -> bool {
        (self.elem).always(|dtype| !Bound::Field.members().contains(&dtype))
    }

    /// The type with symbols replaced by `value` and element parameters by `elems`.
    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Extent>, elems: &[Elem]) -> Self {
        let shape = self.shape.iter().map(|extent| extent.substitute(value));
        Self::new(self.elem.substitute(elems), shape.collect())
    }
}

impl Clone for Type {
    // A derived one would be compiled into each of its many callers.
    #[inline(never)]
    fn clone(&self) -> Self {
        Self::new(self.elem.clone(), self.shape.clone())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.elem, list(&self.shape))
    }
}

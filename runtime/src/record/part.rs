//! Finds, inside the type of a field, the record that a record parameter stands for.

/// The type of field `N` of a struct with record parameters, or for `N = 0` of the entries of an array.
pub trait Part<const N: usize> {
    type Part;
}

impl<E> Part<0> for Vec<E> {
    type Part = E;
}

impl<E> Part<0> for [E] {
    type Part = E;
}

impl<E, const LENGTH: usize> Part<0> for [E; LENGTH] {
    type Part = E;
}

impl<const N: usize, X: Part<N> + ?Sized> Part<N> for &X {
    type Part = X::Part;
}

impl<const N: usize, X: Part<N> + ?Sized> Part<N> for &mut X {
    type Part = X::Part;
}

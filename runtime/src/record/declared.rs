//! What a `struct` item declares, as the macro writes it.

#[derive(Clone, Debug)]
pub struct Declared {
    /// An encoded `Declaration`, or nothing for one tensor of any type.
    pub bytes: &'static [u8],
    /// The values of the Rust consts that it mentions.
    pub consts: &'static [usize],
    /// What each of its record parameters stands for.
    pub records: Vec<Self>,
    /// How many `Vec`s are around the struct.
    pub vectors: usize,
}

impl Declared {
    pub(super) const TENSOR: Self = Self {
        bytes: &[],
        consts: &[],
        records: Vec::new(),
        vectors: 0,
    };
}

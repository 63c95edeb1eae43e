//! Stands in for `eingraph-gpu` without the feature. No `Gpu` can exist, so none of this runs.

#![allow(unsafe_code)]
#![allow(dead_code, reason = "it has the shape of the crate")]

use std::convert::Infallible;

use eingraph_ir::{DType, Function};
use eingraph_kernels::{
    self as kernels, Access, ContractAxis, Indexing, Region, Transfer, Uniform,
};

pub(crate) type Error = &'static str;

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub(crate) name: String,
    pub(crate) backend: &'static str,
    pub(crate) is_software: bool,
    pub(crate) has_f64: bool,
    pub(crate) has_i64: bool,
    pub(crate) binding_limit: usize,
}

#[derive(Debug)]
pub(crate) struct Nothing(Infallible);

pub(crate) type Gpu = Nothing;
pub(crate) type Kernel = Nothing;
pub(crate) type Buffer = Nothing;
pub(crate) type Batch = Nothing;

pub(crate) enum Spec<'a> {
    Region(&'a Region),
    Contraction {
        dtype: DType,
        axes: &'a [ContractAxis],
        offsets: [isize; 3],
    },
    Scan {
        dtype: DType,
        shape: &'a [usize],
        axis: usize,
        from: &'a Access,
        to: &'a Access,
    },
    Indexed(&'a Indexing, Transfer),
    Uniform(&'a Uniform),
}

#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub(crate) buffer: &'a Buffer,
    pub(crate) shift: isize,
}

pub(crate) enum Fault {
    Arithmetic(kernels::Fault),
    OutOfBounds(kernels::OutOfBounds),
}

pub(crate) fn adapters() -> Vec<Adapter> {
    Vec::new()
}

pub(crate) fn element_bytes(dtype: DType) -> usize {
    dtype.size()
}

macro_rules! uncallable {
    ($($($word:ident)+ ($($parameter:ty),*) -> $result:ty;)*) => {$(
        pub(crate) $($word)+(&self, $(_: $parameter),*) -> $result {
            match self.0 {}
        }
    )*};
}

impl Nothing {
    pub(crate) fn open(_: usize) -> Result<&'static Self, Error> {
        Err("there is none")
    }

    uncallable! {
        fn adapter() -> &Adapter;
        fn holds(DType) -> bool;
        fn computes(Function, DType) -> bool;
        fn kernel(Spec<'_>) -> Kernel;
        fn buffer(usize) -> Result<Buffer, Error>;
        fn batch() -> Batch;
        fn bytes() -> usize;
        fn pending() -> usize;
    }
}

macro_rules! unwritable {
    ($($($word:ident)+ ($($parameter:ty),*) -> $result:ty;)*) => {
        impl Nothing {$(
            #[allow(clippy::missing_safety_doc, reason = "there is no value to call it on")]
            pub(crate) $($word)+(&mut self, $(_: $parameter),*) -> Result<$result, Error> {
                match self.0 {}
            }
        )*}
    };
}

unwritable! {
    fn upload(DType, &[u8], Operand<'_>) -> ();
    unsafe fn download(DType, usize, Operand<'_>, *mut u8) -> ();
    fn copy(DType, usize, Operand<'_>, Operand<'_>) -> ();
    fn run(&Kernel, &[Operand<'_>], &[Operand<'_>], u32) -> ();
    fn finish() -> Option<(u32, Fault)>;
}

//! One value of a variable: the block that this worker holds, and a lease on those of the others.

#![allow(unsafe_code)]

use std::slice;
use std::sync::Arc;

use eingraph_kernels::Row;

use crate::array::{AnyArray, AnyFeed, ArrayIn, ArrayOut, Memory, Packs};
use crate::cluster::sharding::{Sharding, Span};
use crate::cluster::team::{Lease, Location, Relocation, Team};
use crate::error::Result;
use crate::gpu::OpenGpu;
use crate::graph::Entry;

#[derive(Debug)]
pub(crate) struct Value {
    /// In C order. It is empty if this worker has no block, or has it on the GPU alone.
    pub(crate) array: AnyArray,
    packs: Packs,
    pub(crate) sharding: Sharding,
    /// `None` if the master has the whole, and no other worker has any.
    lease: Option<Lease>,
    /// The GPU that has the only copy, among the packs.
    gpu: Option<OpenGpu>,
}

impl Value {
    /// One that is all here.
    pub(crate) fn new(array: AnyArray) -> Self {
        // Plans and copies take a value for dense without looking at its strides.
        assert!(array.is_in_c_order());
        Self {
            array,
            packs: Packs::default(),
            sharding: Sharding::HOME,
            lease: None,
            gpu: None,
        }
    }

    /// Zeros for the master's block. The others make theirs when they are first written.
    pub(crate) fn blank(variable: &Entry, sharding: &Sharding, team: &Team) -> Result<Self> {
        let block = team
            .mesh
            .block(sharding, &Span::all(&variable.fixed_shape()), 0);
        let shape = block.map_or_else(|| [0][..].into(), |block| block.shape());
        Ok(Self {
            sharding: sharding.clone(),
            lease: (*sharding != Sharding::HOME)
                .then(|| team.lease())
                .transpose()?,
            ..Self::new(AnyArray::zeros(variable.dtype(), &shape)?)
        })
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn blank_on(gpu: OpenGpu, variable: &Entry) -> Result<Self> {
        let (dtype, len) = (
            variable.dtype(),
            variable.fixed_shape().iter().product::<usize>(),
        );
        Ok(Self {
            packs: Packs::on_gpu(gpu, len * eingraph_gpu::element_bytes(dtype))?,
            gpu: Some(gpu),
            ..Self::new(AnyArray::zeros(dtype, &[0])?)
        })
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// The size of what this worker holds in the CPU's memory.
    pub(crate) fn host_bytes(&self) -> usize {
        self.array.shape().iter().product::<usize>() * self.array.dtype().to_ir().size()
    }

    /// Where a run writes it.
    pub(crate) fn destination(&mut self) -> ArrayOut<'_> {
        let mut destination = self.array.destination();
        destination.on_gpu = self.gpu.map(|_| &self.packs);
        destination
    }

    /// What the other workers know it by.
    pub(crate) fn number(&self) -> Option<u64> {
        self.lease.as_ref().map(|lease| lease.number)
    }

    /// The same elements, sharded in another way.
    pub(crate) fn moved(
        &self,
        variable: &Entry,
        sharding: &Sharding,
        team: &Team,
    ) -> Result<Arc<Self>> {
        let mut moved = Self::blank(variable, sharding, team)?;
        relocate(
            variable,
            (self.location(variable), self),
            (moved.location(variable), &mut moved),
        )?;
        Ok(Arc::new(moved))
    }

    /// A copy of one [slab](crate::compile::block::Block::slabs), from the GPU or the workers that hold it.
    #[cfg(feature = "safetensors")]
    pub(crate) fn block(
        &self,
        variable: &Entry,
        block: crate::compile::block::Block,
    ) -> Result<AnyArray> {
        let mut copy = Self::new(AnyArray::zeros(variable.dtype(), &block.shape())?);
        #[cfg(feature = "gpu")]
        if let Some((gpu, buffer)) = self.gpu.zip(self.packs.mirrored()) {
            let corner = block.0.iter().zip(variable.fixed_shape());
            let shift =
                corner.fold(0, |start, (range, extent)| start * extent + range.start) as isize;
            let (to, mut batch) = (copy.destination().memory(), gpu.batch());
            let from = eingraph_gpu::Operand { buffer, shift };
            // SAFETY: `copy` has this many elements, and is not used until the batch has finished.
            let queued =
                unsafe { batch.download(to.dtype, to.reach.end as usize, from, to.origin) };
            (queued.and_then(|()| batch.finish())).map_err(crate::gpu::failure)?;
            return Ok(copy.array);
        }
        relocate(
            variable,
            (self.location(variable), self),
            (Location::Master(block), &mut copy),
        )?;
        Ok(copy.array)
    }

    /// Sends one block to whichever workers are to hold it.
    #[cfg(feature = "safetensors")]
    pub(crate) fn set_block(
        &mut self,
        variable: &Entry,
        block: crate::compile::block::Block,
        array: AnyArray,
    ) -> Result<()> {
        assert!(*array.shape() == *block.shape());
        relocate(
            variable,
            (Location::Master(block), &Self::new(array)),
            (self.location(variable), self),
        )
    }

    #[cfg(feature = "safetensors")]
    pub(crate) fn is_all_here(&self) -> bool {
        self.sharding.provides(&Sharding::HOME) && !self.is_on_gpu()
    }

    fn location(&self, variable: &Entry) -> Location {
        match self.number() {
            Some(number) => Location::Workers(number, self.sharding.clone()),
            None => Location::Master(
                variable
                    .fixed_shape()
                    .into_iter()
                    .map(|extent| 0..extent)
                    .collect(),
            ),
        }
    }

    /// Its elements, which must only be read.
    fn memory(&self) -> Memory {
        let (origin, len) = (self.feed().origin(), self.array.shape().iter().product());
        Memory::dense(origin.cast_mut(), self.array.dtype().to_ir(), len)
    }

    /// Its array, to be written anew.
    pub(crate) fn rewrite(&mut self) -> &mut AnyArray {
        if !self.is_on_gpu() {
            self.packs = Packs::default();
        }
        &mut self.array
    }

    /// Takes `rows` from another value of the same variable, or else all of it.
    pub(crate) fn copy(&mut self, other: &Self, rows: Option<&[Row]>) {
        assert!(
            self.array.dtype() == other.array.dtype() && self.array.shape() == other.array.shape()
        );
        let (len, size) = (
            self.array.shape().iter().product(),
            self.array.dtype().to_ir().size(),
        );
        let (from, to) = (
            other.feed().origin(),
            self.array.destination().memory().origin,
        );
        // SAFETY: `new` saw that both are dense, so they have this many bytes. `self` is borrowed mutably.
        // Whole elements of one type are copied, so they stay valid.
        let (from, to) = unsafe {
            (
                slice::from_raw_parts(from, len * size),
                slice::from_raw_parts_mut(to, len * size),
            )
        };
        for row in rows.unwrap_or(&[Row {
            start: 0,
            stride: 1,
            len,
        }]) {
            let (runs, run) = if row.stride == 1 {
                (1, row.len)
            } else {
                (row.len, 1)
            };
            for start in (0..runs).map(|n| (row.start + n as isize * row.stride) as usize) {
                let bytes = start * size..(start + run) * size;
                to[bytes.clone()].copy_from_slice(&from[bytes]);
            }
        }
    }

    pub(crate) fn feed(&self) -> ArrayIn<'_> {
        let mut feed = (&self.array).erase();
        feed.packs = Some(&self.packs);
        feed
    }
}

/// At least one of the two must be on the workers.
fn relocate(variable: &Entry, from: (Location, &Value), to: (Location, &mut Value)) -> Result<()> {
    let (dtype, shape) = (variable.dtype(), variable.fixed_shape());
    let lease = from.1.lease.as_ref().or(to.1.lease.as_ref());
    let remote = Arc::clone(&lease.expect("the master alone has nothing to move").remote);
    assert!(from.1.array.dtype().to_ir() == dtype && to.1.array.dtype().to_ir() == dtype);
    let input = from.1.memory();
    let output = to.1.rewrite().destination().memory();
    let relocation = Relocation {
        dtype,
        shape,
        from: from.0,
        to: to.0,
    };
    // SAFETY: each value's array is its block at its location, and the second is borrowed mutably.
    unsafe { remote.relocate(&relocation, input, output) }
}

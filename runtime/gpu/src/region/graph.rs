//! What some stores of a region need: its live values, the positions they follow, and merged axes.

use std::ops::RangeInclusive;

use eingraph_ir::{DType, Function, Number};
use eingraph_kernels::{Access, Reach, Region, Value};

use crate::axes::{Axis, arranged};
use crate::kernel::Slot;
use crate::library;

/// The largest whole exponent that is multiplied out, as on the CPU.
const MULTIPLIED_POWER: f64 = 4.0;

/// A position that follows the point.
#[derive(Debug)]
pub(super) struct Stream {
    /// `None` if the position itself is wanted.
    pub buffer: Option<(Slot, DType)>,
    pub access: Access,
    pub reach: Reach,
}

impl Stream {
    pub fn is_wide(&self) -> bool {
        let fits = |at| i32::try_from(at).is_ok();
        self.buffer.is_none() && !(fits(self.reach.start) && fits(self.reach.end))
    }
}

#[derive(Debug)]
pub(super) struct Node {
    pub dtype: DType,
    /// The values that it is computed from.
    pub operands: Vec<usize>,
    /// Whether it varies along a row.
    pub per_point: bool,
    /// Whether it is a reduction with something to reduce.
    pub sweeps: bool,
    /// The sweeps that must come before it is known.
    level: usize,
    is_live: bool,
    pub stream: usize,
}

#[derive(Debug)]
pub(super) struct Graph<'a> {
    pub region: &'a Region,
    pub nodes: Vec<Node>,
    pub streams: Vec<Stream>,
    /// Each store's position in the region, and its stream.
    stores: Vec<(usize, usize)>,
    pub kept: Vec<Axis>,
    pub reduced: Vec<Axis>,
    pub has_empty_rows: bool,
}

impl<'a> Graph<'a> {
    pub fn new(region: &'a Region, stores: &[usize], inputs: &dyn Fn(usize) -> Slot) -> Self {
        let mut graph = Self {
            region,
            nodes: Vec::new(),
            streams: Vec::new(),
            stores: Vec::new(),
            kept: Vec::new(),
            reduced: Vec::new(),
            has_empty_rows: region.axes.iter().any(|axis| axis.extent == 0),
        };
        for value in &region.values {
            graph.nodes.push(graph.node(value));
        }
        for &output in stores {
            let store = &region.stores[output];
            graph.nodes[store.value].is_live = true;
            let buffer = (Slot::Output(output), graph.nodes[store.value].dtype);
            let stream = graph.stream(Some(buffer), &store.access);
            graph.stores.push((output, stream));
        }
        for (id, value) in region.values.iter().enumerate().rev() {
            if !graph.nodes[id].is_live {
                continue;
            }
            for operand in graph.nodes[id].operands.clone() {
                graph.nodes[operand].is_live = true;
            }
            graph.nodes[id].stream = match value {
                Value::Load {
                    input,
                    dtype,
                    access,
                } => graph.stream(Some((inputs(*input), *dtype)), access),
                Value::Index { access, .. } => graph.stream(None, access),
                Value::Reduce { reducer, .. } if reducer.gives_position() => {
                    let strides = region.axes.iter().map(|a| a.reduced.into()).collect();
                    graph.stream(None, &Access { offset: 0, strides })
                }
                // This is the stream of the only store, for a value that reads what it overwrites.
                _ => 0,
            };
        }

        let has_rows = graph.depth() > 0 || graph.stores(true).next().is_some();
        let (mut kept, mut reduced) = (Vec::new(), Vec::new());
        let is_swept = graph.depth() > 0 || graph.stores(false).next().is_some();
        for (position, axis) in region.axes.iter().enumerate() {
            let strides = graph.streams.iter().map(|s| s.access.strides[position]);
            let (extent, strides) = (axis.extent, strides.collect());
            if !(axis.reduced && has_rows) {
                kept.push(Axis { extent, strides });
            } else if is_swept {
                reduced.push(Axis { extent, strides });
            }
        }
        (graph.kept, graph.reduced) = (arranged(kept), arranged(reduced));
        graph
    }

    fn node(&self, value: &Value) -> Node {
        let region = self.region;
        let is_long = |axis: &usize| region.axes[*axis].reduced && region.axes[*axis].extent > 1;
        let mut long = (0..region.axes.len()).filter(is_long);
        let (dtype, operands, mut per_point, mut sweeps);
        (per_point, sweeps) = (false, false);
        (dtype, operands) = match value {
            Value::Load { dtype, access, .. } | Value::Index { dtype, access } => {
                per_point = long.any(|axis| access.strides[axis] != 0);
                (*dtype, Vec::new())
            }
            Value::Overwritten { dtype } => {
                per_point = long.any(|axis| region.stores[0].access.strides[axis] != 0);
                (*dtype, Vec::new())
            }
            Value::Scalar(values) => (values.dtype(), Vec::new()),
            Value::Map { function, operands } => {
                let shared = self.nodes[operands[operands.len() - 1]].dtype;
                let result = function
                    .result(&shared.into())
                    .and_then(|elem| elem.known());
                let needed = match self.factors(value) {
                    _ if *function == Function::Im && !shared.is_complex() => 0,
                    Some(factors) => factors.min(1),
                    None => operands.len(),
                };
                let result = result.expect("the region is well typed");
                (result, operands[..needed].to_vec())
            }
            Value::Cast { to, operand } => (*to, vec![*operand]),
            Value::Reduce { reducer, operand } => {
                sweeps = !self.has_empty_rows && long.next().is_some();
                let is_needed = sweeps || !(self.has_empty_rows || reducer.gives_position());
                let dtype = match reducer.gives_position() {
                    true => DType::I64,
                    false => self.nodes[*operand].dtype,
                };
                (dtype, Vec::from_iter(is_needed.then_some(*operand)))
            }
        };
        let sources = || operands.iter().map(|&operand| &self.nodes[operand]);
        Node {
            dtype,
            per_point: per_point || !sweeps && sources().any(|node| node.per_point),
            sweeps,
            level: sources().map(|node| node.level).max().unwrap_or(0) + usize::from(sweeps),
            is_live: false,
            stream: 0,
            operands,
        }
    }

    fn stream(&mut self, buffer: Option<(Slot, DType)>, access: &Access) -> usize {
        let extents = self.region.axes.iter().map(|axis| axis.extent.max(1));
        self.streams.push(Stream {
            buffer,
            access: access.clone(),
            reach: Reach::new(access.offset, extents.zip(access.strides.iter().copied())),
        });
        self.streams.len() - 1
    }

    /// The exponent of a power that is multiplied out.
    pub fn factors(&self, value: &Value) -> Option<usize> {
        let Value::Map {
            function: Function::Pow,
            operands,
        } = value
        else {
            return None;
        };
        let Value::Scalar(exponent) = &self.region.values[operands[1]] else {
            return None;
        };
        let exponent = match exponent.number(0)? {
            Number::Int(exponent) => exponent as f64,
            Number::Float(exponent) => exponent,
            Number::Bool(_) => return None,
        };
        let is_small = (0.0..=MULTIPLIED_POWER).contains(&exponent);
        (is_small && exponent.fract() == 0.0).then_some(exponent as usize)
    }

    /// The number of levels of reductions.
    pub fn depth(&self) -> usize {
        let live = self.nodes.iter().filter(|node| node.is_live);
        live.map(|node| node.level).max().unwrap_or(0)
    }

    /// The reductions of some levels, level by level.
    pub fn reductions(&self, levels: RangeInclusive<usize>) -> Vec<usize> {
        let of_level = |level| {
            let nodes = self.nodes.iter().enumerate();
            nodes.filter(move |(_, node)| node.is_live && node.sweeps && node.level == level)
        };
        levels.flat_map(of_level).map(|(id, _)| id).collect()
    }

    /// The value and the stream of each store that is per row, or of each that is not.
    pub fn stores(&self, per_row: bool) -> impl Iterator<Item = (usize, usize)> {
        self.stores.iter().filter_map(move |&(output, stream)| {
            let store = &self.region.stores[output];
            (store.per_row == per_row).then_some((store.value, stream))
        })
    }

    /// The live functions that are not multiplied out, with the types of their results.
    fn calls(&self) -> impl Iterator<Item = (Function, DType)> {
        let values = self.region.values.iter().zip(&self.nodes);
        values.filter_map(|(value, node)| match value {
            Value::Map { function, .. } if node.is_live && self.factors(value).is_none() => {
                Some((*function, node.dtype))
            }
            _ => None,
        })
    }

    pub fn may_fault(&self) -> bool {
        self.calls()
            .any(|(function, dtype)| function.may_fault(dtype))
    }

    /// The iterations of loops that one point may cost, over all the sweeps.
    pub fn iterations(&self) -> usize {
        let inner = self.calls().map(|(f, dtype)| library::iterations(f, dtype));
        (1 + inner.sum::<usize>()) * (self.depth() + 1)
    }
}

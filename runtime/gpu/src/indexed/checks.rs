//! Checks the indices of a gather or scatter on the device, and reads what it found on the host.
//!
//! A record has a word for each index: the complement of its first entry at fault, or 0. Two more
//! hold the value of the first such index at that entry.

use eingraph_kernels::{Access, Indexing, OutOfBounds, Reach};

use crate::axes::{Axis, merged, points};
use crate::kernel::{Record, Slot};
use crate::shader::{Shader, emit};
use crate::{Error, Fault, Kernel};

/// The places among the strides of an axis.
pub(super) const DENSE: usize = 0;
pub(super) const TABLE: usize = 1;

/// A subscript with an index. Its accesses have a stride for each axis of the entries.
#[derive(Debug)]
struct Check {
    index: Access,
    /// Without the axes that no index varies along.
    affine: Access,
    /// What those axes add to the position, at least and at most.
    spread: Reach,
    /// How many values the least position may take, from 0.
    room: u64,
    stride: isize,
}

#[derive(Debug)]
pub(super) struct Checks {
    /// Of the axes of the entries.
    extents: Vec<usize>,
    checks: Vec<Check>,
}

impl Checks {
    /// `entries` are axes, among them all that an index varies along.
    pub(super) fn new(indexing: &Indexing, entries: &[usize]) -> Result<Self, Error> {
        let Indexing {
            shape, subscripts, ..
        } = indexing;
        let indices = || subscripts.iter().flat_map(|subscript| &subscript.index);
        let varies = |axis: usize| indices().any(|index| index.strides[axis] != 0);
        let of_entries = |access: &Access| Access {
            offset: access.offset,
            strides: (entries.iter())
                .map(|&axis| access.strides[axis] * isize::from(varies(axis)))
                .collect(),
        };
        let mut checks = Vec::new();
        for (subscript, &stride) in subscripts.iter().zip(&indexing.table.strides) {
            let step = |axis: usize| (shape[axis], subscript.affine.strides[axis]);
            let whole = Reach::new(subscript.affine.offset, (0..shape.len()).map(step));
            let Some(index) = &subscript.index else {
                if whole.start < 0 || whole.end as usize > subscript.extent {
                    return Err(Error::Other(format!("{subscript:?} leaves its axis")));
                }
                continue;
            };
            let spread = Reach::new(0, (0..shape.len()).filter(|&a| !varies(a)).map(step));
            let room = (subscript.extent).saturating_sub(spread.end.abs_diff(spread.start) - 1);
            // No sum of steps that has wrapped may pass for a position.
            let is_huge = whole.start == isize::MIN || whole.end == isize::MAX;
            checks.push(Check {
                index: of_entries(index),
                affine: of_entries(&subscript.affine),
                spread,
                room: if is_huge { 0 } else { room as u64 },
                stride,
            });
        }
        let extents = entries.iter().map(|&axis| shape[axis]).collect();
        Ok(Self { extents, checks })
    }

    pub fn may_fault(&self) -> bool {
        !self.checks.is_empty()
    }

    fn axes(&self, accesses: &[&Access]) -> Vec<Axis> {
        let axes = self.extents.iter().enumerate().map(|(axis, &extent)| Axis {
            extent,
            strides: accesses.iter().map(|access| access.strides[axis]).collect(),
        });
        merged(axes.collect())
    }

    /// The value of index `number` at an entry, and the least position that it is added to.
    fn load(&self, shader: &mut Shader, number: usize, entry: &str) -> [String; 2] {
        let (check, slot) = (&self.checks[number], Slot::Input(number + 1));
        let origins = [
            shader.cursor(slot, check.index.offset),
            shader.counter(check.affine.offset.wrapping_add(check.spread.start), true),
        ];
        let cursors = shader.advance(&origins, &self.axes(&[&check.index, &check.affine]), entry);
        let value = shader.load_wide(slot, &cursors[0].at);
        [shader.define(&value), cursors[1].at.clone()]
    }

    /// Adds the shader that checks each entry, and writes what it adds to a position in the table.
    pub(super) fn write_keys(&self, kernel: &mut Kernel, entries: &[Axis], keys: Slot) {
        let mut shader = Shader::new(kernel);
        shader.items(points(entries));
        let affine = Access {
            offset: 0,
            strides: entries.iter().map(|axis| axis.strides[TABLE]).collect(),
        };
        let origin = shader.counter(0, false);
        let start = shader.advance(&[origin], &self.axes(&[&affine]), "item");
        emit!(shader, "var key = {};", start[0].at);
        for (number, check) in self.checks.iter().enumerate() {
            let [value, least] = self.load(&mut shader, number, "item");
            let (room, stride) = (
                shader.wide(check.room),
                shader.number(check.stride as usize),
            );
            let faults = shader.faults();
            // Two negative numbers may wrap round to a small sum.
            emit!(
                shader,
                "key += {value}.x * {stride};
                if !wide_less(wide_add({value}, {least}), {room})
                    | (({value}.y & {least}.y) >= 0x80000000u) {{
                    atomicMax(&{faults}[record + {number}u], ~item);
                }}"
            );
        }
        let keys = shader.array(keys, "u32");
        emit!(shader, "{keys}[item] = key;");
        shader.finish(kernel);
    }

    /// Ends each thread of a later shader if an index is at fault. The first records its value.
    pub(super) fn stop_at_fault(&self, shader: &mut Shader) {
        let count = self.checks.len();
        for number in 0..count {
            let faults = shader.faults();
            let entry = shader.define(&format!("~atomicLoad(&{faults}[record + {number}u])"));
            emit!(shader, "if {entry} != ~0u {{ if item == 0u {{");
            let [value, _] = self.load(shader, number, &entry);
            emit!(
                shader,
                "atomicStore(&{faults}[record + {count}u], {value}.x);
                atomicStore(&{faults}[record + {count}u + 1u], {value}.y);
                }} return; }}"
            );
        }
    }
}

impl Record for Checks {
    fn words(&self) -> usize {
        self.checks.len() + 2
    }

    fn read(&self, words: &[u32]) -> Option<Fault> {
        let (entries, value) = words.split_at(self.checks.len());
        let index = entries.iter().position(|&word| word != 0)?;
        let value = i64::from(value[0]) | i64::from(value[1]) << 32;
        let (check, mut entry) = (&self.checks[index], !entries[index] as usize);
        let mut at = check.affine.offset;
        for (extent, stride) in self.extents.iter().zip(&check.affine.strides).rev() {
            at = at.wrapping_add(stride.wrapping_mul((entry % extent) as isize));
            entry /= extent;
        }
        let middle = i128::from(value) + at as i128;
        let position = match middle + check.spread.start as i128 {
            first @ ..0 => first,
            _ => middle + check.spread.end as i128 - 1,
        };
        Some(Fault::OutOfBounds(OutOfBounds {
            index,
            value,
            position: position.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        }))
    }
}

//! What each [code](super::marks) stands for, and the step that turns one into an error.

use std::sync::{Arc, OnceLock};

use eingraph_ir::{DType, Extent, Function, Op, Type};
use eingraph_kernels::Code;

use super::marks::{DETAIL_BITS, HARMLESS};
use crate::compile::opaque::{Opaque, TensorType};
use crate::compile::term::{Kind, Program, Shape, TermId};
use crate::error::Error;
use crate::kernel::{Failed, Kernel, KernelCall};
use crate::place::Device;

/// The most causes that codes tell apart. Any more share the last one's.
const MAX_CAUSES: usize = (HARMLESS >> DETAIL_BITS) as usize - 1;

pub(super) const DETAILS: i64 = 1 << DETAIL_BITS;

pub(super) struct Causes<C> {
    list: Vec<C>,
    /// The list once it is complete. A mark may come round a loop, so a check may meet any of them.
    shared: Arc<OnceLock<Vec<C>>>,
}

/// The position of a code's cause, and its detail.
pub(super) fn decode(code: i64) -> (usize, i64) {
    ((code % HARMLESS / DETAILS) as usize, code % DETAILS)
}

impl<C: Send + Sync + 'static> Causes<C> {
    pub(super) fn new() -> Self {
        Self {
            list: Vec::new(),
            shared: Arc::default(),
        }
    }

    /// Gives the cause's least code.
    pub(super) fn add(&mut self, cause: C) -> i64 {
        if self.list.len() < MAX_CAUSES {
            self.list.push(cause);
        }
        (self.list.len() as i64 - 1) * DETAILS
    }

    /// Adds a target that fails with what `explain` makes of the scalar `code`, if that is fatal. The
    /// `evidence` are the further inputs of its call.
    pub(super) fn check(
        &self,
        program: &mut Program,
        code: TermId,
        evidence: &[TermId],
        explain: impl Fn(&[C], i64, &KernelCall<'_>) -> Error + Send + Sync + 'static,
    ) {
        let causes = Arc::clone(&self.shared);
        let kernel = Kernel::new("check", move |call| {
            let code = call.input::<i64>(0)?[[]];
            let causes = causes.get().expect("planning has ended");
            match code < HARMLESS {
                true => Err(Failed(explain(causes, code, call)).into()),
                false => Ok(()),
            }
        });
        let inputs = [&[code], evidence].concat();
        let types = inputs.iter().map(|&input| {
            let shape = program[input].shape.iter().copied().map(Extent::from);
            Type::new(program[input].dtype, shape.collect())
        });
        let Op::Extern(external) =
            kernel.op(types.collect(), vec![Type::new(DType::Bool, Vec::new())])
        else {
            unreachable!("a kernel's op is an extern");
        };
        let call = Kind::Opaque(Box::new(Opaque {
            code: Code::Extern(external),
            empty: Vec::new(),
            results: vec![TensorType {
                dtype: DType::Bool,
                shape: Shape::new(),
            }],
        }));
        let device = std::mem::replace(&mut program.site.device, Device::Cpu);
        let call = program.push(call, &inputs, DType::Bool, &[]);
        let check = program.push(Kind::Result(0), &[call], DType::Bool, &[]);
        program.site.device = device;
        program.targets.push(check);
    }

    pub(super) fn finish(self) {
        self.shared.get_or_init(|| self.list);
    }
}

/// The code `first + detail`, where a `detail` past those that a code holds is the last of them.
pub(super) fn encode(program: &mut Program, first: i64, detail: TermId) -> TermId {
    let detail = program.apply_to(Function::Minimum, detail, DETAILS - 1);
    program.apply_to(Function::Add, detail, first)
}

//! Binds a call. The function's body joins the program, or is planned once by itself.

use std::sync::Arc;

use eingraph_ir::{Body, Callee, Derivative, Extern, NodeId};

use super::inline::scope_of;
use super::{Binder, Scope};
use crate::array::contiguous_strides;
use crate::compile::term::{Inputs, Kind, Program, Term, TermId};
use crate::error::{Error, Result};
use crate::exec::schedule::OutOfLine;
use crate::interrupt;
use crate::place::Device;

impl Binder<'_> {
    /// The term that [holds](Scope::hold) the wanted results of a call.
    pub(super) fn call(
        &self,
        scope: &mut Scope,
        callee: &Callee,
        inputs: &[TermId],
    ) -> Result<TermId> {
        let outside = scope.program.site;
        if callee.derivative == Derivative::Recompute {
            scope.program.site.recomputed = self.calls.recomputed(outside.recomputed, callee);
        }
        let results = match self.calls.inliner.is_out_of_line(callee) {
            true => self.out_of_line(scope, callee, inputs),
            false => self.expand(scope, &callee.body, scope_of(self.name), inputs),
        };
        scope.program.site = outside;
        scope.program.name = Arc::clone(self.name);
        Ok(scope.hold(results?))
    }

    /// Binds what the wanted results of `body` need.
    fn expand(
        &self,
        scope: &mut Scope,
        body: &Body,
        prefix: &str,
        inputs: &[TermId],
    ) -> Result<Vec<Option<TermId>>> {
        let body = (self.calls.inliner.flatten(body, prefix)).map_err(Error::rule)?;
        let needed = self.calls.liveness.borrow_mut().nodes(&body, self.wanted);
        let (mut ids, packs) = (inputs.to_vec(), Arc::default);
        for ((name, node), wanted) in body.nodes().iter().zip(&needed).skip(body.inputs()) {
            let Some(wanted) = wanted else {
                ids.push(0);
                continue;
            };
            interrupt::check()?;
            let binder = Binder {
                name,
                node,
                wanted,
                ..*self
            };
            let shape = binder.shape()?;
            scope.program.name = Arc::clone(name);
            scope.program.check_size(&shape)?;
            let operands: Inputs = node.inputs.iter().map(|input| ids[input.0]).collect();
            ids.push(binder.term(scope, &operands, &shape, &packs())?);
        }
        let result = |id: &NodeId| needed[id.0].as_ref().map(|_| ids[id.0]);
        Ok(body.results().iter().map(result).collect())
    }

    /// Calls the function as if it were a user's kernel, with only the operands that it needs.
    fn out_of_line(
        &self,
        scope: &mut Scope,
        callee: &Callee,
        inputs: &[TermId],
    ) -> Result<Vec<Option<TermId>>> {
        let (body, program) = (&callee.body, &scope.program);
        let used = self.calls.liveness.borrow_mut().inputs(body, self.wanted);
        let used = Vec::from_iter((0..inputs.len()).filter(|&position| used[position]));
        let instance = (Arc::as_ptr(body), self.wanted.to_vec(), program.site.device);
        let known = self.calls.compiled.borrow().get(&instance).cloned();
        let external = match known {
            Some(external) => external,
            None => {
                let operands = used.iter().map(|&n| (n, &program[inputs[n]]));
                self.compile(callee, &Vec::from_iter(operands), instance.2)?
            }
        };
        (self.calls.compiled.borrow_mut()).insert(instance, Arc::clone(&external));

        let operands: Inputs = used.iter().map(|&position| inputs[position]).collect();
        // The function's own steps are on its device, and it takes its operands from the CPU.
        scope.program.site.device = Device::Cpu;
        let call = self.external(scope, &external, &operands)?;
        let mut results = vec![None; body.results().len()];
        for (&position, &result) in self.wanted.iter().zip(&scope.results[&call]) {
            results[position] = result;
        }
        Ok(results)
    }

    /// Plans the wanted results of a function, for `operands` at these positions.
    fn compile(
        &self,
        callee: &Callee,
        operands: &[(usize, &Term)],
        device: Device,
    ) -> Result<Arc<Extern>> {
        let (mut scope, prefix) = (Box::<Scope>::default(), format!("{}/", callee.name));
        scope.program.site.device = device;
        let mut inputs = vec![0; callee.body.inputs()];
        for (feed, &(position, operand)) in operands.iter().enumerate() {
            let kind = match operand.kind {
                Kind::Empty => Kind::Empty,
                _ => Kind::Feed(feed),
            };
            scope.program.name = format!("{prefix}{}", callee.body.nodes()[position].0).into();
            inputs[position] = (scope.program).push(kind, &[], operand.dtype, &operand.shape);
        }
        let results = self.expand(&mut scope, &callee.body, &prefix, &inputs)?;
        let wanted = self.wanted.iter().filter_map(|&position| results[position]);
        scope.program.results = wanted.collect();
        self.planned(callee, &mut scope.program, operands)
    }

    /// Calls nest deeply, so what takes much stack is apart from what recurses.
    #[inline(never)]
    fn planned(
        &self,
        callee: &Callee,
        program: &mut Program,
        operands: &[(usize, &Term)],
    ) -> Result<Arc<Extern>> {
        let strides = operands.iter().map(|(_, x)| contiguous_strides(&x.shape));
        let schedule = (self.calls.compile)(std::mem::take(program), strides.collect())?;
        let (body, ty) = (&callee.body, |id: NodeId| callee.body.ty(id).clone());
        Ok(Arc::new(Extern {
            name: format!("call {}", callee.name).into(),
            parameters: operands.iter().map(|&(n, _)| ty(NodeId(n))).collect(),
            results: self.wanted.iter().map(|&n| ty(body.results()[n])).collect(),
            kernel: Arc::new(OutOfLine(schedule)),
        }))
    }
}

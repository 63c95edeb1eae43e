//! Finds the branches and loops whose tests depend on given inputs of a body.
//!
//! Forward mode transposes a user's rule at cotangents of zero. A rule that iterates until its
//! residual is small takes no step there, so its transpose would come out as zero.

use std::collections::HashMap;

use eingraph_ir::{Body, NodeId, Op, Trips};

/// Whether any test in `body` depends on its last `inputs` inputs.
pub(super) fn is_steered_by_last(body: &Body, inputs: usize) -> bool {
    let given = (0..body.inputs()).map(|n| n + inputs >= body.inputs());
    Search::default().body(body, given.collect()).is_none()
}

/// For a body and the inputs that depend, the results that do. A method gives `None` if a test does.
#[derive(Default)]
struct Search(HashMap<(*const Body, Vec<bool>), Vec<bool>>);

impl Search {
    fn body(&mut self, body: &Body, inputs: Vec<bool>) -> Option<Vec<bool>> {
        let key = (std::ptr::from_ref(body), inputs);
        if let Some(known) = self.0.get(&key) {
            return Some(known.clone());
        }
        let (mut depends, mut results) = (key.1.clone(), HashMap::new());
        for (_, node) in &body.nodes()[body.inputs()..] {
            let operands: Vec<bool> = node.inputs.iter().map(|id| depends[id.0]).collect();
            let mut own = operands.contains(&true);
            if let (Op::Result { position, .. }, true) = (&node.op, own) {
                let all: &Vec<bool> = &results[&node.inputs[0]];
                own = all[*position];
            } else if own && !node.op.has_value() {
                results.insert(NodeId(depends.len()), self.results(&node.op, operands)?);
            }
            depends.push(own);
        }
        let results: Vec<bool> = body.results().iter().map(|id| depends[id.0]).collect();
        self.0.insert(key, results.clone());
        Some(results)
    }

    fn results(&mut self, op: &Op, mut operands: Vec<bool>) -> Option<Vec<bool>> {
        match op {
            Op::Call(callee) => self.body(&callee.body, operands),
            Op::Branch { .. } if operands[0] => None,
            Op::Branch { then, otherwise } => {
                let then = self.body(then, operands[1..].to_vec())?;
                let otherwise = self.body(otherwise, operands[1..].to_vec())?;
                Some(then.iter().zip(otherwise).map(|(a, b)| a | b).collect())
            }
            Op::Loop { body, trips } => loop {
                let before = operands.clone();
                let next = self.body(body, [&[false], &operands[..]].concat())?;
                (operands.iter_mut().zip(&next)).for_each(|(own, next)| *own |= next);
                if *trips == Trips::While && operands[0] {
                    return None;
                }
                if operands == before {
                    return Some(operands[..next.len()].to_vec());
                }
            },
            _ => op.results().map(|all| vec![true; all.len()]),
        }
    }
}

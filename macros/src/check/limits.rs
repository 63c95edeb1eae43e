//! What building an item will take, as far as the block shows, against the limits that building
//! keeps to. Lengths and counts that only rustc or a caller knows are left for then.

use eingraph_ir::limits::{
    check_branch_depth, check_call_depth, check_entries, check_loop_depth, check_nodes,
    check_unrolled,
};
use eingraph_ir::table::{Effect, Row, Sides, Step, Steps};
use eingraph_ir::{Extent, Op};

use super::Checker;
use super::header::Demand;
use super::rows::Ruled;
use super::unit::Callee;

/// The blocks around a row.
#[derive(Clone, Copy)]
struct Around {
    /// The row that the innermost ends before.
    end: usize,
    /// How often the row is added.
    times: usize,
    loops: usize,
}

impl Checker<'_, '_> {
    /// After any mistake items demand nothing, so that neither a cycle nor a callee's excess is
    /// reported again.
    pub(super) fn demand(&mut self) -> Demand {
        if !self.errors.list.is_empty() {
            return Demand::default();
        }
        self.measured().unwrap_or_else(|error| {
            self.errors.report(self.item.name.span(), error.to_string());
            Demand::default()
        })
    }

    fn measured(&self) -> Ruled<Demand> {
        let (name, mut demand) = (&self.item.name.text, Demand::default());
        let mut open = vec![Around {
            end: usize::MAX,
            times: 1,
            loops: 0,
        }];
        let mut scopes = self.store.scopes.iter().peekable();
        let sides = Sides::new(&self.store.rows);
        for (position, row) in self.store.rows.iter().enumerate() {
            open.retain(|around| around.end > position);
            let around = open[open.len() - 1];
            while let Some(scope) = scopes.next_if(|scope| scope.start <= position) {
                let end = scope.end;
                open.extend(
                    (!matches!(scope.effect, Effect::On(..))).then_some(Around { end, ..around }),
                );
            }
            if let Step::Loop {
                symbol,
                steps,
                end,
                unrolls,
                ..
            } = &row.step
            {
                let steps = match steps {
                    Steps::Count { count, .. } if *unrolls => least(count),
                    _ => 1,
                };
                check_unrolled(steps, &symbol.name)?;
                open.push(Around {
                    end: *end,
                    times: around.times.saturating_mul(steps),
                    loops: around.loops + usize::from(!unrolls),
                });
            }
            if matches!(&row.step, Step::Branch(branch) if !branch.may_select) {
                check_branch_depth(sides.depth(position) + 1)?;
            }
            let (around, own) = (open[open.len() - 1], self.of_row(row)?);
            let nodes = own.nodes.saturating_mul(around.times);
            demand = Demand {
                nodes: demand.nodes.saturating_add(nodes),
                depth: demand
                    .depth
                    .max(open.len() + sides.depth(position) + own.depth),
                loops: demand.loops.max(around.loops + own.loops),
            };
        }
        check_nodes(demand.nodes, name).map_err(|error| {
            error.note("each step of a loop that is unrolled counts anew, as does each call that reaches an `on`")
        })?;
        check_loop_depth(demand.loops)?;
        check_call_depth(demand.depth, name)?;
        Ok(demand)
    }

    fn of_row(&self, row: &Row) -> Ruled<Demand> {
        let copies = row.each.iter().map(least).fold(1, usize::saturating_mul);
        check_entries(copies, &self.item.name.text)?;
        let nodes = match &row.step {
            Step::Call(call) => {
                let header = match &self.links.calls[call.slot] {
                    Callee::Inside(callee) => Some(&self.block.headers[callee.position]),
                    Callee::Outside(_) => None,
                };
                let mut callee = header.map_or_else(Demand::default, |header| header.demand);
                // Calls share a function's nodes, which its `on` blocks may prevent.
                if header.is_some_and(|header| !header.has_places) {
                    callee.nodes = 0;
                }
                callee.nodes += 1;
                return Ok(callee);
            }
            // These may turn out to be an older node.
            Step::Apply(Op::Input(_) | Op::View { .. } | Op::Ensure(_)) => 0,
            Step::Apply(_) | Step::Const { .. } | Step::Random { .. } | Step::Loop { .. } => copies,
            _ => 0,
        };
        Ok(Demand {
            nodes,
            ..Demand::default()
        })
    }
}

/// A length or a count, or 0 if it is not known yet.
fn least(extent: &Extent) -> usize {
    let known = extent.known().unwrap_or(0).max(0);
    usize::try_from(known).unwrap_or(usize::MAX)
}

//! Lowering index notation. Each value is a tensor with one axis for each index that it depends
//! on, so subscripts are views, operators broadcast, and reducers name axes.

use eingraph_ir::{DType, Extent, Op, Reduction, Subscript, Type};

use super::Checker;
use super::index::{BoundBy, Index, Reducer, SUM, positions, sorted};
use super::locals::Kind;
use super::product::factors;
use super::scope::Role;
use super::unbound::Left;
use super::value::{Value, Want};
use crate::ast::{Axis, Expr, ExprKind, Name};
use crate::errors::Result;
use crate::print::commas;

impl<'a> Checker<'a, '_> {
    /// An expression with no left side, whose indices must all be bound by its own reducers.
    pub(super) fn whole(&mut self, expr: &'a Expr, want: &Want) -> Result<Value> {
        self.scanned(expr, |checker| checker.value(expr, want))
    }

    /// Runs `check` in the scope of an expression with no left side.
    pub(super) fn scanned<T>(&mut self, expr: &'a Expr, check: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|checker| {
            checker.scan(expr, false);
            checker.settle(expr, None);
            checker.find_extents(Vec::new());
            check(checker)
        })
    }

    /// `let name[axes] = expr`, with the type that an annotation states.
    pub(super) fn indexed(
        &mut self,
        (name, kind): (&'a Name, Kind),
        axes: &'a [Axis],
        expr: &'a Expr,
        stated: Option<&Type>,
    ) -> Result<Value> {
        self.scoped(|checker| {
            let groups = checker.bind(axes, BoundBy::Left);
            checker.scan(expr, true);
            let summed = checker.settle(expr, Some(Left::Let(name, axes)));
            let stated_extents = stated
                .filter(|ty| ty.rank() == axes.len())
                .map(|ty| &ty.shape);
            let entries = axes.iter().zip(groups.iter().flatten());
            let annotated = (entries.zip(stated_extents.into_iter().flatten()))
                .filter(|((axis, _), _)| matches!(axis, Axis::Index(_)))
                .map(|((_, binders), extent)| (binders[0], extent.clone()));
            checker.find_extents(annotated.collect());

            let want = match stated {
                Some(ty) => Want::elem(Some(ty.elem.clone())),
                None => checker.unstated_want(name, kind, expr),
            };
            let value = match summed[..] {
                [] => checker.value(expr, &want)?,
                _ => checker.sum_of_products(expr, &summed, &want, true)?,
            };
            let value = checker.arranged(value, axes, &groups?)?;
            Ok(Value {
                label: format!("{name}[{}]", commas(axes)).into(),
                ..value
            })
        })
    }

    /// The whole tensor that has the axes of a left side.
    fn arranged(&mut self, value: Value, axes: &[Axis], groups: &[Vec<usize>]) -> Result<Value> {
        let mut shape = Vec::new();
        for (axis, binders) in axes.iter().zip(groups) {
            let extents = self.shape_of(&self.indices_of(binders)?)?;
            match axis {
                Axis::Merged(..) => shape.push(Extent::product(&extents)),
                Axis::Index(_) | Axis::Rest(_) => shape.extend(extents),
            }
        }
        let value = self.spread(value, self.indices_of(&groups.concat())?)?;
        let node = self.build(&[&value], value.place, |builder, x| {
            builder.reshape(x[0], shape)
        })?;
        Ok(Value {
            node,
            indices: Vec::new(),
            ..value
        })
    }

    pub(super) fn indices_of(&self, binders: &[usize]) -> Result<Vec<Index>> {
        let mut indices = Vec::new();
        for &binder in binders {
            let parts = 0..self.scope.extents(binder)?.len();
            indices.extend(parts.map(|part| Index { binder, part }));
        }
        Ok(indices)
    }

    pub(super) fn extent_of(&self, index: Index) -> Result<Extent> {
        Ok(self.scope.extents(index.binder)?[index.part].clone())
    }

    pub(super) fn shape_of(&self, indices: &[Index]) -> Result<Vec<Extent>> {
        indices.iter().map(|&index| self.extent_of(index)).collect()
    }

    /// A tensor at its subscripts.
    pub(super) fn access(&mut self, access: usize, expr: &Expr, want: &Want) -> Result<Value> {
        let located = self.locate(access)?;
        let indices = located.indices.clone();
        let node = self.build_at(located, None, expr.place, |builder, positions, x| {
            builder.gather(x[0], positions, &x[1..])
        })?;
        let value = Value {
            indices,
            ..Value::of(expr, node)
        };
        match self.scope.accesses[access].needs {
            Some(needs) => self.adapted(value, needs, want),
            None => Ok(value),
        }
    }

    pub(super) fn index_value(&mut self, binder: usize, expr: &Expr, want: &Want) -> Result<Value> {
        let index = Index { binder, part: 0 };
        let (extent, elem) = (self.extent_of(index)?, want.number_or(DType::I64));
        let node = self.build(&[], expr.place, |b, _| {
            b.apply(Op::Iota { elem, extent }, &[])
        })?;
        Ok(Value {
            indices: vec![index],
            ..Value::of(expr, node)
        })
    }

    pub(super) fn reducer(&mut self, expr: &'a Expr, want: &Want) -> Result<Value> {
        let (ExprKind::Reduce(_, _, body), Some(Role::Reducer(reducer, binders))) =
            (&expr.kind, self.scope.role(expr))
        else {
            unreachable!("only a reducer is given that role");
        };
        let (reducer, binders) = (*reducer, binders.clone());
        let want = Want::elem(want.elem.clone().filter(|_| reducer.keeps_type()));
        let value = self.in_domain(
            reducer.takes(),
            &[body],
            &want,
            |checker, want| match reducer {
                Reducer::Dropping(SUM) => checker.sum_of_products(body, &binders, want, false),
                // The planner finds the contraction under a mean of two factors by itself.
                Reducer::Dropping(Reduction::Mean) if factors(body, &|_| false).0.len() > 2 => {
                    checker.mean_of_products(body, &binders, want)
                }
                _ => {
                    let value = checker.value(body, want)?;
                    checker.reduced(reducer, value, &checker.indices_of(&binders)?)
                }
            },
        );
        Ok(value?.called(expr))
    }

    fn mean_of_products(
        &mut self,
        body: &'a Expr,
        binders: &[usize],
        want: &Want,
    ) -> Result<Value> {
        let sum = self.sum_of_products(body, binders, want, false)?;
        let count = Extent::product(&self.shape_of(&self.indices_of(binders)?)?);
        self.elementwise(&[sum], body.place, |builder, x| {
            builder.mean_from_sum(x[0], count)
        })
    }

    pub(super) fn reduced(
        &mut self,
        reducer: Reducer,
        value: Value,
        over: &[Index],
    ) -> Result<Value> {
        let over = sorted(over.iter().copied());
        let mut indices = sorted(value.indices.iter().chain(&over).copied());
        let (axes, value) = (
            positions(&over, &indices),
            self.spread(value, indices.clone())?,
        );
        let node = self.build(&[&value], value.place, |builder, x| match reducer {
            Reducer::Dropping(reduction) => builder.reduce(reduction, x[0], &axes),
            Reducer::Keeping(along) => builder.along(along, x[0], &axes),
        })?;
        if matches!(reducer, Reducer::Dropping(_)) {
            indices.retain(|index| !over.contains(index));
        }
        Ok(Value {
            node,
            indices,
            ..value
        })
    }

    /// `value` with exactly these indices, repeated along those that it does not depend on.
    pub(super) fn spread(&mut self, value: Value, indices: Vec<Index>) -> Result<Value> {
        let shape = self.shape_of(&indices)?;
        self.viewed(value, indices, shape)
    }

    /// `value` with its axes placed so that it broadcasts against a tensor with these indices.
    pub(super) fn aligned(&mut self, value: &Value, indices: &[Index]) -> Result<Value> {
        let has = |index: &Index| value.indices.contains(index);
        let indices = &indices[indices.iter().position(has).unwrap_or(indices.len())..];
        let extent = |index| {
            if has(index) {
                self.extent_of(*index)
            } else {
                Ok(Extent::ONE)
            }
        };
        let shape = indices.iter().map(extent).collect::<Result<_>>()?;
        self.viewed(value.clone(), indices.to_vec(), shape)
    }

    fn viewed(&mut self, value: Value, indices: Vec<Index>, shape: Vec<Extent>) -> Result<Value> {
        if value.indices == indices {
            return Ok(value);
        }
        let axes = positions(&value.indices, &indices).into_iter();
        let subscripts = axes.map(Subscript::axis).collect();
        let node = self.build(&[&value], value.place, |b, x| {
            b.view(x[0], shape, subscripts)
        })?;
        Ok(Value {
            node,
            indices,
            ..value
        })
    }
}

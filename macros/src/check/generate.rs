//! The functions that make elements up: `zeros`, `ones`, `normal`, `uniform`, `fold_in` and `pad`.

use eingraph_ir::table::Step;
use eingraph_ir::{DType, Extent, NodeId, Type, check_random};

use super::Checker;
use super::tree::Column;
use super::value::{Value, Want};
use crate::ast::{Expr, ExprKind};
use crate::errors::{Place, Result, all};
use crate::print::brief;

impl<'a> Checker<'a, '_> {
    pub(super) fn fill(
        &mut self,
        one: bool,
        shape: Option<&'a Expr>,
        expr: &Expr,
        want: &Want,
    ) -> Result<NodeId> {
        let shape = match (shape, want) {
            (Some(shape), _) => self.written_shape(shape)?,
            (None, Want { elem: None, .. }) => {
                let message = format!(
                    "cannot tell the type of `{expr}`\nhelp: state it, as in `let x: f32[N, 3] = {expr};`"
                );
                return self.errors.fail(expr.place, message);
            }
            (None, Want { shape, .. }) => shape.clone().unwrap_or_default(),
        };
        let ty = Type::new(want.elem.clone().unwrap_or(DType::F64.into()), shape);
        let node = self.build(&[], expr.place, |builder, _| builder.fill(one, &ty))?;
        Ok(self.store.closed(node))
    }

    fn written_shape(&mut self, shape: &'a Expr) -> Result<Vec<Extent>> {
        let extents = self.entries(shape, "a shape such as `[N, 3]`")?;
        self.shape(extents, shape.place)
    }

    pub(super) fn random(
        &mut self,
        is_normal: bool,
        arguments: &[&'a Expr],
        expr: &Expr,
        want: &Want,
    ) -> Result<NodeId> {
        let name = if is_normal { "normal" } else { "uniform" };
        let seed = self.whole(arguments[0], &Want::elem(Some(DType::I64.into())));
        // Taking it for a scalar would silently give every element the same number.
        let shape = match (arguments.get(1), &want.shape) {
            (Some(shape), _) => self.written_shape(shape),
            (None, Some(shape)) => Ok(shape.clone()),
            (None, None) => {
                let message = format!(
                    "cannot tell the shape of `{}`\n\
                     help: state the type of the `let`, or give the shape, as in `{name}({}, [N, 3])`",
                    brief(expr),
                    brief(arguments[0])
                );
                self.errors.fail(expr.place, message)
            }
        };
        let (seed, ty) = (seed?, Type::new(want.number_or(DType::F64), shape?));
        self.build(&[&seed], expr.place, |builder, x| {
            check_random(name, &ty, builder.operand(x[0])).map(|()| x[0])
        })?;
        let Column {
            each,
            first,
            strides,
            ..
        } = self
            .scope
            .column
            .clone()
            .map_or_else(Column::root, |(_, column)| column);
        let step = Step::Random {
            is_normal,
            ty: ty.clone(),
            first,
            strides,
        };
        Ok(self.store.add_each(step, vec![seed.node], ty, each))
    }

    /// The first of `values`, which is a seed, with each other folded into it.
    pub(super) fn folded(&mut self, values: Vec<Value>, place: Place) -> Result<Value> {
        let mut values = values.into_iter();
        let mut seed = values.next().expect("it has a seed");
        for mut number in values {
            // Its arithmetic must wrap, as that of numbers without a type would not.
            seed.node = self.store.closed(seed.node);
            number.node = self.store.closed(number.node);
            seed = self.elementwise(&[seed, number], place, |b, x| b.fold_in(x[0], x[1]))?;
        }
        Ok(seed)
    }

    pub(super) fn pad(&mut self, arguments: &[&'a Expr], want: &Want) -> Result<NodeId> {
        let exprs: Vec<_> = arguments.iter().step_by(2).copied().collect();
        let values = self.operands_by(&exprs, want, Self::whole);
        let pairs = self.entries(
            arguments[1],
            "a pair of widths for each axis, such as `[[1, 1], [0, 2]]`",
        )?;
        let rest = pairs.iter().position(|x| matches!(x.kind, ExprKind::Rest));
        let others = (0..pairs.len()).filter(|&position| Some(position) != rest);
        let pairs = Vec::from_iter(others.map(|position| &pairs[position]));
        if let Some(pair) = pairs
            .iter()
            .find(|pair| !pair.is_list() || pair.children().len() != 2)
        {
            let message = format!(
                "expected the widths before and after an axis, found `{}`\n\
                 help: give a pair for each axis, as in `[[1, 1]]` for a vector",
                brief(pair)
            );
            return self.errors.fail(pair.place, message);
        }
        let widths = all(pairs
            .iter()
            .flat_map(|pair| pair.children())
            .map(|width| self.length(width)));
        let (values, widths) = (values?, widths?);
        let mut widths: Vec<_> = widths
            .chunks(2)
            .map(|pair| (pair[0].clone(), pair[1].clone()))
            .collect();
        if let Some(rest) = rest {
            let count = self.ty(&values[0]).rank().saturating_sub(widths.len());
            widths.splice(rest..rest, vec![(Extent::ZERO, Extent::ZERO); count]);
        }
        self.build(
            &values.iter().collect::<Vec<_>>(),
            arguments[1].place,
            |builder, x| builder.pad(x[0], &widths, x.get(1).copied()),
        )
    }
}

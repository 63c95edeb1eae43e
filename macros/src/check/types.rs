//! Written types and extents, resolved against the item's generics and Rust's consts.

use eingraph_ir::limits::MAX_HANDLE_RANK;
use eingraph_ir::table::Form;
use eingraph_ir::{DType, Elem, Extent, Extreme, Function, Number, RuleError, Type, check_shape};

use super::Checker;
use super::stated::Stated;
use super::suggest::did_you_mean;
use super::tree::TreeType;
use super::vocabulary::looks_like_const;
use crate::ast::{
    Annotation, ElemExpr, Expr, ExprKind, ItemKind, Link, Name, Operator, TypeExpr, TypeKind,
};
use crate::errors::{Place, Result};

impl Checker<'_, '_> {
    pub(super) fn annotation(&mut self, annotation: &Annotation) -> Stated {
        let types = annotation.types.iter().map(|ty| self.counted_type(ty));
        Stated::new(annotation, types.collect())
    }

    /// A type whose arrays have lengths that are known when the graph is built.
    pub(super) fn counted_type(&mut self, written: &TypeExpr) -> Result<TreeType> {
        let ty = self.written(written)?;
        self.require_counted(&ty.form, written.place).map(|()| ty)
    }

    pub(super) fn written(&mut self, ty: &TypeExpr) -> Result<TreeType> {
        match &ty.kind {
            TypeKind::Tensor(elem, extents) => {
                let (elem, shape) = (self.elem(elem), self.shape(extents, ty.place));
                Ok(Type::new(elem?, shape?).into())
            }
            TypeKind::Record(name, arguments) => self.record_type(name, arguments, ty.place),
            TypeKind::Array(entry, length) => {
                let (entry, length) = (self.written(entry), self.length(length)?);
                let TreeType { form, columns } = entry?;
                let form = Form::Array(length, form.into());
                self.check_form(&form, ty.place)
                    .map(|()| TreeType { form, columns })
            }
            TypeKind::Optional(entry, flag) => {
                let (entry, flag) = (self.written(entry), self.flag_extent(flag)?);
                let TreeType { form, columns } = entry?;
                let form = Form::Optional(flag, form.into());
                Ok(TreeType { form, columns })
            }
            TypeKind::Size => {
                let help = match self.item.kind {
                    ItemKind::Graph => {
                        "declare a dimension with `dim`, or write `i64[]` for a number"
                    }
                    _ => "declare a dimension in the angle brackets, or write `i64[]` for a number",
                };
                self.errors.fail(
                    ty.place,
                    format!("only a parameter of a `fn` can be a `usize`\nhelp: {help}"),
                )
            }
        }
    }

    pub(super) fn for_handles(&mut self, ty: TreeType, place: Place) -> Result<TreeType> {
        (ty.columns.iter())
            .try_for_each(|column| self.for_handle(column.clone(), place).map(drop))?;
        Ok(ty)
    }

    /// Refuses a type that crosses into Rust with more axes than a handle has.
    pub(super) fn for_handle(&mut self, ty: Type, place: Place) -> Result<Type> {
        if ty.rank() <= MAX_HANDLE_RANK {
            return Ok(ty);
        }
        let message = format!(
            "a tensor that enters or leaves a block may have {MAX_HANDLE_RANK} axes, and this one has {}\n\
             help: merge some axes, or build this graph at run time",
            ty.rank()
        );
        self.errors.fail(place, message)
    }

    pub(super) fn elem(&mut self, written: &ElemExpr) -> Result<Elem> {
        let name = written.name.text.as_str();
        let params = &self.generics.elems;
        let param = params.iter().find(|param| &*param.name == name);
        let elem = param.cloned().map(Elem::Param);
        if let Some(elem) = elem.or(DType::from_name(name).map(Elem::Known)) {
            return Ok(if written.real { elem.real() } else { elem });
        }
        let help = if self.dimension(name).is_some() {
            format!("\nhelp: without a bound it is a dimension; declare it as `{name}: Float`")
        } else if self.record_param(name).is_some() {
            format!("\nhelp: `{name}` is a record, and `{name}<f32[]>` has a scalar for each leaf")
        } else if self.block.record(name).is_some() {
            format!(
                "\nhelp: a record's arguments go in angle brackets, and an array of them is `[{name}; N]`"
            )
        } else if name.len() == 1 {
            format!("\nhelp: declare it in the angle brackets: `<{name}: Float>`")
        } else {
            let declared = params.iter().map(|param| &*param.name);
            let help = did_you_mean(name, declared);
            format!("\nthe element types are f32, f64, i32, i64, bool, c32 and c64{help}")
        };
        let message = format!("`{name}` is not an element type{help}");
        self.errors.fail(written.name.span(), message)
    }

    pub(super) fn dimension(&self, name: &str) -> Option<Extent> {
        let symbol = self
            .generics
            .all_dimensions()
            .find(|symbol| &*symbol.name == name)?;
        Some(symbol.clone().into())
    }

    /// The dimension that is declared as `name: bool`.
    pub(super) fn flag(&self, name: &str) -> Option<Extent> {
        let mut flags = self.generics.flags.iter();
        Some(flags.find(|symbol| &*symbol.name == name)?.clone().into())
    }

    /// Whether an optional field is there, as 1 or 0. An extent is true unless it is 0.
    pub(super) fn flag_extent(&mut self, expr: &Expr) -> Result<Extent> {
        let count = match &expr.kind {
            ExprKind::Number(Number::Bool(truth), _) => return Ok(usize::from(*truth).into()),
            ExprKind::Unary(Function::Not, inner) => {
                return Ok(Extent::ONE - self.flag_extent(inner)?);
            }
            ExprKind::Name(name) if self.flag(&name.text).is_some() => return self.extent(expr),
            ExprKind::Name(name) if self.is_const(expr) => {
                self.refuse_misspelt(name, false)?;
                self.const_flag(&name.into())
            }
            ExprKind::Path(path) | ExprKind::Const(path) => self.const_flag(path),
            _ => self.length(expr)?,
        };
        Ok(count.minimum(&Extent::ONE))
    }

    pub(super) fn dimension_names(&self) -> impl Iterator<Item = &str> {
        self.generics.all_dimensions().map(|symbol| &*symbol.name)
    }

    pub(super) fn shape(&mut self, extents: &[Expr], place: Place) -> Result<Vec<Extent>> {
        let shape = self.with_rest(extents, Self::length)?;
        check_shape(&shape).map_err(|error| self.refuse(error, &[], place))?;
        Ok(shape)
    }

    /// An extent that is the length of an axis, and so can't be negative.
    pub(super) fn length(&mut self, expr: &Expr) -> Result<Extent> {
        let extent = self.extent(expr)?;
        self.require(expr.place, |conditions| {
            conditions.at_most(&Extent::ZERO, &extent, || {
                RuleError::new(format!("the extent `{expr}` is negative"))
            })
        })?;
        Ok(extent)
    }

    pub(super) fn extent(&mut self, expr: &Expr) -> Result<Extent> {
        match &expr.kind {
            ExprKind::Number(Number::Int(value), _) => Ok(Extent::from_i64(*value)),
            ExprKind::Name(name) => self.named_extent(name),
            ExprKind::Path(path) | ExprKind::Const(path) => Ok(self.const_extent(path)),
            ExprKind::Unary(Function::Neg, inner) => Ok(Extent::ZERO - self.extent(inner)?),
            ExprKind::Chain(first, links) => self.extent_chain(first, links),
            ExprKind::Call(call) if Extreme::from_name(&call.callee.text).is_some() => {
                self.extreme_extent(call)
            }
            _ => {
                let message = format!(
                    "`{}` is not an extent\n\
                     an extent is an integer, a dimension, a Rust const, or arithmetic on these",
                    crate::print::brief(expr)
                );
                self.errors.fail(expr.place, message)
            }
        }
    }

    pub(super) fn extent_chain(&mut self, first: &Expr, links: &[Link]) -> Result<Extent> {
        let mut left = self.extent(first);
        for link in links {
            let right = self.extent(&link.operand);
            left = left.and_then(|left| self.arithmetic(left, link, right?));
        }
        left
    }

    fn arithmetic(&mut self, left: Extent, link: &Link, right: Extent) -> Result<Extent> {
        let result = match link.operator {
            Operator::Map(Function::Add) => left + right,
            Operator::Map(Function::Sub) => left - right,
            Operator::Map(Function::Mul) => left * right,
            Operator::Map(function @ (Function::Div | Function::Rem)) => {
                self.require(link.operand.place, |conditions| {
                    conditions.at_most(&Extent::ONE, &right, || {
                        RuleError::new(format!("the divisor `{}` must be positive", link.operand))
                    })
                })?;
                let quotient = &left / &right;
                match function {
                    Function::Div => quotient,
                    _ => left - quotient * right,
                }
            }
            other => {
                let message = format!("`{}` does not apply to extents", other.spelling());
                return self.errors.fail(link.place, message);
            }
        };
        if !result.is_valid() {
            let message = "this extent overflows or has too many terms";
            return self.errors.fail(link.place, message);
        }
        Ok(result)
    }

    fn named_extent(&mut self, name: &Name) -> Result<Extent> {
        let text = name.text.as_str();
        if let Some(dimension) = self.dimension(text) {
            return Ok(dimension);
        }
        if self.is_counter(name) {
            return self.counter_extent(name);
        }
        let message = if self.generics.elems.iter().any(|param| &*param.name == text) {
            format!("`{name}` has a bound, so it is an element type and not an extent")
        } else if self.record_param(text).is_some() {
            format!("`{name}` is a record, and not an extent")
        } else if looks_like_const(name) {
            self.refuse_misspelt(name, false)?;
            return Ok(self.const_extent(&name.into()));
        } else if let Some(local) = self.locals.get(text) {
            local.value.as_ref().map_err(|reported| *reported)?;
            format!("`{name}` is a tensor, but an extent can't depend on a tensor's value")
        } else if text == "_" {
            "an extent can't be left out\nhelp: name it, and declare that name in the angle brackets"
                .to_owned()
        } else {
            let mut help = did_you_mean(text, self.dimension_names());
            if help.is_empty() {
                help = format!(
                    "\nhelp: declare it in the angle brackets of `{}`, or write `{{{name}}}` for a Rust const",
                    self.item.name
                );
            }
            format!("cannot find dimension `{name}`{help}")
        };
        self.errors.fail(name.span(), message)
    }
}

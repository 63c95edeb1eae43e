//! What a callee's generics appear to be before its call is checked, which gives a type to each
//! argument that has none of its own.

use eingraph_ir::table::Form;
use eingraph_ir::{Bound, DType, Elem, Extent, Param, Symbol, Type, solve};

use super::Checker;
use super::callable::{Argument, Callable, Passed};
use super::tree::{TreeType, Wants, columns, lengths, paired_lengths};
use super::unit::Generics;
use super::value::Want;

#[derive(Clone, Default)]
pub(super) struct Clues {
    pub elems: Vec<Option<Elem>>,
    pub dimensions: Vec<(Symbol, Extent)>,
    /// The callee's `...`, with the axes that it stands for.
    pub rest: Option<(Symbol, Vec<Extent>)>,
}

pub(super) fn value_in(dimensions: &[(Symbol, Extent)]) -> impl Fn(&Symbol) -> Option<Extent> {
    |symbol| {
        let known = dimensions.iter().find(|(known, _)| known == symbol);
        known.map(|(_, value)| value.clone())
    }
}

impl Clues {
    /// Adds the dimensions that pairs of a declared and an actual extent give.
    pub fn solve(&mut self, generics: &Generics, pairs: Vec<(Extent, Extent)>) {
        let declared = pairs
            .iter()
            .map(|x| x.0.substitute(&value_in(&self.dimensions)));
        let declared = Vec::from_iter(declared);
        let equations = Vec::from_iter(declared.iter().zip(pairs.iter().map(|x| &x.1)));
        let solution = solve(&equations, &|symbol| generics.declares(symbol));
        let symbols = generics.all_dimensions();
        (self.dimensions).extend(symbols.filter_map(|x| Some((x.clone(), solution.value(x)?))));
    }

    pub fn set_rest(&mut self, generics: &Generics, axes: Vec<Extent>) {
        if let Some(rest) = generics.rest() {
            let size = Extent::product(&axes);
            self.dimensions.push((rest.size_of_rest(), size.clone()));
            self.dimensions.push((rest.clone(), size));
            self.rest = Some((rest.clone(), axes));
        }
    }

    /// Adds what a shape gives to `pairs`, and takes the axes of `...` from the first that has them.
    fn note_shape(
        &mut self,
        generics: &Generics,
        (declared, shape): (&Type, &[Extent]),
        pairs: &mut Vec<(Extent, Extent)>,
    ) {
        let Some(aligned) = declared.align(shape.len(), &|x| generics.rest() == Some(x)) else {
            return;
        };
        let pair =
            |&(own, axis): &(usize, usize)| (declared.shape[own].clone(), shape[axis].clone());
        pairs.extend(aligned.pairs.iter().map(pair));
        if let Some(axes) = aligned.rest.filter(|_| self.rest.is_none()) {
            self.set_rest(generics, shape[axes].to_vec());
        }
    }

    pub fn elem(&self, declared: &Elem) -> Option<Elem> {
        match declared {
            Elem::Known(_) => Some(declared.clone()),
            Elem::Param(param) => self.elems.get(param.position)?.clone(),
            Elem::RealOf(param) => self.elems.get(param.position)?.as_ref().map(Elem::real),
        }
    }

    /// A type of the callee, as its caller sees it.
    pub fn apply(&self, ty: &TreeType, elems: &[Elem]) -> TreeType {
        let axes = |symbol: &Symbol| {
            let rest = self.rest.as_ref().filter(|(own, _)| own == symbol);
            rest.map(|(_, axes)| &axes[..])
        };
        (ty.spread(&axes)).substitute(&value_in(&self.dimensions), elems)
    }

    /// What a parameter wants of its argument, as far as that is known before the call is.
    pub fn wanted(&self, declared: &TreeType, generics: &Generics) -> Wants {
        let is_open = |x: &Extent| x.symbols().iter().any(|symbol| generics.declares(symbol));
        let is_own = |x: &Extent| {
            generics
                .records
                .iter()
                .any(|own| x.as_symbol() == Some(&own.symbol))
        };
        if columns(&declared.form)
            .iter()
            .flat_map(|x| &x.each)
            .any(is_own)
        {
            return Wants::default();
        }
        let ty = self.apply(declared, &[]);
        let column = |(declared, ty): (&Type, Type)| Want {
            elem: self.elem(&declared.elem),
            shape: (!ty.shape.iter().any(is_open)).then_some(ty.shape),
        };
        let columns = Vec::from_iter(declared.columns.iter().zip(ty.columns).map(column));
        Wants {
            is_complete: !lengths(&ty.form).iter().any(is_open)
                && columns.iter().all(|want| want.shape.is_some()),
            form: ty.form,
            columns,
        }
    }
}

impl<'a> Checker<'a, '_> {
    /// The clues from the `sizes` and the typed arguments, or else from the result. A size that is left
    /// to its default gets its value here.
    pub(super) fn clues(
        &self,
        callable: &Callable<'a>,
        values: &[Passed<'a>],
        sizes: &mut [(Symbol, Extent)],
        wants: &Wants,
    ) -> Clues {
        let (generics, result) = (&callable.generics, &callable.signature.results[0]);
        let mut clues = Clues::default();
        let mut settle = |clues: &mut Clues| {
            for (symbol, size) in sizes.iter_mut() {
                let value = size.substitute(&value_in(&clues.dimensions));
                *size = value;
                if !size.symbols().iter().any(|own| generics.declares(own)) {
                    clues.dimensions.push((symbol.clone(), size.clone()));
                }
            }
        };
        settle(&mut clues);

        let (mut elems, mut defaults, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        for Passed { ty, argument, .. } in values {
            let Argument::Given(tree) = argument else {
                continue;
            };
            let is_scalar = tree.form == Form::Tensor && self.store.ty(tree.columns[0]).rank() == 0;
            let lengths = paired_lengths(&ty.form, &tree.form);
            let Some(lengths) = lengths.or(is_scalar.then(Vec::new)) else {
                continue;
            };
            pairs.extend(lengths);
            for (declared, row) in ty.columns.iter().zip(&tree.columns) {
                let Type { elem, shape } = self.store.ty(*row);
                match self.numbers.undecided.contains_key(row) {
                    true => defaults.push((&declared.elem, elem)),
                    false => elems.push((&declared.elem, elem)),
                }
                clues.note_shape(generics, (declared, shape), &mut pairs);
            }
        }
        clues.solve(generics, std::mem::take(&mut pairs));
        settle(&mut clues);
        if let Some(lengths) = paired_lengths(&result.form, &wants.form) {
            pairs.extend(lengths.into_iter().filter(|_| wants.is_complete));
            for (declared, want) in result.columns.iter().zip(&wants.columns) {
                elems.extend(want.elem.as_ref().map(|elem| (&declared.elem, elem)));
                if let Some(shape) = &want.shape {
                    clues.note_shape(generics, (declared, shape), &mut pairs);
                }
            }
            clues.solve(generics, pairs);
        }

        elems.extend(defaults);
        let find = |param: &Param| {
            let own = Elem::Param(param.clone());
            let found = elems.iter().find(|(declared, _)| **declared == own);
            // Numbers without a type are all that it is given, and whole ones would not do.
            let is_float = matches!(param.bound, Bound::Float | Bound::Field)
                && values.iter().any(|x| x.ty.columns[0].elem == own);
            (found.map(|(_, elem)| (*elem).clone())).or(is_float.then(|| DType::F64.into()))
        };
        clues.elems = generics.elems.iter().map(find).collect();
        clues
    }
}

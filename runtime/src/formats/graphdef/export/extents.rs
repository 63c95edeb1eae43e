//! Symbolic extents as TensorFlow ops on the shapes of tensors.
//!
//! TensorFlow has no dimensions, so each use takes the shape of a tensor that shows it. That tensor
//! becomes a dependency, so it is the nearest one that a run which needs the node has anyway.

use std::collections::{HashSet, VecDeque};

use eingraph_ir::{Atom, DType, Extent, Extreme, Number, Op, Symbol, SymbolKind, Values, solve};

use super::neighbours::{Place, places};
use super::writer::{Value, Writer};
use crate::formats::graphdef::proto::Attr;

/// The most nodes that are searched for a shape before the inputs are. This keeps export linear,
/// and is far more than lie between an extent and a tensor that has it in any graph of the tests.
const REACH: usize = 256;

/// The most terms of a product that is multiplied out, which leaves room to multiply it again.
const MAX_TERMS: usize = 8;

/// Axes whose extents can be asked for, each with a distinct extent.
#[derive(Default)]
struct Shown<'a>(Vec<(&'a Extent, Place)>);

impl<'a> Shown<'a> {
    /// Whether any was new.
    fn add(&mut self, places: impl Iterator<Item = (&'a Extent, Place)>) -> bool {
        let before = self.0.len();
        for (extent, place) in places {
            if self.0.iter().all(|(other, _)| *other != extent) {
                self.0.push((extent, place));
            }
        }
        self.0.len() > before
    }

    /// `extent` in terms of these axes, each a `Const` symbol with its position for an id.
    fn express(&self, extent: &Extent) -> Extent {
        let symbol = |position: usize| {
            Extent::from(Symbol {
                kind: SymbolKind::Const,
                id: position as u64,
                name: "".into(),
            })
        };
        if let Some(position) = self.0.iter().position(|(other, _)| *other == extent) {
            return symbol(position);
        }
        let symbols: Vec<Extent> = (0..self.0.len()).map(symbol).collect();
        let patterns = self.0.iter().map(|&(pattern, _)| pattern);
        let equations: Vec<_> = patterns.zip(&symbols).collect();
        solve(&equations, &|_| true).apply(extent)
    }
}

impl<'a> Writer<'a> {
    /// An `i64` scalar.
    pub(super) fn extent(&mut self, extent: &Extent) -> Value {
        if let Some(value) = self.extents.get(extent) {
            return value.clone();
        }
        let shown = match extent.known() {
            Some(_) => Shown::default(),
            None => self.locate(extent),
        };
        let value = self.polynomial(&shown.express(extent), &shown);
        self.extents.insert(extent.clone(), value.clone());
        value
    }

    /// The product of extents. One that is too long to multiply out is a new dimension, whose value
    /// TensorFlow computes.
    pub(super) fn volume(&mut self, extents: &[Extent]) -> Extent {
        let product = Extent::product(extents);
        if product.is_valid() && product.terms().len() <= MAX_TERMS {
            return product;
        }
        let factors: Vec<Value> = extents.iter().map(|extent| self.extent(extent)).collect();
        let multiply = |product, factor| self.combine("Mul", product, factor);
        let value = factors.into_iter().fold(None, multiply);
        let dimension = crate::Extent::dimension("volume").0;
        self.extents
            .extend(value.map(|value| (dimension.clone(), value)));
        dimension
    }

    /// An `i64` vector.
    pub(super) fn shape(&mut self, extents: &[Extent]) -> Value {
        let len = [extents.len().into()];
        if let Some(known) = extents.iter().map(Extent::known).collect() {
            return self.constant(&len, &Values::I64(known));
        }
        let scalars: Vec<Value> = extents.iter().map(|extent| self.extent(extent)).collect();
        let vector = self.typed("Pack", &Vec::from_iter(&scalars), DType::I64, &len);
        self.set("N", Attr::Int(extents.len() as i64));
        vector
    }

    /// `0, 1, …, extent - 1` as `i64`.
    pub(super) fn range(&mut self, extent: &Extent) -> Value {
        let [start, end, step] = [&Extent::ZERO, extent, &Extent::ONE].map(|x| self.extent(x));
        let shape = std::slice::from_ref(extent);
        let range = self.untyped("Range", &[&start, &end, &step], DType::I64, shape);
        self.set_type("Tidx", DType::I64);
        range
    }

    /// Searches what the entry is computed from, then what its consumers are, then the inputs.
    fn locate(&self, extent: &Extent) -> Shown<'a> {
        let (source, own) = (self.source, self.entry.id);
        // To take a dimension out of a product is to divide by another, which may be 0.
        let is_linear = |shown: &Extent| shown.terms().iter().all(|(_, atoms)| atoms.len() <= 1);
        let found = self.search(extent, &|shown| shown == extent || is_linear(shown));
        found
            .or_else(|_| self.search(extent, &|_| true))
            .unwrap_or_else(|mut shown| {
                let inputs = source.neighbours.inputs.iter();
                let inputs =
                    inputs.filter(|(_, (id, _))| *id < own || source.entry(*id).control.is_empty());
                (shown.0).extend(inputs.map(|(extent, place)| (extent, *place)));
                shown
            })
    }

    /// The nearest axes that it `takes`. If they do not give the extent, they are the error.
    fn search(
        &self,
        extent: &Extent,
        takes: &dyn Fn(&Extent) -> bool,
    ) -> Result<Shown<'a>, Shown<'a>> {
        let (source, own) = (self.source, self.entry.id);
        let (mut shown, mut seen) = (Shown::default(), HashSet::new());
        let mut consumers = VecDeque::from([own]);
        while let Some(consumer) = consumers.pop_front().filter(|_| seen.len() < REACH) {
            if seen.insert((consumer, true)) {
                consumers.extend(source.neighbours.consumers[consumer.0].iter().take(REACH));
            }
            let mut unvisited = VecDeque::from([consumer]);
            while let Some(id) = unvisited.pop_front().filter(|_| seen.len() < REACH) {
                if !seen.insert((id, false)) {
                    continue;
                }
                let entry = source.entry(id);
                unvisited.extend(entry.node.inputs.iter().take(REACH));
                // A new dependency must make no cycle and bring in no assign.
                let is_harmless = id < own && (consumer == own || !source.neighbours.assigns[id.0]);
                let is_free = matches!(entry.node.op, Op::Input(_)) && entry.control.is_empty();
                if (is_harmless || is_free)
                    && shown.add(places(entry).filter(|(extent, _)| takes(extent)))
                    && !shown.express(extent).mentions(SymbolKind::Dimension)
                {
                    return Ok(shown);
                }
            }
        }
        Err(shown)
    }

    fn polynomial(&mut self, extent: &Extent, shown: &Shown<'_>) -> Value {
        let mut sum = None;
        for (coefficient, atoms) in extent.terms() {
            let mut product = (coefficient != 1 || atoms.is_empty())
                .then(|| self.number(Number::Int(coefficient), DType::I64));
            for atom in atoms {
                let factor = self.atom(atom, shown);
                product = self.combine("Mul", product, factor);
            }
            sum = product.and_then(|product| self.combine("AddV2", sum, product));
        }
        sum.unwrap_or_else(|| self.number(Number::Int(0), DType::I64))
    }

    fn combine(&mut self, op: &'static str, left: Option<Value>, right: Value) -> Option<Value> {
        Some(match left {
            Some(left) => self.typed(op, &[&left, &right], DType::I64, &[]),
            None => right,
        })
    }

    fn atom(&mut self, atom: &Atom, shown: &Shown<'_>) -> Value {
        let symbol = match atom {
            Atom::Symbol(symbol) => symbol,
            Atom::Quotient(over, under) => {
                let [over, under] = [over, under].map(|side| self.polynomial(side, shown));
                return self.typed("FloorDiv", &[&over, &under], DType::I64, &[]);
            }
            Atom::Extreme(extreme, all) => {
                let op = match extreme {
                    Extreme::Min => "Minimum",
                    Extreme::Max => "Maximum",
                };
                let fold = |so_far, candidate| {
                    let value = self.polynomial(candidate, shown);
                    self.combine(op, so_far, value)
                };
                return all.iter().fold(None, fold).expect("it has candidates");
            }
        };
        let (extent, place) = match symbol.kind {
            SymbolKind::Const => {
                let (extent, place) = shown.0[symbol.id as usize];
                (extent.clone(), Some(place))
            }
            SymbolKind::Dimension => (symbol.clone().into(), None),
        };
        if let Some(value) = self.extents.get(&extent) {
            return value.clone();
        }
        let value = match (place, self.source.extras) {
            (Some((id, axis)), _) => self.axis_extent(&self.source.value(id), axis),
            (None, Some(extras)) => extras.dimension(symbol),
            // No input has the dimension, so a run in TensorFlow has to feed it.
            (None, None) => self.placeholder(DType::I64, &[]),
        };
        self.extents.insert(extent, value.clone());
        value
    }

    fn axis_extent(&mut self, x: &Value, axis: usize) -> Value {
        let shape = self.typed("Shape", &[x], DType::I64, &[x.shape.len().into()]);
        self.set_type("out_type", DType::I64);
        let [begin, end, step] = [axis, axis + 1, 1].map(|position| self.axes(&[position]));
        let inputs = [&shape, &begin, &end, &step];
        let extent = self.typed("StridedSlice", &inputs, DType::I64, &[]);
        self.set_type("Index", DType::I32);
        self.set("shrink_axis_mask", Attr::Int(1));
        extent
    }
}

//! Functions, casts and reductions as TensorFlow ops, with our rules where TensorFlow's differ.

use eingraph_ir::{DType, Extent, Function, Number, Reducer};

use super::layout::MAX_BROADCAST_RANK;
use super::writer::{Value, Writer};

/// The highest rank that TensorFlow's `ArgMax` and `ArgMin` take.
const MAX_POSITION_RANK: usize = 7;

impl Writer<'_> {
    pub(super) fn function(&mut self, function: Function, operands: &[Value]) -> Value {
        let x = &operands[operands.len() - 1];
        let (dtype, is_complex) = (x.dtype, x.dtype.is_complex());
        let op = match function {
            Function::Conj | Function::Re if !is_complex => return x.clone(),
            Function::Floor | Function::Round if dtype.is_integer() => return x.clone(),
            Function::Im if !is_complex => "ZerosLike",
            Function::Abs if is_complex => "ComplexAbs",
            Function::Div if dtype.is_integer() => "TruncateDiv",
            _ => match self.formula(function, &operands[0], x) {
                Some(value) => return value,
                None => function.graphdef_op().expect("it has no formula").0,
            },
        };
        let result = function.result(&dtype.into()).and_then(|elem| elem.known());
        let value = self.elementwise(op, operands, result.expect("the node has been checked"));
        if function != Function::Pow || !is_complex {
            return value;
        }
        // TensorFlow's complex `pow(0, 0)` is NaN.
        let is_zero = self.with_number(Function::Eq, x, Number::Int(0));
        self.replace(&is_zero, Number::Int(1), value)
    }

    /// Broadcasts the operands beforehand if TensorFlow cannot at their rank.
    pub(super) fn elementwise(
        &mut self,
        op: &'static str,
        operands: &[Value],
        dtype: DType,
    ) -> Value {
        let mut shape: Vec<Extent> = Vec::new();
        for x in operands {
            let added = x.shape.len().saturating_sub(shape.len());
            shape.splice(..0, vec![Extent::ONE; added]);
            let pairs = shape.iter_mut().rev().zip(x.shape.iter().rev());
            for (extent, own) in pairs.filter(|(extent, _)| extent.is_one()) {
                *extent = own.clone();
            }
        }
        let (is_high, is_select) = (shape.len() > MAX_BROADCAST_RANK, operands.len() == 3);
        // `SelectV2` has a highest rank even when nothing is broadcast.
        let flat = (is_high && is_select).then(|| [Extent::product(&shape)]);
        let prepare = |x: &Value| match &flat {
            _ if !is_high || x.shape.is_empty() => x.clone(),
            None => self.broadcast(x, &shape),
            Some(flat) => {
                let x = self.broadcast(x, &shape);
                self.reshape(&x, flat)
            }
        };
        let operands: Vec<Value> = operands.iter().map(prepare).collect();
        let own_shape = flat.as_ref().map_or(&shape[..], |flat| flat);
        let value = self.untyped(op, &Vec::from_iter(&operands), dtype, own_shape);
        if !op.starts_with("Logical") {
            self.set_type("T", operands[operands.len() - 1].dtype);
        }
        if matches!(op, "ComplexAbs" | "Real" | "Imag" | "Complex") {
            self.set_type("Tout", dtype);
        }
        self.reshape(&value, &shape)
    }

    pub(super) fn with_number(&mut self, function: Function, x: &Value, number: Number) -> Value {
        let number = self.number(number, x.dtype);
        self.function(function, &[x.clone(), number])
    }

    /// `number` where `test` holds, and `x` elsewhere.
    pub(super) fn replace(&mut self, test: &Value, number: Number, x: Value) -> Value {
        let number = self.number(number, x.dtype);
        self.function(Function::Select, &[test.clone(), number, x])
    }

    pub(super) fn cast(&mut self, x: &Value, to: DType) -> Value {
        if x.dtype == to {
            return x.clone();
        }
        if to == DType::Bool {
            return self.with_number(Function::Ne, x, Number::Int(0));
        }
        let mut value = self.untyped("Cast", &[x], to, &x.shape);
        self.set_type("SrcT", x.dtype);
        self.set_type("DstT", to);
        if to.is_integer() && matches!(x.dtype, DType::F32 | DType::F64) {
            // We saturate, and TensorFlow leaves these to the processor.
            let least = if to == DType::I32 {
                i32::MIN.into()
            } else {
                i64::MIN
            };
            let high = self.with_number(Function::Ge, x, Number::Float(-(least as f64)));
            let low = self.with_number(Function::Le, x, Number::Int(least));
            for (test, number) in [(high, !least), (low, least), (self.is_nan(x), 0)] {
                value = self.replace(&test, Number::Int(number), value);
            }
        }
        value
    }

    fn is_nan(&mut self, x: &Value) -> Value {
        self.typed("IsNan", &[x], DType::Bool, &x.shape)
    }

    pub(super) fn reduce(&mut self, reducer: Reducer, x: &Value, axes: &[usize]) -> Value {
        let kept = (0..x.shape.len()).filter(|axis| !axes.contains(axis));
        let shape: Vec<Extent> = kept.map(|axis| x.shape[axis].clone()).collect();
        let op = match reducer {
            Reducer::Sum => "Sum",
            Reducer::Prod => "Prod",
            Reducer::Max => "Max",
            Reducer::Min => "Min",
            Reducer::Any => "Any",
            Reducer::All => "All",
            Reducer::ArgMax => return self.position(Reducer::Max, x, axes[0], &shape),
            Reducer::ArgMin => return self.position(Reducer::Min, x, axes[0], &shape),
        };
        let axes = self.axes(axes);
        match x.dtype {
            DType::Bool => self.untyped(op, &[x, &axes], x.dtype, &shape),
            _ => self.typed(op, &[x, &axes], x.dtype, &shape),
        }
    }

    /// The position along `axis` of the first element that `peak` picks.
    fn position(&mut self, peak: Reducer, x: &Value, axis: usize, shape: &[Extent]) -> Value {
        if x.shape.len() > MAX_POSITION_RANK {
            let [before, after] = [&shape[..axis], &shape[axis..]].map(Extent::product);
            let x = self.reshape(x, &[before.clone(), x.shape[axis].clone(), after.clone()]);
            let positions = self.position(peak, &x, 1, &[before, after]);
            return self.reshape(&positions, shape);
        }
        let (op, x) = match peak {
            Reducer::Min if x.dtype.is_integer() => ("ArgMin", x.clone()),
            _ if x.dtype.is_integer() => ("ArgMax", x.clone()),
            // TensorFlow's ops pass over NaN. With one there, the peak is NaN and equals nothing.
            _ => {
                let peak = self.reduce(peak, x, &[axis]);
                let peak = self.insert_axis(&peak, axis);
                let tests = [
                    self.function(Function::Eq, &[x.clone(), peak]),
                    self.is_nan(x),
                ];
                let hits = self.function(Function::Or, &tests);
                ("ArgMax", self.cast(&hits, DType::I32))
            }
        };
        let axis = self.axis(axis);
        self.typed(op, &[&x, &axis], DType::I64, shape)
    }
}

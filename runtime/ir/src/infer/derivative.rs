//! The rules of derivatives: what may be differentiated, by what, and which type that gives.

use crate::checks::check_shape;
use crate::element::{Bound, DType, Elem};
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::types::Type;

/// A way to differentiate a value `y` with respect to a value `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derivation {
    Grad,
    Jvp,
    Vjp,
    Jacobian,
    Hessian,
}

impl Derivation {
    pub const ALL: &[Self] = &[
        Self::Grad,
        Self::Jvp,
        Self::Vjp,
        Self::Jacobian,
        Self::Hessian,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Grad => "grad",
            Self::Jvp => "jvp",
            Self::Vjp => "vjp",
            Self::Jacobian => "jacobian",
            Self::Hessian => "hessian",
        }
    }

    /// Whether `y` is a loss: one real number.
    pub const fn takes_loss(self) -> bool {
        matches!(self, Self::Grad | Self::Hessian)
    }

    /// The type of the derivative, unless it has no meaning. `y` is operand 0, and `x` operand 1.
    pub fn infer(self, y: Operand<'_>, x: Operand<'_>) -> Result<Type, RuleError> {
        let name = self.name();
        if self.takes_loss() {
            self.check_loss(y)?;
        } else if !y.ty.is_continuous() {
            let message = format!(
                "`{name}` differentiates floats or complex numbers, but {}",
                y.typed()
            );
            return Err(RuleError::new(message).at(0));
        }
        if !x.ty.is_continuous() {
            let message = format!(
                "`{name}` is with respect to floats or complex numbers, but {}",
                x.typed()
            );
            return Err(RuleError::new(message).at(1));
        }
        let elem = match self {
            Self::Jvp => &y.ty.elem,
            Self::Grad | Self::Vjp => &x.ty.elem,
            Self::Jacobian => jacobian_elem(y, x)?,
            Self::Hessian if is_real(x) => &x.ty.elem,
            Self::Hessian => {
                let message = format!(
                    "`hessian` is with respect to real floats, but {}",
                    x.typed()
                );
                let help = "the real and imaginary parts have one each, and mixed ones: compute the loss from `complex(a, b)`, and take it by `a` and `b`";
                return Err(bounded(RuleError::new(message), x, help).at(1));
            }
        };
        let ty = Type::new(elem.clone(), self.shape(y.ty, x.ty));
        check_shape(&ty.shape)
            .map_err(|error| error.note(format!("this is the `{name}` of {y}")))?;
        Ok(ty)
    }

    /// The shape of the derivative.
    pub fn shape(self, y: &Type, x: &Type) -> Vec<Extent> {
        match self {
            Self::Jvp => y.shape.clone(),
            Self::Grad | Self::Vjp => x.shape.clone(),
            Self::Jacobian => [&y.shape[..], &x.shape].concat(),
            Self::Hessian => [&x.shape[..], &x.shape].concat(),
        }
    }

    fn check_loss(self, loss: Operand<'_>) -> Result<(), RuleError> {
        let refusal = |needs: &str| {
            let name = self.name();
            RuleError::new(format!("`{name}` needs {needs}, but {}", loss.typed())).at(0)
        };
        if loss.ty.rank() > 0 {
            return Err(refusal("a scalar loss").help("sum or average it first"));
        }
        match &loss.ty.elem {
            _ if is_real(loss) => Ok(()),
            Elem::Param(param) => Err(refusal("a loss that is a real float")
                .help(format!("write `{}: Float`", param.name))),
            _ if loss.ty.is_continuous() => {
                Err(refusal("a real loss").help("take `re`, `im` or `abs` of it first"))
            }
            _ => Err(refusal("a loss that is a float")),
        }
    }
}

/// Between complex numbers, one complex slope says all only if the function is holomorphic.
fn jacobian_elem<'a>(y: Operand<'a>, x: Operand<'a>) -> Result<&'a Elem, RuleError> {
    if is_real(y) {
        return Ok(&x.ty.elem);
    }
    let message = if !y.ty.elem.always(DType::is_complex) {
        format!(
            "`jacobian` needs to know whether {y} is complex, but {}",
            y.typed()
        )
    } else if is_real(x) {
        return Ok(&y.ty.elem);
    } else {
        format!(
            "`jacobian` needs one side to be real, but {} and {}",
            y.typed(),
            x.typed()
        )
    };
    let help = format!(
        "take that of `re({0})` and that of `im({0})`; for a holomorphic function, the conjugate of the first is the complex derivative",
        y.name
    );
    Err(bounded(RuleError::new(message), y, &help).at(0))
}

fn is_real(x: Operand<'_>) -> bool {
    x.ty.elem.is_in(Bound::Float.members())
}

/// `error` with the advice to bound the element parameter of `x`, or else with `help`.
fn bounded(error: RuleError, x: Operand<'_>, help: &str) -> RuleError {
    match &x.ty.elem {
        Elem::Param(param) => error.help(format!("write `{}: Float`", param.name)),
        _ => error.help(help),
    }
}

//! The `axes` argument of `tensordot`, read as PaddlePaddle reads it.

use crate::checks::resolve_axes;
use crate::error::{Operand, RuleError};
use crate::text::count;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axes {
    /// The last `n` axes of x with the first `n` of y.
    Count(isize),
    /// x's axes and y's axes. One list serves for both, and lists past the second are ignored.
    /// A flat list is one list.
    Lists(Vec<Vec<isize>>),
}

impl Default for Axes {
    fn default() -> Self {
        Self::Count(2)
    }
}

impl Axes {
    /// The paired axes of `x` and `y`.
    pub(crate) fn pairs(
        &self,
        x: Operand<'_>,
        y: Operand<'_>,
    ) -> Result<Vec<(usize, usize)>, RuleError> {
        let lists = match self {
            Self::Count(number) => return last_with_first(*number, x, y),
            Self::Lists(lists) => lists,
        };
        let of_x = lists.first().map_or(&[][..], Vec::as_slice);
        let of_y = lists.get(1).map_or(of_x, Vec::as_slice);
        let resolve = |own: &[isize], other: &[isize], operand, position| {
            let tail = other.get(own.len()..).unwrap_or_default();
            resolve_axes(&[own, tail].concat(), operand).map_err(|error| match tail {
                [] => error.at(position),
                _ => error
                    .note("the shorter list of axes is extended with the tail of the longer")
                    .at(position),
            })
        };
        Ok(resolve(of_x, of_y, x, 0)?
            .into_iter()
            .zip(resolve(of_y, of_x, y, 1)?)
            .collect())
    }
}

fn last_with_first(
    number: isize,
    x: Operand<'_>,
    y: Operand<'_>,
) -> Result<Vec<(usize, usize)>, RuleError> {
    let Ok(number) = usize::try_from(number) else {
        let error = RuleError::new(format!(
            "`axes = {number}` is negative, but a plain number counts the axes to sum"
        ));
        return Err(error.help(format!("to name an axis, write a list: `[{number}]`")));
    };
    for (position, operand) in [x, y].into_iter().enumerate() {
        if number > operand.ty.rank() {
            let (wanted, has) = (count(number, "axis", "axes"), operand.ty.rank());
            let message = format!("`tensordot` is to sum {wanted}, but {operand} has {has}");
            return Err(RuleError::new(message).note(operand.typed()).at(position));
        }
    }
    Ok((0..number)
        .map(|axis| (x.ty.rank() - number + axis, axis))
        .collect())
}

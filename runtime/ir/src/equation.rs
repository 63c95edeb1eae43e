//! NumPy's einsum equations: from a string and operand ranks to labels.

use crate::error::{Operand, RuleError};
use crate::text::count;

/// Labels from here up stand for the axes under `...`, counted from the right. Lower ones are the
/// code points of letters.
const ELLIPSIS: usize = 128;

/// An equation matched to its operands.
#[derive(Debug)]
pub(crate) struct Equation<'a> {
    text: &'a str,
    pub(crate) operands: Vec<Vec<usize>>,
    pub(crate) output: Vec<usize>,
    /// The column of the text that gave each axis of each operand its label.
    columns: Vec<Vec<usize>>,
}

/// The indices of one operand or of the output.
#[derive(Default)]
struct Term {
    start: usize,
    /// Each letter with its column.
    letters: Vec<(char, usize)>,
    /// The number of letters before `...`, and its column.
    ellipsis: Option<(usize, usize)>,
}

impl<'a> Equation<'a> {
    pub(crate) fn parse(text: &'a str, operands: &[Operand<'_>]) -> Result<Self, RuleError> {
        let (terms, output) = split(text)?;
        if terms.len() != operands.len() {
            let (has, given) = (
                count(terms.len(), "input term", "input terms"),
                count(operands.len(), "operand", "operands"),
            );
            return Err(RuleError::new(format!(
                "the equation {text:?} has {has} but is given {given}"
            )));
        }
        let mut equation = Self {
            text,
            operands: Vec::new(),
            output: Vec::new(),
            columns: Vec::new(),
        };
        let mut widest = 0;
        for (position, (term, x)) in terms.iter().zip(operands).enumerate() {
            let spare = x.ty.rank().checked_sub(term.letters.len());
            let Some(covered) = spare.filter(|&spare| spare == 0 || term.ellipsis.is_some()) else {
                let (axes, indices) = (
                    count(x.ty.rank(), "axis", "axes"),
                    count(term.letters.len(), "index", "indices"),
                );
                let error = marked(
                    format!("{x} has {axes} but the equation gives it {indices}"),
                    text,
                    term.start,
                );
                return Err(error.note(x.typed()).at(position));
            };
            widest = widest.max(covered);
            let (labels, columns) = term.labels(covered).into_iter().unzip();
            equation.operands.push(labels);
            equation.columns.push(columns);
        }
        equation.output = match output {
            Some(term) => equation.explicit_output(&term, widest)?,
            None => equation.implicit_output(widest),
        };
        Ok(equation)
    }

    /// What the equation calls a label.
    pub(crate) fn name(label: usize) -> String {
        match u8::try_from(label) {
            Ok(letter) if label < ELLIPSIS => char::from(letter).to_string(),
            _ => "...".into(),
        }
    }

    /// Adds the equation to an error, with a caret under the index of the axis at fault.
    pub(crate) fn mark(&self, mut error: RuleError) -> RuleError {
        if let (Some(operand), Some(axis)) = (error.operand, error.axis) {
            let later = std::mem::replace(
                &mut error.notes,
                caret(self.text, self.columns[operand][axis]).into(),
            );
            error.notes.extend(later);
        }
        error
    }

    /// The axes under `...`, then the letters that occur once, in code point order.
    fn implicit_output(&self, widest: usize) -> Vec<usize> {
        let mut uses = [0_usize; ELLIPSIS];
        for &label in self
            .operands
            .iter()
            .flatten()
            .filter(|&&label| label < ELLIPSIS)
        {
            uses[label] += 1;
        }
        let once = (0..ELLIPSIS).filter(|&label| uses[label] == 1);
        (ELLIPSIS..ELLIPSIS + widest).rev().chain(once).collect()
    }

    fn explicit_output(&self, term: &Term, widest: usize) -> Result<Vec<usize>, RuleError> {
        if widest > 0 && term.ellipsis.is_none() {
            let message = format!(
                "`...` stands for {} that the output leaves out",
                count(widest, "axis", "axes")
            );
            return Err(marked(message, self.text, term.start)
                .help("add `...` to the output, or name those axes to sum them"));
        }
        let mut output = Vec::new();
        for (label, column) in term.labels(widest) {
            let fault = if output.contains(&label) {
                "occurs twice in the output"
            } else if !self.operands.iter().any(|labels| labels.contains(&label)) {
                "is in the output but in no operand"
            } else {
                output.push(label);
                continue;
            };
            return Err(marked(
                format!("index `{}` {fault}", Self::name(label)),
                self.text,
                column,
            ));
        }
        Ok(output)
    }
}

impl Term {
    /// The label and column of each axis, when `...` covers `covered` of them.
    fn labels(&self, covered: usize) -> Vec<(usize, usize)> {
        let mut labels: Vec<_> = self
            .letters
            .iter()
            .map(|&(letter, column)| (letter as usize, column))
            .collect();
        if let Some((before, column)) = self.ellipsis {
            for axis in 0..covered {
                labels.insert(before, (ELLIPSIS + axis, column));
            }
        }
        labels
    }
}

/// The input terms and, after `->`, the output.
fn split(text: &str) -> Result<(Vec<Term>, Option<Term>), RuleError> {
    let characters: Vec<char> = text.chars().collect();
    let (mut inputs, mut term, mut in_output) = (Vec::new(), Term::default(), false);
    let mut column = 0;
    while column < characters.len() {
        let fault = |message: &str| Err(marked(message.into(), text, column));
        let mut finish = |width: usize| {
            inputs.push(std::mem::replace(
                &mut term,
                Term {
                    start: column + width,
                    ..Term::default()
                },
            ));
            width
        };
        column += match characters[column..] {
            [' ', ..] => {
                term.start += usize::from(term.start == column);
                1
            }
            [',', ..] if in_output => {
                return fault("an equation has one output, so no `,` may follow `->`");
            }
            [',', ..] => finish(1),
            ['-', '>', ..] if in_output => return fault("an equation may have only one `->`"),
            ['-', '>', ..] => {
                in_output = true;
                finish(2)
            }
            ['-' | '>', ..] => return fault("`-` and `>` may only appear together, as `->`"),
            ['.', '.', '.', ..] => match term.ellipsis.replace((term.letters.len(), column)) {
                None => 3,
                Some(_) => return fault("a term may have only one `...`"),
            },
            ['.', ..] => return fault("`.` may only appear in `...`"),
            [letter, ..] if letter.is_ascii_alphabetic() => {
                term.letters.push((letter, column));
                1
            }
            _ => {
                return fault(&format!(
                    "{:?} is not an index: use the letters a to z and A to Z",
                    characters[column]
                ));
            }
        };
    }
    if in_output {
        return Ok((inputs, Some(term)));
    }
    inputs.push(term);
    Ok((inputs, None))
}

fn marked(message: String, text: &str, column: usize) -> RuleError {
    caret(text, column)
        .into_iter()
        .fold(RuleError::new(message), RuleError::note)
}

/// The equation, and under it a caret. rustc cannot underline part of a string literal.
fn caret(text: &str, column: usize) -> [String; 2] {
    let shown: String = text
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    [
        format!("in \"{shown}\""),
        format!("    {}^", " ".repeat(column)),
    ]
}

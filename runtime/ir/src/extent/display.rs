//! Writing an extent as a user would: `H * D`, `N - K + 1`, `12 * (E / 12)`.

use std::fmt::{self, Display, Formatter};

use super::{Atom, Extent, Polynomial};

impl Display for Extent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.is_valid() {
            return f.write_str("?");
        }
        let mut terms = self.terms();
        if terms.is_empty() {
            return f.write_str("0");
        }
        let regrouped = regroup(&mut terms);
        terms.extend(
            regrouped
                .as_ref()
                .map(|atom| (1, std::slice::from_ref(atom))),
        );
        // Numbers go last, but something positive goes first.
        crate::sort_by_key(&mut terms, |&(coefficient, atoms)| {
            (atoms.is_empty(), coefficient < 0)
        });
        let first = terms.iter().position(|&(coefficient, _)| coefficient > 0);
        terms[..=first.unwrap_or(0)].rotate_right(1);

        for (position, (coefficient, atoms)) in terms.into_iter().enumerate() {
            f.write_str(match (position, coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let size = coefficient.unsigned_abs();
            let number = (size != 1 || atoms.is_empty()).then(|| size.to_string());
            let alone = number.is_none() && atoms.len() == 1 && (position > 0 || coefficient > 0);
            let factors = atoms.iter().map(|atom| match atom {
                Atom::Symbol(symbol) => symbol.name.to_string(),
                Atom::Quotient(over, under) if alone => {
                    format!("{} / {}", tight(over), tight(under))
                }
                Atom::Quotient(over, under) => format!("({} / {})", tight(over), tight(under)),
                Atom::Extreme(extreme, all) => {
                    let mut all = all.clone();
                    crate::sort_by_key(&mut all, |candidate| candidate.known().is_some());
                    format!("{}({})", extreme.name(), crate::list(&all))
                }
            });
            f.write_str(
                &number
                    .into_iter()
                    .chain(factors)
                    .collect::<Vec<_>>()
                    .join(" * "),
            )?;
        }
        Ok(())
    }
}

/// Takes out a quotient and the terms that normalising drew from it, and joins them again:
/// `(N + K) / 2 - K` was written as `(N - K) / 2`.
fn regroup(terms: &mut Vec<(i64, &[Atom])>) -> Option<Atom> {
    let (position, over, under) =
        terms
            .iter()
            .enumerate()
            .find_map(|(position, term)| match *term {
                (1, [Atom::Quotient(over, under)]) if under.known().is_some() => {
                    Some((position, over, under))
                }
                _ => None,
            })?;
    terms.remove(position);
    let (inside, mut whole) = (over.terms(), over.clone());
    let drawn = |(_, atoms): &mut (i64, &[Atom])| {
        !atoms.is_empty() && inside.iter().any(|(_, other)| other == atoms)
    };
    for (coefficient, atoms) in terms.extract_if(.., drawn) {
        whole = whole
            + under * &Extent::normalised(Some(Polynomial::term(coefficient, atoms.to_vec())));
    }
    Some(Atom::Quotient(whole, under.clone()))
}

/// In parentheses, unless it is one number, one name or one call.
fn tight(extent: &Extent) -> String {
    let is_factor = matches!(
        extent.terms()[..],
        [(1, [Atom::Symbol(_) | Atom::Extreme(..)])]
    );
    if extent.known().is_some() || is_factor {
        extent.to_string()
    } else {
        format!("({extent})")
    }
}

//! Spells lists, counts and names for messages.

use std::fmt;

/// Items with commas between them.
pub fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// A number and the noun that agrees with it: `1 axis`, `2 axes`.
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// `source` as an operand of any operator. A space outside all brackets means that it has one itself.
pub fn atom(source: &str) -> String {
    let mut depth = 0;
    let is_compound = source.chars().any(|letter| {
        depth += i32::from("([{".contains(letter)) - i32::from(")]}".contains(letter));
        depth == 0 && letter == ' '
    });
    match is_compound {
        true => format!("({source})"),
        false => source.to_owned(),
    }
}

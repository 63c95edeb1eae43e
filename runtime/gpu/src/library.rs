//! The WGSL functions that shaders call, of which each shader gets only those it needs.
//!
//! An elementwise function of one type is named like `exp_f32`, and a GPU computes exactly those
//! that are here. A file of `wgsl/` is a template: `$T` stands for each of its types in turn.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use eingraph_ir::{DType, Function};

/// The text of each declaration, by name.
static ITEMS: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    use DType::{C32, C64, F32, F64, I32, I64};
    let files: [(&str, &[DType]); 8] = [
        (include_str!("wgsl/words.wgsl"), &[F32]),
        (include_str!("wgsl/elementary.wgsl"), &[F32]),
        (include_str!("wgsl/element.wgsl"), &DType::ALL),
        (include_str!("wgsl/real.wgsl"), &[F32, F64, I32, I64]),
        (include_str!("wgsl/float.wgsl"), &[F32, F64]),
        (include_str!("wgsl/integer.wgsl"), &[I32, I64]),
        (include_str!("wgsl/complex.wgsl"), &[C32, C64]),
        (include_str!("wgsl/product.wgsl"), &[F32, F64, C32]),
    ];
    let mut items = HashMap::<String, String>::new();
    for (template, dtypes) in files {
        for &dtype in dtypes {
            let mut name = String::new();
            for line in instantiate(template, dtype).lines() {
                let code = line.split("//").next().unwrap_or_default();
                if code.starts_with(char::is_alphabetic) {
                    let before = code.split(['(', ':', '=']).next().unwrap_or_default();
                    name = words(before).last().unwrap_or_default().into();
                }
                if !code.is_empty() {
                    items.entry(name.clone()).or_default().extend([code, "\n"]);
                }
            }
        }
    }
    items
});

fn instantiate(template: &str, dtype: DType) -> String {
    let names = ["$U", "$I", "$SIGN", "$INFINITY", "$FRACTION", "$SPARE"];
    let values = match dtype.real().size() {
        8 => [
            "u64",
            "i64",
            "(1lu << 63u)",
            "(0x7fflu << 52u)",
            "52u",
            "11u",
        ],
        _ => ["u32", "i32", "(1u << 31u)", "(0xffu << 23u)", "23u", "8u"],
    };
    let text = (template.replace("$T", dtype.name())).replace("$PART", dtype.real().name());
    (names.iter().rev().zip(values.iter().rev()))
        .fold(text, |text, (name, value)| text.replace(name, value))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    (text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')).filter(|word| !word.is_empty())
}

pub(crate) fn has(function: Function, dtype: DType) -> bool {
    ITEMS.contains_key(&format!("{}_{dtype}", function.name()))
}

/// The iterations that the loops inside a function may take.
pub(crate) fn iterations(function: Function, dtype: DType) -> usize {
    match (function, dtype) {
        (Function::Pow, DType::I32 | DType::I64) => 64,
        (Function::Rem | Function::Remainder, DType::F32) => 36,
        (Function::Rem | Function::Remainder, DType::F64) => 192,
        _ => 0,
    }
}

/// `source`, followed by every declaration that it needs.
pub(crate) fn link(source: &str) -> String {
    let (mut linked, mut seen, mut unread) = (String::new(), HashSet::new(), vec![source]);
    while let Some(text) = unread.pop() {
        linked += text;
        let items = words(text).filter_map(|word| ITEMS.get_key_value(word));
        unread.extend(items.filter_map(|(name, item)| seen.insert(name).then_some(&**item)));
    }
    if words(&linked).any(|word| word == "f64") {
        linked.insert_str(0, "enable wgpu_f64;\n");
    }
    linked
}

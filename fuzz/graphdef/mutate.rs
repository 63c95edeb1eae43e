//! Changes to a GraphDef that leave a well-formed protobuf whose edges mostly lead somewhere, so
//! that inputs get past the decoder and into the rules of each op.

use eingraph::ExportOptions;
use fastrand::Rng;
use libfuzzer_sys::{fuzz_crossover, fuzz_mutator, fuzzer_mutate};
use prost::Message;

use crate::proto::{Attr, Dim, GraphDef, Node, Shape, integers, placeholder};

const EXTREMES: [i64; 10] = [
    64,
    65,
    1 << 16,
    i32::MAX as i64,
    i32::MIN as i64,
    1 << 32,
    1 << 61,
    1 << 62,
    i64::MAX,
    i64::MIN,
];
/// TensorFlow's codes of `f32`, `f64`, `i32`, `c32`, `i64`, `bool` and `c64`.
const DTYPES: [i32; 7] = [1, 2, 3, 8, 9, 10, 18];
const INT64: i32 = 9;

#[derive(Clone, PartialEq, Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
    #[prost(bytes, tag = "4")]
    content: Vec<u8>,
    #[prost(int32, repeated, tag = "7")]
    i32s: Vec<i32>,
    #[prost(int64, repeated, tag = "10")]
    i64s: Vec<i64>,
}

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = Rng::with_seed(seed.into());
    let mutated = match random.u8(..64) {
        0..8 => None,
        // Our own format, which describes each node in attributes, is reached through an export.
        8 => crate::import(&data[..size])
            .and_then(|graph| graph.as_graph_def(&ExportOptions::default()))
            .ok(),
        _ => GraphDef::decode(&data[..size]).ok().and_then(|mut def| {
            mutate(&mut def, &mut random)?;
            Some(def.bytes())
        }),
    };
    let written = mutated.and_then(|bytes| write(&bytes, &mut data[..max_size]));
    written.unwrap_or_else(|| fuzzer_mutate(data, size, max_size))
});

fuzz_crossover!(|first: &[u8], second: &[u8], out: &mut [u8], seed: u32| {
    let crossed = cross(first, second, &mut Rng::with_seed(seed.into()));
    crossed
        .and_then(|def| write(&def.bytes(), out))
        .unwrap_or(0)
});

fn write(bytes: &[u8], out: &mut [u8]) -> Option<usize> {
    out.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(bytes.len())
}

/// Adds a node of the second file, with its constants, and gives it operands from the first.
fn cross(first: &[u8], second: &[u8], random: &mut Rng) -> Option<GraphDef> {
    let (mut def, donor) = (
        GraphDef::decode(first).ok()?,
        GraphDef::decode(second).ok()?,
    );
    let mut node = random.choice(&donor.nodes)?.clone();
    let operand = random.choice(&def.nodes)?.name.clone();
    for input in &mut node.inputs {
        let is_constant = |node: &&Node| node.name == *input && node.op == "Const";
        match donor.nodes.iter().find(is_constant) {
            Some(constant) => {
                *input = format!("n{}", def.nodes.len());
                let name = input.clone();
                def.nodes.push(Node {
                    name,
                    ..constant.clone()
                });
            }
            None => input.clone_from(&operand),
        }
    }
    node.name = format!("n{}", def.nodes.len());
    def.nodes.push(node);
    Some(def)
}

fn mutate(def: &mut GraphDef, random: &mut Rng) -> Option<()> {
    if random.u8(..8) == 0 && !def.functions().is_empty() {
        return mutate_functions(def, random);
    }
    let mut nodes = Vec::from_iter(def.all_nodes());
    let other = Node::clone(random.choice(&nodes)?);
    let node = nodes.swap_remove(random.usize(..nodes.len()));
    let key = random.choice(Vec::from_iter(node.attrs.keys().cloned()));
    match random.u8(..24) {
        0 => node.op = other.op,
        1 | 2 => *random.choice(&mut node.inputs)? = other.name,
        3 => node.inputs.push(format!("^{}", other.name)),
        4 => resize(&mut node.inputs, other.name, random),
        5 => drop(node.attrs.remove(&key?)),
        6 => {
            let (key, attr) = random.choice(other.attrs)?;
            node.attrs.insert(key, attr);
        }
        7 => *node = placeholder(&node.name, random.choice(DTYPES)?, &numbers(random)),
        8 => {
            let values = Vec::from_iter(numbers(random).into_iter().map(|x| x as i32));
            let sizes = [values.len() as i64];
            let rank = usize::from(values.len() != 1 || random.bool());
            *node = integers(&node.name, &sizes[..rank], &values);
        }
        9 => text(&mut node.device, random),
        10 => drop(def.nodes.pop()),
        11 if random.u8(..4) == 0 => def.forget_eingraph(),
        12 => {
            let (old, new) = (
                node.attrs.values().find_map(|attr| attr.dtype),
                random.choice(DTYPES),
            );
            let attrs = def.all_nodes().flat_map(|node| node.attrs.values_mut());
            (attrs.filter(|attr| attr.dtype == old && old.is_some())).for_each(|x| x.dtype = new);
        }
        13..18 if node.attrs.contains_key("value") => {
            attribute(node.attrs.get_mut("value")?, random)?;
            let tensor = Tensor::decode(node.attrs["value"].tensor.as_deref()?).ok()?;
            node.attr("dtype").dtype = Some(tensor.dtype);
        }
        _ => attribute(node.attrs.get_mut(&key?)?, random)?,
    }
    Some(())
}

/// Changes what a function takes or gives, or has a node name another function, such as its own.
fn mutate_functions(def: &mut GraphDef, random: &mut Rng) -> Option<()> {
    let other = random.choice(&*def.functions())?.signature.clone();
    let function = random.choice(def.functions())?;
    let (node, signature) = (random.choice(&function.nodes)?, &mut function.signature);
    match random.u8(..6) {
        0 => resize(&mut signature.inputs, random.choice(other.inputs)?, random),
        1 => resize(
            &mut signature.outputs,
            random.choice(other.outputs)?,
            random,
        ),
        2 => {
            let edge = format!("{}:output:{}", node.name, random.u8(..2));
            *random.choice(function.returned.values_mut())? = edge;
        }
        _ => {
            let mut names = Vec::new();
            for (key, attr) in def.all_nodes().flat_map(|node| &mut node.attrs) {
                let listed = attr.list.iter_mut().flat_map(|list| &mut list.functions);
                names.extend(
                    listed
                        .chain(&mut attr.function)
                        .map(|named| &mut named.name),
                );
                names.extend(attr.text.as_mut().filter(|_| key.ends_with("_body")));
            }
            *random.choice(names)? = other.name;
        }
    }
    Some(())
}

fn attribute(attr: &mut Attr, random: &mut Rng) -> Option<()> {
    attr.int = attr.int.map(|_| number(random));
    attr.float = attr
        .float
        .map(|_| number(random) as f32 / number(random) as f32);
    attr.truth = attr.truth.map(|truth| !truth);
    attr.dtype = attr.dtype.and(random.choice(DTYPES));
    attr.shape.iter_mut().for_each(|x| shape(x, random));
    attr.text.iter_mut().for_each(|x| text(x, random));
    if let Some(bytes) = &mut attr.tensor {
        *bytes = tensor(Tensor::decode(&bytes[..]).ok()?, random).encode_to_vec();
    }
    if let Some(list) = &mut attr.list {
        match (
            random.choice(&mut list.shapes),
            random.choice(&mut list.texts),
        ) {
            (Some(chosen), _) => shape(chosen, random),
            (_, Some(chosen)) if random.u8(..4) > 0 => text(chosen, random),
            (_, Some(chosen)) => {
                let copy = chosen.clone();
                resize(&mut list.texts, copy, random);
            }
            _ => edit(&mut list.ints, number(random), random),
        }
    }
    Some(())
}

/// Changes the shape, or an element, which may make a tensor of `i32` one of `i64`.
fn tensor(mut tensor: Tensor, random: &mut Rng) -> Tensor {
    if tensor.dtype == crate::proto::INT32 {
        let (words, _) = tensor.content.as_chunks();
        (tensor.i32s).extend(words.iter().map(|&word| i32::from_le_bytes(word)));
    } else if tensor.dtype == INT64 {
        let (words, _) = tensor.content.as_chunks();
        (tensor.i64s).extend(words.iter().map(|&word| i64::from_le_bytes(word)));
    }
    // A tensor that lists too few elements repeats the last, and one that lists none holds zeros.
    tensor.content.clear();
    let value = number(random);
    if i32::try_from(value).is_err() && !tensor.i32s.is_empty() {
        tensor.i64s = tensor.i32s.drain(..).map(i64::from).collect();
        tensor.dtype = INT64;
    }
    match (
        random.choice(&mut tensor.i32s),
        random.choice(&mut tensor.i64s),
    ) {
        (Some(element), _) if random.u8(..4) > 0 => *element = value as i32,
        (_, Some(element)) if random.u8(..4) > 0 => *element = value,
        _ => shape(tensor.shape.get_or_insert_default(), random),
    }
    tensor
}

fn shape(shape: &mut Shape, random: &mut Rng) {
    shape.unknown_rank = random.u8(..32) == 0;
    edit(
        &mut shape.dims,
        Dim {
            size: number(random),
        },
        random,
    );
}

/// Replaces a number in the text, as in an extent or a subscript, or else changes its bytes.
fn text(text: &mut String, random: &mut Rng) {
    let digits = Vec::from_iter(
        text.match_indices(|c: char| c.is_ascii_digit())
            .map(|x| x.0),
    );
    if let Some(at) = random.choice(digits).filter(|_| random.u8(..4) > 0) {
        let word = match random.u8(..8) {
            0 => format!(
                "{} {} {}",
                &text[at..=at],
                number(random),
                ["+", "*", "/", "min", "max"][random.usize(..5)]
            ),
            1 => "d0".into(),
            _ => number(random).to_string(),
        };
        return text.replace_range(at..=at, &word);
    }
    let (size, mut bytes) = (text.len(), text.clone().into_bytes());
    bytes.resize(size + 48, 0);
    let size = fuzzer_mutate(&mut bytes, size, size + 48);
    *text = String::from_utf8_lossy(&bytes[..size]).into();
}

fn edit<T>(list: &mut Vec<T>, item: T, random: &mut Rng) {
    match list.is_empty() || random.u8(..3) == 0 {
        true => resize(list, item, random),
        false => {
            let at = random.usize(..list.len());
            list[at] = item;
        }
    }
}

fn resize<T>(list: &mut Vec<T>, item: T, random: &mut Rng) {
    match list.is_empty() || random.bool() {
        true => list.insert(random.usize(..=list.len()), item),
        false => drop(list.remove(random.usize(..list.len()))),
    }
}

fn number(random: &mut Rng) -> i64 {
    match random.u8(..5) {
        0 => EXTREMES[random.usize(..EXTREMES.len())],
        _ => random.i64(-2..6),
    }
}

fn numbers(random: &mut Rng) -> Vec<i64> {
    (0..random.usize(..5)).map(|_| number(random)).collect()
}

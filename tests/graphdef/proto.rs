//! Enough of TensorFlow's messages to look into a GraphDef, change it, or make one.

use std::collections::BTreeMap;

use prost::Message;

pub const FLOAT: i32 = 1;
pub const INT32: i32 = 3;
pub const BOOL: i32 = 10;
pub const HALF: i32 = 19;

#[derive(Clone, PartialEq, Message)]
pub struct GraphDef {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(message, optional, tag = "2")]
    pub library: Option<Library>,
    #[prost(bytes, optional, tag = "4")]
    pub versions: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Library {
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<Function>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Function {
    #[prost(message, required, tag = "1")]
    pub signature: Signature,
    #[prost(message, repeated, tag = "3")]
    pub nodes: Vec<Node>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub returned: BTreeMap<String, String>,
}

/// With no more than a name, this is also a function as the value of an attribute.
#[derive(Clone, PartialEq, Message)]
pub struct Signature {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes, repeated, tag = "2")]
    pub inputs: Vec<Vec<u8>>,
    #[prost(bytes, repeated, tag = "3")]
    pub outputs: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    #[prost(string, repeated, tag = "3")]
    pub inputs: Vec<String>,
    #[prost(string, tag = "4")]
    pub device: String,
    #[prost(btree_map = "string, message", tag = "5")]
    pub attrs: BTreeMap<String, Attr>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attr {
    #[prost(message, optional, tag = "1")]
    pub list: Option<List>,
    #[prost(string, optional, tag = "2")]
    pub text: Option<String>,
    #[prost(int64, optional, tag = "3")]
    pub int: Option<i64>,
    #[prost(float, optional, tag = "4")]
    pub float: Option<f32>,
    #[prost(bool, optional, tag = "5")]
    pub truth: Option<bool>,
    #[prost(int32, optional, tag = "6")]
    pub dtype: Option<i32>,
    #[prost(message, optional, tag = "7")]
    pub shape: Option<Shape>,
    #[prost(bytes, optional, tag = "8")]
    pub tensor: Option<Vec<u8>>,
    #[prost(message, optional, tag = "10")]
    pub function: Option<Signature>,
}

#[derive(Clone, PartialEq, Message)]
pub struct List {
    #[prost(string, repeated, tag = "2")]
    pub texts: Vec<String>,
    #[prost(int64, repeated, tag = "3")]
    pub ints: Vec<i64>,
    #[prost(message, repeated, tag = "7")]
    pub shapes: Vec<Shape>,
    #[prost(message, repeated, tag = "9")]
    pub functions: Vec<Signature>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "2")]
    pub dims: Vec<Dim>,
    #[prost(bool, tag = "3")]
    pub unknown_rank: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dim {
    #[prost(int64, tag = "1")]
    pub size: i64,
}

#[derive(Clone, PartialEq, Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
    #[prost(int32, repeated, tag = "7")]
    values: Vec<i32>,
}

impl GraphDef {
    pub fn of(nodes: impl Into<Vec<Node>>) -> Self {
        Self {
            nodes: nodes.into(),
            library: None,
            // `producer: 100`
            versions: Some(vec![8, 100]),
        }
    }

    pub fn parse(bytes: &[u8]) -> Self {
        Self::decode(bytes).unwrap()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    pub fn functions(&mut self) -> &mut [Function] {
        (self.library.as_mut()).map_or(&mut [], |library| &mut library.functions)
    }

    /// Those of the graph, and then those of its functions.
    pub fn all_nodes(&mut self) -> impl Iterator<Item = &mut Node> {
        let functions = self.library.iter_mut().flat_map(|x| &mut x.functions);
        (self.nodes.iter_mut()).chain(functions.flat_map(|function| &mut function.nodes))
    }

    /// Leaves only what TensorFlow itself would write.
    pub fn forget_eingraph(&mut self) {
        (self.all_nodes()).for_each(|node| node.attrs.retain(|key, _| !key.starts_with('_')));
    }

    #[track_caller]
    pub fn node(&mut self, name: &str) -> &mut Node {
        self.nodes
            .iter_mut()
            .find(|node| node.name == name)
            .unwrap()
    }
}

impl Node {
    /// Replaces an attribute.
    pub fn attr(&mut self, key: &str) -> &mut Attr {
        self.attrs.insert(key.into(), Attr::default());
        self.attrs.get_mut(key).unwrap()
    }
}

pub fn shape(sizes: &[i64]) -> Shape {
    Shape {
        dims: sizes.iter().map(|&size| Dim { size }).collect(),
        unknown_rank: false,
    }
}

pub fn node(name: &str, op: &str, inputs: &[&str]) -> Node {
    Node {
        name: name.into(),
        op: op.into(),
        inputs: inputs.iter().map(|&input| input.into()).collect(),
        device: String::new(),
        attrs: BTreeMap::new(),
    }
}

pub fn placeholder(name: &str, dtype: i32, sizes: &[i64]) -> Node {
    let mut node = node(name, "Placeholder", &[]);
    node.attr("dtype").dtype = Some(dtype);
    node.attr("shape").shape = Some(shape(sizes));
    node
}

pub fn integers(name: &str, sizes: &[i64], values: &[i32]) -> Node {
    let tensor = Tensor {
        dtype: INT32,
        shape: Some(shape(sizes)),
        values: values.into(),
    };
    let mut node = node(name, "Const", &[]);
    node.attr("dtype").dtype = Some(INT32);
    node.attr("value").tensor = Some(tensor.encode_to_vec());
    node
}

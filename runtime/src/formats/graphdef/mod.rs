//! TensorFlow's GraphDef, which is our one format for graphs.
//!
//! Export writes TensorFlow ops that compute each node, and attributes that describe the node
//! itself. Import goes by the attributes where they still hold, and by the ops everywhere else.
//! The protobuf types stay in this module.

mod description;
mod device;
mod export;
mod function;
mod import;
mod proto;
mod stamp;
mod survey;
mod tensor;

pub use export::ExportOptions;
pub use import::ImportOptions;

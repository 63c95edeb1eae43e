//! The `--device` option of the examples.

use std::error::Error;

use eingraph::{Cluster, Config};

/// The other ranks of a cluster stay in here, and serve the first.
pub fn config(name: &str) -> Result<Config, Box<dyn Error>> {
    match name {
        "cpu" => Ok(Config::default()),
        "cluster" => Ok(Config::default().cluster(&Cluster::join()?)),
        _ => Err(format!("--device takes `cpu` or `cluster`, not `{name}`").into()),
    }
}

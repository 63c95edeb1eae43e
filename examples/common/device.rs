//! The `--device` option of the examples.

use eingraph::{Cluster, Config, Device};

/// The other ranks of a cluster stay in here, and serve the first.
pub fn config(name: &str) -> Result<Config, String> {
    match name {
        "cpu" => Ok(Config::default()),
        "gpu" => Ok(Config::default().device(Device::Gpu)),
        "cluster" => {
            Ok(Config::default().cluster(&Cluster::join().map_err(|error| error.to_string())?))
        }
        _ => Err(format!(
            "--device takes `cpu`, `gpu` or `cluster`, not `{name}`"
        )),
    }
}

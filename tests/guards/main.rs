//! What an `if` guards, and `check_finite`. With the feature `gpu`, each case also runs there.

mod faults;
mod finite;
mod gradients;
mod random;
mod subscripts;

use eingraph::Config;

/// The default, and each setting that changes the plan.
fn configs() -> Vec<Config> {
    let mut configs = vec![
        Config::default(),
        Config::default().optimize(false),
        Config::default().memory_limit(16 << 20),
    ];
    if cfg!(feature = "gpu") {
        configs.push(Config::default().device(eingraph::Device::Gpu));
    }
    configs
}

/// Runs a `fn` under each of the [`configs`], which must agree, and gives the result or the message.
macro_rules! run {
    ($function:ident($($argument:expr),*)) => {{
        let run = |config| $function::prepare(config)?.run($($argument),*);
        let configs = crate::configs();
        let all = configs.iter().map(run).map(|x| x.map_err(|error| error.to_string()));
        all.reduce(|first, other| {
            assert_eq!(first, other);
            first
        })
        .unwrap()
    }};
}
use run;

#[path = "../common/errors.rs"]
mod errors;
use errors::assert_fails;

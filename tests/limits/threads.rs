//! Threads that the system refuses, and rayon's global pool, which is the program's to start.

use eingraph::{Config, Result, graph};
use ndarray::Array2;

use crate::{CAP, confined, confined_with};

graph! {
    fn layers<N>(x: f32[N, N]) -> f32[N, N] { relu(x @ x - 1) @ x }
}

fn run(config: &Config) -> Result<()> {
    let x = Array2::ones((200, 200));
    assert_eq!(
        layers::prepare(config)?.run(&x)?,
        Array2::from_elem((200, 200), 199.0 * 200.0)
    );
    Ok(())
}

fn helpers() -> usize {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")));
    names.filter(|name| name.trim() == "eingraph").count()
}

fn assert_the_global_pool_can_be_configured() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3);
    pool.stack_size(1 << 20).build_global().unwrap();
}

#[test]
fn a_run_leaves_the_global_pool_unstarted() {
    confined(|| {
        run(&Config::default())?;
        assert_eq!(helpers(), 1);
        assert_the_global_pool_can_be_configured();
        Ok(())
    });
}

/// There is no room for the stack of a thread, unless it asks for a smaller one.
#[test]
fn a_run_goes_on_alone_where_the_system_refuses_threads() {
    confined_with(CAP, &[("RUST_MIN_STACK", CAP.to_string())], || {
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());
        for threads in [0, 8, 0] {
            run(&Config::default().threads(threads))?;
        }
        assert_eq!(helpers(), 0);
        assert_the_global_pool_can_be_configured();
        Ok(())
    });
}

#[test]
fn a_run_goes_on_with_the_threads_that_it_is_granted() {
    confined_with(CAP, &[("RUST_MIN_STACK", (CAP / 4).to_string())], || {
        for _ in 0..3 {
            run(&Config::default().threads(16))?;
        }
        assert!((1..4).contains(&helpers()), "{}", helpers());
        Ok(())
    });
}

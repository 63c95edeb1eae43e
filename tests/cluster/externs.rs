//! Users' kernels and calls that are not inlined, which run on the host among work that does not.

use eingraph::{Config, Error, Graph, Result, Session, feeds, graph};
use ndarray::{Array1, ArrayView1, ArrayViewMut1};

fn reverse(
    x: ArrayView1<f32>,
    mut y: ArrayViewMut1<f32>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    assert!(x[0] >= -1.0, "far too low");
    if x[0] < 0.0 {
        return Err("too low".into());
    }
    y.assign(&x.slice(ndarray::s![..;-1]));
    Ok(())
}

/// Each level calls the next twice.
macro_rules! doubling {
    ($last:ident;) => {
        graph! { fn $last<N>(x: f32[N]) -> f32[N] { x + 1 } }
    };
    ($first:ident; $second:ident $($rest:ident)*) => {
        graph! { fn $first<N>(x: f32[N]) -> f32[N] { let y: f32[N] = $second(x); $second(y) } }
        doubling!($second; $($rest)*);
    };
}

doubling!(a; b c d e f g h i j k l m n o p q r s t u v);

graph! {
    extern fn reversed<N>(x: f32[N]) -> f32[N] = reverse;

    graph Model {
        input shift: f32[];
        input is_endless: bool[];
        on(split = 0) { var state: f32[12] = arange(12); }
        on(worker = 1) { let once = reversed(2 * state + shift) + 1; }
        let mut x = state + shift;
        for _ in 0..3 { x = reversed(x) * 2; }
        on(split = 0) { pub let update = assign(state, once + x); }

        // The side that is not taken is far too large to inline, so the largest calls all stay.
        let mut y: f32[12] = l(state);
        y = l(y);
        if is_endless { y = a(y); }
        pub let counted = y;
    }
}

pub fn check(config: &Config) -> Result<()> {
    let graph = Graph::new();
    let (model, session) = (Model::new_in(&graph)?, Session::with_config(&graph, config));
    let mut state = Array1::range(0.0, 12.0, 1.0);
    let plan = session.plan(&model.counted, feeds![model.is_endless => false])?;
    assert!(plan.to_string().contains("call "), "{plan}");
    let counted = session.run(&model.counted, feeds![model.is_endless => false])?;
    assert_eq!(counted, &state + 2048.0);

    for reason in ["too low", "it panicked: far too low"] {
        let shift = if reason == "too low" { -0.5 } else { -1e6_f32 };
        match session.run(&model.update, feeds![model.shift => shift]) {
            Err(Error::Kernel { reason: found, .. }) => assert_eq!(found, reason),
            other => panic!("{other:?}"),
        }
        assert_eq!(session.get(&model.state)?, state);
        state = state.slice(ndarray::s![..;-1]).mapv(|x| 10.0 * x + 10.0);
        assert_eq!(
            session.run(&model.update, feeds![model.shift => 1.0_f32])?,
            state
        );
    }
    Ok(())
}

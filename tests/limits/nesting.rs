//! The limits on how deep loops, calls and messages nest, and that a small stack holds them.

use eingraph::{AnyTensor, DType, Graph, Result, Session, feeds, graph};
use ndarray::arr0;

use crate::proto::GraphDef;
use crate::{assert_fails, assert_usable, confined, export, import};

fn nested(depth: usize, x: &AnyTensor) -> Result<Vec<AnyTensor>> {
    match depth {
        0 => Ok(vec![(x * x)?]),
        _ => x.graph().repeat(1, &[x], |_, x| nested(depth - 1, &x[0])),
    }
}

#[test]
fn loops_nest_32_deep() {
    confined(|| {
        let graph = Graph::new();
        let x = graph.input("x", DType::F64, ())?;
        let y = nested(32, &x)?[0].named("y")?;
        y.grad(&x)?.named("slope")?;
        let expected = [9.0, 6.0].map(|value| arr0(value).into());
        for graph in [import(&export(&graph)?)?, graph.clone()] {
            let session = Session::new(&graph);
            assert_eq!(session.run(["y", "slope"], feeds!["x" => 3.0])?, expected);
            let plan = session.plan("y", feeds!["x" => 3.0])?.to_string();
            assert_eq!(plan.matches("1 step of:").count(), 32);
        }

        let version = graph.version();
        for depth in [33, usize::MAX] {
            assert_fails(
                nested(depth, &x),
                "may nest 32 deep, and these are nested 33",
            );
        }
        assert_eq!(graph.version(), version);
        assert_usable(&Session::new(&graph));
        Ok(())
    });
}

#[test]
fn calls_nest_128_deep() {
    fn inside(depth: usize, x: &AnyTensor) -> Result<Vec<AnyTensor>> {
        match depth {
            0 => Ok(vec![(x * x)?]),
            _ => x.graph().recompute(&[x], |x| inside(depth - 1, &x[0])),
        }
    }
    confined(|| {
        let graph = Graph::new();
        let x = graph.input("x", DType::F64, ())?;
        let y = inside(128, &x)?[0].named("y")?;
        y.grad(&x)?.named("slope")?;
        let expected = [9.0, 6.0].map(|value| arr0(value).into());
        for graph in [import(&export(&graph)?)?, graph.clone()] {
            let found = Session::new(&graph).run(["y", "slope"], feeds!["x" => 3.0])?;
            assert_eq!(found, expected);
        }
        assert_fails(inside(129, &x), "may nest 128 deep");
        Ok(())
    });
}

/// Each level of these takes stack, and the blocks call each other without end.
#[test]
fn calls_and_the_blocks_in_them_nest_128_deep_together() {
    graph! { fn plain(x: f64[]) -> f64[] { let y: f64[] = again(x); y } }
    graph! { fn again(x: f64[]) -> f64[] { let y: f64[] = plain(x); y } }
    graph! {
        fn unrolled(mut x: f64[]) -> f64[] {
            for _ in 0..1 { for _ in 0..1 { for _ in 0..1 { for _ in 0..1 { for _ in 0..1 {
                for _ in 0..1 { on(everywhere) { let y: f64[] = back(x); x = y; } }
            } } } } }
            x
        }
    }
    graph! { fn back(x: f64[]) -> f64[] { let y: f64[] = unrolled(x); y } }
    graph! {
        fn rolled(mut x: f64[]) -> f64[] {
            for _ in 0..1 { let y: f64[] = one(x); x = y; }
            x
        }
    }
    graph! {
        fn one(x: f64[]) -> f64[] { two(x) }
        fn two(x: f64[]) -> f64[] { let y: f64[] = rolled(x); y }
    }
    graph! { #[recompute] fn traced(x: f64[]) -> f64[] { let y: f64[] = retraced(x); y } }
    graph! { #[recompute] fn retraced(x: f64[]) -> f64[] { let y: f64[] = traced(x); y } }
    confined(|| {
        let x = 1.0;
        for outcome in [
            plain::run(x),
            unrolled::run(x),
            rolled::run(x),
            traced::run(x),
        ] {
            assert_fails(outcome, "nest more than 128 deep");
        }
        Ok(())
    });
}

#[test]
fn messages_that_nest_without_end_are_refused() {
    confined(|| {
        // Field 3 is not one that the importer knows. These bytes open it as a group, and close it.
        let groups = |depth| [vec![0x1b; depth], vec![0x1c; depth]].concat();
        let file = |depth| [GraphDef::of([]).bytes(), groups(depth)].concat();
        assert_eq!(import(&file(100))?.version(), 0);
        for depth in [101, 1 << 20] {
            assert_fails(import(&file(depth)), "recursion limit");
        }
        Ok(())
    });
}

//! `check_finite` names the node that first makes a NaN, unless an `if` leaves that out.

use eingraph::{
    AnyTensor, Config, DType, Error, Feeds, Graph, Kernel, Result, RunOptions, Session, feeds,
    graph,
};
use ndarray::array;

use crate::configs;

const INF: f32 = f32::INFINITY;

/// The message of a checked run, which is the same under each configuration.
#[track_caller]
fn verdict<'a>(y: &AnyTensor, feeds: impl Fn() -> Feeds<'a>) -> Option<String> {
    let options = RunOptions::default().check_finite(true);
    let run = |config: Config| {
        let session = Session::with_config(y.graph(), &config);
        let plain = format!("{:?}", session.run(y, feeds()).unwrap());
        match session.run_with(y, feeds(), &options) {
            Ok((checked, _)) => assert_eq!(format!("{checked:?}"), plain),
            Err(error @ Error::Nan { .. }) => return Some(error.to_string()),
            Err(other) => panic!("{other}"),
        }
        None
    };
    let all = Vec::from_iter(configs().into_iter().map(run));
    assert!(all.iter().all(|other| *other == all[0]), "{all:?}");
    all[0].clone()
}

graph! {
    fn root<N>(x: f32[N]) -> f32[N] {
        let r = sqrt(x);
        r
    }

    graph Cases<N> {
        input x: f32[N];
        let logs = log(x);
        pub let total = sum[i](logs[i] * 2);
        pub let best = argmax[i](logs[i]);
        let roots = sqrt(x);
        pub let guarded = if x > -5 { roots + 1 } else { 0 };
        let big = exp(x);
        let halved = big / 2;
        pub let gap = big - halved;
        pub let squashed = 1 / (1 + big) + (isinf(big) as f32);
        let masked = if x > 0 { x } else { -inf };
        pub let weights[i] = softmax[i](masked[i]);
        let peak = max[i](masked[i]);
        pub let by_hand = masked - peak;
        pub let called = root(x);
        let mut h = x;
        for t in 0..5 {
            let lower = h - 1;
            h = if t < 9 { sqrt(lower) } else { h };
        }
        pub let looped = h;
        pub let late = if x > 10 { h } else { 0 };
    }
}

#[test]
fn it_names_the_node_the_position_and_the_operands() -> Result<()> {
    let cases = Cases::new_in(&Graph::new())?;
    let check = |y: &AnyTensor, x: &[f32]| verdict(y, || feeds![cases.x => x]);
    let in_logs = Some("`log` makes a NaN in `logs` at [1], from -2.0".to_owned());
    assert_eq!(check(&cases.total, &[1.0, -2.0, -3.0]), in_logs);
    assert_eq!(check(&cases.best, &[1.0, -2.0]), in_logs);
    assert_eq!(check(&cases.total, &[1.0, 0.0]), None);
    assert!(
        check(&cases.called, &[-1.0])
            .unwrap()
            .contains("`called/root/r`")
    );
    assert_eq!(check(&cases.guarded, &[-9.0, 4.0]), None);
    assert_eq!(
        check(&cases.guarded, &[-9.0, 4.0, -1.0]).unwrap(),
        "`sqrt` makes a NaN in `roots` at [2], from -1.0"
    );
    Ok(())
}

#[test]
fn an_infinity_is_traced_to_its_node_unless_it_was_fed() -> Result<()> {
    let cases = Cases::new_in(&Graph::new())?;
    let check = |y: &AnyTensor, x: &[f32]| verdict(y, || feeds![cases.x => x]);
    assert_eq!(
        check(&cases.gap, &[INF, f32::NAN, 100.0]).unwrap(),
        "`-` makes a NaN in `gap` at [2], from inf and inf\nthe infinity comes from `big`"
    );
    assert_eq!(check(&cases.gap, &[INF, f32::NAN, 0.0]), None);
    assert_eq!(check(&cases.total, &[f32::NAN, 1.0]), None);
    assert_eq!(check(&cases.squashed, &[100.0]), None);
    assert_eq!(check(&cases.weights, &[-1.0, -2.0]), None);
    assert!(
        check(&cases.by_hand, &[-1.0, -2.0])
            .unwrap()
            .contains("from -inf and -inf")
    );
    Ok(())
}

#[test]
fn in_a_loop_it_gives_the_step() -> Result<()> {
    let cases = Cases::new_in(&Graph::new())?;
    let check = |y: &AnyTensor, x: &[f32]| verdict(y, || feeds![cases.x => x]);
    // 5 becomes 2, 1 and 0.
    let message = check(&cases.looped, &[1e30, 5.0]).unwrap();
    assert!(
        message.ends_with("at [1], from -1.0, in step 3 of its loop"),
        "{message}"
    );
    assert_eq!(check(&cases.late, &[5.0]), None);
    let message = check(&cases.late, &[5.0, 20.0]).unwrap();
    assert!(
        message.starts_with("`sqrt`") && message.ends_with("at [1], in step 3 of its loop"),
        "{message}"
    );
    Ok(())
}

#[test]
fn it_follows_branches_products_and_kernels() -> Result<()> {
    let graph = Graph::new();
    let (x, on) = (
        graph.input("x", DType::F32, [2])?,
        graph.input("on", DType::Bool, ())?,
    );
    let chosen = graph.cond(&on, || Ok(vec![x.asin()?]), || Ok(vec![x.clone()]))?;
    assert_eq!(
        verdict(&chosen[0], || feeds![x => &[0.0_f32, 2.0], on => false]),
        None
    );
    let message = verdict(&chosen[0], || feeds![x => &[0.0_f32, 2.0], on => true]).unwrap();
    assert!(
        message.starts_with("`asin`") && message.ends_with("from 2.0"),
        "{message}"
    );

    let dot = x.reciprocal()?.matmul(&x)?;
    let message = verdict(&dot, || feeds![x => &[0.0_f32, 2.0]]).unwrap();
    assert!(
        message.starts_with("`contract`") && message.contains("infinity comes from"),
        "{message}"
    );

    let kernel = Kernel::new("own_log", |call| {
        call.output::<f32>(0)?
            .assign(&call.input::<f32>(0)?.mapv(f32::ln));
        Ok(())
    });
    let logs = graph
        .call_kernel(&kernel, &[&x], &[(DType::F32, x.shape())])?
        .remove(0);
    let message = verdict(&logs, || feeds![x => &[1.0_f32, -1.0]]).unwrap();
    assert!(
        message.starts_with("`own_log`") && message.ends_with("at [1]"),
        "{message}"
    );
    assert_eq!(verdict(&logs, || feeds![x => &[1.0_f32, f32::NAN]]), None);
    let guarded = x.greater(0.0)?.select(&logs, 0.0)?;
    assert_eq!(verdict(&guarded, || feeds![x => &[1.0_f32, -1.0]]), None);
    Ok(())
}

#[test]
fn a_loop_that_takes_no_step_makes_no_nan() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [2])?;
    let is_large = |y: &[AnyTensor]| y[0].sum(&[0])?.greater(5.0);
    let last = graph.while_loop(&[&x], is_large, |y| Ok(vec![(&y[0] - x.log()?)?]))?;
    assert_eq!(verdict(&last[0], || feeds![x => &[3.0_f32, -1.0]]), None);
    let message = verdict(&last[0], || feeds![x => &[9.0_f32, -1.0]]).unwrap();
    assert!(message.starts_with("`log` makes a NaN"), "{message}");
    Ok(())
}

#[test]
fn a_failure_changes_no_variable_and_other_runs_are_as_they_were() -> Result<()> {
    graph! {
        graph Decay {
            var w: f32[2] = [4.0, 1.0];
            pub let step = assign(w, sqrt(w - 3));
        }
    }
    for config in configs() {
        let decay = Decay::new_in(&Graph::new())?;
        let session = Session::with_config(decay.w.graph(), &config);
        let plan = session.plan(&decay.step, feeds![])?.to_string();
        let checked = |check| {
            session.run_with(
                &decay.step,
                feeds![],
                &RunOptions::default().check_finite(check),
            )
        };
        let Err(Error::Nan {
            op,
            position,
            operands,
            step,
            ..
        }) = checked(true)
        else {
            panic!("there is no error");
        };
        assert_eq!(
            (&*op, position, operands.to_vec(), step),
            ("sqrt", vec![1], vec!["-2.0".to_owned()], None)
        );
        assert_eq!(session.get(&decay.w)?, array![4.0, 1.0]);
        assert_eq!(session.plan(&decay.step, feeds![])?.to_string(), plan);
        assert!(checked(false)?.0[1].is_nan());
    }
    Ok(())
}

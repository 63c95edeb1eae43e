//! Loops and branches give what they would give written out, from a plan of one step.

use eingraph::{
    AnyArray, AnyTensor, Config, DType, Error, Extent, Graph, Result, RunOptions, Session, feeds,
};
use fastrand::Rng;
use ndarray::{Array1, Array2, array};

use crate::support::{plain, steps, uses};

const SIDE: usize = 4;

/// Random steps on square matrices of integers, which wrap and so are exact.
struct Steps<'a> {
    graph: &'a Graph,
    outside: &'a [AnyTensor],
    is_rolled: bool,
}

impl Steps<'_> {
    fn repeat(&self, seed: u64, depth: usize, initial: &[AnyTensor]) -> Result<Vec<AnyTensor>> {
        let mut rng = Rng::with_seed(seed);
        let (count, may_break) = (rng.usize(..=SIDE), rng.bool());
        let step = |number: &AnyTensor, x: &[AnyTensor]| self.step(seed + 1, depth, number, x);
        let step_and_test = |number: &AnyTensor, x: &[AnyTensor]| {
            let next = step(number, x)?;
            let is_done = is_multiple(&next[0], 3)?;
            Ok((next, is_done))
        };
        match (self.is_rolled, may_break) {
            (true, false) => return self.graph.repeat(count, initial, step),
            (true, true) => return self.graph.repeat_until(count, initial, step_and_test),
            (false, _) => {}
        }
        let (mut x, mut has_ended) = (initial.to_vec(), self.graph.constant(false)?);
        for number in 0..count {
            let (next, is_done) = step_and_test(&self.graph.constant(number as i64)?, &x)?;
            x = choose(&has_ended, &x, &next)?;
            has_ended = (has_ended | (is_done & self.graph.constant(may_break)?)?)?;
        }
        Ok(x)
    }

    fn branch(
        &self,
        seed: u64,
        depth: usize,
        number: &AnyTensor,
        x: &[AnyTensor],
    ) -> Result<Vec<AnyTensor>> {
        // The planner settles some of these tests.
        let test = match seed % 4 {
            0 => self.graph.size(DType::I64, (seed % 8) as usize)?.less(1)?,
            _ => is_multiple(&x[1], 2)?,
        };
        let side = |side: u64| self.step(seed + side, depth, number, x);
        match self.is_rolled {
            true => self.graph.cond(&test, || side(1), || side(2)),
            false => choose(&test, &side(1)?, &side(2)?),
        }
    }

    fn step(
        &self,
        seed: u64,
        depth: usize,
        number: &AnyTensor,
        carried: &[AnyTensor],
    ) -> Result<Vec<AnyTensor>> {
        let mut rng = Rng::with_seed(seed);
        let mut known = [self.outside, carried].concat();
        let mut next = carried.to_vec();
        for _ in 0..rng.usize(..7) {
            let place = rng.usize(..next.len());
            let mut any = || known[rng.usize(..known.len())].clone();
            let (other, y) = (any(), any());
            let x = if rng.bool() { &next[place] } else { &other };
            next[place] = match rng.u8(..13) {
                0 => x.matmul(&y)?,
                1 => x.transpose(&[1, 0])?,
                2 => x.scatter(number, 0, y.gather(number, 1)?)?,
                3 => x.scatter_add(number, 1, y.sum(&[0])?)?,
                4 => (x * number)?,
                5 => x.slice(0, 1, SIDE - 1, 1)?.pad(&[(0, 1), (0, 0)], 7)?,
                6 => y,
                7 if depth < 2 => {
                    let inner = self.repeat(rng.u64(..1 << 40), depth + 1, &[x.clone(), y])?;
                    inner[rng.usize(..2)].clone()
                }
                9 | 10 if depth < 3 => {
                    let seed = rng.u64(..1 << 40);
                    let both = self.branch(seed, depth + 1, number, &[x.clone(), y])?;
                    known.push(both[1].clone());
                    both[0].clone()
                }
                8 => (x - x.max(&[1])?)?,
                _ => (x + y)?,
            };
            known.push(next[place].clone());
        }
        Ok(next)
    }
}

fn is_multiple(x: &AnyTensor, of: i64) -> Result<AnyTensor> {
    (x.sum(&[0, 1])? % of)?.equal(0)
}

fn choose(test: &AnyTensor, then: &[AnyTensor], otherwise: &[AnyTensor]) -> Result<Vec<AnyTensor>> {
    let pairs = then.iter().zip(otherwise);
    pairs
        .map(|(then, otherwise)| test.select(then, otherwise))
        .collect()
}

#[test]
fn random_loops_agree_with_their_steps_written_out() -> Result<()> {
    for seed in 0..500 {
        let (graph, mut rng) = (Graph::new(), Rng::with_seed(seed));
        let data = Array2::from_shape_simple_fn((SIDE, SIDE), || rng.i64(-9..9));
        let x = graph.input("x", DType::I64, [SIDE, SIDE])?;
        let outside = [x.clone(), (&x * 3)?, graph.eye(DType::I64, SIDE)?];
        let initial = Vec::from_iter((0..rng.usize(1..4)).map(|_| outside[rng.usize(..3)].clone()));
        let [rolled, written] = [true, false].map(|is_rolled| {
            let steps = Steps {
                graph: &graph,
                outside: &outside,
                is_rolled,
            };
            let mut last = steps.repeat(7 * seed, 0, &initial).unwrap();
            // Not every value is wanted, and the first of one may be wanted too.
            last.truncate(1 + seed as usize % 3);
            last.extend(outside.get(seed as usize % 5).cloned());
            last
        });
        let feeds = || feeds![x => data.t()];
        let expected = Session::with_config(&graph, &plain()).run(&written, feeds())?;
        for (config, fetches) in [
            (Config::default(), &rolled),
            (plain(), &rolled),
            (Config::default(), &written),
        ] {
            let session = Session::with_config(&graph, &config);
            let plan = session.plan(fetches, feeds())?;
            assert_eq!(
                session.run(fetches, feeds())?,
                expected,
                "seed {seed}:\n{plan}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_plan_does_not_grow_with_the_count() -> Result<()> {
    let graph = Graph::new();
    let n = Extent::dimension("N");
    let (times, x) = (
        graph.input("times", DType::F64, [&n])?,
        graph.input("x", DType::F64, [2])?,
    );
    let last = graph.repeat(&n, &[&x], |step, x| {
        Ok(vec![(&x[0] + times.gather(step, 0)?)?])
    })?;
    let session = Session::new(&graph);
    let rows = [0, 10, 10_000].map(|count| {
        let ones = Array1::<f64>::ones(count);
        let feeds = || feeds![times => &ones, x => &[0.0, 0.5]];
        let expected = array![count as f64, count as f64 + 0.5];
        assert_eq!(session.run(&last[0], feeds()).unwrap(), expected.into());
        session
            .plan(&last[0], feeds())
            .unwrap()
            .to_string()
            .lines()
            .count()
    });
    assert_eq!(rows[1], rows[2]);
    Ok(())
}

#[test]
fn a_step_writes_its_row_in_place_and_what_never_changes_is_computed_once() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [8])?;
    let start = [x.clone(), graph.zeros(DType::F32, [1000, 8])?, x.clone()];
    let last = graph.repeat(1000, &start, |step, carried| {
        let next = (&carried[0] * x.cos()?)?;
        Ok(vec![
            next.clone(),
            carried[1].scatter(step, 0, &next)?,
            carried[2].sin()?,
        ])
    })?;
    let plan = Session::new(&graph).plan(&last[1], feeds![x => &[0.5_f32; 8]])?;
    let text = plan.to_string();
    let inside = Vec::from_iter(
        text.lines()
            .filter(|row| row.split(' ').next().unwrap().contains('.')),
    );
    assert!(
        inside.len() == 2 && !inside.concat().contains("copy") && !inside.concat().contains("cos"),
        "{plan}"
    );
    assert_eq!((uses(&plan, "cos"), uses(&plan, "sin")), (1, 0), "{plan}");
    assert!(plan.peak_bytes() < 33_000 && steps(&plan) <= 4, "{plan}");
    Ok(())
}

#[test]
fn a_loop_reports_progress_and_can_be_stopped() -> Result<()> {
    let graph = Graph::new();
    let last = graph.repeat(1_usize << 50, &[graph.constant(0.5)?], |_, x| {
        Ok(vec![x[0].cos()?])
    })?;
    let options = RunOptions::default().timeout(std::time::Duration::from_millis(20));
    let session = Session::new(&graph);
    assert!(matches!(
        session.run_with(&last[0], feeds![], &options),
        Err(Error::TimedOut { .. })
    ));

    let last = graph.repeat(5000, &[graph.constant(0.5)?], |_, x| Ok(vec![x[0].cos()?]))?;
    let seen = std::sync::Mutex::new(Vec::new());
    let options =
        RunOptions::default().progress(|progress| seen.lock().unwrap().push(progress.fraction()));
    session.run_with(&last[0], feeds![], &options)?;
    let seen = seen.lock().unwrap();
    assert!(seen.len() > 100 && seen.is_sorted() && seen.last() == Some(&1.0));
    Ok(())
}

#[test]
fn a_loop_reads_variables_where_it_stands() -> Result<()> {
    let graph = Graph::new();
    let w = graph.variable("w", &graph.constant(1_i64)?)?;
    let total = || graph.repeat(3, &[graph.constant(0_i64)?], |_, x| Ok(vec![(&x[0] + &w)?]));
    let (before, after) = (total()?, graph.control_dependencies(w.assign(10)?, total)?);
    let found = Session::new(&graph).run([&before[0], &after[0]], feeds![])?;
    assert_eq!(found, [3_i64, 30].map(|x| AnyArray::from(ndarray::arr0(x))));
    Ok(())
}

#[test]
fn a_refused_loop_leaves_the_graph_as_it_was() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [3])?;
    let w = graph.variable("w", &graph.zeros(DType::F32, [3])?)?;
    let version = graph.version();
    let refusal = |step: &dyn Fn(&AnyTensor) -> Result<Vec<AnyTensor>>| {
        let error = graph
            .repeat(2, &[&x], |_, carried| step(&carried[0]))
            .unwrap_err();
        assert_eq!(graph.version(), version);
        error.to_string()
    };
    assert!(
        refusal(&|x| Ok(vec![x.sum(&[0])?])).contains("`x` is f32[3], and cannot become f32[]")
    );
    assert!(refusal(&|_| Ok(vec![])).contains("carries 1 value, but its step gives 0"));
    assert!(refusal(&|x| Ok(vec![w.assign(x)?])).contains("a loop cannot hold the assign"));
    assert!(
        refusal(&|_| Ok(vec![graph.input("y", DType::F32, [3])?]))
            .contains("cannot hold the input `y`")
    );

    let mut leaked = None;
    graph.repeat(2, &[&x], |_, carried| {
        Ok(vec![leaked.insert(carried[0].exp()?).clone()])
    })?;
    let leaked = leaked.unwrap();
    let fetched = Session::new(&graph).run(&leaked, feeds![]);
    for error in [leaked.exp().unwrap_err(), fetched.unwrap_err()] {
        assert!(matches!(error, Error::OtherGraph { .. }));
        assert!(error.to_string().contains("was made inside a loop"));
    }

    let is_small = |x: &[AnyTensor]| x[0].sum(&[0])?.less(1.0);
    let summed = graph.while_loop(&[&x], is_small, |x| Ok(vec![x[0].sum(&[0])?]));
    let message = summed.unwrap_err().to_string();
    assert!(message.contains("`x` is f32[3], and cannot become f32[]"));
    Ok(())
}

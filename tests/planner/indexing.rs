//! Gathers and scatters: their errors, what they fuse with, and when they copy nothing.

use eingraph::{
    AnyTensor, Config, DType, Dyn, Error, Extent, Graph, Result, Session, Tensor, feeds,
};
use fastrand::Rng;
use ndarray::{Array1, Array2, Axis, array, s};

use crate::support::{random, steps, uses};

#[test]
fn an_index_out_of_bounds_is_named_with_its_value() -> Result<()> {
    let graph = Graph::new();
    let table = graph.input("table", DType::F32, (Extent::dimension("V"), 2))?;
    let ids = graph.input("ids", DType::I32, [3])?;
    let session = Session::new(&graph);
    for tensor in [
        table.gather(&ids, 0)?,
        table.scatter(&ids, 0, 1.0)?,
        table.scatter_add(&ids, 0, 1.0)?,
    ] {
        for (rows, given, value) in [(5, [0, 5, 9], 5), (5, [4, 0, -1], -1), (0, [0, 0, 0], 0)] {
            let data = Array2::<f32>::zeros((rows, 2));
            let error = session
                .run(&tensor, feeds![table => &data, ids => &given])
                .unwrap_err();
            let expected = format!(
                "index `ids` holds {value}, which is out of bounds for axis 0 of `table`, whose extent is {rows}"
            );
            assert_eq!(error.to_string(), expected);
        }
    }
    let constant = table.gather(&graph.constant(i64::MAX)?, 1)?;
    let error = session
        .run(&constant, feeds![table => &[[0.0_f32; 2]]])
        .unwrap_err();
    assert!(matches!(
        error,
        Error::OutOfBounds {
            value: i64::MAX,
            axis: 1,
            extent: 2,
            ..
        }
    ));
    Ok(())
}

#[test]
fn windows_feed_a_product_and_padding_takes_its_producer_in() -> Result<()> {
    let graph = Graph::new();
    let (x, w) = (
        graph.input("x", DType::F32, [3, 40])?,
        graph.input("w", DType::F32, [8, 3, 5])?,
    );
    let padded = x.tanh()?.pad(&[(0, 0), (2, 2)], 0.0)?;
    let y = AnyTensor::einsum("ock,cik->oi", &[&w, &padded.windows(1, 5, 2)?])?;
    let (data, weights) = (random(1, &[3, 40]), random(2, &[8, 3, 5]));
    let (session, feeds) = (Session::new(&graph), feeds![x => &data, w => &weights]);
    let plan = session.plan(&y, feeds.clone())?;
    assert_eq!(
        (steps(&plan), uses(&plan, "scatter"), uses(&plan, "gather")),
        (3, 0, 0),
        "{plan}"
    );
    for (at, &found) in session.run(&y, feeds)?.into_array::<f32>()?.indexed_iter() {
        let term = |n: usize| {
            let position = (2 * at[1] + n % 5).wrapping_sub(2);
            data.get([n / 5, position])
                .map_or(0.0, |x| x.tanh() * weights[[at[0], n / 5, n % 5]])
        };
        assert!((found - (0..15).map(term).sum::<f32>()).abs() < 1e-5);
    }
    Ok(())
}

#[test]
fn a_large_gather_is_tiled_with_what_reads_it() -> Result<()> {
    let graph = Graph::new();
    let (table, ids) = (
        graph.input("table", DType::F32, [50, 256])?,
        graph.input("ids", DType::I64, [200, 100])?,
    );
    let bags = table
        .gather(&ids, 0)?
        .sum(&[1])?
        .typed::<f32, (Dyn, Dyn)>()?;
    let data = Array2::from_shape_fn((50, 256), |(v, d)| (v * d % 7) as f32);
    let chosen = Array2::from_shape_fn((200, 100), |(b, t)| ((b + t * t) % 50) as i64);
    let (session, feeds) = (Session::new(&graph), feeds![table => &data, ids => &chosen]);
    let plan = session.plan(&bags, feeds.clone())?;
    assert!(plan.peak_bytes() < 200 * 100 * 256, "{plan}");
    for (found, ids) in session
        .run(&bags, feeds)?
        .rows()
        .into_iter()
        .zip(chosen.rows())
    {
        let ids = Vec::from_iter(ids.iter().map(|&id| id as usize));
        assert_eq!(found, data.select(Axis(0), &ids).sum_axis(Axis(0)));
    }
    Ok(())
}

#[test]
fn a_scatter_copies_only_a_value_that_is_still_wanted() -> Result<()> {
    let graph = Graph::new();
    let (x, at) = (
        graph.input("x", DType::F32, [64, 64])?,
        graph.input("at", DType::I64, ())?,
    );
    let product = x.matmul(&x)?;
    let once = product.scatter(&at, 0, 1.0)?;
    let twice = once.scatter_add(&at, 1, once.gather(&graph.constant(0_i64)?, 0)?)?;
    let (session, data) = (Session::new(&graph), random(1, &[64, 64]));
    let plan = |fetches: &[&AnyTensor]| session.plan(fetches, feeds![x => &data, at => 3_i64]);
    let whole_copies = |plan: eingraph::Plan| plan.to_string().matches("f32[64, 64]  copy").count();
    assert_eq!(whole_copies(plan(&[&twice])?), 0);
    assert!(plan(&[&twice])?.peak_bytes() < 64 * 64 * 4 + 1024);
    assert_eq!(whole_copies(plan(&[&twice, &product])?), 1);
    Ok(())
}

struct Cache {
    graph: Graph,
    cache: Tensor<i64, (Dyn, Dyn)>,
    rows: AnyTensor,
    column: AnyTensor,
    /// The sums of the cache before and after each kind of write.
    writes: [[Tensor<i64, ()>; 2]; 3],
}

fn cache() -> Result<Cache> {
    let graph = Graph::new();
    let cache = graph.variable("cache", &graph.zeros(DType::I64, [40, 16])?)?;
    let (rows, column) = (
        graph.input("rows", DType::I64, [2])?,
        graph.input("column", DType::I64, ())?,
    );
    let sums = |next: AnyTensor| {
        Ok([
            cache.sum(&[0, 1])?.typed()?,
            cache.assign(next)?.sum(&[0, 1])?.typed()?,
        ])
    };
    let by_rows = cache.scatter(&rows, 0, (&column + 1)?)?;
    let writes = [
        sums(by_rows.clone())?,
        sums(by_rows.scatter_add(&column, 1, 5)?)?,
        sums((&cache + 1)?)?,
    ];
    Ok(Cache {
        cache: cache.typed()?,
        graph,
        rows,
        column,
        writes,
    })
}

#[test]
fn a_write_to_a_variable_copies_none_of_it() -> Result<()> {
    let Cache {
        graph,
        rows,
        column,
        writes,
        ..
    } = cache()?;
    let plan =
        Session::new(&graph).plan(&writes[1], feeds![rows => &[1_i64, 2], column => 3_i64])?;
    assert_eq!(uses(&plan, "copy"), 0, "{plan}");
    Ok(())
}

#[test]
fn a_patched_variable_survives_failures_sets_and_forks() -> Result<()> {
    let Cache {
        graph,
        cache,
        rows,
        column,
        writes,
    } = cache()?;
    let mut rng = Rng::with_seed(1);
    let mut sessions = vec![(
        Session::with_config(&graph, &Config::default()),
        Array2::<i64>::zeros((40, 16)),
    )];
    for _ in 0..600 {
        let chosen = rng.usize(..sessions.len());
        let (session, expected) = &mut sessions[chosen];
        let (given, at) = (array![rng.i64(0..40), rng.i64(0..42)], rng.i64(0..17));
        let kind = [0, 0, 0, 1, 1, 1, 2][rng.usize(..7)];
        let outcome = session.run(&writes[kind], feeds![rows => &given, column => at]);
        if (kind < 2 && given[1] >= 40) || (kind == 1 && at == 16) {
            assert!(matches!(outcome, Err(Error::OutOfBounds { .. })));
        } else {
            let before = expected.sum();
            match kind {
                2 => *expected += 1,
                _ => (given.iter()).for_each(|&row| expected.row_mut(row as usize).fill(at + 1)),
            }
            if kind == 1 {
                expected
                    .slice_mut(s![.., at as usize])
                    .mapv_inplace(|x| x + 5);
            }
            assert_eq!(outcome?, [before, expected.sum()]);
        }
        assert_eq!(session.get(&cache)?, *expected);
        match rng.u8(..40) {
            0 => {
                *expected = Array2::from_shape_simple_fn((40, 16), || rng.i64(0..9));
                session.set(&cache, &*expected)?;
            }
            1 => {
                let fork = (session.fork()?, expected.clone());
                sessions.push(fork);
            }
            _ => {}
        }
    }
    Ok(())
}

#[test]
fn random_numbers_have_their_moments_and_depend_only_on_the_seed() -> Result<()> {
    const LEN: usize = 200_001;
    let graph = Graph::new();
    let seed = graph.input("seed", DType::I64, ())?;
    for dtype in [DType::F32, DType::F64] {
        let both = [seed.uniform(dtype, [LEN])?, seed.normal(dtype, [LEN])?];
        let both = both.map(|x| x.cast(DType::F64).unwrap().typed::<f64, (Dyn,)>().unwrap());
        let run = |threads, value: i64| {
            Session::with_config(&graph, &Config::default().threads(threads))
                .run(&both, feeds![seed => value])
        };
        let ([u, n], [other, _]) = (run(1, 7)?, run(1, 8)?);
        assert_eq!([u.clone(), n.clone()], run(3, 7)?);
        assert!(u.iter().all(|x| (0.0..1.0).contains(x)));
        let centred = &u - 0.5;
        // Each is a mean with its expected value and the deviation of one term.
        let means: [(Array1<f64>, f64, f64); 8] = [
            (u.clone(), 0.5, 0.29),
            (u.pow2(), 1.0 / 3.0, 0.3),
            (n.clone(), 0.0, 1.0),
            (n.pow2(), 1.0, 1.42),
            (n.powi(4), 3.0, 9.8),
            (&centred * &n, 0.0, 0.29),
            (&centred * (other - 0.5), 0.0, 0.084),
            (
                &centred.slice(s![1..]) * &centred.slice(s![..-1]),
                0.0,
                0.084,
            ),
        ];
        for (terms, expected, deviation) in means {
            assert!(
                (terms.mean().unwrap() - expected).abs() < 4.5 * deviation / (LEN as f64).sqrt()
            );
        }
    }
    Ok(())
}

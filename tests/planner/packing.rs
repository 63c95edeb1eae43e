//! An operand that is packed once is packed again whenever its values change.

use eingraph::{AnyTensor, Config, DType, Graph, Result, Session, feeds};
use ndarray::{ArrayD, Ix2};

use crate::processors;
use crate::support::{assert_close, plain, random};

/// Rows of weights this long are too far apart to be read in place, on any processor.
const WIDTH: usize = 160;

/// `relu(x @ w)`, which is tiled if there are many rows.
struct Layer {
    graph: Graph,
    x: AnyTensor,
    w: AnyTensor,
    y: AnyTensor,
    rows: ArrayD<f32>,
}

fn weights(seed: u64) -> ArrayD<f32> {
    random(seed, &[WIDTH, WIDTH])
}

impl Layer {
    fn new(rows: usize, w: impl FnOnce(&Graph) -> Result<AnyTensor>) -> Result<Self> {
        let graph = Graph::new();
        let (x, w) = (graph.input("x", DType::F32, [rows, WIDTH])?, w(&graph)?);
        let (y, rows) = (x.matmul(&w)?.relu()?, random(0, &[rows, WIDTH]));
        Ok(Self {
            graph,
            x,
            w,
            y,
            rows,
        })
    }

    fn with_a_variable(rows: usize) -> Result<Self> {
        Self::new(rows, |graph| {
            graph.variable("w", &graph.constant(&weights(1))?)
        })
    }

    fn expected(&self, w: &ArrayD<f32>) -> ndarray::Array2<f32> {
        let [x, w] = [&self.rows, w].map(|x| x.view().into_dimensionality::<Ix2>().unwrap());
        let product = eingraph::tensordot(&x, &w, 1).unwrap();
        product.mapv(|y| y.max(0.0)).into_dimensionality().unwrap()
    }

    /// The second run packs, if the first has not, and the third uses what it packed.
    #[track_caller]
    fn assert_uses(&self, session: &Session, w: &ArrayD<f32>) -> Result<()> {
        let (feeds, expected) = (feeds![self.x => &self.rows], self.expected(w));
        let plan = session.plan(&self.y, feeds.clone())?;
        assert!(plan.to_string().contains("packed once"), "{plan}");
        for _ in 0..3 {
            assert_close(
                session.run(&self.y, feeds.clone())?,
                expected.clone(),
                &plan,
            );
        }
        Ok(())
    }
}

#[test]
fn every_processor_packs_the_operands_of_these_tests() -> Result<()> {
    let folded = Layer::new(64, |graph| graph.constant(&weights(1))? * -1.0)?;
    let [few, many] = [64, 2000].map(Layer::with_a_variable);
    for layer in [folded, few?, many?] {
        let flipped = layer.x.matmul(&layer.w.transpose(&[1, 0])?)?.relu()?;
        for processor in processors::each(&Config::default()) {
            let session = Session::with_config(&layer.graph, &processor.config);
            for y in [&layer.y, &flipped] {
                let (plan, name) = (
                    session.plan(y, feeds![layer.x => &layer.rows])?,
                    processor.name,
                );
                assert!(plan.to_string().contains("packed once"), "{name}:\n{plan}");
            }
        }
    }
    Ok(())
}

#[test]
fn packed_copies_are_right_for_any_caches() -> Result<()> {
    let layer = Layer::with_a_variable(300)?;
    for processor in processors::each(&Config::default()).filter(|processor| processor.can_run) {
        let session = Session::with_config(&layer.graph, &processor.config);
        layer.assert_uses(&session, &weights(1))?;
    }
    Ok(())
}

/// Up to eight tiles of rows read short rows of weights where they lie, so a copy would save nothing.
#[test]
fn higher_tiles_leave_short_rows_unpacked() -> Result<()> {
    let graph = Graph::new();
    let w = graph.unset_variable("w", DType::F32, [96, 96])?;
    for (level, tile_rows) in [("avx2", 6), ("avx512", 8), ("neon", 8)] {
        let config = Config::default().imagine_processor(level, 48 << 10, 1280 << 10);
        for rows in [8 * tile_rows, 9 * tile_rows] {
            let x = graph.input("x", DType::F32, [rows, 96])?;
            let data = random(0, &[rows, 96]);
            let plan =
                Session::with_config(&graph, &config).plan(x.matmul(&w)?, feeds![x => &data])?;
            let is_packed = plan.to_string().contains("packed once");
            assert_eq!(is_packed, rows > 8 * tile_rows, "{level}:\n{plan}");
        }
    }
    Ok(())
}

#[test]
fn a_variable_is_followed_through_set_assign_fork_and_load() -> Result<()> {
    for rows in [64, 2000] {
        let layer = Layer::with_a_variable(rows)?;
        let (session, directory) = (Session::new(&layer.graph), tempfile::tempdir().unwrap());
        let (path, negate) = (directory.path().join("w"), layer.w.assign((-&layer.w)?)?);
        layer.assert_uses(&session, &weights(1))?;
        session.save(&path)?;

        session.set(&layer.w, &weights(2))?;
        layer.assert_uses(&session, &weights(2))?;
        // Assigns may take turns with two buffers.
        for sign in [-1.0, 1.0, -1.0] {
            session.run(negate.done(), feeds![])?;
            layer.assert_uses(&session, &(weights(2) * sign))?;
        }

        let fork = session.fork()?;
        layer.assert_uses(&fork, &-weights(2))?;
        fork.run(negate.done(), feeds![])?;
        layer.assert_uses(&session, &-weights(2))?;
        session.load(&path)?;
        layer.assert_uses(&fork, &weights(2))?;
        layer.assert_uses(&session, &weights(1))?;
    }
    Ok(())
}

#[test]
fn one_run_may_use_a_variable_before_and_after_it_assigns() -> Result<()> {
    let layer = Layer::with_a_variable(64)?;
    let negate = layer.w.assign((-&layer.w)?)?;
    let after = (layer.graph).control_dependencies(&negate, || layer.x.matmul(&layer.w)?.relu())?;
    let (session, feeds) = (Session::new(&layer.graph), feeds![layer.x => &layer.rows]);
    layer.assert_uses(&session, &weights(1))?;
    let plan = session.plan((&layer.y, &after), feeds.clone())?;
    for sign in [1.0, -1.0, 1.0] {
        let (old, new) = session.run((&layer.y, &after), feeds.clone())?;
        assert_close(old, layer.expected(&(weights(1) * sign)), &plan);
        assert_close(new, layer.expected(&(weights(1) * -sign)), &plan);
    }
    Ok(())
}

#[test]
fn what_is_fed_in_place_of_a_packed_operand_is_read_anew() -> Result<()> {
    let constant = Layer::new(64, |graph| graph.constant(&weights(1)))?;
    for layer in [constant, Layer::with_a_variable(64)?] {
        let (session, mut fed) = (Session::new(&layer.graph), weights(2));
        for seed in [3, 4] {
            layer.assert_uses(&session, &weights(1))?;
            fed.assign(&weights(seed));
            let feeds = feeds![layer.x => &layer.rows, layer.w => &fed];
            let plan = session.plan(&layer.y, feeds.clone())?;
            assert_close(session.run(&layer.y, feeds)?, layer.expected(&fed), &plan);
        }
    }
    Ok(())
}

#[test]
fn each_view_of_an_operand_has_its_own_packed_copy() -> Result<()> {
    let layer = Layer::with_a_variable(64)?;
    let (session, feeds) = (Session::new(&layer.graph), feeds![layer.x => &layer.rows]);
    let flipped = layer.x.matmul(&layer.w.transpose(&[1, 0])?)?.relu()?;
    let plan = session.plan(&flipped, feeds.clone())?;
    assert!(plan.to_string().contains("packed once"), "{plan}");
    for _ in 0..2 {
        layer.assert_uses(&session, &weights(1))?;
        let expected = layer.expected(&weights(1).reversed_axes());
        assert_close(session.run(&flipped, feeds.clone())?, expected, &plan);
    }
    Ok(())
}

#[test]
fn a_folded_operand_is_packed() -> Result<()> {
    let layer = Layer::new(64, |graph| graph.constant(&weights(1))? * -1.0)?;
    layer.assert_uses(&Session::new(&layer.graph), &-weights(1))
}

#[test]
fn nothing_is_packed_under_a_limit_or_without_the_optimiser() -> Result<()> {
    let layer = Layer::with_a_variable(64)?;
    for config in [Config::default().memory_limit(1 << 30), plain()] {
        let session = Session::with_config(&layer.graph, &config);
        let plan = session.plan(&layer.y, feeds![layer.x => &layer.rows])?;
        assert!(!plan.to_string().contains("packed"), "{plan}");
    }
    Ok(())
}

//! Gathers and scatters against a loop over every point.

mod memcheck;

use eingraph_ir::{Combine, DType};
use eingraph_kernels::{
    Access, Indexed, Indexing, Input, Output, Reach, Subscript, Threads, Transfer,
};
use fastrand::Rng;
use memcheck::{Fence, step};

/// A layout without overlaps, with its axes in any order and direction, and its buffer's length.
fn layout(rng: &mut Rng, shape: &[usize]) -> (Access, usize) {
    let mut order = Vec::from_iter(0..shape.len());
    rng.shuffle(&mut order);
    let (mut strides, mut len) = (vec![0; shape.len()], 1);
    for axis in order {
        strides[axis] = len as isize * [1, 1, 1, -1][rng.usize(..4)];
        len *= shape[axis] + usize::from(rng.u8(..5) == 0);
    }
    let offset = -Reach::new(0, shape.iter().copied().zip(strides.clone())).start;
    (Access { offset, strides }, len)
}

fn at(access: &Access, point: &[usize]) -> isize {
    access.offset
        + (point.iter().zip(&access.strides))
            .map(|(&n, stride)| n as isize * stride)
            .sum::<isize>()
}

fn points(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |flat: usize| {
        let inner = |axis: usize| shape[axis + 1..].iter().product::<usize>();
        Vec::from_iter((0..shape.len()).map(|axis| flat / inner(axis) % shape[axis]))
    })
}

fn check(seed: u64, longest: usize) {
    let rng = &mut Rng::with_seed(seed);
    let shape = Vec::from_iter((0..rng.usize(..4)).map(|_| rng.usize(1..=longest)));
    let (mut subscripts, mut indices) = (Vec::new(), Vec::new());
    for _ in 0..rng.usize(1..4) {
        let mut strides = vec![0; shape.len()];
        for _ in 0..rng.usize(..3).min(shape.len()) {
            strides[rng.usize(..shape.len())] = [1, 1, 2, -1][rng.usize(..4)];
        }
        let reach = Reach::new(0, shape.iter().copied().zip(strides.clone()));
        let room = rng.usize(..4);
        let index = rng.bool().then(|| {
            let (mut access, len) = layout(rng, &shape);
            (access.strides.iter_mut()).for_each(|stride| *stride *= isize::from(rng.bool()));
            indices.push(Vec::from_iter((0..len).map(|_| rng.i64(0..=room as i64))));
            access
        });
        let (extent, offset) = (reach.end.abs_diff(reach.start) + room, -reach.start);
        subscripts.push(Subscript {
            extent,
            affine: Access { offset, strides },
            index,
        });
    }
    let extents = Vec::from_iter(subscripts.iter().map(|subscript| subscript.extent));
    let ((dense, dense_len), (table, table_len)) = (layout(rng, &shape), layout(rng, &extents));
    let indexing = Indexing {
        dtype: DType::I32,
        shape,
        dense,
        table,
        subscripts,
    };
    let pairs = Vec::from_iter(points(&indexing.shape).map(|point| {
        let mut values = indices.iter();
        let position = Vec::from_iter(indexing.subscripts.iter().map(|subscript| {
            let value = (subscript.index.as_ref()).map_or(0, |index| {
                values.next().unwrap()[at(index, &point) as usize]
            });
            (at(&subscript.affine, &point) + value as isize) as usize
        }));
        [
            at(&indexing.dense, &point) as usize,
            at(&indexing.table, &position) as usize,
        ]
    }));

    let start =
        [dense_len, table_len].map(|len| Vec::from_iter((0..len as i32).map(|n| n ^ len as i32)));
    let scatters =
        [Combine::Replace, Combine::Add, Combine::Mul, Combine::Rem].map(Transfer::Scatter);
    for transfer in [Transfer::Gather].into_iter().chain(scatters) {
        let written = usize::from(transfer != Transfer::Gather);
        let (from, mut found, mut expected) = (
            &start[1 - written],
            start[written].clone(),
            start[written].clone(),
        );
        for pair in &pairs {
            let (old, value) = (expected[pair[written]], from[pair[1 - written]]);
            expected[pair[written]] = match transfer {
                Transfer::Scatter(Combine::Add) => old.wrapping_add(value),
                Transfer::Scatter(Combine::Mul) => old.wrapping_mul(value),
                Transfer::Scatter(Combine::Rem) => old.checked_rem(value).unwrap_or(0),
                _ => value,
            };
        }
        let (kernel, mut workspace) = (
            Indexed::new(&indexing, transfer),
            vec![-1_i64; indexing.workspace(transfer)],
        );
        let fence = |side: usize, buffer: &[i32]| {
            let (shape, access) = [
                (&indexing.shape, &indexing.dense),
                (&extents, &indexing.table),
            ][side];
            let axes = shape.iter().copied().zip(access.strides.iter().copied());
            Fence::new(buffer, size_of::<i32>(), access.offset, axes)
        };
        let mut run = |indices: &[Vec<i64>], to: &mut [i32]| {
            let _fences = [fence(1 - written, from), fence(written, to)];
            let indices = Vec::from_iter(indices.iter().map(|values| Input::from_slice(values)));
            let (to, workspace) = (Output::from_slice(to), Output::from_slice(&mut workspace));
            kernel.run(
                Input::from_slice(from),
                &indices,
                to,
                workspace,
                &Threads::new(3),
            )
        };
        for (index, value) in (0..indices.len()).zip([i64::MAX, -1, i64::MIN]) {
            let mut faulty = indices.clone();
            faulty[index].fill(value);
            let fault = run(&faulty, &mut found).unwrap_err();
            assert!((fault.index, fault.value) == (index, value) && found == start[written]);
        }
        run(&indices, &mut found).unwrap();
        assert!(found == expected, "seed {seed}: {transfer:?} {indexing:?}");

        let mut rows = Vec::new();
        kernel.touched(Input::from_slice(&workspace), &mut rows);
        let touched = rows
            .iter()
            .flat_map(|row| (0..row.len as isize).map(|n| (row.start + n * row.stride) as usize));
        let [mut touched, mut all] = [
            Vec::from_iter(touched),
            Vec::from_iter(pairs.iter().map(|pair| pair[1])),
        ];
        touched.sort_unstable();
        all.sort_unstable();
        assert!(touched == all, "seed {seed}");
    }
}

#[test]
fn small_transfers_move_what_a_loop_would() {
    (0..3000).step_by(step()).for_each(|seed| check(seed, 5));
}

#[test]
fn transfers_that_threads_share_do_too() {
    (0..60).step_by(step()).for_each(|seed| check(seed, 72));
}

/// Adds `rows` rows of `width` equal values to a table of `len` rows: most to its last, and the
/// rest to others. They go through `window` overlapping positions.
fn check_long_sum([rows, window, width]: [usize; 3], len: usize) {
    let access = |strides: &[usize]| Access {
        offset: 0,
        strides: strides.iter().map(|&stride| stride as isize).collect(),
    };
    let subscript = |extent, strides: &[usize], index| Subscript {
        extent,
        affine: access(strides),
        index,
    };
    let indexing = Indexing {
        dtype: DType::F32,
        shape: vec![rows, window, width],
        dense: access(&[0, 0, 1]),
        table: access(&[width, 1]),
        subscripts: vec![
            subscript(len, &[0, 1, 0], Some(access(&[1, 0, 0]))),
            subscript(width, &[0, 0, 1], None),
        ],
    };
    let (rng, last) = (&mut Rng::with_seed(1), (len - window) as i64);
    let ids = Vec::from_iter((0..rows).map(|n| if n % 8 == 0 { rng.i64(0..=last) } else { last }));
    let values = Vec::from_iter((0..width).map(|column| 0.1 + column as f32));
    let mut counts = vec![0.0; len];
    for &id in &ids {
        counts[id as usize..][..window]
            .iter_mut()
            .for_each(|count| *count += 1.0);
    }

    let transfer = Transfer::Scatter(Combine::Add);
    let [alone, shared] = [1, 3].map(|threads| {
        let mut table = vec![1.0_f32; len * width];
        let mut workspace = vec![-1_i64; indexing.workspace(transfer)];
        let (to, workspace) = (
            Output::from_slice(&mut table),
            Output::from_slice(&mut workspace),
        );
        let (from, ids) = (Input::from_slice(&values), [Input::from_slice(&ids)]);
        Indexed::new(&indexing, transfer)
            .run(from, &ids, to, workspace, &Threads::new(threads))
            .unwrap();
        table
    });
    assert!(alone == shared, "{indexing:?}");
    for (position, &found) in alone.iter().enumerate() {
        let exact = 1.0 + counts[position / width] * f64::from(values[position % width]);
        assert!(
            (f64::from(found) / exact - 1.0).abs() < 4e-6,
            "{found}, not {exact}: {indexing:?}"
        );
    }
}

#[test]
fn many_values_at_one_position_are_summed_accurately_in_a_table_of_any_size() {
    for shape in [
        [257, 1, 1],
        [40_000, 1, 1],
        [3001, 1, 200],
        [5003, 3, 2],
        [30, 700, 1],
    ] {
        check_long_sum(shape, shape[1] + 5);
        check_long_sum(shape, shape[0] * shape[1] + 7);
    }
}

//! `struct` items, in blocks and in Rust.

use eingraph::ndarray::array;
use eingraph::{Config, Done, Graph, Record, Result, Session, feeds, graph};

graph! {
    /// A slope and an offset.
    pub struct Affine<T: Float, N> { scale: T[N], shift: T[N] }

    pub struct Net {
        #[name = "encoder.layer"]
        layers: [Affine<f64, 1>; 2],
        gain: f64[],
    }

    fn stack<L>(mut x: f64[1], layers: [Affine<f64, 1>; L]) -> f64[1] {
        for l in 0..L { x = x * layers[l].scale + layers[l].shift; }
        x
    }

    fn rebuild(net: Net) -> (Net, f64[]) {
        let scale = net.layers[1].scale;
        let first = Affine { scale, shift: zeros() };
        let mut copy = Net { layers: [first; 2], ..net };
        copy.layers[0].shift = [7.0];
        (2 * copy, sum(net * net))
    }

    pub graph Trainer {
        input x: f64[1];
        var net: Net = ones();
        pub let loss = net.gain * stack(x, net.layers)[0];
        pub let update = assign(net, net - 0.5 * grad(loss, net));
    }
}

fn copy<R: Record + Clone>(record: &R) -> R {
    record.clone()
}

pub fn net() -> Net {
    let layer = |scale, shift| Affine {
        scale: array![scale],
        shift: array![shift],
    };
    Net {
        layers: vec![layer(2.0, 1.0), layer(3.0, 0.0)],
        gain: 1.0,
    }
}

#[test]
fn records_pass_in_and_out() -> Result<()> {
    let net = net();
    assert_eq!(stack::run(&[1.0], &net.layers)?, array![9.0]);
    let borrowed = [Affine {
        scale: net.layers[0].scale.view(),
        shift: &[4.0],
    }];
    assert_eq!(
        stack::prepare(&Config::default(), 1)?.run(&[1.0], &borrowed)?,
        array![6.0]
    );

    let (doubled, squares) = rebuild::run(&net)?;
    assert_eq!(
        (doubled.layers[0].shift[0], doubled.gain, squares),
        (14.0, 2.0, 15.0)
    );
    let mut kept = copy(&net);
    rebuild::run_into(&net, &mut kept, &mut 0.0)?;
    assert_eq!(kept, doubled);
    Ok(())
}

#[test]
fn a_record_of_variables_trains() -> Result<()> {
    let graph = Graph::new();
    let (model, session) = (Trainer::new_in(&graph)?, Session::new(&graph));
    assert_eq!(
        model.net.layers[1].shift.name(),
        "net.encoder.layer.1.shift"
    );
    assert_eq!(
        session.run(&model.loss, feeds![model.x => &[1.0], model.net => &net()])?,
        9.0
    );

    session.set(&model.net, &net())?;
    let update: Done = model.update.done();
    session.run(update, feeds![model.x => &[1.0]])?;
    let trained: Net = session.get(&model.net)?;
    assert_eq!((trained.layers[0].scale[0], trained.gain), (0.5, -3.5));
    Ok(())
}

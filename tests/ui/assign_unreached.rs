eingraph::graph! {
    struct Stats { mean: f32[], count: f32[] }

    graph Norm {
        input x: f32[];
        var running: f32[] = 0;
        var steps: i64[] = 0;
        var both: Stats = zeros();

        let stats = assign(running, 0.9 * running + 0.1 * x);
        pub let y = x - running;

        after(assign(steps, steps + 1)) {
            let private = steps;
            after(None) { pub let cleared = steps; }
        }

        let new = assign(both, both + 1);
        pub let mean = new.mean;
    }
}

fn main() {}

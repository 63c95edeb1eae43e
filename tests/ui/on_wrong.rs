eingraph::graph! {
    struct Affine { weight: f32[4, 4], bias: f32[4] }

    graph Arguments {
        input x: f32[4];
        on() { let a = x; }
        on(wroker = 1) { let b = a; }
        on(cpu) { let c = b; }
        on(worker = 1, worker = 2) { let d = c; }
        on(split = 0, everywhere) { let e = d; }
        on(worker, device) { let f = e; }
        on(everywhere = true) { let g = f; }
        on(device = tpu) { let h = g; }
        on(device = "CPU") { let i = h; }
        on(split = -1) { let j = i; }
        on(1) { let k = j; }
        on(worker: 1) { let l = k; }
        on worker = 1 { let m = l; }
        on(worker = 1);
        pub let unaffected = m;
    }

    graph Workers<B> {
        input x: f32[B];
        input rank: i64[];
        on(worker = -1) { let a = x; }
        on(worker = B / 2) { let b = a; }
        on(worker = rank) { let c = b; }
        on(worker = 0.5) { let mut d = c; }
        for l in 0..4 {
            on(worker = 2 - l) { d += 1; }
        }
    }

    graph Variables {
        on(split = 1) {
            var matrix: f32[4, 4];
            var layer: Affine = zeros();
            var vector: f32[4] = zeros();
            on(device = cpu) { var steps: i64[] = 0; }
            on(everywhere) { var rate: f32[] = 0.1; }
        }
        on(split = 2) { var layers: [Affine; 3]; }
    }

    fn far<N>(x: f32[N]) -> f32[N] {
        on(worker = 1) { let y = x + 1; }
        y
    }

    fn loops<N>(mut x: f32[N]) -> f32[N] {
        for _ in 0..N {
            on(worker = 1) { x += 1; }
        }
        for _ in 0..N { x = far(x); }
        x
    }

    fn result(x: f32[]) -> f32[] {
        on(worker = 1) { x * 2 }
    }

    fn no_result(x: f32[]) -> f32[] {
        on(worker = 1) {
            var w: f32[];
            let y = x * 2;
        }
    }
}

fn main() {}

eingraph::graph! {
    fn wrong(mut x: f32[]) -> f32[] {
        break;
        if x > 0 { x += 1; continue; }
        for i in 0..3 { x += 1; break; x *= 2; }
        for i in 0..3 { x += 1; if x > 0 { break; } else { continue; } x *= 2; }
        for i in 0..3 { x += 1; break x; }
        'outer: for i in 0..3 { x += 1; }
        for i in 0..3 { x = if x > 0 { break; } else { x }; }
        for i in 0..3 { x = if x > 0 { if x > 1 { break; } x } else { x }; }
        for i in 0..3 { on(worker = i) { x += 1; if x > 0 { break; } } }
        for i in 0..3 { on(worker = i) { x += 1; } if x > 0 { break; } }
        for i in 0..3 { if x > 0 { continue; } on(worker = i) { x += 1; } }
        x
    }
}

fn main() {}

eingraph::graph! {
    graph Model<B> {
        input x: f32[B, 3];
        var weight: f32[3, 2] = zeros();
        let hidden = x @ weight;

        let a = assign(weight, transpose(weight));
        let b = assign(weight, weight as f64);
        let c = assign(weight, 0);
        let d = assign(wieght, weight);
        let e = assign(x, x);
        let f = assign(hidden, hidden);
        let g = assign(weight[0, 0], 1);
        let h = assign(weight);
        let i = if weight > 0 { assign(weight, -weight) } else { weight };
        let j[r, s] = if r < s { 0 } else { assign(weight, ones())[r, s] };
        assign(weight, weight * 2);
        let weight = weight * 2;
        let k = assign(weight, weight);
        weight -= 1;
    }
}

fn main() {}

//! Recurrent layers. A sequence has its steps first, and the inputs of all are projected in one product.

crate::graph! {
    /// One step of an LSTM from `I` features to `H`. Its gates are input, forget, cell and output.
    pub struct LstmCell<T: Float, I, H, Bias: bool = true> {
        /// From the input to the gates.
        weight_ih: T[4 * H, I] = (2 * uniform(seed) - 1) / sqrt(H),
        /// From the state to the gates.
        weight_hh: T[4 * H, H] = (2 * uniform(seed) - 1) / sqrt(H),
        /// The bias of the first.
        bias_ih: T[4 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
        /// That of the second.
        bias_hh: T[4 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
    }

    /// The next `h` and `c`.
    pub fn lstm_cell<T: Float, I, H, Bias: bool>(
        x: T[..., I],
        p: LstmCell<T, I, H, Bias>,
        h: T[..., H] = 0,
        c: T[..., H] = 0,
    ) -> (T[..., H], T[..., H]) {
        let gates = times(x, p.weight_ih) + times(h, p.weight_hh);
        lstm_step(if Bias { gates + (p.bias_ih + p.bias_hh) } else { gates }, c)
    }

    /// One layer of an LSTM from `I` features to `H`, with the gates of an [`LstmCell`].
    pub struct Lstm<T: Float, I, H, Bias: bool = true> {
        /// From the input to the gates.
        weight_ih_l0: T[4 * H, I] = (2 * uniform(seed) - 1) / sqrt(H),
        /// From the state to the gates.
        weight_hh_l0: T[4 * H, H] = (2 * uniform(seed) - 1) / sqrt(H),
        /// The bias of the first.
        bias_ih_l0: T[4 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
        /// That of the second.
        bias_hh_l0: T[4 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
    }

    /// The `h` of each step, and the last `h` and `c`.
    pub fn lstm<T: Float, S, I, H, Bias: bool>(
        x: T[S, ..., I],
        p: Lstm<T, I, H, Bias>,
        mut h: T[..., H] = 0,
        mut c: T[..., H] = 0,
    ) -> (T[S, ..., H], T[..., H], T[..., H]) {
        let mut inputs = times(x, p.weight_ih_l0);
        if Bias { inputs += p.bias_ih_l0 + p.bias_hh_l0; }
        let mut all: T[S, ..., H] = zeros();
        for s in 0..S {
            let gates[..., g] = inputs[s, ..., g] + times(h, p.weight_hh_l0)[..., g];
            (h, c) = lstm_step(gates, c);
            all[s, ..., j] = h[..., j];
        }
        (all, h, c)
    }

    fn lstm_step<T: Float, H>(gates: T[..., 4 * H], c: T[..., H]) -> (T[..., H], T[..., H]) {
        let gate[k: 4, ..., j] = gates[..., (k, j)];
        let c[..., j] = sigmoid(gate[1, ..., j]) * c[..., j] + sigmoid(gate[0, ..., j]) * tanh(gate[2, ..., j]);
        let h[..., j] = sigmoid(gate[3, ..., j]) * tanh(c[..., j]);
        (h, c)
    }

    /// One step of a GRU from `I` features to `H`. Its gates are reset, update and new.
    pub struct GruCell<T: Float, I, H, Bias: bool = true> {
        /// From the input to the gates.
        weight_ih: T[3 * H, I] = (2 * uniform(seed) - 1) / sqrt(H),
        /// From the state to the gates.
        weight_hh: T[3 * H, H] = (2 * uniform(seed) - 1) / sqrt(H),
        /// The bias of the first.
        bias_ih: T[3 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
        /// That of the second.
        bias_hh: T[3 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
    }

    /// The next `h`.
    pub fn gru_cell<T: Float, I, H, Bias: bool>(x: T[..., I], p: GruCell<T, I, H, Bias>, h: T[..., H] = 0) -> T[..., H] {
        let (input, state) = (times(x, p.weight_ih), times(h, p.weight_hh));
        if Bias { gru_step(input + p.bias_ih, state + p.bias_hh, h) } else { gru_step(input, state, h) }
    }

    /// One layer of a GRU from `I` features to `H`, with the gates of a [`GruCell`].
    pub struct Gru<T: Float, I, H, Bias: bool = true> {
        /// From the input to the gates.
        weight_ih_l0: T[3 * H, I] = (2 * uniform(seed) - 1) / sqrt(H),
        /// From the state to the gates.
        weight_hh_l0: T[3 * H, H] = (2 * uniform(seed) - 1) / sqrt(H),
        /// The bias of the first.
        bias_ih_l0: T[3 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
        /// That of the second.
        bias_hh_l0: T[3 * H] if Bias = (2 * uniform(seed) - 1) / sqrt(H),
    }

    /// The `h` of each step, and the last.
    pub fn gru<T: Float, S, I, H, Bias: bool>(
        x: T[S, ..., I],
        p: Gru<T, I, H, Bias>,
        mut h: T[..., H] = 0,
    ) -> (T[S, ..., H], T[..., H]) {
        let mut inputs = times(x, p.weight_ih_l0);
        if Bias { inputs += p.bias_ih_l0; }
        let mut all: T[S, ..., H] = zeros();
        for s in 0..S {
            let input[..., g] = inputs[s, ..., g];
            let state = times(h, p.weight_hh_l0);
            h = gru_step(input, if Bias { state + p.bias_hh_l0 } else { state }, h);
            all[s, ..., j] = h[..., j];
        }
        (all, h)
    }

    fn gru_step<T: Float, H>(input: T[..., 3 * H], state: T[..., 3 * H], h: T[..., H]) -> T[..., H] {
        let reset[..., j: H] = sigmoid(input[..., j] + state[..., j]);
        let update[..., j: H] = sigmoid(input[..., H + j] + state[..., H + j]);
        let new[..., j] = tanh(input[..., 2 * H + j] + reset[..., j] * state[..., 2 * H + j]);
        new + update * (h - new)
    }

    fn times<T: Float, I, O>(x: T[..., I], weight: T[O, I]) -> T[..., O] {
        let y[..., o] = x[..., i] * weight[o, i];
        y
    }
}

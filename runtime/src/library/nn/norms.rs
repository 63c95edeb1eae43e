//! Normalisation. Each variance is that of centred values, so a large mean costs it no accuracy.

crate::graph! {
    /// The scale and the shift of a norm over `D` features.
    pub struct LayerNorm<T: Float, D, Bias: bool = true> {
        /// The scale of each feature.
        weight: T[D] = ones(),
        /// Its shift.
        bias: T[D] if Bias = zeros(),
    }

    /// Gives the last axis mean 0 and variance 1, and then scales and shifts it.
    pub fn layer_norm<T: Float, D, Bias: bool>(x: T[..., D], p: LayerNorm<T, D, Bias>, eps: T[] = 1e-5) -> T[..., D] {
        let centred[..., d] = x[..., d] - mean[k](x[..., k]);
        let scale[...] = 1 / sqrt(mean[d](square(centred[..., d])) + eps);
        let y[..., d] = centred[..., d] * scale[...] * p.weight[d];
        if Bias { y + p.bias } else { y }
    }

    /// The scale of a root-mean-square norm over `D` features.
    pub struct RmsNorm<T: Float, D> {
        /// The scale of each feature.
        weight: T[D] = ones(),
    }

    /// Gives the last axis a mean square of 1, and then scales it. The default `eps` is the machine epsilon.
    pub fn rms_norm<T: Float, D>(x: T[..., D], p: RmsNorm<T, D>, eps: T[] = nextafter(1 as T, 2) - 1) -> T[..., D] {
        let scale[...] = 1 / sqrt(mean[d](square(x[..., d])) + eps);
        let y[..., d] = x[..., d] * scale[...] * p.weight[d];
        y
    }

    /// The scale and the shift of a norm over groups of `C` channels.
    pub struct GroupNorm<T: Float, C> {
        /// The scale of each channel.
        weight: T[C] = ones(),
        /// Its shift.
        bias: T[C] = zeros(),
    }

    /// Normalises each of `groups` runs of channels in each sample. With `C` groups this is an instance norm.
    pub fn group_norm<T: Float, B, C>(x: T[B, C, ...], p: GroupNorm<T, C>, groups: usize, eps: T[] = 1e-5) -> T[B, C, ...] {
        let x = ensure(x, C % groups == 0, "`groups` must divide the number of channels");
        let centre[b, g: groups] = mean[c, ...](x[b, (g, c), ...]);
        let centred[b, g: groups, c, ...] = x[b, (g, c), ...] - centre[b, g];
        let scale[b, g] = 1 / sqrt(mean[c, ...](square(centred[b, g, c, ...])) + eps);
        let y[b, (g, c), ...] = centred[b, g, c, ...] * scale[b, g] * p.weight[(g, c)] + p.bias[(g, c)];
        y
    }

    /// The scale and the shift of a norm over a batch of `C` channels, and the statistics that it has seen.
    pub struct BatchNorm<T: Float, C> {
        /// The scale of each channel.
        weight: T[C] = ones(),
        /// Its shift.
        bias: T[C] = zeros(),
        /// A moving average of the batches' means.
        #[frozen] running_mean: T[C] = zeros(),
        /// The same of their unbiased variances.
        #[frozen] running_var: T[C] = ones(),
        /// How many batches those have seen.
        #[frozen] num_batches_tracked: i64[] = 0,
    }

    /// Normalises each channel: while `training` by the statistics of this batch, and otherwise by the running
    /// ones. It also gives the record, in which training has moved those towards this batch's.
    pub fn batch_norm<T: Float, B, C>(
        x: T[B, C, ...],
        mut p: BatchNorm<T, C>,
        training: bool[],
        momentum: T[] = 0.1,
        eps: T[] = 1e-5,
    ) -> (T[B, C, ...], BatchNorm<T, C>) {
        let (mut centre, mut variance) = (p.running_mean, p.running_var);
        let count = columns(reshape(x, [C, -1]));
        if ensure(training, count > 1 | !training, "to train, a batch norm needs more than one value in each channel") {
            centre[c] = mean[b, ...](x[b, c, ...]);
            variance[c] = mean[b, ...](square(x[b, c, ...] - centre[c]));
            p.running_mean += momentum * (stop_gradient(centre) - p.running_mean);
            p.running_var += momentum * (stop_gradient(variance) * count / (count - 1) - p.running_var);
            p.num_batches_tracked += 1;
        }
        let scale = p.weight / sqrt(variance + eps);
        let y[b, c, ...] = (x[b, c, ...] - centre[c]) * scale[c] + p.bias[c];
        (y, p)
    }

    fn columns<T: Float, M, N>(matrix: T[M, N]) -> T[] { N }
}

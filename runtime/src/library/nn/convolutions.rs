//! Convolutions, which as in PyTorch do not flip their kernels.
//!
//! Each is one contraction over windows of the padded input.

crate::graph! {
    use super::windows::kernel_fits;

    /// A convolution from `I` channels to `O`, with a kernel of `K`.
    pub struct Conv1d<T: Float, I, O, K, Groups = 1, Bias: bool = true> {
        /// A kernel for each output channel and each input channel of its group.
        weight: T[O, I / Groups, K] = (2 * uniform(seed) - 1) / sqrt(I / Groups * K),
        /// What each output channel starts from.
        bias: T[O] if Bias = (2 * uniform(seed) - 1) / sqrt(I / Groups * K),
    }

    /// Applies a [`Conv1d`]. For an odd kernel, `padding = K / 2` keeps the length.
    pub fn conv1d<T: Float, I, O, K, L, Bias: bool>(
        x: T[..., groups * I, L],
        p: Conv1d<T, groups * I, O, K, groups, Bias>,
        stride: usize = 1,
        padding: usize = 0,
        dilation: usize = 1,
        groups: usize = 1,
    ) -> T[..., O, (L + 2 * padding - dilation * (K - 1) - 1) / stride + 1] {
        let x = ensure(x, O % groups == 0, "`groups` must divide the number of output channels");
        let x = kernel_fits(x, L + 2 * padding, K, stride, dilation);
        let x = pad(x, [..., [padding, padding]]);
        let mut y[..., (g: groups, o), i] = x[..., (g, c), stride * i + dilation * k] * p.weight[(g, o), c, k];
        if Bias { y[..., o, i] += p.bias[o]; }
        y
    }

    /// A convolution from `I` channels to `O`, with a kernel of `K` by `KW`.
    pub struct Conv2d<T: Float, I, O, K, Groups = 1, Bias: bool = true, KW = K> {
        /// A kernel for each output channel and each input channel of its group.
        weight: T[O, I / Groups, K, KW] = (2 * uniform(seed) - 1) / sqrt(I / Groups * K * KW),
        /// What each output channel starts from.
        bias: T[O] if Bias = (2 * uniform(seed) - 1) / sqrt(I / Groups * K * KW),
    }

    /// Applies a [`Conv2d`]. The parameters that end in `_w` give the last axis settings of its own.
    pub fn conv2d<T: Float, I, O, K, KW, H, W, Bias: bool>(
        x: T[..., groups * I, H, W],
        p: Conv2d<T, groups * I, O, K, groups, Bias, KW>,
        stride: usize = 1,
        padding: usize = 0,
        dilation: usize = 1,
        groups: usize = 1,
        stride_w: usize = stride,
        padding_w: usize = padding,
        dilation_w: usize = dilation,
    ) -> T[
        ...,
        O,
        (H + 2 * padding - dilation * (K - 1) - 1) / stride + 1,
        (W + 2 * padding_w - dilation_w * (KW - 1) - 1) / stride_w + 1,
    ] {
        let x = ensure(x, O % groups == 0, "`groups` must divide the number of output channels");
        let x = kernel_fits(x, H + 2 * padding, K, stride, dilation);
        let x = kernel_fits(x, W + 2 * padding_w, KW, stride_w, dilation_w);
        let x = pad(x, [..., [padding, padding], [padding_w, padding_w]]);
        let mut y[..., (g: groups, o), i, j] =
            x[..., (g, c), stride * i + dilation * u, stride_w * j + dilation_w * v] * p.weight[(g, o), c, u, v];
        if Bias { y[..., o, i, j] += p.bias[o]; }
        y
    }

    /// A convolution from `I` channels to `O`, with a kernel of `K` by `KH` by `KW`.
    pub struct Conv3d<T: Float, I, O, K, Groups = 1, Bias: bool = true, KH = K, KW = KH> {
        /// A kernel for each output channel and each input channel of its group.
        weight: T[O, I / Groups, K, KH, KW] = (2 * uniform(seed) - 1) / sqrt(I / Groups * K * KH * KW),
        /// What each output channel starts from.
        bias: T[O] if Bias = (2 * uniform(seed) - 1) / sqrt(I / Groups * K * KH * KW),
    }

    /// Applies a [`Conv3d`]. The parameters that end in `_h` and `_w` give the last two axes settings of
    /// their own.
    pub fn conv3d<T: Float, I, O, K, KH, KW, D, H, W, Bias: bool>(
        x: T[..., groups * I, D, H, W],
        p: Conv3d<T, groups * I, O, K, groups, Bias, KH, KW>,
        stride: usize = 1,
        padding: usize = 0,
        dilation: usize = 1,
        groups: usize = 1,
        stride_h: usize = stride,
        padding_h: usize = padding,
        dilation_h: usize = dilation,
        stride_w: usize = stride_h,
        padding_w: usize = padding_h,
        dilation_w: usize = dilation_h,
    ) -> T[
        ...,
        O,
        (D + 2 * padding - dilation * (K - 1) - 1) / stride + 1,
        (H + 2 * padding_h - dilation_h * (KH - 1) - 1) / stride_h + 1,
        (W + 2 * padding_w - dilation_w * (KW - 1) - 1) / stride_w + 1,
    ] {
        let x = ensure(x, O % groups == 0, "`groups` must divide the number of output channels");
        let x = kernel_fits(x, D + 2 * padding, K, stride, dilation);
        let x = kernel_fits(x, H + 2 * padding_h, KH, stride_h, dilation_h);
        let x = kernel_fits(x, W + 2 * padding_w, KW, stride_w, dilation_w);
        let x = pad(x, [..., [padding, padding], [padding_h, padding_h], [padding_w, padding_w]]);
        let mut y[..., (g: groups, o), h, i, j] =
            x[..., (g, c), stride * h + dilation * t, stride_h * i + dilation_h * u, stride_w * j + dilation_w * v]
                * p.weight[(g, o), c, t, u, v];
        if Bias { y[..., o, h, i, j] += p.bias[o]; }
        y
    }
}

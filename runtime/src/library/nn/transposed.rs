//! Transposed convolutions: each element of the input adds a scaled kernel to the output, and `padding`
//! is then cut off both ends.

crate::graph! {
    use super::windows::output_fits;

    /// A transposed convolution from `I` channels to `O`, with a kernel of `K`.
    pub struct ConvTranspose1d<T: Float, I, O, K, Groups = 1, Bias: bool = true> {
        /// A kernel for each input channel and each output channel of its group.
        weight: T[I, O / Groups, K] = (2 * uniform(seed) - 1) / sqrt(O / Groups * K),
        /// What each output channel starts from.
        bias: T[O] if Bias = (2 * uniform(seed) - 1) / sqrt(O / Groups * K),
    }

    /// Applies a [`ConvTranspose1d`]. `output_padding` lengthens the result at its end.
    pub fn conv_transpose1d<T: Float, I, O, K, L, Bias: bool>(
        x: T[..., I, L],
        p: ConvTranspose1d<T, I, groups * O, K, groups, Bias>,
        stride: usize = 1,
        padding: usize = 0,
        output_padding: usize = 0,
        groups: usize = 1,
        dilation: usize = 1,
    ) -> T[..., groups * O, stride * (L - 1) + dilation * (K - 1) + output_padding + 1 - 2 * padding] {
        let x = ensure(x, I % groups == 0, "`groups` must divide the number of input channels");
        let x = output_fits(x, stride, dilation, output_padding);
        let parts[..., (g: groups, o), i, k] = x[..., (g, c), i] * p.weight[(g, c), o, k];
        let mut all: T[..., groups * O, stride * (L - 1) + dilation * (K - 1) + output_padding + 1] = zeros();
        all[..., o, stride * i + dilation * k] += parts[..., o, i, k];
        let mut y[..., o, i: stride * (L - 1) + dilation * (K - 1) + output_padding + 1 - 2 * padding] =
            all[..., o, padding + i];
        if Bias { y[..., o, i] += p.bias[o]; }
        y
    }

    /// A transposed convolution from `I` channels to `O`, with a kernel of `K` by `KW`.
    pub struct ConvTranspose2d<T: Float, I, O, K, Groups = 1, Bias: bool = true, KW = K> {
        /// A kernel for each input channel and each output channel of its group.
        weight: T[I, O / Groups, K, KW] = (2 * uniform(seed) - 1) / sqrt(O / Groups * K * KW),
        /// What each output channel starts from.
        bias: T[O] if Bias = (2 * uniform(seed) - 1) / sqrt(O / Groups * K * KW),
    }

    /// Applies a [`ConvTranspose2d`]. The parameters that end in `_w` give the last axis settings of its own.
    pub fn conv_transpose2d<T: Float, I, O, K, KW, H, W, Bias: bool>(
        x: T[..., I, H, W],
        p: ConvTranspose2d<T, I, groups * O, K, groups, Bias, KW>,
        stride: usize = 1,
        padding: usize = 0,
        output_padding: usize = 0,
        groups: usize = 1,
        dilation: usize = 1,
        stride_w: usize = stride,
        padding_w: usize = padding,
        output_padding_w: usize = output_padding,
        dilation_w: usize = dilation,
    ) -> T[
        ...,
        groups * O,
        stride * (H - 1) + dilation * (K - 1) + output_padding + 1 - 2 * padding,
        stride_w * (W - 1) + dilation_w * (KW - 1) + output_padding_w + 1 - 2 * padding_w,
    ] {
        let x = ensure(x, I % groups == 0, "`groups` must divide the number of input channels");
        let x = output_fits(x, stride, dilation, output_padding);
        let x = output_fits(x, stride_w, dilation_w, output_padding_w);
        let parts[..., (g: groups, o), i, j, u, v] = x[..., (g, c), i, j] * p.weight[(g, c), o, u, v];
        let mut all: T[
            ...,
            groups * O,
            stride * (H - 1) + dilation * (K - 1) + output_padding + 1,
            stride_w * (W - 1) + dilation_w * (KW - 1) + output_padding_w + 1,
        ] = zeros();
        all[..., o, stride * i + dilation * u, stride_w * j + dilation_w * v] += parts[..., o, i, j, u, v];
        let mut y = crop(all, padding, padding_w);
        if Bias { y[..., o, i, j] += p.bias[o]; }
        y
    }

    /// A transposed convolution from `I` channels to `O`, with a kernel of `K` by `KH` by `KW`.
    pub struct ConvTranspose3d<T: Float, I, O, K, Groups = 1, Bias: bool = true, KH = K, KW = KH> {
        /// A kernel for each input channel and each output channel of its group.
        weight: T[I, O / Groups, K, KH, KW] = (2 * uniform(seed) - 1) / sqrt(O / Groups * K * KH * KW),
        /// What each output channel starts from.
        bias: T[O] if Bias = (2 * uniform(seed) - 1) / sqrt(O / Groups * K * KH * KW),
    }

    /// Applies a [`ConvTranspose3d`]. The parameters that end in `_h` and `_w` give the last two axes
    /// settings of their own.
    pub fn conv_transpose3d<T: Float, I, O, K, KH, KW, D, H, W, Bias: bool>(
        x: T[..., I, D, H, W],
        p: ConvTranspose3d<T, I, groups * O, K, groups, Bias, KH, KW>,
        stride: usize = 1,
        padding: usize = 0,
        output_padding: usize = 0,
        groups: usize = 1,
        dilation: usize = 1,
        stride_h: usize = stride,
        padding_h: usize = padding,
        output_padding_h: usize = output_padding,
        dilation_h: usize = dilation,
        stride_w: usize = stride_h,
        padding_w: usize = padding_h,
        output_padding_w: usize = output_padding_h,
        dilation_w: usize = dilation_h,
    ) -> T[
        ...,
        groups * O,
        stride * (D - 1) + dilation * (K - 1) + output_padding + 1 - 2 * padding,
        stride_h * (H - 1) + dilation_h * (KH - 1) + output_padding_h + 1 - 2 * padding_h,
        stride_w * (W - 1) + dilation_w * (KW - 1) + output_padding_w + 1 - 2 * padding_w,
    ] {
        let x = ensure(x, I % groups == 0, "`groups` must divide the number of input channels");
        let x = output_fits(x, stride, dilation, output_padding);
        let x = output_fits(x, stride_h, dilation_h, output_padding_h);
        let x = output_fits(x, stride_w, dilation_w, output_padding_w);
        let parts[..., (g: groups, o), h, i, j, t, u, v] = x[..., (g, c), h, i, j] * p.weight[(g, c), o, t, u, v];
        let mut all: T[
            ...,
            groups * O,
            stride * (D - 1) + dilation * (K - 1) + output_padding + 1,
            stride_h * (H - 1) + dilation_h * (KH - 1) + output_padding_h + 1,
            stride_w * (W - 1) + dilation_w * (KW - 1) + output_padding_w + 1,
        ] = zeros();
        all[..., o, stride * h + dilation * t, stride_h * i + dilation_h * u, stride_w * j + dilation_w * v] +=
            parts[..., o, h, i, j, t, u, v];
        let mut y[..., o, h: stride * (D - 1) + dilation * (K - 1) + output_padding + 1 - 2 * padding, i, j] =
            crop(all, padding_h, padding_w)[..., o, padding + h, i, j];
        if Bias { y[..., o, h, i, j] += p.bias[o]; }
        y
    }

    /// Cuts `top` rows and `left` columns off both ends.
    fn crop<T: Float, H, W>(x: T[..., H, W], top: usize, left: usize) -> T[..., H - 2 * top, W - 2 * left] {
        let y[..., i: H - 2 * top, j: W - 2 * left] = x[..., top + i, left + j];
        y
    }
}

//! Pooling over the last one to three axes.
//!
//! Equal greatest elements of a window share its gradient, where PyTorch gives all of it to the first.

crate::graph! {
    /// The greatest element of each window along the last axis.
    pub fn max_pool1d<T: Float, L>(
        x: T[..., L],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
    ) -> T[..., (L + 2 * padding - size) / stride + 1] {
        let x = pad(x, [..., [padding, padding]], -inf);
        let y[..., i] = max[k: size](x[..., stride * i + k]);
        y
    }

    /// The greatest element of each window over the last two axes. The parameters that end in `_w` give
    /// the last axis settings of its own.
    pub fn max_pool2d<T: Float, H, W>(
        x: T[..., H, W],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
        size_w: usize = size,
        stride_w: usize = stride,
        padding_w: usize = padding,
    ) -> T[..., (H + 2 * padding - size) / stride + 1, (W + 2 * padding_w - size_w) / stride_w + 1] {
        let x = pad(x, [..., [padding, padding], [padding_w, padding_w]], -inf);
        let y[..., i, j] = max[u: size, v: size_w](x[..., stride * i + u, stride_w * j + v]);
        y
    }

    /// The greatest element of each cube over the last three axes.
    pub fn max_pool3d<T: Float, D, H, W>(
        x: T[..., D, H, W],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
    ) -> T[
        ...,
        (D + 2 * padding - size) / stride + 1,
        (H + 2 * padding - size) / stride + 1,
        (W + 2 * padding - size) / stride + 1,
    ] {
        let x = pad(x, [..., [padding, padding], [padding, padding], [padding, padding]], -inf);
        let y[..., h, i, j] = max[t: size, u: size, v: size](x[..., stride * h + t, stride * i + u, stride * j + v]);
        y
    }

    /// The mean of each window along the last axis. The padding counts as zeros.
    pub fn avg_pool1d<T: Float, L>(
        x: T[..., L],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
    ) -> T[..., (L + 2 * padding - size) / stride + 1] {
        let x = pad(x, [..., [padding, padding]]);
        let y[..., i] = mean[k: size](x[..., stride * i + k]);
        y
    }

    /// The mean of each window over the last two axes. The parameters that end in `_w` give the last axis
    /// settings of its own.
    pub fn avg_pool2d<T: Float, H, W>(
        x: T[..., H, W],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
        size_w: usize = size,
        stride_w: usize = stride,
        padding_w: usize = padding,
    ) -> T[..., (H + 2 * padding - size) / stride + 1, (W + 2 * padding_w - size_w) / stride_w + 1] {
        let x = pad(x, [..., [padding, padding], [padding_w, padding_w]]);
        let y[..., i, j] = mean[u: size, v: size_w](x[..., stride * i + u, stride_w * j + v]);
        y
    }

    /// The mean of each cube over the last three axes.
    pub fn avg_pool3d<T: Float, D, H, W>(
        x: T[..., D, H, W],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
    ) -> T[
        ...,
        (D + 2 * padding - size) / stride + 1,
        (H + 2 * padding - size) / stride + 1,
        (W + 2 * padding - size) / stride + 1,
    ] {
        let x = pad(x, [..., [padding, padding], [padding, padding], [padding, padding]]);
        let y[..., h, i, j] = mean[t: size, u: size, v: size](x[..., stride * h + t, stride * i + u, stride * j + v]);
        y
    }

    /// The means of `height` by `width` windows that cover the last two axes, and overlap where these
    /// don't divide evenly.
    pub fn adaptive_avg_pool2d<T: Float, H, W>(
        x: T[..., H, W],
        height: usize,
        width: usize = height,
    ) -> T[..., height, width] {
        let rows[i: height, h: H] = (h + 1) * height > i * H & h * height < (i + 1) * H;
        let columns[j: width, w: W] = (w + 1) * width > j * W & w * width < (j + 1) * W;
        let narrow[..., h, j] = sum[w](if columns[j, w] { x[..., h, w] } else { 0 }) / sum[w](columns[j, w] as T);
        let y[..., i, j] = sum[h](if rows[i, h] { narrow[..., h, j] } else { 0 }) / sum[h](rows[i, h] as T);
        y
    }
}

//! Pooling over the last one to three axes.

crate::graph! {
    use super::windows::window_fits;

    /// The greatest element of each window along the last axis. The first of equals gets the gradient.
    pub fn max_pool1d<T: Float, L>(
        x: T[..., L],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
    ) -> T[..., (L + 2 * padding - size) / stride + 1] {
        let x = window_fits(x, L, size, stride, padding);
        let x = pad(x, [..., [padding, padding]], -inf);
        let windows[..., i, u: 1, v: size] = x[..., stride * i + v];
        greatest(windows)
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
        let x = window_fits(x, H, size, stride, padding);
        let x = window_fits(x, W, size_w, stride_w, padding_w);
        let x = pad(x, [..., [padding, padding], [padding_w, padding_w]], -inf);
        let windows[..., i, j, u: size, v: size_w] = x[..., stride * i + u, stride_w * j + v];
        greatest(windows)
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
        let planes[..., i, j, d] = max_pool2d(x, size, stride, padding)[..., d, i, j];
        let y[..., d, i, j] = max_pool1d(planes, size, stride, padding)[..., i, j, d];
        y
    }

    /// Where several elements are greatest, `max` would share the gradient among them.
    #[grad = to_first]
    fn greatest<T: Float, U, V>(window: T[..., U, V]) -> T[...] {
        let y[...] = max[u, v](window[..., u, v]);
        y
    }

    fn to_first<T: Float, U, V>(window: T[..., U, V], y: T[...], dy: T[...]) -> T[..., U, V] {
        let place[u: U, v: V] = (u * V + v) as T;
        let first[...] = min[u, v](if window[..., u, v] < y[...] { inf } else { place[u, v] });
        let dx[..., u, v] = if place[u, v] == first[...] { dy[...] } else { 0 };
        dx
    }

    /// The mean of each window along the last axis. The padding counts as zeros.
    pub fn avg_pool1d<T: Float, L>(
        x: T[..., L],
        size: usize,
        stride: usize = size,
        padding: usize = 0,
    ) -> T[..., (L + 2 * padding - size) / stride + 1] {
        let x = window_fits(x, L, size, stride, padding);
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
        let x = window_fits(x, H, size, stride, padding);
        let x = window_fits(x, W, size_w, stride_w, padding_w);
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
        let x = window_fits(x, min(D, H, W), size, stride, padding);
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

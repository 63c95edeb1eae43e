//! What convolutions and pooling ask of their settings along one axis. Each function gives `x` as it is.

crate::graph! {
    /// For a convolution along an axis that is `length` long with its padding.
    pub(super) fn kernel_fits<T: Float>(x: T[...], length: usize, size: usize, stride: usize, dilation: usize) -> T[...] {
        let x = ensure(x, stride > 0 & dilation > 0, "strides and dilations must be at least 1");
        ensure(x, dilation * (size - 1) < length, "the kernel is longer than the padded input")
    }

    /// For a transposed convolution.
    pub(super) fn output_fits<T: Float>(x: T[...], stride: usize, dilation: usize, output_padding: usize) -> T[...] {
        let x = ensure(x, stride > 0 & dilation > 0, "strides and dilations must be at least 1");
        ensure(x, output_padding < max(stride, dilation), "`output_padding` must be less than the stride or the dilation")
    }

    /// For pooling along an axis that is `length` long without its padding.
    pub(super) fn window_fits<T: Float>(x: T[...], length: usize, size: usize, stride: usize, padding: usize) -> T[...] {
        let x = ensure(x, size > 0 & stride > 0, "sizes and strides must be at least 1");
        let x = ensure(x, 2 * padding <= size, "the padding may be at most half the window");
        ensure(x, size <= length + 2 * padding, "the window is longer than the padded input")
    }
}

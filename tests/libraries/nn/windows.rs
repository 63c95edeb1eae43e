//! Convolutions and pooling.

macro_rules! convolutions {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn::{Conv1d, Conv2d, Conv3d, conv1d, conv2d, conv3d};

            graph Cases {
                input line: $T[2, 4, 9];
                input lone: $T[4, 5, 4];
                input image: $T[2, 4, 6, 7];
                input cube: $T[2, 4, 4, 5, 6];
                input plain1: Conv1d<$T, 4, 3, 3>;
                input grouped1: Conv1d<$T, 4, 6, 2, Groups = 2, Bias = false>;
                input plain2: Conv2d<$T, 4, 3, 3>;
                input grouped2: Conv2d<$T, 4, 6, 3, Groups = 2, Bias = false, KW = 2>;
                input each2: Conv2d<$T, 4, 8, 3, Groups = 4>;
                input plain3: Conv3d<$T, 4, 2, 2>;
                input grouped3: Conv3d<$T, 4, 2, 1, Groups = 2, Bias = false, KH = 2, KW = 3>;
                let (y1, z1) = (conv1d(line, plain1), conv1d(line, grouped1, 2, 3, 3, 2));
                let (y2, unbatched) = (conv2d(image, plain2), conv2d(lone, plain2, 2, 2, 2));
                let z2 = conv2d(image, grouped2, 2, 1, 1, 2, stride_w = 1, padding_w = 2, dilation_w = 3);
                let depthwise = conv2d(image, each2, padding = 1, groups = 4);
                let (y3, w3) = (conv3d(cube, plain3), conv3d(cube, plain3, 2, 1, 2));
                let z3 = conv3d(cube, grouped3, 1, 2, 3, 2, 2, 0, 2, 3, 1, 1);
            }
        }
    };
}

like_pytorch!(convolutions);

macro_rules! transposed {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn::{self, conv_transpose1d as up1, conv_transpose2d as up2, conv_transpose3d as up3};

            graph Cases {
                input line: $T[2, 4, 5];
                input lone: $T[4, 3, 2];
                input image: $T[2, 4, 3, 4];
                input cube: $T[2, 4, 2, 3, 4];
                input plain1: nn::ConvTranspose1d<$T, 4, 3, 3>;
                input grouped1: nn::ConvTranspose1d<$T, 4, 6, 2, Groups = 2, Bias = false>;
                input plain2: nn::ConvTranspose2d<$T, 4, 3, 3>;
                input grouped2: nn::ConvTranspose2d<$T, 4, 6, 3, Groups = 2, Bias = false, KW = 2>;
                input plain3: nn::ConvTranspose3d<$T, 4, 2, 2>;
                input grouped3: nn::ConvTranspose3d<$T, 4, 2, 1, Groups = 2, Bias = false, KH = 2, KW = 3>;
                let (y1, z1) = (up1(line, plain1), up1(line, grouped1, 3, 1, 2, 2, 2));
                let (y2, unbatched) = (up2(image, plain2), up2(lone, plain2, 2, 2, 1, 1, 2));
                let z2 = up2(image, grouped2, 2, 1, 1, 2, stride_w = 3, padding_w = 0, output_padding_w = 2, dilation_w = 2);
                let (y3, w3) = (up3(cube, plain3), up3(cube, plain3, 2, 1, 1, 1, 2));
                let z3 = up3(cube, grouped3, 1, 0, 1, 2, 3, 2, 2, 0, 2, 3, 1, 2, 1);
            }
        }
    };
}

like_pytorch!(transposed);

macro_rules! pooling {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn;

            /// Rounded, so that most windows have a tie, but with the slope 1.
            fn tied(x: $T[...]) -> $T[...] { x - stop_gradient(x) + round(x) }

            graph Cases {
                input line: $T[3, 9];
                input image: $T[2, 2, 7, 8];
                input cube: $T[2, 5, 4, 6];
                let (max1, max1_padded) = (nn::max_pool1d(line, 2), nn::max_pool1d(line, 3, 2, 1));
                let (avg1, avg1_padded) = (nn::avg_pool1d(line, 2), nn::avg_pool1d(line, 3, 2, 1));
                let (max2, max2_padded) = (nn::max_pool2d(image, 2), nn::max_pool2d(image, 3, 2, 1));
                let (avg2, avg2_padded) = (nn::avg_pool2d(image, 2), nn::avg_pool2d(image, 3, 2, 1));
                let max2_oblong = nn::max_pool2d(image, 2, 1, size_w = 4, stride_w = 3, padding_w = 2);
                let avg2_oblong = nn::avg_pool2d(image, 2, 1, size_w = 4, stride_w = 3, padding_w = 2);
                let (max3, max3_padded) = (nn::max_pool3d(cube, 2), nn::max_pool3d(cube, 3, 2, 1));
                let (avg3, avg3_padded) = (nn::avg_pool3d(cube, 2), nn::avg_pool3d(cube, 3, 2, 1));
                let ties1 = nn::max_pool1d(tied(line), 3, 1, 1);
                let ties2 = nn::max_pool2d(tied(image), 3, 2, 1);
                let ties3 = nn::max_pool3d(tied(cube), 3, 2, 1);
                let (overall, uneven) = (nn::adaptive_avg_pool2d(image, 1), nn::adaptive_avg_pool2d(image, 3, 5));
                let larger = nn::adaptive_avg_pool2d(cube, 7);
            }
        }
    };
}

like_pytorch!(pooling);

#[test]
fn max_pooling_breaks_ties_alike_in_forward_mode() {
    eingraph::graph! {
        use eingraph::nn::max_pool1d;

        fn tangent(x: f32[4], dx: f32[4]) -> f32[2] { jvp(max_pool1d(x, 2), x, dx) }
    }
    let found = tangent::run(&[5.0, 5.0, 0.0, 1.0], &[1.0, 2.0, 3.0, 4.0]);
    assert_eq!(found.unwrap(), ndarray::array![1.0, 4.0]);
}

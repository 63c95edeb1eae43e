//! timm's preprocessing for evaluation: resize, crop the centre and normalise.
//!
//! The resize has the filters and the rounding of Pillow's. It computes only the pixels that the crop keeps, so a
//! thin strip costs no more than a square.

use image::RgbImage;
use ndarray::{Array3, Array4, Axis};
use serde::Deserialize;

/// A weight of 1, in the fixed point that Pillow resizes in.
const ONE: i32 = 1 << 22;

/// The `pretrained_cfg` of a config.json.
#[derive(Debug, Deserialize)]
#[serde(default)]
pub struct Transform {
    input_size: [usize; 3],
    interpolation: Filter,
    crop_pct: f64,
    crop_mode: CropMode,
    mean: [f32; 3],
    std: [f32; 3],
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Bilinear,
    Bicubic,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CropMode {
    /// Keeps the image's proportions.
    Center,
    /// Stretches it to those of the input.
    Squash,
}

impl Default for Transform {
    /// What timm takes for a field that is left out.
    fn default() -> Self {
        Self {
            input_size: [3, 224, 224],
            interpolation: Filter::Bicubic,
            crop_pct: 0.875,
            crop_mode: CropMode::Center,
            mean: [0.485, 0.456, 0.406],
            std: [0.229, 0.224, 0.225],
        }
    }
}

impl Transform {
    pub fn check(&self) -> Result<(), &'static str> {
        if !matches!(self.input_size, [3, 1..=4096, 1..=4096]) {
            Err("`input_size` must be 3 channels, and a height and a width from 1 to 4096")
        } else if !(0.01..=1.0).contains(&self.crop_pct) {
            Err("`crop_pct` must be from 0.01 to 1")
        } else if self.std.contains(&0.0) {
            Err("`std` may hold no 0")
        } else {
            Ok(())
        }
    }

    /// The pixels that the model sees, by channel, row and column.
    pub fn crop(&self, image: &RgbImage) -> Array3<u8> {
        let [_, height, width] = self.input_size;
        let source = [image.height(), image.width()].map(|extent| extent as usize);
        let resized = self.resized(source.map(|extent| extent as f64));
        let rows = self.windows(source[0], resized[0], height);
        let columns = self.windows(source[1], resized[1], width);

        let (top, last) = (rows[0].start, &rows[height - 1]);
        let lines = image.as_raw().chunks(3 * source[1]);
        let mut narrow = Vec::new();
        for line in lines.take(last.start + last.weights.len()).skip(top) {
            for column in &columns {
                narrow.extend([0, 1, 2].map(|c| column.blend(|x| line[3 * x + c])));
            }
        }
        Array3::from_shape_fn((3, height, width), |(c, i, j)| {
            rows[i].blend(|y| narrow[3 * ((y - top) * width + j) + c])
        })
    }

    /// The model's input for some crops.
    pub fn batch<'a>(&self, crops: impl ExactSizeIterator<Item = &'a Array3<u8>>) -> Array4<f32> {
        let [_, height, width] = self.input_size;
        let mut batch = Array4::zeros((crops.len(), 3, height, width));
        for (mut image, crop) in batch.outer_iter_mut().zip(crops) {
            for (c, mut channel) in image.outer_iter_mut().enumerate() {
                channel.zip_mut_with(&crop.index_axis(Axis(0), c), |x, &pixel| {
                    *x = (f32::from(pixel) / 255.0 - self.mean[c]) / self.std[c];
                });
            }
        }
        batch
    }

    /// The height and width before the crop. timm rounds them down for a square input, and else to the nearest.
    fn resized(&self, [height, width]: [f64; 2]) -> [f64; 2] {
        let least = [1, 2].map(|axis| (self.input_size[axis] as f64 / self.crop_pct).floor());
        match self.crop_mode {
            CropMode::Squash => least,
            CropMode::Center if least[0] == least[1] => {
                [height, width].map(|extent| (least[0] * extent / height.min(width)).floor())
            }
            CropMode::Center => {
                let ratio = (height / least[0]).min(width / least[1]);
                [height, width].map(|extent| (extent / ratio).round_ties_even())
            }
        }
    }

    /// A window for each of the `kept` pixels in the middle of an axis that goes from `source` to `resized`.
    fn windows(&self, source: usize, resized: f64, kept: usize) -> Vec<Window> {
        let (filter, scale) = (self.interpolation, source as f64 / resized);
        let first = ((resized - kept as f64) / 2.0).round_ties_even();
        // A filter widens to shrink an image, so that it does not alias.
        let widening = scale.max(1.0);
        let reach = filter.radius() * widening;
        let window = |position: usize| {
            let centre = (first + position as f64 + 0.5) * scale;
            let [start, end] = [-reach, reach].map(|by| ((centre + by + 0.5) as usize).min(source));
            let weight = |x: usize| filter.weight((x as f64 + 0.5 - centre).abs() / widening);
            let total: f64 = (start..end).map(weight).sum();
            let weights = (start..end)
                .map(|x| (weight(x) / total * f64::from(ONE)).round() as i32)
                .collect();
            Window { start, weights }
        };
        (0..kept).map(window).collect()
    }
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
        }
    }

    /// The cubic is Catmull and Rom's.
    fn weight(self, distance: f64) -> f64 {
        match self {
            _ if distance >= self.radius() => 0.0,
            Self::Bilinear => 1.0 - distance,
            Self::Bicubic if distance < 1.0 => 1.0 + distance * distance * (1.5 * distance - 2.5),
            Self::Bicubic => -0.5 * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
        }
    }
}

/// The run of pixels along an axis that make one new pixel.
struct Window {
    start: usize,
    weights: Vec<i32>,
}

impl Window {
    fn blend(&self, pixel: impl Fn(usize) -> u8) -> u8 {
        let mut total = ONE / 2;
        for (offset, weight) in self.weights.iter().enumerate() {
            total += weight * i32::from(pixel(self.start + offset));
        }
        (total / ONE).clamp(0, 255) as u8
    }
}

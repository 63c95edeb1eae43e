//! From a file to the pixels that a viewer shows: upright, in RGB, and over white.

use std::io::Cursor;
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::program::Result;

const MAX_PIXELS: u64 = 250_000_000;

/// The contents of the file give its format, whatever its name says. An error names the file.
pub fn open(path: &Path) -> Result<RgbImage> {
    decode(path).map_err(|error| format!("cannot read `{}`: {error}", crate::shown(path)).into())
}

fn decode(path: &Path) -> Result<RgbImage> {
    let bytes = std::fs::read(path)?;
    let format = image::guess_format(&bytes).ok();
    let format = format.filter(ImageFormat::reading_enabled);
    let format = format.ok_or("it is no JPEG, PNG, WebP, GIF or BMP image")?;
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        return Err(
            format!("it has {width}×{height} pixels, and may have 1 to {MAX_PIXELS}").into(),
        );
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = match format {
        ImageFormat::Jpeg => jpeg(&bytes, width, height).map(DynamicImage::from),
        _ => DynamicImage::from_decoder(decoder).map_err(Into::into),
    };
    let mut image = image.map_err(|error| format!("it seems damaged: {error}"))?;
    image.apply_orientation(orientation);
    Ok(over_white(image))
}

/// `image` paints the lost part of a damaged JPEG grey and reports nothing, so this calls its decoder directly.
fn jpeg(bytes: &[u8], width: u32, height: u32) -> Result<RgbImage> {
    let options = DecoderOptions::default()
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    // Stray bytes between headers are common, and cost no pixel.
    decoder.set_options(options.set_strict_mode(false));
    decoder.decode_headers()?;
    decoder.set_options(options.set_strict_mode(true));
    Ok(RgbImage::from_raw(width, height, decoder.decode()?)
        .ok_or("its colours are of an unknown kind")?)
}

/// The colour that a file stores under a transparent pixel is arbitrary, so it must not show.
fn over_white(image: DynamicImage) -> RgbImage {
    if !image.has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [r, g, b, alpha] = image[(x, y)].0.map(u32::from);
        Rgb([r, g, b].map(|value| (255 - ((255 - value) * alpha + 127) / 255) as u8))
    })
}

//! A photo as a person sees it: upright, in colour, and on white where it is transparent.

use std::io::Cursor;
use std::path::Path;

use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage};
use mcnoc_nets::{Normalisation, PatchLayout, Picture};
use mcnoc_schemas::{Corners, Error};

/// Above the largest photos that cameras take.
const MOST_PIXELS: u64 = 250_000_000;
/// As in JPEG. Resampling needs memory for each row and each column.
const LONGEST_SIDE: u32 = 65_535;
const FORMATS: [ImageFormat; 6] =
    [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::WebP, ImageFormat::Gif, ImageFormat::Bmp, ImageFormat::Tiff];

/// Why some bytes are no photo.
#[derive(Debug, thiserror::Error)]
pub enum PhotoError {
    /// Another format, or none.
    #[error("it is not a JPEG, PNG, WebP, GIF, BMP or TIFF photo. One in HEIC or AVIF must be saved as JPEG first")]
    Unknown,
    /// A sound TIFF of a kind that is not decoded, or not decoded rightly.
    #[error("this kind of TIFF is not read ({0})")]
    TiffKind(String),
    /// Its end is missing.
    #[error("the photo is cut short")]
    CutShort,
    /// Its header states an impossible or enormous size.
    #[error("it has {0} by {1} pixels, and a photo may have from 1 to {MOST_PIXELS}, and {LONGEST_SIDE} on a side")]
    Size(u32, u32),
    /// The decoder gave up.
    #[error("the photo is damaged ({0})")]
    Damaged(#[from] ImageError),
}

/// A decoded photo.
pub struct Photo(RgbImage);

impl Photo {
    /// Decodes JPEG, PNG, WebP, BMP, or the first picture of a GIF or a TIFF, and turns the photo as its EXIF data says.
    pub fn decode(bytes: &[u8]) -> Result<Self, PhotoError> {
        let format = match image::guess_format(bytes) {
            Ok(ImageFormat::Jpeg) if !has_its_end(bytes) => return Err(PhotoError::CutShort),
            Ok(format) if FORMATS.contains(&format) => format,
            _ => return Err(PhotoError::Unknown),
        };
        if format != ImageFormat::Tiff {
            return Self::decode_as(bytes, format);
        }
        require_a_plain_tiff(bytes)?;
        Self::decode_as(bytes, format).map_err(|error| match error {
            PhotoError::Damaged(ImageError::Unsupported(kind)) => PhotoError::TiffKind(kind.to_string()),
            other => other,
        })
    }

    fn decode_as(bytes: &[u8], format: ImageFormat) -> Result<Self, PhotoError> {
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
        let (width, height) = decoder.dimensions();
        if !(1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))) || width.max(height) > LONGEST_SIDE {
            return Err(PhotoError::Size(width, height));
        }
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        // Bytes that were only stored in wider numbers would be black.
        if let DynamicImage::ImageLuma16(grey) = &mut image
            && grey.iter().all(|&value| value <= u8::MAX.into())
        {
            grey.iter_mut().for_each(|value| *value *= 257);
        }
        if !image.color().has_alpha() {
            return Ok(Self(image.into_rgb8()));
        }
        let image = image.into_rgba8();
        Ok(Self(RgbImage::from_fn(image.width(), image.height(), |x, y| {
            let [red, green, blue, alpha] = image[(x, y)].0.map(u16::from);
            Rgb([red, green, blue].map(|colour| (255 - (255 - colour) * alpha / 255) as u8))
        })))
    }

    /// Reads and decodes the file at `path`.
    pub fn open(path: &Path) -> mcnoc_schemas::Result<Self> {
        let bytes = mcnoc_schemas::io::input::read_photo_file(path).map_err(|cause| Error::reading(path, &cause))?;
        Self::decode(&bytes).map_err(|problem| {
            let is_sound = matches!(problem, PhotoError::TiffKind(_) | PhotoError::Size(..));
            Error::input(
                path,
                problem,
                if is_sound { "save a copy as PNG or JPEG" } else { "get a whole copy, or save it as JPEG" },
            )
        })
    }

    /// A black one of a usual size, to time the extractor on.
    pub fn blank() -> Self {
        Self(RgbImage::new(640, 480))
    }

    /// One of a middle grey, in which there is nothing to see.
    pub fn grey() -> Self {
        Self(RgbImage::from_pixel(8, 8, Rgb([128; 3])))
    }

    /// The part of it in a box, which has at least one pixel.
    pub fn cropped(&self, Corners([left, top, right, bottom]): Corners) -> Self {
        let (width, height) = self.size();
        let [left, top] = [(left.round() as u32).min(width - 1), (top.round() as u32).min(height - 1)];
        let [wide, high] =
            [(right, left), (bottom, top)].map(|(end, start)| (end.round() as u32).saturating_sub(start).max(1));
        Self(imageops::crop_imm(&self.0, left, top, wide, high).to_image())
    }

    /// Its width and height in pixels.
    pub fn size(&self) -> (u32, u32) {
        self.0.dimensions()
    }

    /// Red, green and blue at a place inside it.
    pub fn pixel(&self, x: u32, y: u32) -> Option<[u8; 3]> {
        self.0.get_pixel_checked(x, y).map(|pixel| pixel.0)
    }

    /// Its pixels, stretched to this size.
    pub fn resized(&self, width: u32, height: u32) -> RgbImage {
        imageops::resize(&self.0, width, height, FilterType::CatmullRom)
    }

    /// The photo as a JPEG with no side longer than `side`, which may differ in size but not in shape.
    pub fn to_jpeg(&self, side: u32) -> Result<Vec<u8>, PhotoError> {
        let (width, height) = self.size();
        let shrunk =
            |length: u32| (u64::from(length) * u64::from(side) / u64::from(width.max(height).max(side))).max(1) as u32;
        let mut bytes = Cursor::new(Vec::new());
        self.resized(shrunk(width), shrunk(height)).write_to(&mut bytes, ImageFormat::Jpeg)?;
        Ok(bytes.into_inner())
    }
}

impl Picture for Photo {
    fn patches(&self, layout: PatchLayout) -> Vec<f32> {
        let PatchLayout { grid, patch_size: patch, normalisation: Normalisation { mean, std }, filter } = layout;
        let side = grid * patch;
        let square = crate::resample::square(&self.0, side, filter);
        let mut values = vec![0.0; 3 * side * side];
        for (index, plane) in values.chunks_mut(patch * patch).enumerate() {
            let top = index / 3 / grid * patch;
            let left = index / 3 % grid * patch;
            let colour = index % 3;
            for (y, row) in plane.chunks_mut(patch).enumerate() {
                for (value, pixel) in row.iter_mut().zip(square[3 * ((top + y) * side + left)..].as_chunks::<3>().0) {
                    *value = (f32::from(pixel[colour]) / 255.0 - mean[colour]) / std[colour];
                }
            }
        }
        values
    }
}

/// Fails for the kinds of TIFF that the decoder would refuse as damaged, or would garble without a word.
fn require_a_plain_tiff(bytes: &[u8]) -> Result<(), PhotoError> {
    use tiff::tags::Tag;

    // What cannot even be opened is left to the decoder, which says why.
    let Ok(mut file) = tiff::decoder::Decoder::new(Cursor::new(bytes)) else { return Ok(()) };
    let mut values = |tag: Tag| file.find_tag_unsigned_vec::<u16>(tag).ok().flatten().unwrap_or_default();
    // The numbers are those of the TIFF 6.0 specification.
    let kind = match (
        &values(Tag::PhotometricInterpretation)[..],
        &values(Tag::ExtraSamples)[..],
        &values(Tag::SampleFormat)[..],
    ) {
        ([3], ..) => "it has a palette",
        ([6], ..) => "its colours are YCbCr",
        (_, [0, ..] | [_, _, ..], _) => "it has bands beside its colours and their transparency",
        (.., [2..=4, ..]) => "its values are signed or floating-point numbers, which have no agreed white",
        _ => return Ok(()),
    };
    Err(PhotoError::TiffKind(kind.to_owned()))
}

/// Whether a JPEG's end marker follows its first scan. The decoder paints a missing part grey and says nothing.
fn has_its_end(jpeg: &[u8]) -> bool {
    let mut rest = jpeg.get(2..).unwrap_or_default();
    // Segments are skipped whole, since a thumbnail inside one has an end of its own.
    while let &[0xff, marker, high, low, ..] = rest
        && marker != 0xda
    {
        let length = if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == [0xff, 0xd9])
}

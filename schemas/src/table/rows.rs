//! The row type of every table.

use arrow_array::{ArrayRef, RecordBatch};
use serde::{Deserialize, Serialize};

use super::column::{Column, decode_column};
use super::{Columns, Embedding, FeatureMatrix, Table};
use crate::{Corners, ImageId};

/// Published features have at most 100. The CRF needs memory for every pair.
pub(crate) const MOST_REGIONS: usize = 400;

/// Defines a row type whose fields are columns. A field marked `= optional` takes its default
/// where a file lacks the column. One marked `= rare` does too, and is written only where some row has a value.
macro_rules! columns {
    (@written $rows:ident $field:ident $(optional)?) => { true };
    (@written $rows:ident $field:ident rare) => { $rows.iter().any(|row| !row.$field.is_empty()) };
    (@required rare) => { false };
    (@required) => { true };
    (@required optional) => { false };
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty $(= $optional:ident)?,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name { $($(#[$doc])* pub $field: $kind,)* }

        impl Columns for $name {
            fn encode(rows: &[&Self]) -> Vec<(&'static str, ArrayRef, bool)> {
                let columns = [$(columns!(@written rows $field $($optional)?).then(|| (
                    stringify!($field),
                    <$kind>::encode(&rows.iter().map(|row| &row.$field).collect::<Vec<_>>()),
                    <$kind>::NULLABLE,
                )),)*];
                columns.into_iter().flatten().collect()
            }

            fn decode(batch: &RecordBatch) -> Result<Vec<Self>, String> {
                let mut rows = vec![Self::default(); batch.num_rows()];
                $(
                    let values = decode_column(batch, stringify!($field), columns!(@required $($optional)?))?;
                    rows.iter_mut().zip(values).for_each(|(row, value)| row.$field = value);
                )*
                Ok(rows)
            }
        }
    };
}

columns! {
    /// A sentence or phrase of the corpus.
    Sentence {
        /// The text as written.
        text: String,
        /// The source's name in `corpus.sources`.
        source: String,
        /// Where in the source: a headword, a region's id, or a file and a line.
        origin: String,
        /// The COCO image described, if any.
        image_id: Option<ImageId>,
        /// Its tree, if the source brings one.
        conllu: Option<String> = optional,
        /// Its subject, predicate and object, if the source is ready triplets.
        parts: Vec<String> = optional,
        /// For a dictionary's example: [`OTHER_SENSE`](Self::OTHER_SENSE), [`FIGURATIVE`](Self::FIGURATIVE), or nothing.
        headword_sense: Option<String> = optional,
    }
}

impl Sentence {
    /// The example shows its headword as something else than the first sense of a noun.
    pub const OTHER_SENSE: &str = "other";
    /// The example shows its headword in a figurative or idiomatic sense, or as slang.
    pub const FIGURATIVE: &str = "figurative";
}

columns! {
    /// A triplet as parsed, before names are folded.
    Triplet {
        /// A noun or compound, singular and in lower case.
        subject: String,
        /// A verb's base form, a preposition, or both.
        relation: String,
        /// A noun or compound, singular and in lower case.
        object: String,
        /// The subject as written, with its modifiers. This is what folds to a class.
        subject_phrase: String,
        /// The object as the sentence words it.
        object_phrase: String,
        /// The sentence parsed.
        sentence: String,
        /// The sentence's source.
        source: String,
        /// Where in the source.
        origin: String,
        /// The COCO image described, if any.
        image_id: Option<ImageId>,
    }
}

columns! {
    /// How often one source says a triplet between two classes.
    TripletCount {
        /// A class's name.
        subject: String,
        /// As parsed.
        relation: String,
        /// A class's name.
        object: String,
        /// The source's name.
        source: String,
        /// How often it says so.
        count: u64,
    }
}

columns! {
    /// A triplet of the manual.
    #[derive(Deserialize, Serialize)]
    ManualEntry {
        /// A class's name.
        subject: String,
        /// One of the manual's relations.
        relation: String,
        /// A class's name.
        object: String,
        /// How often the corpus says it.
        count: u64,
        /// The sources that say it.
        sources: Vec<String> = optional,
    }
}

columns! {
    /// A sentence that says a triplet of the manual.
    Evidence {
        /// As in the manual.
        subject: String,
        /// As in the manual.
        relation: String,
        /// As in the manual.
        object: String,
        /// What it adds to the manual's count: 1, but for the user's edits.
        count: u64,
        /// It is empty for an edit that came without one.
        sentence: String,
        /// The sentence's source.
        source: String,
        /// Where in the source.
        origin: String,
        /// The COCO image described, if any.
        image_id: Option<ImageId>,
    }
}

columns! {
    /// What became of one photo of a collection.
    #[derive(Deserialize, Serialize)]
    #[serde(deny_unknown_fields)]
    CaptionRow {
        /// Its path from the table's folder, or from the root if it lies outside that.
        file: String,
        /// A photo that could not be read has none.
        caption: Option<String>,
        /// The expected share of the caption's content words that people would use too.
        confidence: Option<f64>,
        /// The novel objects that the caption names.
        objects: Vec<String>,
        /// Why it has no caption.
        error: Option<String>,
        /// The name of a built-in model, or the path of a checkpoint.
        model: String,
        /// A hash of that model, its settings, and the user's objects and triplets.
        setup_hash: String,
        /// A hash of the photo's file.
        photo_hash: String,
    }
}

columns! {
    /// A class of objects.
    #[derive(Deserialize, Serialize)]
    Class {
        /// The name that tables use.
        name: String,
        /// What a caption may call it, the usual form first. None for a class too general to name.
        spoken: Vec<String>,
        /// Other names that fold to it.
        synonyms: Vec<String>,
        /// The plurals of all of those.
        plurals: Vec<String>,
        /// The class that it is a kind of.
        parent: Option<String>,
        /// Whether the instance annotations have boxes of it, as COCO has of its 80.
        boxed: bool,
    }
}

columns! {
    /// A class name's text embedding.
    ClassVector {
        /// The class's name.
        name: String,
        /// At unit length.
        vector: Vec<f32>,
    }
}

columns! {
    /// A word of the vocabulary.
    #[derive(Deserialize, Serialize)]
    Word {
        /// One token.
        word: String,
        /// Its occurrences in training captions: 0 for a word of a class name alone.
        count: u64,
    }
}

columns! {
    /// What an extractor found in one image. Lists have one entry a region, and an optional one
    /// is empty where the extractor gives no such thing.
    ImageFeatures {
        /// The image.
        image_id: ImageId,
        /// In pixels.
        width: i32,
        /// In pixels.
        height: i32,
        /// The regions' boxes.
        boxes: Vec<Corners>,
        /// The regions' features.
        features: FeatureMatrix,
        /// The detector's confidence, from 0 to 1.
        scores: Vec<f32> = optional,
        /// The detector's names. In a shard, class names from boxes or from the detector.
        labels: Vec<Option<String>> = optional,
        /// A name's logit is `(feature · vector + shift) × scale`.
        logit_shift: Vec<f32> = optional,
        /// See `logit_shift`.
        logit_scale: Vec<f32> = optional,
        /// The whole image's feature.
        image_feature: Embedding = optional,
        /// The photo's file, where that is known.
        file_name: Option<String> = optional,
        /// The inputs that a vision-language model's decoder reads for the whole photo.
        photo_tokens: FeatureMatrix = rare,
        /// The matcher's vector of the whole photo.
        matcher_vector: Vec<f32> = rare,
    }
}

columns! {
    /// What people said of one image.
    Annotations {
        /// Its captions as written.
        captions: Vec<String>,
        /// For each region, whether its label comes from an instance box.
        label_from_box: Vec<bool>,
        /// `nocaps` for an image of nocaps, whose ids overlap with those of the training images.
        dataset: Option<String> = optional,
        /// In nocaps val: `in-domain`, `near-domain` or `out-domain`.
        domain: Option<String> = optional,
        /// The classes of its instance boxes, by which a caption's objects are judged. None in training shards.
        objects: Vec<String> = optional,
    }
}

columns! {
    /// What people wrote about one scene, of which there is no photo.
    PhotolessText {
        /// Its captions as written, or one phrase or sentence.
        captions: Vec<String>,
        /// The COCO image described, if any.
        image_id: Option<ImageId>,
        /// The class of each box.
        objects: Vec<String> = optional,
        /// In shares of the image's width and height.
        boxes: Vec<Corners> = optional,
    }
}

columns! {
    /// One figure of one row of a sweep.
    SweepResult {
        /// The row's name.
        row: String,
        /// The table, the group and the metric, joined by dots.
        figure: String,
        /// The seeds that finished.
        seeds: Vec<u64>,
        /// One for each seed.
        values: Vec<f64>,
        /// Their mean.
        mean: f64,
        /// Their standard deviation, if there are several.
        spread: Option<f64>,
        /// The lower end of the mean's 95% interval over images.
        low: Option<f64>,
        /// The upper end.
        high: Option<f64>,
        /// This row less the first, on the seeds that they share, or on all if they share none.
        difference: Option<f64>,
        /// The lower end of its paired 95% interval.
        difference_low: Option<f64>,
        /// The upper end.
        difference_high: Option<f64>,
        /// Its two-sided p-value.
        p: Option<f64>,
    }
}

/// A row of a shard: an image's features and annotations, side by side.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Example {
    /// Its regions.
    pub image: ImageFeatures,
    /// Its captions, and where its labels come from.
    pub annotations: Annotations,
}

impl Columns for Example {
    fn encode(rows: &[&Self]) -> Vec<(&'static str, ArrayRef, bool)> {
        let (images, annotations): (Vec<_>, Vec<_>) = rows.iter().map(|row| (&row.image, &row.annotations)).unzip();
        [ImageFeatures::encode(&images), Annotations::encode(&annotations)].concat()
    }

    fn decode(batch: &RecordBatch) -> Result<Vec<Self>, String> {
        let pairs = ImageFeatures::decode(batch)?.into_iter().zip(Annotations::decode(batch)?);
        let checked = pairs.map(|(image, annotations)| match image.check() {
            Ok(()) => Ok(Self { image, annotations }),
            Err(problem) => Err(format!("image {}: {problem}", image.image_id)),
        });
        checked.collect()
    }
}

impl ImageFeatures {
    /// Whether the detector is sure enough of a region for its label to count as a sighting of that class.
    pub fn is_sighting(&self, region: usize) -> bool {
        self.scores.get(region).is_some_and(|&score| score >= 0.1)
    }

    /// Says what is wrong, if the lists disagree in length or a number is unusable.
    pub fn check(&self) -> Result<(), String> {
        let regions = self.boxes.len();
        if self.width <= 0 || self.height <= 0 {
            return Err(format!("its size is {} by {}", self.width, self.height));
        }
        if regions > MOST_REGIONS {
            return Err(format!("it has {regions} regions, and an image may have {MOST_REGIONS}"));
        }
        for (name, length, optional) in [
            ("features", self.features.rows().count(), false),
            ("scores", self.scores.len(), true),
            ("labels", self.labels.len(), true),
            ("logit_shift", self.logit_shift.len(), self.logit_scale.is_empty()),
            ("logit_scale", self.logit_scale.len(), self.logit_shift.is_empty()),
        ] {
            if length != regions && !(optional && length == 0) {
                return Err(format!("it has {regions} boxes, but {length} in `{name}`"));
            }
        }
        let whole = self.image_feature.0.len();
        if regions > 0 && whole > 0 && whole != self.features.width {
            return Err(format!("`image_feature` is {whole} wide, but `features` are {}", self.features.width));
        }
        // Without an early exit, which keeps the loop from being vectorised.
        let finite_halves = |values: &[half::f16]| values.iter().fold(true, |all, value| all & value.is_finite());
        let finite = |values: &[f32]| values.iter().all(|value| value.is_finite());
        for (name, is_finite) in [
            ("boxes", self.boxes.iter().all(|corners| finite(&corners.0))),
            ("features", finite_halves(&self.features.values)),
            ("image_feature", finite_halves(&self.image_feature.0)),
            ("photo_tokens", finite_halves(&self.photo_tokens.values)),
            ("matcher_vector", finite(&self.matcher_vector)),
            ("scores", finite(&self.scores)),
            ("logit_shift", finite(&self.logit_shift)),
            ("logit_scale", finite(&self.logit_scale)),
        ] {
            if !is_finite {
                return Err(format!("`{name}` holds NaN or infinity"));
            }
        }
        Ok(())
    }
}

impl Table for Sentence {
    const NAME: &str = "sentences";
}

impl Table for Triplet {
    const NAME: &str = "triplets";
}

impl Table for TripletCount {
    const NAME: &str = "triplet-counts";
}

impl ManualEntry {
    /// The source of a triplet that the user wrote down.
    pub const USER: &str = "user";

    /// Whether `source` is the user's own text, or triplets that they wrote down.
    pub fn is_own_source(source: &str) -> bool {
        source == "domain" || source == Self::USER
    }
}

impl Table for ManualEntry {
    const NAME: &str = "manual";
}

impl Table for Evidence {
    const NAME: &str = "evidence";
}

impl Table for CaptionRow {
    const NAME: &str = "captions";
}

impl Table for Class {
    const NAME: &str = "classes";
}

impl Table for ClassVector {
    const NAME: &str = "class-vectors";
}

impl Table for Word {
    const NAME: &str = "vocabulary";
}

impl Table for PhotolessText {
    const NAME: &str = "text";
    /// Small, because the loader shuffles whole groups before it shuffles rows.
    const GROUP_ROWS: usize = 128;
}

impl Table for SweepResult {
    const NAME: &str = "sweep-results";
}

impl Table for ImageFeatures {
    const NAME: &str = "features";
    const GROUP_ROWS: usize = 64;
}

impl Table for Example {
    const NAME: &str = "shard";
    /// Small, because the loader shuffles whole groups before it shuffles rows.
    const GROUP_ROWS: usize = 32;
}

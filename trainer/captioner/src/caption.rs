//! A photo's caption, and how it came about.

use mcnoc_model::{Captioned, Decoded, Trace};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassTable, Corners};
use serde::Serialize;

/// What [`Captioner::caption`](crate::Captioner::caption) returns for one photo.
#[derive(Clone, Debug, Serialize)]
pub struct PhotoCaption {
    /// The caption, its template, and the novel objects with their triplets.
    #[serde(flatten)]
    pub captioned: Captioned,
    /// The model that wrote it.
    #[serde(flatten)]
    pub written_by: ModelIdentity,
    /// The score that a novel object needed.
    pub threshold: f32,
    /// The detector's regions, the surest first.
    pub regions: Vec<Region>,
    /// The evidence, the cue and the choice that led to the caption.
    pub trace: Trace,
}

/// Which model a captioner has loaded.
#[derive(Clone, Debug, Serialize)]
pub struct ModelIdentity {
    /// The name of a built-in model, or the path of a checkpoint.
    pub model: String,
    /// The SHA-256 of that checkpoint.
    pub model_sha256: String,
    /// The SigLIP model that checks its names and captions, if any does.
    pub matcher: Option<String>,
}

/// A part of a photo, and what it is taken for.
#[derive(Clone, Debug, Serialize)]
pub struct Region {
    /// In pixels.
    pub corners: Corners,
    /// The detector's.
    pub score: f32,
    /// From its own feature.
    pub before: Belief,
    /// After reasoning with the manual.
    pub after: Belief,
}

/// A region's likeliest class.
#[derive(Clone, Debug, Serialize)]
pub struct Belief {
    /// The class's name.
    pub name: String,
    /// Among all classes.
    pub probability: f32,
}

impl PhotoCaption {
    pub(crate) fn new(
        Decoded { mut captioned, reasoned, trace }: Decoded,
        image: &ImageFeatures,
        classes: &ClassTable,
        threshold: f32,
        written_by: ModelIdentity,
    ) -> Self {
        let objects = captioned.object.iter_mut().chain(&mut captioned.objects).chain(&mut captioned.turned_down);
        for object in objects.filter(|object| !object.is_located) {
            object.corners = Corners([0.0, 0.0, image.width as f32, image.height as f32]);
        }
        let likeliest = |beliefs: &[f32]| {
            let best = classes.rows().iter().zip(beliefs).max_by(|a, b| a.1.total_cmp(b.1));
            best.map(|(class, &probability)| Belief { name: class.name.clone(), probability })
        };
        let region = |(index, (&corners, &score)): (usize, _)| {
            Some(Region {
                corners,
                score,
                before: likeliest(&reasoned.before[index])?,
                after: likeliest(&reasoned.after[index])?,
            })
        };
        Self {
            captioned,
            written_by,
            threshold,
            trace,
            regions: image.boxes.iter().zip(&image.scores).enumerate().filter_map(region).collect(),
        }
    }
}

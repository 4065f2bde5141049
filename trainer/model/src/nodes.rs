//! A batch of images as padded tensors. Node 0 of each is the whole image, and its regions follow.

use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_compute::host::floats;
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, Corners};

use crate::layers::IMPOSSIBLE;
use crate::spec::ModelSpec;
use crate::tuning::WHOLE_IMAGE_SCORE;

/// The numbers appended to a standardised feature: the box, its area and the detector's score.
pub(crate) const EXTRA_INPUTS: usize = 6;

/// The values of [`NodeTensors`], on the host.
#[derive(Clone)]
pub(crate) struct Nodes {
    images: usize,
    /// The nodes of each image, with padding.
    nodes: usize,
    width: usize,
    detected: Vec<f32>,
    inputs: Vec<f32>,
    real: Vec<f32>,
    tags: Option<Vec<f32>>,
    shares: Vec<f32>,
    shown: Vec<Vec<ShownRegion>>,
    /// The photo tokens of every image, and their number and width in one.
    photo_tokens: Option<(Vec<f32>, [usize; 2])>,
}

/// A region in a language model's prompt.
#[derive(Clone)]
pub(crate) struct ShownRegion {
    pub(crate) node: usize,
    /// The detector's, or "none" if it has no names.
    pub(crate) class: ClassId,
}

pub(crate) struct NodeTensors<B: Backend> {
    /// `[images, nodes, feature + 1]`: the extractor's feature and its logit shift, both times its logit
    /// scale. The product with a name's vector and a 1 is the detector's logit, or 0 where it has none.
    pub(crate) detected: Tensor<B, 3>,
    /// `[images, nodes, feature + EXTRA_INPUTS]`, standardised.
    pub(crate) inputs: Tensor<B, 3>,
    /// `[images, nodes]`: 1 for a real node, and 0 for padding.
    pub(crate) real: Tensor<B, 2>,
    /// `[images, nodes, name]`, if the model has `tags`: the vector of the name that the detector gives each node.
    pub(crate) tags: Option<Tensor<B, 3>>,
    /// `[images, nodes]`: each node's share of its image's mean.
    pub(crate) shares: Tensor<B, 2>,
    /// The shown regions of each image, if the generator is a language model.
    pub(crate) shown: Vec<Vec<ShownRegion>>,
    /// `[images, tokens, width]`, if the generator sees the photo and the images have them.
    pub(crate) photo_tokens: Option<Tensor<B, 3>>,
}

impl Nodes {
    /// Every image must have passed [`DatasetStats::check`](crate::DatasetStats::check).
    pub(crate) fn new(images: &[&ImageFeatures], spec: &ModelSpec) -> Self {
        let stats = &spec.stats;
        let nodes = padded_count(images);
        let slots = images.len() * nodes;
        let width = stats.feature_width();
        let mut detected = vec![0.0; slots * (width + 1)];
        let mut inputs = vec![0.0; slots * (width + EXTRA_INPUTS)];
        let mut real = vec![0.0; slots];
        let mut scores = vec![0.0; slots];
        for (index, image) in images.iter().enumerate() {
            let image_width = image.width as f32;
            let image_height = image.height as f32;
            let rows = [image.image_feature.0.as_slice()].into_iter().chain(image.features.rows());
            for (node, (row, corners)) in rows.zip(boxes(image)).enumerate() {
                let slot = index * nodes + node;
                let feature = &mut detected[slot * (width + 1)..][..=width];
                half::slice::HalfFloatSliceExt::convert_to_f32_slice(row, &mut feature[..width]);
                let input = &mut inputs[slot * (width + EXTRA_INPUTS)..][..width + EXTRA_INPUTS];
                let moments = stats.feature_mean.iter().zip(&stats.feature_spread);
                for ((input, value), (mean, deviation)) in input.iter_mut().zip(&*feature).zip(moments) {
                    *input = (value - mean) / deviation;
                }
                let [x1, y1, x2, y2] = corners.0;
                let extra = [
                    x1 / image_width,
                    y1 / image_height,
                    x2 / image_width,
                    y2 / image_height,
                    corners.area() / (image_width * image_height),
                    confidence(image, node),
                ];
                input[width..].copy_from_slice(&extra);
                feature[width] = of_node(&image.logit_shift, node);
                let scale = of_node(&image.logit_scale, node);
                feature.iter_mut().for_each(|value| *value *= scale);
                real[slot] = 1.0;
                scores[slot] = if node == 0 { 0.0 } else { confidence(image, node).max(0.0) };
            }
        }
        let tags = spec.tagger.as_ref().map(|tagger| tagger.tags(&detected, &scores));
        let mut shares = if spec.architecture.has_tags { scores } else { real.clone() };
        for of_image in shares.chunks_mut(nodes) {
            of_image[0] = of_image[0].max(WHOLE_IMAGE_SCORE);
            let total: f32 = of_image.iter().sum();
            of_image.iter_mut().for_each(|share| *share /= total);
        }
        let shown = images.iter().map(|image| shown_regions(image, spec)).collect();
        let photo_tokens = spec.generator.photo_tokens().and_then(|shape @ [count, width]| {
            let values =
                Vec::from_iter(images.iter().flat_map(|image| &image.photo_tokens.values).map(|value| value.to_f32()));
            (values.len() == images.len() * count * width).then_some((values, shape))
        });
        Self { images: images.len(), nodes, width, detected, inputs, real, tags, shares, shown, photo_tokens }
    }

    pub(crate) fn upload<B: Backend>(self, device: &B::Device) -> NodeTensors<B> {
        let Self { images, nodes, width, detected, inputs, real, tags, shares, shown, photo_tokens } = self;
        NodeTensors {
            photo_tokens: photo_tokens.map(|(values, [count, width])| floats(values, [images, count, width], device)),
            tags: tags.map(|tags| floats(tags, [images, nodes, width], device)),
            shown,
            shares: floats(shares, [images, nodes], device),
            detected: floats(detected, [images, nodes, width + 1], device),
            inputs: floats(inputs, [images, nodes, width + EXTRA_INPUTS], device),
            real: floats(real, [images, nodes], device),
        }
    }
}

impl<B: Backend> NodeTensors<B> {
    /// `[images, nodes]`, to add to attention scores: 0 for a real node.
    pub(crate) fn padding(&self) -> Tensor<B, 2> {
        (self.real.clone().neg() + 1.0) * IMPOSSIBLE
    }
}

impl<B: AutodiffBackend> NodeTensors<B> {
    /// These tensors outside the graph, for work that needs no gradients.
    pub(crate) fn inner(&self) -> NodeTensors<B::InnerBackend> {
        let Self { detected, inputs, real, tags, shares, shown, photo_tokens } = self;
        NodeTensors {
            photo_tokens: photo_tokens.clone().map(Tensor::inner),
            tags: tags.clone().map(Tensor::inner),
            shown: shown.clone(),
            shares: shares.clone().inner(),
            detected: detected.clone().inner(),
            inputs: inputs.clone().inner(),
            real: real.clone().inner(),
        }
    }
}

/// The surest region of each name that the detector gives, the surest first.
fn shown_regions(image: &ImageFeatures, spec: &ModelSpec) -> Vec<ShownRegion> {
    let Some(model) = spec.architecture.language_model.as_ref().filter(|model| model.shown_regions > 0) else {
        return Vec::new();
    };
    let logits = spec.classes.all_detector_logits(image).unwrap_or_default();
    let mut nodes = Vec::from_iter(1..=image.boxes.len());
    nodes.sort_by(|&a, &b| confidence(image, b).total_cmp(&confidence(image, a)));
    let mut shown = Vec::<ShownRegion>::new();
    for node in nodes {
        let of_region = logits.chunks(spec.classes.len()).nth(node - 1).unwrap_or_default();
        let best = spec
            .classes()
            .objects()
            .filter(|_| !of_region.is_empty())
            .max_by(|a, b| of_region[a.0].total_cmp(&of_region[b.0]));
        if shown.len() < model.shown_regions && shown.iter().all(|other| Some(other.class) != best) {
            shown.push(ShownRegion { node, class: best.unwrap_or(spec.classes.none()) });
        }
    }
    shown
}

/// The nodes that each of `images` is padded to.
pub(crate) fn padded_count(images: &[&ImageFeatures]) -> usize {
    1 + images.iter().map(|image| image.boxes.len()).max().unwrap_or(0)
}

/// The box of each real node.
pub(crate) fn boxes(image: &ImageFeatures) -> Vec<Corners> {
    [&[Corners([0.0, 0.0, image.width as f32, image.height as f32])], &image.boxes[..]].concat()
}

/// The detector's score of a node. The whole image, and regions without scores, have 1.
pub(crate) fn confidence(image: &ImageFeatures, node: usize) -> f32 {
    node.checked_sub(1).and_then(|region| image.scores.get(region)).copied().unwrap_or(1.0)
}

/// A region's value, the regions' mean for the whole image, and 0 if there are no values.
fn of_node(values: &[f32], node: usize) -> f32 {
    match node {
        0 => values.iter().sum::<f32>() / values.len().max(1) as f32,
        _ => values.get(node - 1).copied().unwrap_or(0.0),
    }
}

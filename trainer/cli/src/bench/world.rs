//! Random images, captions, classes and triplets, at the sizes of a benchmark.

use half::f16;
use mcnoc_model::{Model, ModelSpec, StatsCollector, Tables};
use mcnoc_schemas::table::{Annotations, Class, Embedding, Example, FeatureMatrix, ImageFeatures, ManualEntry, Word};
use mcnoc_schemas::{ClassTable, Config, Corners, ImageId, Result};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CLASSES: usize = 600;
/// The paper's.
const RELATIONS: usize = 70;
pub(super) const TRIPLETS: usize = 8475;
const NAME_WIDTH: usize = 512;
/// The classes that captions name. Ten are masked, so that a third of the captions have one.
const NAMED: usize = 30;

/// The size of a model.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Shape {
    /// 20 regions of 512, LSTMs of 256, and 2,500 words
    Small,
    /// 36 regions of 2,048, LSTMs of 1,200, and 10,000 words
    Paper,
}

/// What a [`World`] has that no setting says.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) images: usize,
    pub(super) regions: usize,
    pub(super) feature: usize,
    pub(super) words: usize,
    pub(super) triplets: usize,
}

pub(super) struct World {
    pub(super) config: Config,
    pub(super) model: Model,
    pub(super) examples: Vec<Example>,
}

impl World {
    /// Without `defaults`, it is plain UpDown under SGD.
    pub(super) fn new(shape: Shape, images: usize, defaults: bool, overrides: &[String]) -> Result<Self> {
        let [regions, feature, embedding, hidden, attention, words] = match shape {
            Shape::Small => [20, 512, 256, 256, 128, 2500],
            Shape::Paper => [36, 2048, 1000, 1200, 768, 10_000],
        };
        let sizes = format!(
            "model.embedding={embedding} model.hidden={hidden} model.attention={attention} model.projection={feature}"
        );
        let plain = "model.copy_share=0 model.tags=false train.dropout=0 train.feature_dropout=0 \
            train.template.optimiser=sgd decode.samples=0 decode.method=plain";
        let plain = if defaults { String::new() } else { plain.to_owned() };
        let config = Config::overridden(&[&[sizes, plain], overrides].concat())?;
        Self::of(config, Sizes { images, regions, feature, words, triplets: TRIPLETS })
    }

    /// Each image has five captions of 8 to 16 tokens, counting the end. The last class is held out.
    pub(super) fn of(mut config: Config, Sizes { images, regions, feature, words, triplets }: Sizes) -> Result<Self> {
        config.require_memory_for_model()?;
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let word = |number: usize| format!("w{number}");
        let words = words.max(CLASSES + 100);
        config.dataset.held_out = vec![word(CLASSES - 1)];
        config.model.min_word_count = 1;
        let class = |number| Class { name: word(number), spoken: vec![word(number)], boxed: true, ..Class::default() };
        let classes = ClassTable::new((0..CLASSES).map(class).collect());

        let mut example = |index: usize| {
            let mut halves =
                |count: usize| Vec::from_iter((0..count).map(|_| f16::from_f32(rng.random_range(-0.1..0.1))));
            let values = halves(regions * feature);
            let whole = halves(feature);
            let corners =
                |[x, y, width, height]: [f32; 4]| Corners([x, y, x + width, y + height].map(|side| 250.0 * side));
            let image = ImageFeatures {
                image_id: ImageId(index as i64),
                width: 500,
                height: 500,
                boxes: (0..regions).map(|_| corners(rng.random())).collect(),
                features: FeatureMatrix { width: feature, values },
                labels: (0..regions).map(|_| Some(word(rng.random_range(0..CLASSES - 1)))).collect(),
                logit_shift: vec![0.0; regions],
                logit_scale: vec![1.0; regions],
                image_feature: Embedding(whole),
                ..ImageFeatures::default()
            };
            let caption = |number: usize| {
                let pick =
                    |place: usize| word(if place == 1 { number % NAMED } else { rng.random_range(CLASSES..words - 2) });
                Vec::from_iter((0..7 + number % 9).map(pick)).join(" ")
            };
            let captions = (5 * index..5 * index + 5).map(caption).collect();
            Example {
                image,
                annotations: Annotations { captions, label_from_box: vec![true; regions], ..Annotations::default() },
            }
        };
        let examples: Vec<Example> = (0..images).map(&mut example).collect();
        let mut collector = StatsCollector::new(&classes);
        examples.iter().try_for_each(|example| collector.add(example)).expect("the images were made to fit");

        let triplet = |number: usize| {
            let [subject, object] = [(); 2].map(|()| word(rng.random_range(0..CLASSES)));
            ManualEntry { subject, relation: word(number % RELATIONS), object, ..ManualEntry::default() }
        };
        let tables = Tables {
            pretrained: None,
            mentions: None,
            extractor: "random".to_owned(),
            words: (0..words - 2).map(|number| Word { word: word(number), count: 1 }).collect(),
            classes: classes.rows().to_vec(),
            manual: (0..triplets).map(triplet).collect(),
            class_vectors: (0..CLASSES)
                .map(|_| (0..NAME_WIDTH).map(|_| rng.random_range(-0.1..0.1)).collect())
                .collect(),
            stats: collector.finish(),
        };
        let spec = ModelSpec::new((&config.model).into(), (&config.dataset).into(), tables)?;
        let spec = spec.with_masked_classes(config.model.masked_classes, config.train.seed)?;
        Ok(Self { model: Model::untrained(spec, config.train.seed), config, examples })
    }
}

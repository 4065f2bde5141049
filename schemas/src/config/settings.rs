//! The settings as types. `data/defaults.toml` holds each one's default and meaning.
#![allow(missing_docs, reason = "data/defaults.toml documents every field")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

macro_rules! sections {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name { $(pub $field: $kind,)* }
    )*};
}

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($variant),* }
    )*};
}

sections! {
    /// Every setting of a run, validated.
    Config {
        dataset: DatasetSettings,
        captions: CaptionSettings,
        demo: DemoSettings,
        downloads: BTreeMap<String, String>,
        fetch: FetchSettings,
        classes: ClassSettings,
        corpus: CorpusSettings,
        parser: ParserSettings,
        manual: ManualSettings,
        recipe: RecipeSettings,
        sample: SampleSettings,
        features: FeatureSettings,
        detector: DetectorSettings,
        shards: ShardSettings,
        text: TextSettings,
        model: ModelSettings,
        generator: GeneratorSettings,
        objects: ObjectSettings,
        train: TrainSettings,
        accumulation: AccumulationSettings,
        monitor: MonitorSettings,
        reason: ReasonSettings,
        decode: DecodeSettings,
    }

    /// Which images a run has, and which objects are held out.
    DatasetSettings {
        kind: DatasetKind,
        synthetic: bool,
        train: TrainingImages,
        test: bool,
        missing_features: MissingFeatures,
        held_out: Vec<String>,
        forms: BTreeMap<String, Vec<String>>,
    }

    /// The size of the generated world.
    DemoSettings {
        seed: u64,
        train_images: usize,
        val_images: usize,
        test_images: usize,
    }

    /// The columns of the user's own captions.
    CaptionSettings {
        image_column: String,
        caption_column: String,
    }

    /// How sources are downloaded.
    FetchSettings {
        catalogue: String,
        lock: String,
        contact: String,
        offline: bool,
        attempts: u32,
        first_wait: f64,
        longest_wait: f64,
        stall: f64,
        connections_per_host: usize,
    }

    /// Which text is read.
    CorpusSettings {
        sources: Vec<TextSource>,
        sentences_per_part: usize,
        text_column: String,
        max_rejects: f64,
    }

    /// Which parser reads the text, and how `make parser` fits one.
    ParserSettings {
        prose: ProseParserKind,
        encoder: String,
        file: String,
        neural_file: String,
        runs: usize,
        neural_epochs: usize,
    }

    /// Which triplets the manual keeps.
    ManualSettings {
        relations: usize,
        min_relation_count: u64,
        min_count: u64,
        objects: Vec<String>,
        objects_file: String,
        sources: Vec<TextSource>,
        edits: String,
        fraction: f64,
        seed: u64,
        control: Control,
    }

    /// Which classes come from the user's own text.
    ClassSettings {
        accept_suggestions: bool,
        suggestions: usize,
    }

    /// What the manual has beyond the paper's recipe.
    RecipeSettings {
        places: bool,
        definitions: Definitions,
        fold_relations: bool,
        drop_junk: bool,
        own_relations: usize,
    }

    /// A manual's size, in objects and triplets.
    SampleSettings {
        objects: usize,
        triplets: usize,
        triplet_fraction: f64,
    }

    /// How the detector is weakened in an experiment.
    DetectorSettings {
        noise: f64,
        name_blur: f64,
    }

    /// When training is scored on val.
    MonitorSettings {
        every: usize,
        images: usize,
    }

    /// Gradient accumulation.
    AccumulationSettings {
        parts: usize,
    }

    /// How regions are extracted from photos.
    FeatureSettings {
        model: String,
        side: usize,
        regions: usize,
        nms_iou: f64,
        precision: NetworkPrecision,
        from_class_table: bool,
        photo_tokens: bool,
        matcher: String,
        classes: String,
        images_per_part: usize,
        max_rejects: f64,
    }

    /// How regions are labelled and shards are cut.
    ShardSettings {
        min_iou: f64,
        images_per_shard: usize,
    }

    /// Text without photos, which the template generator learns from too.
    TextSettings {
        sources: Vec<PhotolessSource>,
        batch: usize,
    }

    /// Which template generator a model has.
    GeneratorSettings {
        model: String,
        random_weights: bool,
        adapter_rank: usize,
        regions: usize,
        triplets: bool,
        swap_share: f64,
    }

    /// How a model chooses and names objects.
    ObjectSettings {
        calibrate: bool,
        learn_mentions: bool,
        take_place: bool,
        weigh_by_count: bool,
    }

    /// The shape of the model.
    ModelSettings {
        embedding: usize,
        hidden: usize,
        attention: usize,
        projection: usize,
        class_weights: ClassWeights,
        class_rank: usize,
        geometry: usize,
        min_word_count: u64,
        max_words: usize,
        masked_classes: usize,
        masked_words: MaskedWords,
        copy_share: f64,
        tags: bool,
    }

    /// How the model is fitted.
    TrainSettings {
        seed: u64,
        epochs: usize,
        steps: usize,
        joint: bool,
        reasoning_epochs: usize,
        critic_epochs: usize,
        critic_samples: usize,
        critic_rate: f64,
        patience: usize,
        init_from: String,
        checkpoint_steps: usize,
        follow_manual: bool,
        batch_images: usize,
        shuffle_buffer: usize,
        dropout: f64,
        feature_dropout: f64,
        detector_labels: f64,
        precision: Precision,
        clip_norm: f64,
        template_weight: f64,
        reasoning_weight: f64,
        position_weight: f64,
        template: OptimiserSettings,
        reasoning: OptimiserSettings,
    }

    /// One optimiser group.
    OptimiserSettings {
        optimiser: OptimiserKind,
        learning_rate: f64,
        weight_decay: f64,
    }

    /// Inference in the CRF, and which objects it may put forward.
    ReasonSettings {
        top_classes: usize,
        iterations: usize,
        objects: NovelObjects,
        most_objects: usize,
        size_power: f64,
        common_share: f64,
    }

    /// Beam search and caption reconstruction.
    DecodeSettings {
        method: Method,
        samples: usize,
        sample_floor: f64,
        novel_share: f64,
        known_share: f64,
        beam: usize,
        length_penalty: f64,
        repeat_penalty: f64,
        threshold: Threshold,
        positions: usize,
        position_weight: f64,
        donors: usize,
        matcher: bool,
        precision: NetworkPrecision,
        batch_images: usize,
    }
}

choices! {
    /// Where the val and test images come from.
    DatasetKind { Split, Nocaps }
    /// Which images are trained on.
    TrainingImages { Listed, Rest, None }
    /// What becomes of an image without features.
    MissingFeatures { Fail, Skip }
    /// A source of sentences.
    TextSource { Wiktionary, VisualGenome, VgRelationships, Domain }
    /// The part that Wiktionary's definitions have in the manual.
    Definitions { None, Added, Alone }
    /// A source of text without photos.
    PhotolessSource { Captions, VisualGenome, Domain }
    /// What replaces the true manual in an ablation.
    Control { None, Empty, Shuffled }
    /// What the template generator is taught in place of a masked class's name.
    MaskedWords { Seen, StandIn }
    /// The numbers that large products are computed in.
    Precision { F32, Bf16 }
    /// The numbers that pretrained networks compute in, where nothing is trained.
    NetworkPrecision { Auto, Int8, F32 }
    /// The parser of whole sentences.
    ProseParserKind { Neural, Linear }
    /// Where the W of Eq. 2 comes from.
    ClassWeights { Names, Literal }
    /// How novel objects get into a caption.
    Method { Plain, Constrained, Copy, Replace, Reconstruct }
    /// An update rule.
    OptimiserKind { Adamw, Sgd }
    /// The classes that reconstruction may put into a caption.
    NovelObjects { HeldOut, Unseen }
    /// The word `auto`.
    Auto { Auto }
}

/// The score below which a novel object goes unmentioned.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(untagged, expecting = "expected a number from 0 to 1, or \"auto\"")]
pub enum Threshold {
    /// Given by the user.
    Fixed(f64),
    /// Chosen on val.
    Chosen(Auto),
}

impl GeneratorSettings {
    /// The pretrained language model, unless the generator is UpDown.
    pub fn language_model(&self) -> Option<&str> {
        Some(&*self.model).filter(|&model| model != "updown")
    }

    /// Whether the generator's training reads the manual.
    pub fn needs_manual(&self) -> bool {
        self.language_model().is_some() && self.triplets
    }
}

impl TextSource {
    /// Its name in settings and tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wiktionary => "wiktionary",
            Self::VisualGenome => "visual-genome",
            Self::VgRelationships => "vg-relationships",
            Self::Domain => "domain",
        }
    }
}

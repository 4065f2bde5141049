//! The names of the metrics.

use serde::{Deserialize, Serialize};

macro_rules! metrics {
    ($($variant:ident $key:literal $title:literal $what:literal,)*) => {
        /// A metric, in the order of a table's columns.
        #[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
        pub enum Metric { $(#[doc = $what] #[serde(rename = $key)] $variant,)* }

        impl Metric {
            /// Its name in JSON and CSV, which is coco-caption's where that has one.
            pub fn key(self) -> &'static str {
                match self { $(Self::$variant => $key,)* }
            }

            /// Its name above a column.
            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title,)* }
            }
        }
    };
}

impl Metric {
    /// Whether it counts faults, so that the lowest score is the best.
    pub fn is_a_fault(self) -> bool {
        matches!(self, Self::ChairSentences | Self::ChairInstances | Self::DanglingEnd | Self::RepeatedObject)
    }
}

metrics! {
    Bleu1 "Bleu_1" "BLEU-1" "BLEU of single words.",
    Bleu2 "Bleu_2" "BLEU-2" "BLEU of up to two words.",
    Bleu3 "Bleu_3" "BLEU-3" "BLEU of up to three words.",
    Bleu4 "Bleu_4" "BLEU-4" "BLEU of up to four words.",
    Meteor "METEOR" "METEOR" "METEOR 1.5.",
    RougeL "ROUGE_L" "ROUGE-L" "ROUGE-L.",
    Cider "CIDEr" "CIDEr-D" "CIDEr-D.",
    SpiceNative "SPICE_native" "SPICE_native" "SPICE's F-score, over the scene graphs of mcnoc's own parser.",
    Spice "SPICE" "SPICE" "SPICE, from the official program.",
    MatcherCosine "matcher_cosine" "matcher cosine" "The cosine of SigLIP's vectors of a photo and its caption. It is not CLIPScore.",
    Precision "precision" "precision" "Of the objects that were named, the share that should be.",
    Recall "recall" "recall" "Of the objects that should be named, the share that were.",
    F1 "f1" "F1" "The harmonic mean of precision and recall.",
    ChairSentences "CHAIR_s" "CHAIR_s" "The share of captions that name an object that is not there.",
    ChairInstances "CHAIR_i" "CHAIR_i" "The share of named objects that are not there.",
    DanglingEnd "dangling_end" "dangling end" "The share of captions that stop in mid-phrase.",
    RepeatedObject "repeated_object" "repeated object" "The share of captions that name an object twice.",
}

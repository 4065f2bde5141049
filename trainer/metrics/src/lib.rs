//! Caption and object metrics, written from their definitions to agree with coco-caption.
//! Every score is on the ×100 scale of published tables.
//!
//! ```
//! use mcnoc_language::WordForms;
//! use mcnoc_metrics::{Item, Scores};
//!
//! let items = [
//!     Item { prediction: "a zebra in a field".into(), references: vec!["A zebra in a field.".into()] },
//!     Item { prediction: "a dog on a bed".into(), references: vec!["Two cats sleep.".into()] },
//! ];
//! let scores = Scores::new(&items, &[("zebra".into(), WordForms::new(["zebra", "zebras"]))]);
//! assert_eq!((scores.novel_images, scores.held_out_f1.mean), (1, 100.0));
//! assert_eq!(scores.overall.rouge_l, 50.0);
//! ```

mod bleu;
mod cider;
mod f1;
mod ngrams;
mod rouge;
mod scores;

pub use f1::{HeldOutF1, ObjectScore};
pub use scores::{CaptionScores, Item, Scores};

//! Caption and object metrics, written from their definitions to agree with coco-caption.
//! Every score is on the ×100 scale of published tables.
//!
//! A [`Scorer`] turns captions into a [`Measured`] system: for each figure, the counts of each image.
//! Those give the scores, and when resampled, intervals and a paired test.
//!
//! ```
//! use mcnoc_language::WordForms;
//! use mcnoc_metrics::{Item, Metric, Scorer};
//!
//! let items = [Item::new("a zebra in a field", ["A zebra in a field."]), Item::new("a dog", ["Two cats sleep."])];
//! let scorer = Scorer { held_out: vec![("zebra".into(), WordForms::new(["zebra", "zebras"]))], ..Scorer::default() };
//! let scores = scorer.measure(&items)?.scores();
//! assert_eq!((scores.novel_images, scores.held_out_f1.map(|f1| f1.mean)), (1, Some(100.0)));
//! assert_eq!(scores.overall[&Metric::RougeL], 50.0);
//! # Ok::<(), mcnoc_schemas::Error>(())
//! ```

mod bleu;
mod bootstrap;
mod cider;
mod corpus;
mod document_frequencies;
mod faults;
mod meteor;
mod metric;
mod ngrams;
mod objects;
mod output;
mod rouge;
mod scorer;
mod scores;
mod spice;
mod statistic;
mod wordnet;

pub use bootstrap::{Comparison, Interval, Resampling};
pub use corpus::Item;
pub use document_frequencies::{CiderPool, CiderVector, DocumentFrequencies};
pub use meteor::MeteorData;
pub use metric::Metric;
pub use objects::{Objects, mention_counts};
pub use output::{Format, Report, Systems, Table};
pub use scorer::{DOMAINS, Measured, Scorer};
pub use scores::{HeldOutF1, NamedObjects, ObjectScore, Row, Scores};
pub use spice::jar::SpiceJar;
pub use statistic::Statistic;

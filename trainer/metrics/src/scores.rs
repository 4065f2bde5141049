//! Every metric of one set of captions, as data and as a table.

use std::fmt;

use mcnoc_language::WordForms;
use serde::{Deserialize, Serialize};

use crate::ngrams::{Tokenised, tokenise_all};
use crate::{HeldOutF1, ObjectScore, bleu, cider, rouge};

/// One image's predicted caption and human captions, as written.
#[derive(Clone, Debug)]
pub struct Item {
    /// The caption to score.
    pub prediction: String,
    /// What people wrote.
    pub references: Vec<String>,
}

impl Item {
    /// Whether a reference names the object.
    pub fn shows(&self, object: &WordForms) -> bool {
        self.references.iter().any(|reference| object.named_in(reference))
    }
}

/// The caption metrics of a group of images, under coco-caption's names.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[allow(missing_docs, reason = "each field is the metric of its name")]
pub struct CaptionScores {
    #[serde(rename = "Bleu_1")]
    pub bleu_1: f64,
    #[serde(rename = "Bleu_2")]
    pub bleu_2: f64,
    #[serde(rename = "Bleu_3")]
    pub bleu_3: f64,
    #[serde(rename = "Bleu_4")]
    pub bleu_4: f64,
    #[serde(rename = "ROUGE_L")]
    pub rouge_l: f64,
    #[serde(rename = "CIDEr")]
    pub cider: f64,
}

const DOMAINS: [&str; 3] = ["in-domain", "near-domain", "out-domain"];

/// Every score of one set of captions.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Scores {
    /// The number of images scored.
    pub images: usize,
    /// The number whose references name a held-out object.
    pub novel_images: usize,
    /// The caption metrics of all the images.
    pub overall: CaptionScores,
    /// Those of the novel images, pooled and scored by themselves, if there are any.
    pub novel: Option<CaptionScores>,
    /// How well the held-out objects are named.
    pub held_out_f1: HeldOutF1,
    /// For nocaps: those of the images with none but COCO's objects, scored by themselves.
    #[serde(rename = "in-domain", default, skip_serializing_if = "Option::is_none")]
    pub in_domain: Option<CaptionScores>,
    /// Those with COCO's objects and others.
    #[serde(rename = "near-domain", default, skip_serializing_if = "Option::is_none")]
    pub near_domain: Option<CaptionScores>,
    /// Those with none of COCO's objects.
    #[serde(rename = "out-domain", default, skip_serializing_if = "Option::is_none")]
    pub out_domain: Option<CaptionScores>,
}

impl CaptionScores {
    fn new(images: &[&Tokenised]) -> Self {
        let published = |score: f64| (score * 1e6).round() / 1e4;
        let [bleu_1, bleu_2, bleu_3, bleu_4] = bleu::bleu(images).map(published);
        let (rouge_l, cider) = (published(rouge::rouge_l(images)), published(cider::cider_d(images)));
        Self { bleu_1, bleu_2, bleu_3, bleu_4, rouge_l, cider }
    }
}

impl Scores {
    /// Scores `items`. `held_out` has each object's name and the words that name it.
    pub fn new(items: &[Item], held_out: &[(String, WordForms)]) -> Self {
        let tokenised = tokenise_all(items);
        let is_novel = |item: &Item| held_out.iter().any(|(_, forms)| item.shows(forms));
        let novel: Vec<&Tokenised> =
            items.iter().zip(&tokenised).filter(|(item, _)| is_novel(item)).map(|(_, tokens)| tokens).collect();
        let object = |(name, forms): &(String, WordForms)| {
            (
                name.clone(),
                ObjectScore::new(items.iter().map(|item| (forms.named_in(&item.prediction), item.shows(forms)))),
            )
        };
        Self {
            images: items.len(),
            novel_images: novel.len(),
            overall: CaptionScores::new(&Vec::from_iter(&tokenised)),
            novel: (!novel.is_empty()).then(|| CaptionScores::new(&novel)),
            held_out_f1: held_out.iter().map(object).collect(),
            in_domain: None,
            near_domain: None,
            out_domain: None,
        }
    }

    /// Adds the scores of each nocaps domain. `domains` has that of each of `items`.
    #[must_use]
    pub fn by_domain(self, items: &[Item], domains: &[Option<String>]) -> Self {
        let tokenised = tokenise_all(items);
        let [in_domain, near_domain, out_domain] = DOMAINS.map(|name| {
            let own = tokenised.iter().zip(domains).filter(|(_, domain)| domain.as_deref() == Some(name));
            Some(Vec::from_iter(own.map(|(tokens, _)| tokens)))
                .filter(|own| !own.is_empty())
                .map(|own| CaptionScores::new(&own))
        });
        Self { in_domain, near_domain, out_domain, ..self }
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<14} {:>7} {:>9} {:>7} {:>7} {:>7}", "", "images", "CIDEr-D", "BLEU-1", "BLEU-4", "ROUGE-L")?;
        let novel = self.novel.as_ref().map(|scores| ("novel images", self.novel_images.to_string(), scores));
        let domains = DOMAINS.into_iter().zip([&self.in_domain, &self.near_domain, &self.out_domain]);
        let domains = domains.filter_map(|(name, scores)| Some((name, String::new(), scores.as_ref()?)));
        for (group, images, scores) in
            [("all images", self.images.to_string(), &self.overall)].into_iter().chain(novel).chain(domains)
        {
            let CaptionScores { cider, bleu_1, bleu_4, rouge_l, .. } = scores;
            write!(f, "\n{group:<14} {images:>7} {cider:>9.1} {bleu_1:>7.1} {bleu_4:>7.1} {rouge_l:>7.1}")?;
        }
        if self.novel.is_some() {
            write!(f, "\n\n{:<14} {:>7} {:>9} {:>7} {:>7}", "held out", "images", "precision", "recall", "F1")?;
            for (name, ObjectScore { images, precision, recall, f1 }) in &self.held_out_f1.objects {
                write!(f, "\n{name:<14} {images:>7} {precision:>9.1} {recall:>7.1} {f1:>7.1}")?;
            }
            write!(f, "\n{:<40} {:>7.1}", "mean", self.held_out_f1.mean)?;
        }
        Ok(())
    }
}

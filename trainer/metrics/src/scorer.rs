//! Counts every metric of every group of images.

use std::collections::BTreeMap;

use mcnoc_language::{WordForms, tokenise};
use mcnoc_schemas::Result;
use rayon::prelude::*;

use crate::cider::CorpusIdf;
use crate::corpus::{Captions, Item, Tokenised, tokenise_all};
use crate::ngrams::{Bag, Ngrams};
use crate::statistic::{Counts, Statistic};
use crate::{
    Comparison, HeldOutF1, Interval, MeteorData, Metric, ObjectScore, Objects, Resampling, Row, Scores, SpiceJar, bleu,
    faults, meteor, rouge, spice,
};

/// The domains of nocaps.
pub const DOMAINS: [&str; 3] = ["in-domain", "near-domain", "out-domain"];

/// What to score by. The default gives BLEU, ROUGE-L and CIDEr-D.
#[derive(Clone, Debug, Default)]
pub struct Scorer {
    /// Each held-out object's name, and the words that name it.
    pub held_out: Vec<(String, WordForms)>,
    /// Whether to score each nocaps domain by itself too.
    pub by_domain: bool,
    /// The captions of other images, to take CIDEr's document frequencies from.
    pub cider_corpus: Option<Vec<Vec<String>>>,
    /// For METEOR and `SPICE_native`.
    pub meteor: Option<MeteorData>,
    /// For the official SPICE.
    pub spice: Option<SpiceJar>,
    /// For the object scores and hallucination.
    pub objects: Option<Objects>,
}

/// The counts behind each figure of one system.
pub struct Measured(pub(crate) Scores<Statistic>);

/// What is counted once for each image, whatever its groups.
struct Counted {
    bags: Vec<Captions<Bag>>,
    ngrams: usize,
    /// The weights of `Scorer::cider_corpus`.
    outside: Option<CorpusIdf>,
    bleu: Vec<bleu::Counts>,
    meteor: Option<Vec<meteor::Counts>>,
    /// The metrics that are a mean over images.
    means: Vec<(Metric, Vec<f64>)>,
}

impl Scorer {
    /// Fails only if METEOR's files cannot be read, or the official SPICE fails.
    pub fn measure(&self, items: &[Item]) -> Result<Measured> {
        self.measure_tokens(items, tokenise_all(items, tokenise))
    }

    /// Measures captions that are tokenised already, and so are only split at white space.
    pub fn measure_as_split(&self, items: &[Item]) -> Result<Measured> {
        self.measure_tokens(
            items,
            tokenise_all(items, |caption| caption.split_whitespace().map(str::to_owned).collect()),
        )
    }

    fn measure_tokens(&self, items: &[Item], images: Vec<Tokenised>) -> Result<Measured> {
        let all = Vec::from_iter(0..items.len());
        let outcome = |item: &Item| {
            let named =
                |captions: &[String]| WordForms::named_by(self.held_out.iter().map(|(_, forms)| forms), captions);
            named(std::slice::from_ref(&item.prediction)).into_iter().zip(named(&item.references)).collect()
        };
        let find_objects = || {
            let outcomes: Vec<Vec<(bool, bool)>> = items.par_iter().map(outcome).collect();
            (outcomes, self.objects.as_ref().map(|objects| objects.measure(items, &images)).unzip())
        };
        // Numbering the n-grams keeps only one core busy.
        let (counted, (outcomes, (named, faults))) = rayon::join(|| self.count(&images), find_objects);
        let counted = counted?;
        let group = |belongs: &dyn Fn(usize) -> bool| Vec::from_iter(all.iter().copied().filter(|&i| belongs(i)));
        let row = |group: &Vec<usize>| (!group.is_empty()).then(|| counted.row(group));

        let score = |object: usize| ObjectScore::of_outcomes(&Vec::from_iter(outcomes.iter().map(|all| all[object])));
        let objects =
            BTreeMap::from_iter(self.held_out.iter().enumerate().map(|(i, (name, _))| (name.clone(), score(i))));
        let novel = group(&|image| outcomes[image].iter().any(|&(_, is_there)| is_there));
        let apart =
            Vec::from_iter((0..self.held_out.len()).filter_map(|object| row(&group(&|i| outcomes[i][object].1))));
        let mean = |&metric: &Metric| (metric, Statistic::Mean(apart.iter().map(|row| row[&metric].clone()).collect()));

        let domains = DOMAINS.map(|name| group(&|i| self.by_domain && items[i].domain.as_deref() == Some(name)));
        let [in_domain, near_domain, out_domain] = domains.each_ref().map(row);
        let sizes = DOMAINS.iter().zip(&domains).filter(|(_, members)| !members.is_empty());
        let dangling = Statistic::ratio(&all, |image| [faults::dangles(&images[image].prediction).into(), 1.0]);
        Ok(Measured(Scores {
            images: items.len(),
            referenced_images: None,
            boxed_images: self.objects.as_ref().map(|_| items.iter().filter(|item| !item.objects.is_empty()).count()),
            novel_images: novel.len(),
            domain_images: sizes.map(|(&name, members)| (name.to_owned(), members.len())).collect(),
            overall: counted.row(&all),
            novel: row(&novel),
            novel_by_object: apart.first().map(|row| row.keys().map(mean).collect()),
            familiar: row(&group(&|image| !novel.is_empty() && novel.binary_search(&image).is_err())),
            in_domain,
            near_domain,
            out_domain,
            held_out_f1: (!objects.is_empty()).then(|| HeldOutF1 {
                mean: Statistic::Mean(objects.values().map(|score| score.f1.clone()).collect()),
                objects,
            }),
            objects: named,
            faults: faults.into_iter().flatten().chain([(Metric::DanglingEnd, dangling)]).collect(),
        }))
    }

    fn count(&self, images: &[Tokenised]) -> Result<Counted> {
        let mut ngrams = Ngrams::for_tokens(images.iter().flat_map(|image| &image.references).map(Vec::len).sum());
        let (bags, rouge) = rayon::join(
            || Vec::from_iter(images.iter().map(|image| image.map(|tokens| ngrams.bag(tokens)))),
            || images.par_iter().map(rouge::rouge_l).collect(),
        );
        let mut means = vec![(Metric::RougeL, rouge)];
        if let Some(jar) = &self.spice {
            means.push((Metric::Spice, jar.f_scores(images)?));
        }
        let mut meteor = None;
        if let Some(data) = &self.meteor {
            let lists = data.word_lists()?;
            let wordnet = lists.wordnet();
            // Reading the paraphrases keeps only one core busy.
            let (counts, f_scores) = rayon::join(
                || meteor::count(images, data, &lists, &wordnet),
                || spice::native::f_scores(images, &wordnet),
            );
            meteor = Some(counts?);
            means.push((Metric::SpiceNative, f_scores));
        }
        let outside = self.cider_corpus.as_ref().map(|corpus| {
            let of_image = |captions: &Vec<String>| captions.iter().map(|text| ngrams.bag(&tokenise(text))).collect();
            let corpus: Vec<Vec<Bag>> = corpus.iter().map(of_image).collect();
            CorpusIdf::new(ngrams.len(), corpus.iter().map(Vec::as_slice))
        });
        let bleu = bags.par_iter().map(bleu::count).collect();
        Ok(Counted { bags, ngrams: ngrams.len(), outside, bleu, meteor, means })
    }
}

impl Counted {
    fn row(&self, group: &[usize]) -> Row<Statistic> {
        let counts = Counts::new(group, |image| self.bleu[image]);
        let mut row = Row::from(bleu::FORMULAS.map(|(metric, bleu)| (metric, Statistic::Pooled(counts.clone(), bleu))));
        if let Some(counts) = &self.meteor {
            row.insert(Metric::Meteor, Statistic::Pooled(Counts::new(group, |image| counts[image]), meteor::meteor));
        }
        let references = group.iter().map(|&image| &self.bags[image].references[..]);
        let idf = match &self.outside {
            Some(idf) => idf,
            None => &CorpusIdf::new(self.ngrams, references),
        };
        let cider = |image: usize| idf.cider_d(&self.bags[image].prediction, &self.bags[image].references);
        let scores: Vec<f64> = group.par_iter().map(|&image| cider(image)).collect();
        row.insert(
            Metric::Cider,
            Statistic::ratio(group, |image| [scores[group.partition_point(|&other| other < image)], 1.0]),
        );
        for (metric, scores) in &self.means {
            row.insert(*metric, Statistic::ratio(group, |image| [scores[image], 1.0]));
        }
        row
    }
}

impl Measured {
    /// What can be said of captions that have no references: whether they stop in mid-phrase.
    pub fn without_references(captions: &[&str]) -> Self {
        let all = Vec::from_iter(0..captions.len());
        let dangling = Statistic::ratio(&all, |image| [faults::dangles(&tokenise(captions[image])).into(), 1.0]);
        Self(Scores {
            images: captions.len(),
            referenced_images: None,
            boxed_images: None,
            novel_images: 0,
            domain_images: BTreeMap::new(),
            overall: Row::new(),
            novel: None,
            novel_by_object: None,
            familiar: None,
            in_domain: None,
            near_domain: None,
            out_domain: None,
            held_out_f1: None,
            objects: None,
            faults: [(Metric::DanglingEnd, dangling)].into(),
        })
    }

    /// Adds `metric` to every group of images, as the mean of `scores`, which has one from 0 to 1 for each image.
    pub fn add_mean(&mut self, metric: Metric, scores: &[f64]) {
        let Scores { overall, novel, novel_by_object, familiar, in_domain, near_domain, out_domain, .. } = &mut self.0;
        overall.insert(metric, Statistic::ratio(&Vec::from_iter(0..scores.len()), |image| [scores[image], 1.0]));
        for row in [novel, novel_by_object, familiar, in_domain, near_domain, out_domain].into_iter().flatten() {
            row.insert(metric, row[&Metric::RougeL].with_mean_of(scores));
        }
    }

    /// The scores.
    pub fn scores(&self) -> Scores {
        self.0.map(Statistic::value)
    }

    /// Each image's caption metrics and faults, in the order of the items.
    pub fn by_image(&self) -> Vec<Row> {
        let mut rows = vec![Row::new(); self.0.images];
        for (&metric, statistic) in self.0.overall.iter().chain(&self.0.faults) {
            for (image, score) in statistic.by_image() {
                rows[image].insert(metric, score);
            }
        }
        rows
    }

    /// The interval of each score. `resampling` must be of this many images.
    pub fn intervals(&self, resampling: &Resampling) -> Scores<Interval> {
        self.0.map(|statistic| resampling.interval(statistic))
    }

    /// Each score beside that of `other`, which the same scorer must have measured on the same references.
    pub fn against(&self, other: &Self, resampling: &Resampling) -> Scores<Comparison> {
        let mut theirs = other.0.figures();
        self.0.map(|ours| resampling.compare(ours, theirs.next().unwrap_or(ours)))
    }
}

//! Which objects a caption names: the paper's Table 3, and hallucination (Rohrbach et al., "Object
//! Hallucination in Image Captioning").

use std::collections::BTreeSet;

use mcnoc_language::tokenise;
use mcnoc_schemas::{ClassId, ClassTable};
use rayon::prelude::*;

use crate::corpus::Tokenised;
use crate::scores::NamedObjects;
use crate::statistic::Statistic;
use crate::{Item, Metric, ObjectScore, Row, faults};

/// nocaps counts a class as out-domain even if a few training captions name it.
const NOCAPS_SEEN_FROM: u64 = 10;

/// The classes that captions are searched for.
#[derive(Clone, Debug)]
pub struct Objects {
    /// Their names and synonyms.
    pub classes: ClassTable,
    /// How many training captions name each, from which the out-domain ones follow.
    pub training_mentions: Option<Vec<u64>>,
}

/// How many of `captions` name each class.
pub fn mention_counts(classes: &ClassTable, captions: &[String]) -> Vec<u64> {
    let named: Vec<_> = captions.par_iter().map(|caption| named(classes, &tokenise(caption))).collect();
    let mut counts = vec![0; classes.rows().len()];
    named.iter().flatten().for_each(|class| counts[class.0] += 1);
    counts
}

fn named(classes: &ClassTable, tokens: &[String]) -> BTreeSet<ClassId> {
    classes.mentions(tokens).into_iter().map(|(class, _)| class).collect()
}

impl Objects {
    /// Table 3's scores, and the faults that need the class table.
    pub(crate) fn measure(&self, items: &[Item], images: &[Tokenised]) -> (NamedObjects<Statistic>, Row<Statistic>) {
        let classes = &self.classes;
        let all = &Vec::from_iter(0..items.len());
        let said: Vec<_> = images.par_iter().map(|image| classes.mentions(&image.prediction)).collect();
        let by_people = |image: &Tokenised| image.references.iter().flat_map(|tokens| named(classes, tokens)).collect();
        let truth: Vec<BTreeSet<ClassId>> = images.par_iter().map(by_people).collect();

        let score = |counts: &dyn Fn(ClassId) -> bool| {
            ObjectScore::pooled(all, |image| {
                let ours = BTreeSet::from_iter(said[image].iter().map(|&(class, _)| class).filter(|&id| counts(id)));
                let theirs = truth[image].iter().filter(|&&class| counts(class)).count();
                [ours.intersection(&truth[image]).count(), ours.len(), theirs]
            })
        };
        let seen_from = if items.iter().any(|item| item.domain.is_some()) { NOCAPS_SEEN_FROM } else { 1 };
        let out_domain = self.training_mentions.as_ref().map(|counts| score(&|class| counts[class.0] < seen_from));

        // CHAIR judges the classes that have boxes, and takes a kind of one, such as "man", for it.
        let boxed = |class: ClassId| classes.lineage(class).find(|&kind| classes[kind].boxed);
        let invented = Vec::from_iter(all.iter().map(|&image| {
            let drawn = items[image].objects.iter().filter_map(|name| classes.find(name));
            let present = BTreeSet::from_iter(truth[image].iter().copied().chain(drawn).filter_map(boxed));
            let judged = Vec::from_iter(said[image].iter().filter_map(|&(class, _)| boxed(class)));
            [judged.iter().filter(|class| !present.contains(class)).count() as f64, judged.len() as f64]
        }));
        let share = |is_faulty: &dyn Fn(usize) -> bool| Statistic::ratio(all, |image| [is_faulty(image).into(), 1.0]);
        let faults = [
            (Metric::ChairSentences, share(&|image| invented[image][0] > 0.0)),
            (Metric::ChairInstances, Statistic::ratio(all, |image| invented[image])),
            (Metric::RepeatedObject, share(&|image| faults::repeats(&images[image].prediction, &said[image]))),
        ];
        (NamedObjects { overall: score(&|_| true), out_domain }, faults.into())
    }
}

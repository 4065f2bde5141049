//! The figures of one system. The same layout holds scores, intervals or comparisons.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Metric;
use crate::statistic::{Counts, Statistic, share};

/// The metrics of one group of images.
pub type Row<T = f64> = BTreeMap<Metric, T>;

/// Every figure of one set of captions.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
pub struct Scores<T = f64> {
    /// The number of images scored.
    pub images: usize,
    /// The number that the references have, if only some of them were scored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub referenced_images: Option<usize>,
    /// The number with instance boxes. In the others, CHAIR takes any object that no reference names for invented.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boxed_images: Option<usize>,
    /// The number whose references name a held-out object.
    pub novel_images: usize,
    /// The number in each nocaps domain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub domain_images: BTreeMap<String, usize>,
    /// The caption metrics of all the images.
    pub overall: Row<T>,
    /// The scores of the novel images, pooled and scored by themselves, if there are any.
    pub novel: Option<Row<T>>,
    /// The scores of each held-out object's images by themselves, averaged over the objects that have any.
    #[serde(default)]
    pub novel_by_object: Option<Row<T>>,
    /// The scores of the other images, if some are novel.
    #[serde(default)]
    pub familiar: Option<Row<T>>,
    /// For nocaps: those of the images with none but COCO's objects, scored by themselves.
    #[serde(rename = "in-domain", default, skip_serializing_if = "Option::is_none")]
    pub in_domain: Option<Row<T>>,
    /// The scores of images with COCO's objects and others.
    #[serde(rename = "near-domain", default, skip_serializing_if = "Option::is_none")]
    pub near_domain: Option<Row<T>>,
    /// The scores of images with none of COCO's objects.
    #[serde(rename = "out-domain", default, skip_serializing_if = "Option::is_none")]
    pub out_domain: Option<Row<T>>,
    /// How well the held-out objects are named, if any are held out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_out_f1: Option<HeldOutF1<T>>,
    /// How well all the classes of the class table are named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<NamedObjects<T>>,
    /// Hallucination, dangling ends and repeated objects.
    #[serde(default)]
    pub faults: Row<T>,
}

/// Held-out F1 (Hendricks et al., "Deep Compositional Captioning"): whether a caption names an
/// object when, and only when, one of the image's references does.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct HeldOutF1<T = f64> {
    /// The mean F1 over all the objects. One that no reference names counts as 0.
    pub mean: T,
    /// By the object's name.
    pub objects: BTreeMap<String, ObjectScore<T>>,
}

/// The paper's Table 3: counts pooled over images and classes.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct NamedObjects<T = f64> {
    /// Over every class.
    pub overall: ObjectScore<T>,
    /// Over the classes that training captions do not name, if those captions are known.
    #[serde(rename = "out-domain")]
    pub out_domain: Option<ObjectScore<T>>,
}

/// How well one object, or several, are named.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ObjectScore<T = f64> {
    /// The images whose references name one.
    pub images: usize,
    /// Of the captions that name one, the share that should.
    pub precision: T,
    /// Of the captions that should name one, the share that do.
    pub recall: T,
    /// Their harmonic mean.
    pub f1: T,
}

impl ObjectScore {
    /// From each image's pair: whether it was predicted, and whether it is true.
    pub fn new(outcomes: impl Iterator<Item = (bool, bool)>) -> Self {
        ObjectScore::of_outcomes(&Vec::from_iter(outcomes)).map(&mut Statistic::value)
    }
}

impl ObjectScore<Statistic> {
    pub(crate) fn of_outcomes(outcomes: &[(bool, bool)]) -> Self {
        Self::pooled(&Vec::from_iter(0..outcomes.len()), |image| {
            let (predicted, is_true) = outcomes[image];
            [predicted && is_true, predicted, is_true].map(usize::from)
        })
    }

    /// `count` gives an image's objects that are rightly named, that are named, and that should be.
    pub(crate) fn pooled(images: &[usize], count: impl Fn(usize) -> [usize; 3]) -> Self {
        let counts = Counts::new(images, |image| count(image).map(|objects| objects as f64));
        Self {
            images: images.iter().filter(|&&image| count(image)[2] > 0).count(),
            precision: Statistic::Pooled(counts.clone(), |sums| share(sums[0], sums[1])),
            recall: Statistic::Pooled(counts.clone(), |sums| share(sums[0], sums[2])),
            f1: Statistic::Pooled(counts, |sums| share(2.0 * sums[0], sums[1] + sums[2])),
        }
    }
}

impl<T> ObjectScore<T> {
    fn map<'a, U>(&'a self, convert: &mut impl FnMut(&'a T) -> U) -> ObjectScore<U> {
        let [precision, recall, f1] = [&self.precision, &self.recall, &self.f1].map(convert);
        ObjectScore { images: self.images, precision, recall, f1 }
    }
}

fn map_row<'a, T, U>(row: &'a Row<T>, convert: &mut impl FnMut(&'a T) -> U) -> Row<U> {
    row.iter().map(|(&metric, figure)| (metric, convert(figure))).collect()
}

impl<T> Scores<T> {
    /// Converts each figure, always in the same order.
    pub(crate) fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Scores<U> {
        let convert = &mut convert;
        let [novel, novel_by_object, familiar, in_domain, near_domain, out_domain] =
            [&self.novel, &self.novel_by_object, &self.familiar, &self.in_domain, &self.near_domain, &self.out_domain]
                .map(|row| row.as_ref().map(|row| map_row(row, convert)));
        Scores {
            images: self.images,
            referenced_images: self.referenced_images,
            boxed_images: self.boxed_images,
            novel_images: self.novel_images,
            domain_images: self.domain_images.clone(),
            overall: map_row(&self.overall, convert),
            novel,
            novel_by_object,
            familiar,
            in_domain,
            near_domain,
            out_domain,
            held_out_f1: self.held_out_f1.as_ref().map(|held_out| HeldOutF1 {
                mean: convert(&held_out.mean),
                objects: held_out.objects.iter().map(|(name, score)| (name.clone(), score.map(convert))).collect(),
            }),
            objects: self.objects.as_ref().map(|objects| NamedObjects {
                overall: objects.overall.map(convert),
                out_domain: objects.out_domain.as_ref().map(|score| score.map(convert)),
            }),
            faults: map_row(&self.faults, convert),
        }
    }

    /// Each figure, in the order of [`map`](Self::map).
    pub(crate) fn figures(&self) -> std::vec::IntoIter<&T> {
        let mut figures = Vec::new();
        self.map(|figure| figures.push(figure));
        figures.into_iter()
    }
}

//! The mixture that MBR draws its samples from: some are conditioned on the novel object, some on a likely known
//! one, and the rest on none.
//!
//! The generator errs differently under each cue, so together they judge a caption better than any
//! one does. Samples without the novel object also keep a caption near the truth if that object is not there.

use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::DecodeSettings;
use mcnoc_schemas::table::ImageFeatures;

use super::objects::Reasoned;
use crate::nodes::confidence;
use crate::spec::ModelSpec;

const MOST_KNOWN: usize = 3;
/// Known classes that together score this little get half of their share.
const DOUBTFUL: f32 = 0.03;

/// What a sample is conditioned on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Component {
    /// Without a cue, its name takes the place of a donor in each sample.
    Novel,
    Known(ClassId),
    Uncued,
}

/// The known classes that a caption is likeliest to name, with their scores. None, if the model has no slots.
pub(super) fn known_objects(spec: &ModelSpec, image: &ImageFeatures, reasoned: &Reasoned) -> Vec<(ClassId, f32)> {
    let has_slots = spec.tokeniser.has_slots();
    let can_be_cued = |&class: &ClassId| has_slots && spec.is_known(class) && !spec.classes()[class].spoken.is_empty();
    let scored = |class: ClassId| {
        let believed = |(region, beliefs): (usize, &Vec<f32>)| beliefs[class.0] * confidence(image, 1 + region);
        let best = reasoned.after.iter().enumerate().map(believed).fold(0.0, f32::max);
        (class, best * spec.stats.naming_rate(class))
    };
    let mut known = Vec::from_iter(spec.classes().ids().filter(can_be_cued).map(scored));
    known.sort_by(|a, b| b.1.total_cmp(&a.1));
    known.truncate(MOST_KNOWN);
    known
}

/// Each component that has any samples, and how many. They add up to `settings.samples`.
pub(super) fn divide(has_novel: bool, known: &[(ClassId, f32)], settings: &DecodeSettings) -> Vec<(Component, usize)> {
    let novel = if has_novel { (settings.samples as f64 * settings.novel_share) as usize } else { 0 };
    let for_known = (settings.samples - novel) as f32 * settings.known_share as f32;
    let total = DOUBTFUL + known.iter().map(|(_, score)| score).sum::<f32>();
    let mut components = vec![(Component::Novel, novel)];
    components
        .extend(known.iter().map(|&(class, score)| (Component::Known(class), (for_known * score / total) as usize)));
    components.push((Component::Uncued, settings.samples - components.iter().map(|(_, count)| count).sum::<usize>()));
    components.retain(|&(_, count)| count > 0);
    components
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::Config;

    use super::Component::*;
    use super::*;

    #[test]
    fn samples_go_to_the_novel_object_then_to_known_ones_by_score_and_the_rest_have_no_cue() {
        let shares = "decode.samples=100 decode.novel_share=0.5 decode.known_share=0.9".to_owned();
        let settings = Config::overridden(&[shares]).unwrap().decode;
        let [cat, bed] = [3, 7].map(ClassId);
        let known = [(cat, 0.7), (bed, 0.27)];
        assert_eq!(divide(true, &known, &settings), [(Novel, 50), (Known(cat), 31), (Known(bed), 12), (Uncued, 7)]);
        assert_eq!(divide(false, &[(cat, 1e-6)], &settings), [(Uncued, 100)]);
        assert_eq!(divide(true, &[], &settings), [(Novel, 50), (Uncued, 50)]);
    }
}

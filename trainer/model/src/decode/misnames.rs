//! The known words that a novel object's region was mistaken for. With them barred, its name takes their place and
//! does not stand beside them, as in "a car in a bus".

use mcnoc_language::tokenise;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;

use super::kinds::barred_kinds;
use super::objects::{NovelObject, Reasoned};
use crate::nodes::confidence;
use crate::spec::ModelSpec;
use crate::text::TokenId;
use crate::tuning::{ELSEWHERE_SCORE_SHARE, MOST_BARRED_SHARE, MOST_MISNAMES};

/// The words of one token that may not be said beside `objects`: what their regions were mistaken for, and their kinds.
pub(crate) fn barred_tokens(
    spec: &ModelSpec,
    image: &ImageFeatures,
    reasoned: &Reasoned,
    objects: &[&NovelObject],
) -> Vec<TokenId> {
    let classes = spec.classes();
    let own_words =
        Vec::from_iter(objects.iter().flat_map(|object| &classes[object.class].spoken).flat_map(|name| tokenise(name)));
    let misnamed = objects.iter().flat_map(|object| misnames(spec, image, reasoned, object));
    let misnamed =
        misnamed.filter(|&class| objects.iter().all(|object| object.class != class)).map(|class| &classes[class]);
    let forms = misnamed.flat_map(|class| [&class.spoken, &class.synonyms, &class.plurals]).flatten();
    let token = |form: String| match spec.tokeniser.spell(&form)?[..] {
        [token] if !own_words.contains(&form) => Some(token),
        _ => None,
    };
    forms.cloned().chain(barred_kinds(spec, objects)).filter_map(token).collect()
}

/// The known classes nearest to what `object`'s region shows, and those that it is a kind of.
fn misnames(spec: &ModelSpec, image: &ImageFeatures, reasoned: &Reasoned, object: &NovelObject) -> Vec<ClassId> {
    let Some(region) = image.boxes.iter().position(|&corners| corners == object.corners) else { return Vec::new() };
    let classes = spec.classes();
    let beliefs = &reasoned.after[region];
    let mut rivals =
        Vec::from_iter(classes.ids().filter(|&class| spec.is_known(class) && !classes[class].spoken.is_empty()));
    rivals.sort_by(|a, b| beliefs[b.0].total_cmp(&beliefs[a.0]));
    rivals.truncate(MOST_MISNAMES);
    rivals.extend(classes.lineage(object.class).skip(1));

    let least_score = ELSEWHERE_SCORE_SHARE * confidence(image, 1 + region);
    let others = (0..image.boxes.len()).filter(|&other| other != region && confidence(image, 1 + other) >= least_score);
    let likeliest =
        |other: usize| classes.ids().max_by(|a, b| reasoned.after[other][a.0].total_cmp(&reasoned.after[other][b.0]));
    let elsewhere = Vec::from_iter(others.filter_map(likeliest));
    rivals.retain(|&class| !elsewhere.contains(&class) && spec.stats.mention_share(class) <= MOST_BARRED_SHARE);
    rivals
}

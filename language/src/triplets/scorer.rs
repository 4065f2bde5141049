//! Decides which pairs of nouns in a description are related, and how to word each relation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::links::{Link, Reading};
use super::pairs::{Description, Pair};
use super::relation::join;
use crate::linear::{Learner, Weights, best};

/// Slot 0 votes for no relation, 1 and 2 for each direction, and the rest for verbs and prepositions.
const SLOTS: usize = 96;
const VERBS: std::ops::Range<usize> = 3..40;
const PREPOSITIONS: std::ops::Range<usize> = 40..SLOTS;
const MARGIN: i32 = 50;
/// A recipe seen less often is not learned.
const LEAST_USES: usize = 4;

/// How to make a relation of what a pair offers. None keeps the offered words.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Recipe {
    pub(crate) reversed: bool,
    pub(crate) verb: Option<String>,
    pub(crate) preposition: Option<String>,
}

impl Recipe {
    fn words<'a>(&'a self, pair: &'a Pair) -> [&'a str; 2] {
        // Scene graphs often drop a particle, but to pick up is not to pick.
        let loses_particle = |words: &String| words.is_empty() && self.verb.is_none() && pair.has_particle();
        let preposition = self.preposition.as_ref().filter(|words| !loses_particle(words));
        [self.verb.as_ref().unwrap_or(&pair.verb), preposition.unwrap_or(&pair.preposition)]
    }

    /// Whether it keeps no words that `pair` lacks.
    fn suits(&self, pair: &Pair) -> bool {
        (self.verb.is_some() || !pair.verb.is_empty()) && (self.preposition.is_some() || !pair.preposition.is_empty())
    }
}

/// The recipes that can be chosen, each with the three slots that vote for it.
#[derive(Deserialize, Serialize)]
pub(crate) struct Recipes(Vec<(Recipe, [u8; 3])>);

impl Recipes {
    /// The frequent ones among `used`, as far as there are slots for their words.
    fn new<'a>(used: impl Iterator<Item = &'a Recipe> + Clone) -> Self {
        fn ranked<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
            let mut counts = BTreeMap::new();
            items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
            let mut counts: Vec<(T, usize)> = counts.into_iter().filter(|(_, count)| *count >= LEAST_USES).collect();
            counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            counts.into_iter().map(|(item, _)| item).collect()
        }
        let verbs: BTreeMap<_, _> = ranked(used.clone().map(|recipe| &recipe.verb)).into_iter().zip(VERBS).collect();
        let prepositions: BTreeMap<_, _> =
            ranked(used.clone().map(|recipe| &recipe.preposition)).into_iter().zip(PREPOSITIONS).collect();
        let placed = |recipe: &Recipe| {
            let slots =
                [1 + usize::from(recipe.reversed), *verbs.get(&recipe.verb)?, *prepositions.get(&recipe.preposition)?];
            Some((recipe.clone(), slots.map(|slot| slot as u8)))
        };
        Self(ranked(used).into_iter().filter_map(placed).collect())
    }

    pub(crate) fn are_sound(&self) -> bool {
        self.0.iter().flat_map(|(_, slots)| slots).all(|&slot| usize::from(slot) < SLOTS)
    }

    /// No relation, and then each recipe that suits `pair`, with their slots and scores.
    fn choices<'a>(&'a self, pair: &Pair, scores: &[i32; SLOTS]) -> impl Iterator<Item = (Choice<'a>, i32)> {
        let suitable =
            self.0.iter().filter(|(recipe, _)| recipe.suits(pair)).map(|(recipe, slots)| (Some(recipe), &slots[..]));
        let score = |slots: &[u8]| slots.iter().map(|&slot| scores[usize::from(slot)]).sum();
        [(None, &[0][..])].into_iter().chain(suitable).map(move |choice| (choice, score(choice.1)))
    }
}

type Choice<'a> = (Option<&'a Recipe>, &'a [u8]);

/// A description, with the right recipe for each of its pairs that is related.
pub(crate) type Lesson<'a> = (Description<'a>, Vec<(Pair, Option<Recipe>)>);

pub(crate) struct Scorer {
    pub(crate) weights: Weights,
    pub(crate) recipes: Recipes,
}

impl Scorer {
    pub(crate) fn fit(lessons: &[Lesson], effort: (usize, usize)) -> Self {
        let recipes =
            Recipes::new(lessons.iter().flat_map(|(_, pairs)| pairs).filter_map(|(_, recipe)| recipe.as_ref()));
        let mut features = Vec::new();
        let weights = Learner::fit(lessons, 22, effort, |learner, (description, pairs)| {
            let mut joined = [0; 2];
            for (pair, right) in pairs {
                description.describe(pair, joined, &mut features);
                let scores = learner.weights.scores(&features);
                let outcome = |recipe| {
                    Option::map(recipe, |recipe: &Recipe| (recipe.reversed, recipe.words(pair).map(str::to_owned)))
                };
                let wanted = outcome(right.as_ref());
                let is_right = |(recipe, _): &Choice| match (recipe, &wanted) {
                    (Some(recipe), Some((reversed, words))) => {
                        recipe.reversed == *reversed && recipe.words(pair) == *words
                    }
                    (recipe, wanted) => recipe.is_none() && wanted.is_none(),
                };
                let with_margin = |(choice, score)| (choice, score + if is_right(&choice) { 0 } else { MARGIN });
                let good = best(recipes.choices(pair, &scores).filter(|(choice, _)| is_right(choice)));
                let rival = best(recipes.choices(pair, &scores).map(with_margin)).filter(|choice| !is_right(choice));
                if let Some((recipe, _)) = best(recipes.choices(pair, &scores)) {
                    apply(recipe, pair, &mut joined);
                }
                if let (Some((_, good)), Some((_, bad))) = (good, rival) {
                    good.iter().for_each(|&slot| learner.update(&features, slot.into(), 1));
                    bad.iter().for_each(|&slot| learner.update(&features, slot.into(), -1));
                }
            }
        });
        Self { weights, recipes }
    }

    pub(crate) fn links(&self, description: &Description) -> Vec<Link> {
        let mut features = Vec::with_capacity(64);
        let mut joined = [0; 2];
        let link = |pair: &Pair| {
            description.describe(pair, joined, &mut features);
            let (recipe, _) = best(self.recipes.choices(pair, &self.weights.scores(&features)))?;
            apply(recipe, pair, &mut joined)
        };
        description.pairs().iter().filter_map(link).collect()
    }
}

/// The link that `recipe` makes of `pair`, which is then noted in `joined`.
fn apply(recipe: Option<&Recipe>, pair: &Pair, joined: &mut [u32; 2]) -> Option<Link> {
    let recipe = recipe?;
    let (subject, object) = if recipe.reversed { (pair.object, pair.subject) } else { (pair.subject, pair.object) };
    *joined = [joined[0] | 1 << subject, joined[1] | 1 << object];
    let [verb, preposition] = recipe.words(pair).map(str::to_owned);
    (!join(&verb, &preposition).is_empty()).then_some(Link {
        subject,
        verb,
        preposition,
        object,
        reading: Reading::Modifier,
    })
}

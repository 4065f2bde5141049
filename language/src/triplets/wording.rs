//! The verbs and prepositions that scene graphs nearly always say another way, such as "under"
//! for "beneath". Relations that the scorer never sees take them too, so that one meaning is
//! counted as one relation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::relation::join;
use super::scorer::Lesson;

const LEAST_USES: usize = 10;

#[derive(Deserialize, Serialize)]
pub(crate) struct Wording(BTreeMap<String, String>);

impl Wording {
    pub(crate) fn fit(lessons: &[Lesson]) -> Self {
        let mut said: BTreeMap<&String, BTreeMap<&String, usize>> = BTreeMap::new();
        for (pair, recipe) in lessons.iter().flat_map(|(_, pairs)| pairs) {
            let Some(recipe) = recipe else { continue };
            for (offered, right) in [(&pair.verb, &recipe.verb), (&pair.preposition, &recipe.preposition)] {
                let right = right.as_ref().filter(|_| !recipe.reversed).unwrap_or(offered);
                *said.entry(offered).or_default().entry(right).or_default() += 1;
            }
        }
        let usual = |(offered, counts): (&String, BTreeMap<&String, usize>)| {
            let total: usize = counts.values().sum();
            let (right, _) = counts.into_iter().find(|&(_, count)| count >= LEAST_USES && 3 * count >= 2 * total)?;
            (right != offered && !right.is_empty() && !offered.is_empty()).then(|| (offered.clone(), right.clone()))
        };
        Self(said.into_iter().filter_map(usual).collect())
    }

    pub(crate) fn relation(&self, verb: &str, preposition: &str) -> String {
        let [verb, preposition] = [verb, preposition].map(|words| self.0.get(words).map_or(words, String::as_str));
        join(verb, preposition)
    }
}

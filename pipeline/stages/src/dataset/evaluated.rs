//! The val and test images of a run, and their captions, which no text that the run learns from may repeat.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use mcnoc_language::tokenise;
use mcnoc_runner::Run;
use mcnoc_schemas::config::DatasetKind;
use mcnoc_schemas::{ImageId, Result, Role, Sources, Split};

use super::{Group, split};

/// A caption of this many words is looked for inside longer text too. A shorter one must be a whole sentence.
const TELLING_WORDS: usize = 5;

#[derive(Default)]
pub(crate) struct Evaluated {
    images: HashSet<ImageId>,
    /// The words of each caption, by its first [`TELLING_WORDS`] words.
    captions: HashMap<Vec<String>, HashSet<Vec<String>>>,
}

impl Evaluated {
    /// The role whose file says which COCO images are in val and test, if any does.
    pub(crate) fn dividing_role(run: &Run, sources: &Sources) -> Option<Role> {
        let roles = [Role::CocoSplit, Role::CocoCaptions].into_iter();
        roles.filter(|_| run.config.dataset.kind == DatasetKind::Split).find(|&role| sources.names(role))
    }

    /// The role that has the captions of val and test, unless the run neither names nor downloads any.
    pub(crate) fn caption_role(run: &Run, sources: &Sources) -> Option<Role> {
        let role = Self::group(run).roles()[0];
        let is_downloaded = run.config.downloads.get(role.name()).is_some_and(|entry| entry != "none");
        (sources.names(role) || (is_downloaded && !run.config.dataset.synthetic)).then_some(role)
    }

    fn group(run: &Run) -> Group {
        if run.config.dataset.kind == DatasetKind::Nocaps { Group::NocapsVal } else { Group::Coco }
    }

    /// Reads the ids of the images and, `with_captions`, their captions too.
    pub(crate) fn read(run: &Run, sources: &Sources, with_captions: bool) -> Result<Self> {
        let dividing_role = Self::dividing_role(run, sources);
        let has_captions = with_captions && Self::caption_role(run, sources).is_some();
        let mut evaluated = Self::default();
        if has_captions || dividing_role == Some(Role::CocoCaptions) {
            let images = Self::group(run).images(run, sources)?;
            for (id, (_, image)) in images.into_iter().filter(|(_, (split, _))| *split != Split::Train) {
                // The ids of nocaps are not COCO's, which text is tagged with.
                evaluated.images.extend(dividing_role.map(|_| id));
                image.captions.iter().filter(|_| has_captions).for_each(|caption| evaluated.add_caption(caption));
            }
        } else if dividing_role.is_some() {
            let splits = split::read(sources.require(Role::CocoSplit)?)?;
            evaluated.images.extend(splits.into_iter().filter(|&(_, split)| split != Split::Train).map(|(id, _)| id));
        }
        Ok(evaluated)
    }

    fn add_caption(&mut self, caption: &str) {
        let words: Vec<String> = sentences(caption).flat_map(tokenise).collect();
        if !words.is_empty() {
            self.captions.entry(words[..words.len().min(TELLING_WORDS)].to_vec()).or_default().insert(words);
        }
    }

    pub(crate) fn has_image(&self, image: Option<ImageId>) -> bool {
        image.is_some_and(|id| self.images.contains(&id))
    }

    /// If `text` repeats a caption, whatever its capitals and punctuation, the rest of its sentences.
    pub(crate) fn without_repeats(&self, text: &str) -> Option<String> {
        if self.captions.is_empty() {
            return None;
        }
        let mut words = Vec::new();
        let mut spans = Vec::new();
        for sentence in sentences(text) {
            let start = words.len();
            words.extend(tokenise(sentence));
            spans.push((sentence, start..words.len()));
        }
        let mut is_repeated = vec![false; words.len()];
        let is_short_caption =
            |span: &Range<usize>| span.len() < TELLING_WORDS && self.captions.contains_key(&words[span.clone()]);
        let wholes = spans.iter().map(|(_, span)| span.clone()).chain(std::iter::once(0..words.len()));
        wholes.filter(is_short_caption).for_each(|span| is_repeated[span].fill(true));
        for (start, opening) in words.windows(TELLING_WORDS).enumerate() {
            for caption in
                self.captions.get(opening).into_iter().flatten().filter(|caption| words[start..].starts_with(caption))
            {
                is_repeated[start..][..caption.len()].fill(true);
            }
        }
        let kept = spans.iter().filter(|(_, span)| !is_repeated[span.clone()].contains(&true));
        is_repeated.contains(&true).then(|| kept.map(|(sentence, _)| *sentence).collect::<String>().trim().to_owned())
    }
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(['.', '!', '?'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caption_is_found_however_it_is_typed_and_only_its_own_sentence_goes() {
        let mut evaluated = Evaluated::default();
        ["A heron stands in a pond.", "Two kites"].iter().for_each(|caption| evaluated.add_caption(caption));
        let rest = |text: &str| evaluated.without_repeats(text);
        assert_eq!(rest("17.jpg#2 a HERON stands, in a pond").unwrap(), "17.");
        assert_eq!(rest("Herons eat fish. A heron stands in a pond! Two kites.").unwrap(), "Herons eat fish.");
        assert_eq!([rest("A heron stands in a field."), rest("Two kites fly.")], [None, None]);
    }
}

//! Holds some photos aside, and compares a model on them before and after it is fine-tuned.

use std::fmt;

use mcnoc_captioner::{CaptionError, Captioner};
use mcnoc_language::tokenise;
use mcnoc_model::borne_out;
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{ClassTable, Error, seeded_rank};
use mcnoc_vision::Photo;

use super::photos::CaptionedPhoto;

/// One photo in this many is held aside by default.
const HELD_ONE_IN: usize = 4;
/// More would take long to caption, and add little.
const MOST_HELD: usize = 40;
/// A loss that rises by less than this factor has not changed.
const LOSS_TOLERANCE: f32 = 1.01;

/// How a model does on the photos that were held aside, before and after.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The number of those photos.
    pub photos: usize,
    /// If not, there were too few to hold any aside, and these are the photos that it was trained on.
    pub are_unseen: bool,
    /// With the new objects and their examples, but untrained.
    pub before: Outcome,
    /// As it is written.
    pub after: Outcome,
}

/// How one model does on some photos.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The new objects that the user's captions name, counted once a photo.
    pub objects: usize,
    /// The new objects that both the user's captions and the model's name.
    pub named: usize,
    /// The new objects that its captions name, and the user's do not.
    pub stray: usize,
    /// The mean share of its captions' content words that the user's have too.
    pub shared_words: f32,
    /// Its generator's loss on the user's captions, by word.
    pub loss: f32,
}

impl Comparison {
    /// Whether it names the objects less well, or finds the user's captions less likely. Shared words vary too much
    /// among a few photos to decide.
    pub fn is_worse(&self) -> bool {
        let Self { before, after, .. } = self;
        after.named + before.stray < before.named + after.stray || after.loss > LOSS_TOLERANCE * before.loss
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let which = if self.are_unseen { "held aside" } else { "that it was trained on" };
        write!(f, "{:<44}{:>10}{:>10}", format!("On {} photos {which}", self.photos), "before", "after")?;
        let mut row = |heading: &str, cell: fn(&Outcome) -> String| {
            write!(f, "\n  {heading:<42}{:>10}{:>10}", cell(&self.before), cell(&self.after))
        };
        row("new objects named", |outcome| format!("{} of {}", outcome.named, outcome.objects))?;
        row("new objects named that your captions lack", |outcome| outcome.stray.to_string())?;
        row("words that your captions have too", |outcome| format!("{:.0}%", 100.0 * outcome.shared_words))?;
        row("loss on your captions, a word", |outcome| format!("{:.3}", outcome.loss))
    }
}

/// The photos to train on, and `count` others, or by default a quarter. Those are spread over `objects`.
pub(super) fn hold_aside(
    mut photos: Vec<CaptionedPhoto>,
    count: Option<usize>,
    objects: &ClassTable,
    seed: u64,
) -> Result<[Vec<CaptionedPhoto>; 2], Error> {
    let all = photos.len();
    let count = count.unwrap_or(MOST_HELD.min(all / HELD_ONE_IN));
    if count >= all {
        return Err(Error::setting("--held-aside", format!("there are only {all} photos"), "leave some to train on"));
    }
    photos.sort_by_cached_key(|photo| (photo.objects(objects), seeded_rank(seed, &photo.id.to_string())));
    let mut parts = [Vec::new(), Vec::new()];
    for (index, photo) in photos.into_iter().enumerate() {
        parts[(index + 1) * count / all - index * count / all].push(photo);
    }
    Ok(parts)
}

/// How `captioner` does on `photos`. The loss is left at 0.
pub(super) fn outcome(
    captioner: &Captioner,
    photos: &[CaptionedPhoto],
    objects: &[UserObject],
) -> Result<Outcome, CaptionError> {
    let classes = super::objects::table(captioner.decoder().spec(), objects);
    let mut outcome = Outcome::default();
    for photo in photos {
        let caption =
            captioner.caption(&[Photo::open(&photo.path)?], &captioner.options())?.remove(0).captioned.caption;
        let has = |caption: &str, class| classes.mentions(&tokenise(caption)).iter().any(|(other, _)| *other == class);
        let wanted = photo.objects(&classes);
        for class in classes.ids().take(objects.len()) {
            outcome.objects += usize::from(wanted.contains(&class));
            outcome.named += usize::from(wanted.contains(&class) && has(&caption, class));
            outcome.stray += usize::from(has(&caption, class) && !photo.captions.iter().any(|own| has(own, class)));
        }
        outcome.shared_words += borne_out(&caption, &photo.captions).unwrap_or(0.0) / photos.len() as f32;
    }
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::ImageId;
    use mcnoc_schemas::table::join;

    use super::*;

    #[test]
    fn each_object_has_its_share_of_the_photos_that_are_held_aside() {
        let objects = ClassTable::new(["dory", "punt"].map(|name| join::new_class(&UserObject::named(name))).into());
        let photo = |id: i64| CaptionedPhoto {
            id: ImageId(id),
            path: "".into(),
            captions: vec![["a dory", "a punt"][id as usize % 2].into()],
        };
        let [trained, held] = hold_aside((0..16).map(photo).collect(), None, &objects, 0).unwrap();
        assert_eq!((trained.len(), Vec::from_iter(held.iter().map(|photo| photo.id.0 % 2))), (12, vec![0, 0, 1, 1]));
        assert!(hold_aside((0..3).map(photo).collect(), Some(3), &objects, 0).is_err());
    }

    #[test]
    fn fewer_names_more_stray_ones_or_a_higher_loss_is_worse() {
        let before = Outcome { objects: 5, named: 4, stray: 1, shared_words: 0.5, loss: 2.0 };
        let is_worse = |after| Comparison { photos: 5, are_unseen: true, before, after }.is_worse();
        assert!(
            [Outcome { named: 3, ..before }, Outcome { stray: 2, ..before }, Outcome { loss: 2.1, ..before }]
                .map(is_worse)
                == [true; 3]
        );
        assert!(!is_worse(Outcome { shared_words: 0.4, loss: 1.9, ..before }));
    }
}

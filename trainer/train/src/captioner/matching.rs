//! A matcher and its vectors of a model's class names, which together give a second opinion on each photo.

use std::collections::HashMap;

use mcnoc_compute::OpenDevice;
use mcnoc_compute::cpu::simd;
use mcnoc_model::PhotoMatch;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::table::Class;
use mcnoc_schemas::{ClassTable, Result};
use mcnoc_vision::{Matcher, Photo};
use tracing::info;

/// In place of a matcher's name, this asks for none.
pub(crate) const NO_MATCHER: &str = "none";
/// The flag that errors name.
pub(crate) const FLAG: &str = "--matcher";
/// Two vectors of one name from one matcher have at least this cosine.
const SAME_VECTOR: f32 = 0.999;
/// This many names take a second or more.
const MANY_NAMES: usize = 20;

pub(crate) struct ClassMatcher {
    matcher: Matcher,
    /// One for each class.
    pub(crate) name_vectors: Vec<Vec<f32>>,
}

pub(super) struct MatchedPhoto<'a> {
    matcher: &'a Matcher,
    vector: Vec<f32>,
    name_logits: Vec<f32>,
}

/// The vectors that a model was exported with, by their [`prompt`]s.
pub(crate) type StoredVectors = HashMap<String, Vec<f32>>;

pub(crate) fn prompt(class: &Class) -> String {
    format!("a photo of a {}", class.spoken.first().unwrap_or(&class.name))
}

impl ClassMatcher {
    /// `model` is a folder or a name on the hub. Only the vectors that `stored` lacks are made, or all of them if it
    /// has another matcher's.
    pub(crate) fn load(
        model: &str,
        classes: &ClassTable,
        mut stored: StoredVectors,
        fetch: &FetchSettings,
        device: &OpenDevice,
    ) -> Result<Self> {
        let matcher = Matcher::load(&mcnoc_download::model_folder_with(model, &Matcher::FILES, FLAG, fetch)?, device)?;
        let prompts = Vec::from_iter(classes.rows().iter().map(prompt));
        let is_its_own = |prompt: &String, vector: &[f32]| {
            let own = matcher.text_vectors(std::slice::from_ref(prompt)).remove(0);
            own.len() == vector.len() && simd::dot(&own, vector) > SAME_VECTOR
        };
        if prompts.iter().find_map(|prompt| Some(is_its_own(prompt, stored.get(prompt)?))) == Some(false) {
            stored.clear();
        }
        let missing = Vec::from_iter(prompts.iter().filter(|&prompt| !stored.contains_key(prompt)).cloned());
        if missing.len() >= MANY_NAMES {
            info!("{model}: reading {} class names, which `mcnoc export {FLAG}` stores", missing.len());
        }
        let vectors = matcher.text_vectors(&missing);
        stored.extend(missing.into_iter().zip(vectors));
        Ok(Self { name_vectors: prompts.iter().map(|prompt| stored[prompt].clone()).collect(), matcher })
    }

    pub(super) fn view(&self, photo: &Photo) -> MatchedPhoto<'_> {
        let vector = self.matcher.photo_vector(photo);
        let name_logits = self.name_vectors.iter().map(|name| simd::dot(name, &vector)).collect();
        MatchedPhoto { matcher: &self.matcher, vector, name_logits }
    }
}

impl PhotoMatch for MatchedPhoto<'_> {
    fn name_logits(&self) -> &[f32] {
        &self.name_logits
    }

    fn caption_logits(&self, captions: &[String]) -> Vec<f32> {
        self.matcher.text_vectors(captions).iter().map(|caption| simd::dot(caption, &self.vector)).collect()
    }
}

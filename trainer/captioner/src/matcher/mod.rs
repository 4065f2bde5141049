//! A matcher, and its vectors of a model's class names.

pub(crate) mod cosines;
pub(crate) mod opinion;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use mcnoc_compute::OpenDevice;
use mcnoc_compute::cpu::simd;
use mcnoc_model::tuning::OBJECTLESS;
use mcnoc_nets::siglip::Siglip;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::table::Class;
use mcnoc_schemas::{ClassId, ClassTable, Result};
use tracing::info;

use crate::vector_cache::VectorCache;
use opinion::UNSPOKEN_LOGIT;

/// In place of a matcher's name, this asks for none.
pub(crate) const NO_MATCHER: &str = "none";
/// The flag that errors name.
pub(crate) const FLAG: &str = "--matcher";
/// Two vectors of one name from one matcher have at least this cosine, though only one is of int8.
const SAME_VECTOR: f32 = 0.99;
/// This many names take a second or more.
const MANY_NAMES: usize = 20;

pub(crate) struct ClassMatcher {
    pub(crate) siglip: Arc<Siglip>,
    /// As the user or the model named it.
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) cache: VectorCache,
    /// Whether it is the one that the model was exported with.
    pub(crate) is_the_models_own: bool,
    /// One for each class.
    pub(crate) name_vectors: Vec<Vec<f32>>,
    /// The vectors of the added objects' other names and descriptions.
    other_vectors: Vec<(ClassId, Vec<f32>)>,
    unspoken: Vec<ClassId>,
    /// The vectors of [`OBJECTLESS`].
    objectless_vectors: Vec<Vec<f32>>,
}

/// The vectors that a model was exported with, by their [`prompt`]s.
pub(crate) type StoredVectors = HashMap<String, Vec<f32>>;

pub(crate) fn prompt(class: &Class) -> String {
    prompt_of(class.spoken.first().unwrap_or(&class.name))
}

fn prompt_of(name: &str) -> String {
    format!("a photo of a {name}")
}

impl ClassMatcher {
    /// `model` is a folder or a name on the hub. Only the vectors that `stored` lacks are made, or all of them if it
    /// has another matcher's. `other_names` are further ways to know a class.
    pub(crate) fn load(
        model: &str,
        classes: &ClassTable,
        other_names: &[(ClassId, String)],
        mut stored: StoredVectors,
        fetch: &FetchSettings,
        device: &OpenDevice,
    ) -> Result<Self> {
        let folder = mcnoc_download::model_folder_with(model, &Siglip::FILES, FLAG, fetch)?;
        let siglip = Arc::new(Siglip::load(&folder, device)?);
        let cache = VectorCache::of_model(Siglip::FILES.map(|file| folder.join(file)), device)?;
        let read = |texts: &[String]| cache.of_texts(texts, |texts| siglip.text_vectors(texts));
        let mut prompts = Vec::from_iter(classes.rows().iter().map(prompt));
        let is_the_models_own = match prompts.iter().find_map(|prompt| stored.get_key_value(prompt)) {
            Some((prompt, vector)) => {
                let fresh = read(std::slice::from_ref(prompt))?.remove(0);
                fresh.len() == vector.len() && simd::dot(&fresh, vector) > SAME_VECTOR
            }
            None => false,
        };
        prompts.extend(other_names.iter().map(|(_, name)| prompt_of(name)));
        let missing = Vec::from_iter(
            prompts.iter().filter(|&prompt| !(is_the_models_own && stored.contains_key(prompt))).cloned(),
        );
        let vectors = cache.of_texts(&missing, |prompts| {
            if prompts.len() >= MANY_NAMES {
                info!("{model}: reading {} new names, which the cache then keeps", prompts.len());
            }
            siglip.text_vectors(prompts)
        })?;
        stored.extend(missing.into_iter().zip(vectors));
        let mut name_vectors = Vec::from_iter(prompts.iter().map(|prompt| stored[prompt].clone()));
        let others = name_vectors.split_off(classes.rows().len());
        Ok(Self {
            objectless_vectors: read(&OBJECTLESS.map(String::from))?,
            cache,
            siglip,
            name: model.to_owned(),
            folder,
            is_the_models_own,
            name_vectors,
            other_vectors: other_names.iter().map(|&(class, _)| class).zip(others).collect(),
            unspoken: classes.ids().filter(|&class| classes[class].spoken.is_empty()).collect(),
        })
    }

    /// The best logit of showing no object, for the picture whose vector this is.
    pub(crate) fn objectless_logit(&self, photo: &[f32]) -> f32 {
        self.objectless_vectors.iter().map(|vector| simd::dot(vector, photo)).fold(f32::MIN, f32::max)
    }

    /// For each class, the logit of its best name for the photo whose vector this is.
    pub(crate) fn name_logits(&self, photo: &[f32]) -> Vec<f32> {
        let mut logits = Vec::from_iter(self.name_vectors.iter().map(|name| simd::dot(name, photo)));
        for (class, vector) in &self.other_vectors {
            logits[class.0] = logits[class.0].max(simd::dot(vector, photo));
        }
        self.unspoken.iter().for_each(|class| logits[class.0] = UNSPOKEN_LOGIT);
        logits
    }
}

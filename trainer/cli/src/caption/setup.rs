//! Loads a checkpoint with its extractor, and teaches it the user's objects and triplets.

use std::path::Path;

use anyhow::Result;
use burn::prelude::Backend;
use mcnoc_model::{Knowledge, McNoc};
use mcnoc_schemas::config::Threshold;
use mcnoc_schemas::{ClassTable, Config, Error, Layout};
use mcnoc_vision::{Extractor, Identity, ModelFiles, Names, TextTower};

use super::Request;
use crate::trained::{self, Ready};

/// A model that the user has trained there goes before the built-in one.
const USUAL_RUN: &str = "out/mini";
/// For a checkpoint that has no calibration.
const DEFAULT_THRESHOLD: f64 = 0.2;
/// Two vectors of one name from one text tower agree at least this well.
const SAME_VECTOR: f32 = 0.99;

pub(super) struct Setup<B: Backend> {
    pub(super) knowledge: Knowledge,
    pub(super) model: McNoc<B>,
    pub(super) extractor: Extractor<B>,
    pub(super) threshold: f32,
}

impl<B: Backend> Setup<B> {
    pub(super) fn load(request: &Request, config: &Config, device: &B::Device) -> Result<Self> {
        let own = Some(Path::new(USUAL_RUN)).filter(|run| run.join(Layout::CHECKPOINT).is_file());
        let Ready { path, stored, threshold } =
            request.run.as_deref().or(own).map_or_else(Ready::shipped, Ready::find)?;
        let (mut knowledge, _) = stored.knowledge.with_manual(Vec::new(), true)?;
        let identity = Identity::parse(&knowledge.facts.extractor).ok_or_else(|| {
            let problem =
                format!("it was trained on features from {}, which mcnoc cannot extract", knowledge.facts.extractor);
            Error::input(&path, problem, "use a model that was trained on OWL-ViT features, as `mini` is")
        })?;
        let mut settings = identity.settings(&config.features);
        if config.features.model != Config::defaults()?.features.model {
            settings.model.clone_from(&config.features.model);
        }
        let files = ModelFiles::find(&settings.model, config.fetch.offline)?;
        if Identity::new(&files, &settings) != identity {
            return Err(Error::setting(
                "features.model",
                format!("the checkpoint was trained on features from {identity}"),
                "name a copy of that model",
            )
            .into());
        }

        // The model's own class vectors serve the detector too, unless they came from another source, such as GloVe.
        let tower = TextTower::<B>::load(&files, device)?;
        let probe = tower.vectors(&[knowledge.classes.rows()[0].name.clone()]).remove(0);
        let first = &knowledge.facts.class_vectors[0];
        let shares_a_space =
            first.len() == probe.len() && first.iter().zip(&probe).map(|(a, b)| a * b).sum::<f32>() > SAME_VECTOR;
        for name in request.object.iter().map(|name| ClassTable::normalise(name)) {
            if !name.contains(char::is_alphanumeric) {
                return Err(
                    Error::setting("--object", "the name is empty", "give a noun, such as \"robot vacuum\"").into()
                );
            } else if !shares_a_space && knowledge.classes.find(&name).is_none() {
                let problem = format!("`{name}` is new, and the model's class vectors are not the text tower's");
                return Err(Error::setting("--object", problem, "train without the source `word_vectors`").into());
            }
            knowledge = knowledge.with_object(&name, || tower.vectors(std::slice::from_ref(&name)).remove(0))?;
        }
        if let Some(manual) = &request.manual {
            knowledge = trained::with_manual(&knowledge, manual, !request.only_manual)?;
        }
        let model = stored.model(&knowledge, device);
        let names = Vec::from_iter(knowledge.classes.rows().iter().map(|class| class.name.clone()));
        let vectors = if shares_a_space { knowledge.facts.class_vectors.clone() } else { tower.vectors(&names) };
        drop(tower);
        let extractor = Extractor::load(&files, &settings, Names { names, vectors }, device)?;
        let threshold = match config.decode.threshold {
            Threshold::Fixed(threshold) => threshold,
            Threshold::Chosen(_) => threshold.unwrap_or(DEFAULT_THRESHOLD),
        };
        Ok(Self { knowledge, model, extractor, threshold: threshold as f32 })
    }
}

//! A checkpoint, with the manual that it is to reason by.

use std::path::{Path, PathBuf};

use burn::prelude::Backend;
use mcnoc_model::checkpoint::Stored;
use mcnoc_model::{Knowledge, McNoc};
use mcnoc_schemas::{Error, Layout, Result, Stage, manual_sheet, say};

use crate::calibrate;

/// The `mini` model. Its card lies beside it.
const SHIPPED: &[u8] = include_bytes!("../model/mini.safetensors");

/// A model for use outside its run.
pub(crate) struct Ready {
    /// Names it in messages.
    pub(crate) path: PathBuf,
    pub(crate) stored: Stored,
    /// The one that was chosen on val, if any was.
    pub(crate) threshold: Option<f64>,
}

impl Ready {
    pub(crate) fn shipped() -> Result<Self> {
        let path = PathBuf::from("the built-in model");
        let stored = Stored::from_bytes(&path, SHIPPED)?;
        Ok(Self { threshold: stored.training["threshold"].as_f64(), path, stored })
    }

    /// `run` is an output folder, its run folder, or a checkpoint.
    pub(crate) fn find(run: &Path) -> Result<Self> {
        let in_out = run.join(Layout::CHECKPOINT);
        let places = [run.to_owned(), run.join(in_out.file_name().unwrap_or_default()), in_out];
        let missing = || Error::input(run, "there is no checkpoint here", "train one with `make`, or name another");
        let path = places.into_iter().find(|path| path.is_file()).ok_or_else(missing)?;
        let stored = Stored::read(&path)?;
        let threshold = stored.training["threshold"].as_f64().or(calibrate::stored_beside(&path)?);
        Ok(Self { path, stored, threshold })
    }
}

/// The files of a model to evaluate.
#[derive(Clone, Debug)]
pub(crate) struct Trained {
    pub(crate) checkpoint: PathBuf,
    /// In place of the checkpoint's own.
    pub(crate) manual: Option<PathBuf>,
}

impl Trained {
    /// Declares them as inputs.
    pub(crate) fn read_by(&self, stage: Stage) -> Stage {
        self.manual.iter().fold(stage.input("checkpoint", &self.checkpoint), |stage, path| stage.input("manual", path))
    }

    pub(crate) fn load<B: Backend>(&self, device: &B::Device) -> Result<(Knowledge, McNoc<B>)> {
        let stored = Stored::read(&self.checkpoint)?;
        let changed = self.manual.as_deref().map(|path| with_manual(&stored.knowledge, path, false)).transpose()?;
        let model = stored.model(changed.as_ref().unwrap_or(&stored.knowledge), device);
        Ok((changed.unwrap_or(stored.knowledge), model))
    }
}

/// `knowledge` with the triplets of `path` added to its manual, or in its place.
pub(crate) fn with_manual(knowledge: &Knowledge, path: &Path, keeps_its_own: bool) -> Result<Knowledge> {
    let (changed, unknown) =
        knowledge.with_manual(manual_sheet::read_any(path, Some(&knowledge.classes))?, keeps_its_own)?;
    for relation in unknown {
        say!("warning: triplets with `{relation}` have no effect, since the model was not trained on that relation");
    }
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use half::f16;
    use mcnoc_model::{Captioning, Cpu};
    use mcnoc_schemas::table::{Embedding, FeatureMatrix, ImageFeatures};
    use mcnoc_schemas::{Config, Corners};
    use mcnoc_vision::Identity;

    use super::*;

    #[test]
    fn the_built_in_model_names_an_object_that_its_vocabulary_lacks() {
        let Ready { stored, threshold, .. } = Ready::shipped().unwrap();
        let knowledge = &stored.knowledge;
        let device = Default::default();
        assert!(SHIPPED.len() <= 15_000_000);
        assert!(Identity::parse(&knowledge.facts.extractor).is_some());
        assert!(knowledge.facts.words.iter().all(|word| word.word != "zebra" || word.count == 0));

        let zebra = &knowledge.facts.class_vectors[knowledge.classes.find("zebra").unwrap().0];
        let values = Vec::from_iter(zebra.iter().copied().map(f16::from_f32));
        let image = ImageFeatures {
            width: 100,
            height: 100,
            boxes: vec![Corners([10.0, 10.0, 90.0, 90.0])],
            features: FeatureMatrix { width: values.len(), values: values.clone() },
            scores: vec![0.9],
            labels: vec![Some("zebra".into())],
            logit_shift: vec![-0.8],
            logit_scale: vec![100.0],
            image_feature: Embedding(values),
            ..ImageFeatures::default()
        };
        let model = stored.model::<Cpu>(knowledge, &device);
        let config = Config::defaults().unwrap();
        let captioning = Captioning::new(knowledge, &model, &config.reason, &config.decode, &device);
        let (captioned, _) = captioning.caption(&[&image], threshold.unwrap() as f32).remove(0);
        assert!(captioned.caption.contains("zebra"), "{}", captioned.caption);
    }
}

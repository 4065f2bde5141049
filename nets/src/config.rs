//! What a model's `config.json` says that the shapes of its weights do not.

use std::path::Path;

use mcnoc_compute::kernels::activation;
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

/// The facts that all models of one kind share.
pub(crate) struct Family {
    /// Its name in messages, such as "SigLIP model".
    pub(crate) name: &'static str,
    /// Its `model_type` in `config.json`.
    pub(crate) model_type: &'static str,
    /// The flag or setting by which a user names a model of this kind.
    pub(crate) named_in: &'static str,
    pub(crate) activation: Activation,
    pub(crate) layer_norm_eps: f64,
}

#[derive(Clone, Copy)]
pub(crate) enum Activation {
    QuickGelu,
    GeluPytorchTanh,
    /// It is computed by the tanh approximation, which differs by less than 0.001.
    Gelu,
}

impl Activation {
    fn hidden_act(self) -> &'static str {
        match self {
            Self::QuickGelu => "quick_gelu",
            Self::GeluPytorchTanh => "gelu_pytorch_tanh",
            Self::Gelu => "gelu",
        }
    }

    pub(crate) fn kernel(self) -> activation::Activation {
        match self {
            Self::QuickGelu => activation::Activation::QuickGelu,
            Self::GeluPytorchTanh | Self::Gelu => activation::Activation::TanhGelu,
        }
    }
}

/// transformers leaves out any value that is its default.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ModelConfig {
    #[serde(rename = "_name_or_path")]
    pub(crate) name: String,
    model_type: String,
    pub(crate) text_config: TowerConfig,
    pub(crate) vision_config: TowerConfig,
    /// A model with one tower describes it at the top.
    #[serde(flatten)]
    pub(crate) only_tower: TowerConfig,
    pub(crate) use_swiglu_ffn: bool,
}

#[derive(Default, Deserialize)]
pub(crate) struct TowerConfig {
    pub(crate) num_attention_heads: Option<usize>,
    hidden_act: Option<String>,
    layer_norm_eps: Option<f64>,
}

impl ModelConfig {
    /// Fails unless the file at `path` describes a model that computes as those of `family` do here.
    pub(crate) fn read(path: &Path, family: &Family) -> Result<Self> {
        let config: Self = json::read(path, &format!("the config.json of a whole {}", family.name))?;
        if config.model_type != family.model_type {
            let problem = format!("the model is of the type `{}`", config.model_type);
            let remedy = format!("name a whole {} in {}", family.name, family.named_in);
            return Err(Error::input(path, problem, remedy).at("`model_type`"));
        }
        let towers = [&config.text_config, &config.vision_config, &config.only_tower];
        towers.iter().try_for_each(|tower| tower.require_usual(path, family))?;
        Ok(config)
    }
}

/// Fails if a key of `stated`, which is from the file at `path`, has none of its `supported` values.
pub(crate) fn require_values<const N: usize>(
    path: &Path,
    model: &str,
    stated: &Map<String, Value>,
    supported: [(&str, Vec<Value>); N],
) -> Result<()> {
    for (key, values) in supported {
        if let Some(value) = stated.get(key).filter(|value| !values.contains(value)) {
            let problem = format!("it is {value}, and mcnoc computes a {model} with {}", values[0]);
            let remedy = format!("name a {model} with the usual architecture");
            return Err(Error::input(path, problem, remedy).at(format!("`{key}`")));
        }
    }
    Ok(())
}

impl TowerConfig {
    pub(crate) fn require_usual(&self, path: &Path, family: &Family) -> Result<()> {
        let refuse = |key: &str, stated: String, usual: String| {
            let problem = format!("it is {stated}, and mcnoc computes this kind of model with {usual}");
            Err(Error::input(path, problem, "name a model with the usual architecture").at(format!("`{key}`")))
        };
        match (&self.hidden_act, self.layer_norm_eps) {
            (Some(activation), _) if activation != family.activation.hidden_act() => {
                refuse("hidden_act", activation.clone(), family.activation.hidden_act().to_owned())
            }
            (_, Some(epsilon)) if epsilon as f32 != family.layer_norm_eps as f32 => {
                refuse("layer_norm_eps", epsilon.to_string(), family.layer_norm_eps.to_string())
            }
            _ => Ok(()),
        }
    }
}

//! Where the model's files are: in a folder, or on the Hugging Face hub.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hf_hub::Cache;
use hf_hub::api::sync::{ApiBuilder, ApiError};
use mcnoc_schemas::{Error, Result, json, output, say};
use serde::Deserialize;

const FILES: [&str; 4] = ["config.json", "vocab.json", "merges.txt", "model.safetensors"];
const STALL: Duration = Duration::from_secs(300);

/// What `config.json` says that the weights' shapes do not. transformers leaves out a default.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ModelConfig {
    #[serde(rename = "_name_or_path")]
    name: String,
    model_type: String,
    pub(crate) text_config: TowerConfig,
    pub(crate) vision_config: TowerConfig,
}

#[derive(Default, Deserialize)]
pub(crate) struct TowerConfig {
    pub(crate) num_attention_heads: Option<usize>,
}

/// An OWL-ViT model as transformers saves it.
pub struct ModelFiles {
    /// Its name on the hub, which a copy in a folder remembers.
    pub(crate) name: String,
    pub(crate) config: ModelConfig,
    pub(crate) vocabulary: PathBuf,
    pub(crate) merges: PathBuf,
    pub(crate) weights: PathBuf,
}

impl ModelFiles {
    /// `model` is a folder, or a name on the hub. Unless `offline`, what the hub's cache lacks is downloaded.
    pub fn find(model: &str, offline: bool) -> Result<Self> {
        let folder = Some(Path::new(model)).filter(|path| path.is_dir());
        let [config, vocabulary, merges, weights] =
            FILES.map(|file| folder.map_or_else(|| from_hub(model, file, offline), |folder| Ok(folder.join(file))));
        let config_path = config?;
        let config: ModelConfig = json::read(&config_path, "the config.json of an OWL-ViT model")?;
        if config.model_type != "owlvit" {
            let problem = format!("the model is of the type `{}`", config.model_type);
            return Err(
                Error::input(&config_path, problem, "name an OWL-ViT model in features.model").at("`model_type`")
            );
        }
        let name = if folder.is_some() && !config.name.is_empty() { config.name.clone() } else { model.to_owned() };
        Ok(Self { name, config, vocabulary: vocabulary?, merges: merges?, weights: weights? })
    }
}

fn from_hub(model: &str, file: &str, offline: bool) -> Result<PathBuf> {
    let failed = |problem: String| {
        let remedy = format!("bring {} in a folder, and name that in features.model", FILES.join(", "));
        Error::setting("features.model", format!("`{model}` is no folder, and {problem}"), remedy)
    };
    let is_a_name =
        model.split('/').count() <= 2 && model.split('/').all(|part| part.starts_with(char::is_alphanumeric));
    if !is_a_name || (std::env::var_os("HF_HOME").is_none() && std::env::home_dir().is_none()) {
        return Err(failed("no name that the hub's cache can hold".to_owned()));
    }
    let cache = Cache::from_env();
    let plain_copy = cache.path().with_file_name("mcnoc").join(model).join(file);
    match cache.model(model.to_owned()).get(file).or_else(|| plain_copy.exists().then(|| plain_copy.clone())) {
        Some(path) => Ok(path),
        None if offline => Err(failed(format!("the hub's cache lacks its {file} while fetch.offline is set"))),
        None => download(model, file, plain_copy)
            .map_err(|cause| failed(format!("the hub did not give its {file}: {cause}"))),
    }
}

/// Some mirrors of the hub leave out the headers that its cache is keyed by. Their files go to `plain_copy`.
fn download(model: &str, file: &str, plain_copy: PathBuf) -> Result<PathBuf, Box<dyn std::error::Error>> {
    let repository = ApiBuilder::from_env().with_retries(3).build()?.model(model.to_owned());
    match repository.get(file) {
        Err(ApiError::MissingHeader(_)) => {
            say!("features: downloading {}", repository.url(file));
            let agent = ureq::builder().try_proxy_from_env(true).timeout_read(STALL).build();
            let folder = output::create_parent(&plain_copy)?;
            let mut partial = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
            io::copy(&mut agent.get(&repository.url(file)).call()?.into_reader(), &mut partial)?;
            partial.persist(&plain_copy)?;
            Ok(plain_copy)
        }
        cached => Ok(cached?),
    }
}

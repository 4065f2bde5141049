//! After the weights: learns what deserves a mention, from what the fitted model makes of its training images.

use mcnoc_compute::OpenDevice;
use mcnoc_model::{Decoder, Model, NameBiases};
use mcnoc_schemas::table::Example;
use mcnoc_schemas::{Config, Result};

use crate::shards::Shards;

/// More would change the few weights by next to nothing, and memory grows with them.
const MOST_IMAGES: usize = 10_000;
const BATCH: usize = 32;

/// `model` as it is, if its features have no logits.
pub(super) fn with_mentions(model: Model, shards: &Shards, device: &OpenDevice) -> Result<Model> {
    let examples = || shards.readers.iter().flat_map(|reader| reader.rows()).take(MOST_IMAGES);
    let mut biases = NameBiases::new(model.spec().clone());
    for example in examples() {
        biases.add(&example?.image);
    }
    let Some(mut fit) = biases.finish() else { return Ok(model) };

    let decoder = Decoder::new(&model, device);
    let settings = Config::defaults()?.reason;
    let mut examples = examples();
    while let batch @ [_, ..] = &examples.by_ref().take(BATCH).collect::<Result<Vec<Example>>>()?[..] {
        let images = Vec::from_iter(batch.iter().map(|example| &example.image));
        let reasoned = decoder.reason(&images, &settings).map_err(|error| shards.refuse(&error))?;
        batch.iter().zip(&reasoned).for_each(|(example, reasoned)| fit.add(example, &reasoned.before, &reasoned.after));
    }
    Ok(model.with_mentions(fit.finish()))
}

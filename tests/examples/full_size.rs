//! Writes captions and features for every official id of held-out COCO, for a rehearsal at full size.
//!
//! Each image borrows the features of one from the same split of a finished run, and its captions too where CAPTIONS
//! has none of its own.
//!
//! ```text
//! cargo run --release --workspace --example full_size -- IDS.json CAPTIONS.json out/mini FOLDER
//! ```

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::path::Path;

use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::table::{self, EXTRACTOR_KEY, Example, ImageFeatures, Reader, Writer, captions};
use mcnoc_schemas::{ImageId, Layout, Split};
use serde_json::{Value, json};

const IMAGES_A_TABLE: usize = 256;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, ids, real_captions, lender, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give the official ids, a file of captions, a finished run and a folder".into());
    };
    let ids: HashMap<String, BTreeMap<i64, Value>> = json::read(ids.as_ref(), "the ids of held-out COCO")?;
    let real_captions = captions::read(real_captions.as_ref())?;
    let (lender, folder) = (Layout::new(Path::new(lender)), Path::new(folder));
    let tables = Layout::tables(&lender.path(Layout::FEATURES))?;
    let extractor = Reader::<ImageFeatures>::open(&tables[0])?.metadata(EXTRACTOR_KEY).map(str::to_owned);
    let mut features = HashMap::new();
    for path in &tables {
        features.extend(table::read::<ImageFeatures>(path)?.into_iter().map(|image| (image.image_id, image)));
    }

    let mut lenders = BTreeMap::new();
    for (split, key) in Split::ALL.into_iter().zip(["train", "val_train", "test_train"]) {
        let mut offered = Vec::new();
        for path in Layout::tables(&lender.path(&Layout::shards(split)))? {
            let examples = table::read::<Example>(&path)?.into_iter();
            offered.extend(examples.map(|example| (example.image.image_id, example.annotations.captions)));
        }
        lenders.extend(ids[key].keys().map(|&id| ImageId(id)).zip(offered.iter().cloned().cycle()));
    }
    let lenders = Vec::from_iter(lenders);
    let mut annotations = Vec::new();
    for (index, part) in lenders.chunks(IMAGES_A_TABLE).enumerate() {
        let mut writer = Writer::new(&folder.join(Layout::part_file("features", index)), extractor.as_deref());
        for (id, (lender, borrowed)) in part {
            writer.push(ImageFeatures { image_id: *id, file_name: None, ..features[lender].clone() })?;
            let captions = real_captions.get(id).map_or(borrowed, |image| &image.captions);
            annotations.extend(captions.iter().map(|caption| json!({ "image_id": id, "caption": caption })));
        }
        writer.finish()?;
    }
    let images = Value::from_iter(lenders.iter().map(|(id, _)| json!({ "id": id })));
    let whole = json!({ "images": images, "annotations": annotations });
    Ok(output::write(&folder.join("captions.json"), whole.to_string())?)
}

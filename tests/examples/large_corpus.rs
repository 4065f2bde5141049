//! Writes a Visual Genome of any size for benchmarks, from a file with one real phrase a line.
//!
//! Each phrase is the start of one real phrase and the end of another, joined at a word that both
//! have, and no phrase is written twice.
//!
//! ```text
//! cargo run --release --workspace --example large_corpus -- PHRASES.txt 5400000 FOLDER
//! ```

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

const REGIONS_PER_IMAGE: usize = 50;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, phrases, count, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a file of phrases, a number and a folder".into());
    };
    let text = fs::read_to_string(phrases)?;
    let images = count.parse::<usize>()? / REGIONS_PER_IMAGE;
    let folder = Path::new(folder);
    let phrases: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let mut endings: HashMap<&str, Vec<&[&str]>> = HashMap::new();
    for words in &phrases {
        (1..words.len()).for_each(|start| endings.entry(words[start]).or_default().push(&words[start..]));
    }
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut written = HashSet::new();
    let mut fresh = || {
        let words = phrases.choose(&mut rng).filter(|words| words.len() > 1)?;
        let joint = rng.random_range(1..words.len());
        let phrase = [&words[..joint], endings[words[joint]].choose(&mut rng)?].concat().join(" ");
        written.insert(phrase.clone()).then_some(phrase)
    };

    fs::create_dir_all(folder)?;
    let mut zip = zip::ZipWriter::new(File::create(folder.join("region_descriptions.json.zip"))?);
    zip.start_file("region_descriptions.json", zip::write::SimpleFileOptions::DEFAULT.compression_level(Some(3)))?;
    let mut array = BufWriter::new(&mut zip);
    for image in 0..images {
        let region = |n: usize| {
            let phrase = (0..10_000).find_map(|_| fresh()).ok_or("there are too few phrases to make so many of")?;
            let id = image * REGIONS_PER_IMAGE + n;
            Ok(
                json!({ "region_id": id, "image_id": image, "phrase": phrase, "x": id % 601, "y": id % 401, "width": 80, "height": 60 }),
            )
        };
        let regions = (0..REGIONS_PER_IMAGE).map(region).collect::<Result<Value, &str>>()?;
        write!(array, "{}{}", if image == 0 { '[' } else { ',' }, json!({ "id": image, "regions": regions }))?;
    }
    write!(array, "]")?;
    array.flush()?;
    drop(array);
    zip.finish()?;
    let listed: Value = (0..images).map(|image| json!({ "image_id": image, "coco_id": null })).collect();
    Ok(fs::write(folder.join("image_data.json"), listed.to_string())?)
}

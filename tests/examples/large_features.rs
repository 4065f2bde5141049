//! Prints a bottom-up TSV of any number of images of 36 × 2,048 for benchmarks, and writes their captions.
//!
//! ```text
//! cargo run --release --workspace --example large_features -- 20000 captions.csv > features.tsv
//! ```

use std::error::Error;
use std::io::{self, BufWriter, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const REGIONS: usize = 36;
const WIDTH: usize = 2048;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, count, captions] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a number of images and a file for their captions".into());
    };
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut out = BufWriter::new(io::stdout().lock());
    let encoded = |values: Vec<f32>| STANDARD.encode(Vec::from_iter(values.into_iter().flat_map(f32::to_le_bytes)));
    let mut rows = String::from("image,caption\n");
    for image in 0..count.parse()? {
        let boxes = (0..REGIONS).flat_map(|region| [0.0, 0.0, 100.0, 80.0].map(|x| x + 10.0 * region as f32));
        // About half are 0, as after a ReLU.
        let features = (0..REGIONS * WIDTH).map(|_| rng.random_range(-4.0f32..4.0).max(0.0));
        writeln!(out, "{image}\t640\t480\t{REGIONS}\t{}\t{}", encoded(boxes.collect()), encoded(features.collect()))?;
        rows += &format!("{image},a {} on a bed\n", if image % 2usize == 0 { "cat" } else { "dog" });
    }
    Ok(out.flush().and_then(|()| std::fs::write(captions, rows))?)
}

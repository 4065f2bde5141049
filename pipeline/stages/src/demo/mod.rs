//! Generates the demo world, in the formats of the real sources.

mod files;
mod images;
mod world;

use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::io::require_memory;
use mcnoc_schemas::{Layout, Result, Split};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use images::Camera;
use world::World;

pub(crate) use images::USUAL_FEATURES;

const WORLD: &str = include_str!("../../../../data/demo/world.toml");
/// About what one image takes in memory, while its files are written.
const IMAGE_BYTES: u64 = 20_000;

/// Writes `demo-sources/`, with a `sources.toml` that names its files.
pub(crate) fn run(run: &Run) -> Result<()> {
    let settings = &run.config.demo;
    let stage = Stage::new(run.out.root(), "demo", 1).built_in("world.toml", WORLD).setting("demo", settings);
    stage.output(Layout::DEMO_SOURCES).run(|staging, counts| {
        let world = World::parse(WORLD)?;
        let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
        let camera = Camera::new(&world, &mut rng);
        let sizes = [settings.train_images, settings.val_images, settings.test_images];
        let (_, largest) = sizes
            .into_iter()
            .zip(["demo.train_images", "demo.val_images", "demo.test_images"])
            .max()
            .unwrap_or_default();
        require_memory(IMAGE_BYTES * sizes.iter().sum::<usize>() as u64, largest)?;
        let splits = Split::ALL.into_iter().zip(sizes).flat_map(|(split, size)| std::iter::repeat_n(split, size));
        let images: Vec<_> = (1..).zip(splits).map(|(id, split)| camera.take(id, split, &mut rng)).collect();
        counts.keep("synthetic images", images.len());
        files::write(&staging.join(Layout::DEMO_SOURCES), &world, &camera, &images)
    })?;
    Ok(())
}

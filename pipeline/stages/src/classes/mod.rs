//! Builds the class table: COCO's and Open Images' lists, joined by `data/classes.toml`.

pub(crate) mod open_images;

use mcnoc_schemas::io::input;
use mcnoc_schemas::table::coco::Instances;
use mcnoc_schemas::table::join::{self, BUILT_IN, COCO, Entries, coco_names};
use mcnoc_schemas::{ClassTable, HeldOut, Layout, Result, Role, Run, Stage, table};

/// Writes `classes.parquet`.
pub fn run(run: &Run) -> Result<()> {
    let sources = run.sources()?;
    let instances = sources.optional(Role::CocoInstances)?;
    let names = sources.optional(Role::OpenImagesClasses)?;
    let hierarchy = sources.optional(Role::OpenImagesHierarchy)?;
    let extra = sources.optional(Role::ExtraClasses)?;

    let built_in = Entries::built_in()?;
    let mut stage = Stage::new(run.out.root(), "classes", 1).built_in("coco-classes.txt", COCO);
    for (role, path) in [
        (Role::CocoInstances, instances),
        (Role::OpenImagesClasses, names),
        (Role::OpenImagesHierarchy, hierarchy),
        (Role::ExtraClasses, extra),
    ] {
        stage = stage.optional_input(role, path);
    }
    stage.built_in("classes.toml", BUILT_IN).output(Layout::CLASSES).run(|staging, counts| {
        let categories = instances.map(Instances::read).transpose()?.map(|instances| instances.categories);
        let boxed = categories
            .map_or_else(coco_names, |categories| categories.into_iter().map(|category| category.name).collect());
        let listed = names.map(|names| open_images::read(names, hierarchy)).transpose()?.unwrap_or_default();
        let extra = extra.map(|path| Entries::parse(path, &input::read_text(path)?)).transpose()?;
        let classes = join::join(&boxed, &listed, built_in, extra)?;
        counts.keep("classes", classes.len());
        table::write(&staging.join(Layout::CLASSES), classes)
    })?;
    HeldOut::new(&run.config.dataset, &read(run)?).map(drop)
}

/// The class table that [`run`] wrote.
pub(crate) fn read(run: &Run) -> Result<ClassTable> {
    ClassTable::read(&run.out.existing(Layout::CLASSES, "classes")?)
}

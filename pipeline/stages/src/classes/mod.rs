//! Builds the class table: COCO's and Open Images' lists, joined by `data/classes.toml`, and then the places.

pub(crate) mod open_images;
mod suggest;

use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::io::input;
use mcnoc_schemas::table::coco::Instances;
use mcnoc_schemas::table::join::{self, BUILT_IN, COCO, Entries, PLACES, coco_names};
use mcnoc_schemas::table::{self, Class};
use mcnoc_schemas::{ClassTable, HeldOut, Layout, Result, Role, Sources};

use mcnoc_prose::ParserFiles;

pub use suggest::suggest;

const LISTS: [Role; 4] = [Role::CocoInstances, Role::OpenImagesClasses, Role::OpenImagesHierarchy, Role::ExtraClasses];

/// Writes `classes.parquet`.
pub fn run(run: &Run) -> Result<()> {
    let sources = run.sources()?;
    let settings = &run.config.classes;
    let mut stage = Stage::new(run.out.root(), "classes", 1)
        .built_in("coco-classes.txt", COCO)
        .built_in("classes.toml", BUILT_IN)
        .built_in("places.toml", PLACES)
        .setting("classes", settings);
    for role in LISTS {
        stage = stage.optional_input(role, sources.optional(role)?);
    }
    let text = settings.accept_suggestions.then(|| sources.require(Role::DomainText)).transpose()?;
    if let Some(text) = text {
        stage = ParserFiles::read(&run.config.parser)?.declared_in(stage.input(Role::DomainText, text));
        stage = stage.setting("corpus.text_column", &run.config.corpus.text_column);
    }
    stage.output(Layout::CLASSES).run(|staging, counts| {
        let listed = listed(&sources)?;
        let suggested = text.map(|text| suggest::classes(run, &listed, text)).transpose()?.unwrap_or_default();
        if text.is_some() {
            counts.keep("of them from domain_text", suggested.len());
        }
        let classes = ClassTable::new([listed.rows(), &suggested].concat());
        counts.keep("classes", classes.objects().count());
        counts.keep("places", classes.rows().len() - classes.objects().count());
        table::write::<Class>(&staging.join(Layout::CLASSES), classes.rows().to_vec())
    })?;
    HeldOut::new(&run.config.dataset, &read(run)?).map(drop)
}

/// The classes of the lists, and the places.
fn listed(sources: &Sources) -> Result<ClassTable> {
    let [instances, names, hierarchy, extra] = LISTS.map(|role| sources.optional(role));
    let categories = instances?.map(Instances::read).transpose()?.map(|instances| instances.categories);
    let boxed =
        categories.map_or_else(coco_names, |categories| categories.into_iter().map(|category| category.name).collect());
    let hierarchy = hierarchy?;
    let listed = names?.map(|names| open_images::read(names, hierarchy)).transpose()?.unwrap_or_default();
    let extra = extra?.map(|path| Entries::parse(path, &input::read_text(path)?)).transpose()?;
    let objects = ClassTable::new(join::join(&boxed, &listed, Entries::built_in()?, extra)?);
    Ok(ClassTable::new([objects.rows(), &join::places(&objects)?].concat()))
}

/// The class table that [`run`] wrote.
pub(crate) fn read(run: &Run) -> Result<ClassTable> {
    ClassTable::read(&run.out.existing(Layout::CLASSES, "classes")?)
}

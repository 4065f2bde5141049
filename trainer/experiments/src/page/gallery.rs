//! Images with their captions and the reasons for them, as in the paper's Figures 3 and 4: successes and failures.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcnoc_language::tokenise;
use mcnoc_model::{Captioned, ModelSpec};
use mcnoc_runner::Run;
use mcnoc_schemas::config::{DatasetKind, NovelObjects};
use mcnoc_schemas::io::input::{Bundle, PHOTO_ENDINGS};
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::Example;
use mcnoc_schemas::table::photo_names::{NameIndex, PhotoName};
use mcnoc_schemas::{ClassId, Corners, Layout, Result, Role, Split};
use mcnoc_train::Shards;
use mcnoc_vision::Photo;
use serde::Serialize;

/// Each group's heading, and the most images that it shows.
const GROUPS: [(&str, usize); 4] = [
    ("A novel object is named, and a reference names it too", 9),
    ("Failures: a novel object is named, but by no reference", 6),
    ("Failures: a reference names a novel object, and the caption does not", 6),
    ("No novel object", 3),
];
const PHOTO_SIDE: u32 = 480;
const REGIONS_DRAWN: usize = 5;

#[derive(Serialize)]
pub(crate) struct Group {
    heading: &'static str,
    /// In the whole split.
    images: usize,
    pub(crate) pictures: Vec<Picture>,
}

#[derive(Serialize)]
pub(crate) struct Picture {
    id: String,
    size: [i32; 2],
    /// A JPEG in base64.
    photo: Option<String>,
    boxes: Vec<Outline>,
    captioned: Captioned,
    references: Vec<String>,
}

#[derive(Serialize)]
struct Outline {
    /// x, y, width and height.
    place: [i32; 4],
    label: String,
    is_named: bool,
}

/// Within a group, images with a photo come first, and the objects take turns.
pub(super) fn groups(run: &Run, split: Split, spec: &ModelSpec) -> Result<Vec<Group>> {
    let explained: Vec<Captioned> = json::read_lines(&run.out.path(&Layout::explanations(split)), "an explanation")?;
    let mut explained: HashMap<_, _> =
        explained.into_iter().map(|explanation| (explanation.image_id, explanation.migrated())).collect();
    let role = if run.config.dataset.kind == DatasetKind::Nocaps { Role::NocapsValPhotos } else { Role::CocoPhotos };
    // The page does without photos that have been moved since.
    let bundle = run.sources().and_then(|sources| Bundle::open(sources.all(role)?, PHOTO_ENDINGS)).unwrap_or_default();
    let names = Vec::from_iter(bundle.members.iter().map(|member| PhotoName::parse(&member.relative_name)));
    let photos = NameIndex::new(&names);

    let is_novel = |class: &ClassId| match run.config.reason.objects {
        NovelObjects::HeldOut => spec.held_out().objects().contains(class),
        NovelObjects::Unseen => !spec.is_known(*class) && !spec.classes()[*class].spoken.is_empty(),
    };
    let novel_in = |text: &String| {
        let named = spec.classes().mentions(&tokenise(text)).into_iter();
        Vec::from_iter(named.filter_map(|(class, _)| spec.classes().lineage(class).find(is_novel)))
    };
    let mut chosen = GROUPS.map(|_| BTreeMap::new());
    let mut turns = HashMap::new();
    let mut totals = [0; GROUPS.len()];
    Shards::open(&run.out, split)?.for_each(|example| {
        let Some(captioned) = explained.remove(&example.image.image_id) else { return Ok(()) };
        let ours = novel_in(&captioned.caption);
        let theirs = Vec::from_iter(example.annotations.captions.iter().flat_map(novel_in));
        let (group, object) = match (ours.iter().find(|class| !theirs.contains(class)), ours.first(), theirs.first()) {
            (Some(&wrong), ..) => (1, Some(wrong)),
            (None, Some(&right), _) => (0, Some(right)),
            (None, None, Some(&missed)) => (2, Some(missed)),
            (None, None, None) => (3, None),
        };
        let name = example.image.file_name.clone().unwrap_or_else(|| captioned.image_id.to_string());
        let photo =
            if let [only] = photos.candidates(&PhotoName::parse(&name))[..] { bundle.members.get(only) } else { None };
        let turn = *turns.entry((group, object, photo.is_some())).and_modify(|turn| *turn += 1).or_insert(0);
        chosen[group].insert((photo.is_none(), turn, captioned.image_id), (picture(example, captioned), photo));
        if chosen[group].len() > GROUPS[group].1 {
            chosen[group].pop_last();
        }
        totals[group] += 1;
        Ok(())
    })?;
    let jpeg = |member| Photo::decode(&bundle.read(member).ok()?).and_then(|photo| photo.to_jpeg(PHOTO_SIDE)).ok();
    let with_photo = |(picture, member): (Picture, Option<_>)| Picture {
        photo: member.and_then(jpeg).map(|bytes| STANDARD.encode(bytes)),
        ..picture
    };
    let groups = GROUPS.into_iter().zip(totals).zip(chosen).filter(|((_, images), _)| *images > 0);
    Ok(groups
        .map(|(((heading, _), images), chosen)| Group {
            heading,
            images,
            pictures: chosen.into_values().map(with_photo).collect(),
        })
        .collect())
}

fn picture(Example { image, annotations }: Example, captioned: Captioned) -> Picture {
    let outline = |corners: Corners, label: &str, is_named| {
        let [x, y, ..] = corners.0;
        let [width, height] = corners.size();
        Outline {
            place: [x, y, width.max(0.0), height.max(0.0)].map(|value| value as i32),
            label: label.to_owned(),
            is_named,
        }
    };
    let named = Vec::from_iter(captioned.objects.iter().filter(|object| object.is_located));
    let regions = image
        .boxes
        .iter()
        .zip(&image.labels)
        .filter(|(corners, _)| named.iter().all(|object| object.corners != **corners));
    let regions = regions.filter_map(|(&corners, label)| Some(outline(corners, label.as_deref()?, false)));
    let boxes = regions
        .take(REGIONS_DRAWN)
        .chain(named.iter().map(|object| outline(object.corners, &object.name, true)))
        .collect();
    let id = image.file_name.unwrap_or_else(|| image.image_id.to_string());
    Picture { id, size: [image.width, image.height], photo: None, boxes, captioned, references: annotations.captions }
}

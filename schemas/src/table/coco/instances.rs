//! COCO's instance annotations: the class list, and the boxes that people drew.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::BufReader;
use std::path::Path;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tracing::warn;

use crate::io::{input, json};
use crate::table::captions::{Described, ImageKey, is_true};
use crate::table::photo_names::{ImageLabel, join_images};
use crate::{ClassId, ClassTable, CocoBox, Corners, Error, ImageId, Result};

/// Two sizes are of one photo if their proportions differ by less than this factor.
const SHAPE_TOLERANCE: f32 = 1.1;
/// A box may reach past its image by this share, since tools round.
const OVERHANG: f32 = 0.02;

/// The parts of an instances file that the pipeline uses.
#[derive(Default)]
pub struct Instances {
    /// The classes that have boxes.
    pub categories: Vec<Category>,
    /// By the number of the file and the image's id in it, since each file of an export may number its images from 0.
    images: BTreeMap<(usize, ImageId), BoxedImage>,
}

/// A class that has boxes.
#[derive(Deserialize, PartialEq)]
pub struct Category {
    id: ImageKey,
    /// As the file writes it.
    pub name: String,
    /// LVIS gives each category its other names.
    #[serde(default, deserialize_with = "or_nothing")]
    synonyms: Option<Vec<String>>,
}

#[derive(Default)]
struct BoxedImage {
    file_name: Option<String>,
    size: Option<(f32, f32)>,
    /// Each with the id of its category. A crowd's box is no object.
    boxes: Vec<(ImageId, Corners)>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `categories` and `annotations`")]
struct File {
    categories: Vec<Category>,
    #[serde(default)]
    images: Vec<Image>,
    annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Image {
    id: ImageKey,
    file_name: Option<String>,
    #[serde(default)]
    width: Value,
    #[serde(default)]
    height: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotation {
    #[serde(deserialize_with = "or_nothing")]
    image_id: Option<ImageKey>,
    #[serde(deserialize_with = "or_nothing")]
    category_id: Option<ImageKey>,
    #[serde(deserialize_with = "four_numbers")]
    bbox: Option<CocoBox>,
    #[serde(deserialize_with = "truth")]
    iscrowd: bool,
}

fn or_nothing<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(value: D) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(value)?).ok())
}

fn truth<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    Ok(is_true(&Value::deserialize(value)?))
}

fn four_numbers<'de, D: Deserializer<'de>>(value: D) -> Result<Option<CocoBox>, D::Error> {
    let value = Value::deserialize(value)?;
    let numbers = value.as_array().and_then(|items| items.iter().map(number).collect::<Option<Vec<_>>>());
    Ok(numbers.and_then(|numbers| numbers.try_into().ok()).map(CocoBox))
}

/// Some tools write their numbers in quotes.
fn number(value: &Value) -> Option<f32> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())? as f32;
    number.is_finite().then_some(number)
}

/// The objects of one image.
#[derive(Clone, Default)]
pub struct Objects {
    /// The width and height that the boxes were drawn at, if the file says.
    pub size: Option<(f32, f32)>,
    /// Each one's class and box.
    pub boxes: Vec<(ClassId, Corners)>,
}

impl Objects {
    /// The classes that have a box here, each once and in order.
    pub fn names(&self, classes: &ClassTable) -> Vec<String> {
        Vec::from_iter(BTreeSet::from_iter(self.boxes.iter().map(|&(class, _)| classes[class].name.clone())))
    }

    /// Makes the stated size agree with a photo of `width` by `height`, and says whether that can be done. A square
    /// size on either side is that of a stretched copy. Where the two sides are swapped, the boxes must show which way
    /// they were drawn, since nothing says how the photo was turned.
    pub fn fit_to_photo(&mut self, width: f32, height: f32) -> bool {
        let Some((stated_width, stated_height)) = self.size.filter(|_| !self.boxes.is_empty()) else { return true };
        let has_shape = |ratio: f32| (ratio * height / width).ln().abs() < SHAPE_TOLERANCE.ln();
        if width == height || stated_width == stated_height || has_shape(stated_width / stated_height) {
            return true;
        }
        let lie_within = |width: f32, height: f32| {
            let is_inside =
                |Corners([_, _, x, y]): Corners| x.max(0.0) / width <= 1.0 + OVERHANG && y / height <= 1.0 + OVERHANG;
            self.boxes.iter().all(|&(_, corners)| is_inside(corners))
        };
        let is_swapped = has_shape(stated_height / stated_width)
            && lie_within(stated_height, stated_width)
            && !lie_within(stated_width, stated_height);
        if is_swapped {
            self.size = Some((stated_height, stated_width));
        }
        is_swapped
    }
}

impl Instances {
    /// In a folder or a zip archive, every `instances*` file is read. They share their categories.
    pub fn read(path: &Path) -> Result<Self> {
        let mut all = Self::default();
        for (number, member) in input::members(path, "instances")?.into_iter().enumerate() {
            let parsed = serde_json::from_reader(BufReader::new(json::Lenient::new(input::open(&member)?)));
            let file: File = parsed.map_err(|cause| json::malformed(&member, &cause, 0, "a COCO instances file"))?;
            if !all.categories.is_empty() && all.categories != file.categories {
                let problem = "its categories differ from those of the file before it";
                return Err(Error::input(&member, problem, "name the files of one data set").at("`categories`"));
            }
            all.add(number, file, &member)?;
        }
        Ok(all)
    }

    /// An annotation that cannot be used is skipped and counted, unless most are so.
    fn add(&mut self, file: usize, File { categories, images, annotations }: File, path: &Path) -> Result<()> {
        for Image { id, file_name, width, height } in images {
            let size = number(&width).zip(number(&height)).filter(|(width, height)| width * height > 0.0);
            let image = BoxedImage { file_name, size, boxes: Vec::new() };
            if let Some(earlier) = self.images.insert((file, id.id()), image)
                && earlier.file_name != self.images[&(file, id.id())].file_name
            {
                return Err(
                    Error::input(path, format!("two images have the id {id}"), "number them apart").at("`images`")
                );
            }
        }
        let listed = HashSet::<ImageId>::from_iter(categories.iter().map(|category| category.id.id()));
        let total = annotations.len();
        let mut odd = Vec::new();
        for (index, Annotation { image_id, category_id, bbox, iscrowd }) in annotations.into_iter().enumerate() {
            match (image_id, category_id.map(|key| key.id()), bbox) {
                (None, ..) => odd.push((index, "it has no `image_id`".to_owned())),
                (_, None, _) => odd.push((index, "it has no `category_id`".to_owned())),
                (_, Some(id), _) if !listed.contains(&id) => {
                    odd.push((index, format!("category {id} is not in `categories`")))
                }
                (.., None) => odd.push((index, "it has no `bbox` of four numbers".to_owned())),
                (Some(image), Some(category), Some(bbox)) => {
                    let boxes = &mut self.images.entry((file, image.id())).or_default().boxes;
                    boxes.extend((!iscrowd).then(|| (category, bbox.into())));
                }
            }
        }
        self.categories = categories;
        let Some((index, problem)) = odd.first() else { return Ok(()) };
        if 2 * odd.len() > total {
            let problem = format!("{problem}, and {} of the {total} annotations are unfit in some way", odd.len());
            return Err(Error::input(path, problem, "export the boxes again").at(format!("`annotations[{index}]`")));
        }
        warn!(
            "{}: skipped {} of {total} annotations. The first is `annotations[{index}]`: {problem}",
            path.display(),
            odd.len()
        );
        Ok(())
    }

    /// Whether it has any box at all.
    pub fn has_boxes(&self) -> bool {
        self.images.values().any(|image| !image.boxes.is_empty())
    }

    /// The objects of each `listed` image that it has, by the list's ids. They are joined by file name where both have
    /// one, since an export numbers its images itself. `path` names this file in errors.
    pub fn joined<'a>(
        &self,
        path: &Path,
        classes: &ClassTable,
        listed: impl IntoIterator<Item = (ImageId, &'a Described)>,
    ) -> Result<HashMap<ImageId, Objects>> {
        let wanted = Vec::from_iter(listed.into_iter().map(|(id, image)| image.image_label(id)));
        let images = Vec::from_iter(&self.images);
        let offered =
            Vec::from_iter(images.iter().map(|&(&(_, id), image)| ImageLabel { id, name: image.file_name.as_deref() }));
        let found = join_images(&wanted, &offered).map_err(|ambiguity| ambiguity.error(path))?;

        let categories = self.categories.iter().map(|category| (category.id.id(), (category, category.class(classes))));
        let categories = HashMap::<ImageId, (&Category, Option<ClassId>)>::from_iter(categories);
        let mut unknown = BTreeMap::<&str, usize>::new();
        let mut joined = HashMap::new();
        for (label, (_, image)) in wanted.iter().zip(found).filter_map(|(label, found)| Some((label, images[found?]))) {
            let mut objects = Objects { size: image.size, boxes: Vec::new() };
            for (category, corners) in &image.boxes {
                match categories[category] {
                    (_, Some(class)) => objects.boxes.push((class, *corners)),
                    (category, None) => *unknown.entry(&category.name).or_default() += 1,
                }
            }
            joined.insert(label.id, objects);
        }
        if !unknown.is_empty() {
            let counts = Vec::from_iter(unknown.iter().map(|(name, count)| format!("{name} ({count})"))).join(", ");
            let total: usize = unknown.values().sum();
            warn!(
                "{}: {total} boxes are of {} categories that the class table lacks: {counts}",
                path.display(),
                unknown.len()
            );
        }
        Ok(joined)
    }
}

impl Category {
    /// The class of its name or of a synonym, or else of the longest ending of its name, as for any noun phrase.
    fn class(&self, classes: &ClassTable) -> Option<ClassId> {
        let mut names = [&self.name].into_iter().chain(self.synonyms.iter().flatten());
        let spaced = |name: &String| ClassTable::normalise(&name.replace('-', " "));
        let whole = names.find_map(|name| classes.find(name).or_else(|| classes.find(&spaced(name))));
        whole.or_else(|| classes.fold(&spaced(&self.name)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn boxes_follow_file_names_across_files_that_each_number_from_one() {
        let folder = tempfile::tempdir().unwrap();
        for (file, names) in
            [("instances_a.json", ["2.jpg", "1.jpg"]), ("instances_b.json", ["day/elk_jpg.rf.0f.jpg", "9.jpg"])]
        {
            let images = Vec::from_iter((1..).zip(names).map(|(id, name)| json!({ "id": id, "file_name": name })));
            let boxes = [1, 2].map(|id| json!({ "image_id": id, "category_id": id, "bbox": [0, 0, 1, 1] }));
            let categories = [json!({ "id": 1, "name": "cat" }), json!({ "id": 2, "name": "dog" })];
            let text = json!({ "images": images, "annotations": boxes, "categories": categories }).to_string();
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        let instances = Instances::read(folder.path()).unwrap();
        let classes = ClassTable::coco().unwrap();
        let joined = |name: Option<&str>| {
            let image = Described { file_name: name.map(str::to_owned), ..Described::default() };
            let joined = instances.joined(folder.path(), &classes, [(ImageId(1), &image)])?;
            Ok::<_, Error>(String::from_iter(joined.values().flat_map(|objects| objects.names(&classes))))
        };
        assert_eq!(
            ["1.jpg", "2.png", "elk.jpg", "owl.jpg"].map(|name| joined(Some(name)).unwrap()),
            ["dog", "cat", "cat", ""]
        );
        assert!(joined(None).unwrap_err().to_string().contains("`1` may be any of 2 images"));
    }

    #[test]
    fn odd_annotations_are_skipped_and_categories_fold_by_their_synonyms_and_endings() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let categories = json!([{"id": "1", "name": "fireplug", "synonyms": ["fire_hydrant"]},
            {"id": 2, "name": "Polar-Bear"}, {"id": 3, "name": "gargoyle"}, {"id": 4, "name": "cat"}]);
        let annotation = |category: Value, crowd: Value| json!({"image_id": 1, "category_id": category, "bbox": [0, "0", 9, 9], "iscrowd": crowd});
        let annotations = [
            (json!(1), json!(false)),
            (json!(2), json!(null)),
            (json!(3), json!(0)),
            (json!(4), json!(true)),
            (json!(null), json!(0)),
        ];
        let annotations = annotations.map(|(category, crowd)| annotation(category, crowd));
        std::fs::write(&file, json!({"categories": categories, "annotations": annotations}).to_string()).unwrap();
        let classes = ClassTable::coco().unwrap();
        let joined =
            Instances::read(file.path()).unwrap().joined(file.path(), &classes, [(ImageId(1), &Described::default())]);
        assert_eq!(joined.unwrap()[&ImageId(1)].names(&classes), ["bear", "fire hydrant"]);
    }

    #[test]
    fn a_size_that_contradicts_the_photo_is_swapped_only_where_the_boxes_show_that() {
        let fitted = |size: (f32, f32), bottom: f32| {
            let mut objects =
                Objects { size: Some(size), boxes: vec![(ClassId(0), Corners([0.0, 0.0, 20.0, bottom]))] };
            objects.fit_to_photo(30.0, 40.0).then_some(objects.size.unwrap())
        };
        assert_eq!([fitted((60.0, 80.0), 70.0), fitted((50.0, 50.0), 9.0)], [Some((60.0, 80.0)), Some((50.0, 50.0))]);
        assert_eq!(
            [fitted((80.0, 60.0), 70.0), fitted((80.0, 60.0), 9.0), fitted((30.0, 90.0), 9.0)],
            [Some((60.0, 80.0)), None, None]
        );
    }
}

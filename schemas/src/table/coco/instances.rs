//! COCO's instance annotations: the class list, and the boxes that people drew.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde::Deserialize;

use crate::io::{input, json};
use crate::table::captions::{Described, ImageKey};
use crate::{ClassId, ClassTable, CocoBox, Corners, Error, ImageId, Result, Role};

/// The parts of an instances file that the pipeline uses.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object with `categories` and `annotations`")]
pub struct Instances {
    /// The classes that have boxes.
    pub categories: Vec<Category>,
    #[serde(default)]
    images: Vec<Image>,
    annotations: Vec<Annotation>,
}

/// A class that has boxes.
#[derive(Deserialize, PartialEq)]
pub struct Category {
    id: i64,
    /// As the file writes it.
    pub name: String,
}

#[derive(Deserialize)]
struct Image {
    /// Which of the files has it. Each of an export's may number its images from 0.
    #[serde(skip)]
    file: usize,
    id: ImageKey,
    file_name: Option<String>,
    width: Option<f32>,
    height: Option<f32>,
}

#[derive(Deserialize)]
struct Annotation {
    #[serde(skip)]
    file: usize,
    image_id: ImageKey,
    category_id: i64,
    bbox: CocoBox,
    #[serde(default)]
    iscrowd: u8,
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
}

impl Instances {
    /// In a folder or a zip archive, every `instances*` file is read. They share their categories.
    pub fn read(path: &Path) -> Result<Self> {
        let mut all = Self::default();
        for (file, member) in input::members(path, "instances")?.into_iter().enumerate() {
            let Self { categories, images, annotations } = Self::read_file(&member)?;
            if !all.categories.is_empty() && all.categories != categories {
                let problem = "its categories differ from those of the file before it";
                return Err(Error::input(&member, problem, "name the files of one data set").at("`categories`"));
            }
            all.categories = categories;
            all.images.extend(images.into_iter().map(|image| Image { file, ..image }));
            all.annotations.extend(annotations.into_iter().map(|annotation| Annotation { file, ..annotation }));
        }
        Ok(all)
    }

    fn read_file(path: &Path) -> Result<Self> {
        let file: Self = json::read(path, Role::CocoInstances.description())?;
        let is_listed = |id: i64| file.categories.iter().any(|category| category.id == id);
        if let Some(index) = file.annotations.iter().position(|annotation| !is_listed(annotation.category_id)) {
            let problem = format!("category {} is not in `categories`", file.annotations[index].category_id);
            return Err(Error::input(path, problem, "add it there").at(format!("`annotations[{index}]`")));
        }
        Ok(file)
    }

    /// Whether it has any box at all.
    pub fn has_boxes(&self) -> bool {
        !self.annotations.is_empty()
    }

    /// Each image's objects, by its id here. A crowd's box is no object.
    pub fn by_image(&self, classes: &ClassTable) -> HashMap<ImageId, Objects> {
        let mut images = HashMap::<ImageId, Objects>::new();
        for ((_, id), Objects { size, boxes }) in self.by_file_and_id(classes) {
            let image = images.entry(id).or_default();
            image.size = size.or(image.size);
            image.boxes.extend(boxes);
        }
        images
    }

    fn by_file_and_id(&self, classes: &ClassTable) -> BTreeMap<(usize, ImageId), Objects> {
        let class_of: HashMap<i64, ClassId> =
            self.categories.iter().filter_map(|category| Some((category.id, classes.find(&category.name)?))).collect();
        let mut images = BTreeMap::<_, Objects>::new();
        for image in &self.images {
            images.entry(image.place()).or_default().size = image.width.zip(image.height).filter(|(w, h)| w * h > 0.0);
        }
        for annotation in self.annotations.iter().filter(|annotation| annotation.iscrowd == 0) {
            let object = class_of.get(&annotation.category_id).map(|&class| (class, annotation.bbox.into()));
            images.entry((annotation.file, annotation.image_id.id())).or_default().boxes.extend(object);
        }
        images
    }

    /// The objects of each `listed` image that it has, by the list's ids. They are joined by file name where both have
    /// one, since an export numbers its images itself. `path` names this file in errors.
    pub fn joined<'a>(
        &self,
        path: &Path,
        classes: &ClassTable,
        listed: impl IntoIterator<Item = (ImageId, &'a Described)>,
    ) -> Result<HashMap<ImageId, Objects>> {
        let objects = self.by_file_and_id(classes);
        let mut by_id = HashMap::<ImageId, Vec<(usize, ImageId)>>::new();
        objects.keys().for_each(|&place| by_id.entry(place.1).or_default().push(place));
        let mut by_name = HashMap::<ImageId, Vec<&Image>>::new();
        let mut named = HashSet::new();
        for (image, name) in self.images.iter().filter_map(|image| Some((image, image.file_name.as_ref()?))) {
            by_name.entry(ImageId::of_name(original_name(name))).or_default().push(image);
            named.insert(image.place());
        }

        let mut joined = HashMap::new();
        for (id, Described { file_name, .. }) in listed {
            let name = file_name.as_deref();
            let mut alike =
                name.and_then(|name| by_name.get(&ImageId::of_name(original_name(name)))).cloned().unwrap_or_default();
            let has_path = |image: &&Image| {
                image.file_name.as_ref().zip(name).is_some_and(|(own, name)| Path::new(own).ends_with(name))
            };
            for is_better in [&has_path as &dyn Fn(&&Image) -> bool, &|image| image.id.id() == id] {
                if alike.iter().any(is_better) {
                    alike.retain(is_better);
                }
            }
            let mut places = Vec::from_iter(alike.iter().map(|image| image.place()));
            places.dedup();
            if places.is_empty() {
                // A list's bare number is an id, and any other name would contradict that of the image with its id.
                let is_a_name = name.is_some_and(|name| ImageId::stem(name) != name);
                places
                    .extend(by_id.get(&id).into_iter().flatten().filter(|place| !(is_a_name && named.contains(place))));
            }
            if places.len() > 1 {
                let problem =
                    format!("{} of its images may be `{}`", places.len(), name.map_or(id.to_string(), str::to_owned));
                return Err(Error::input(
                    path,
                    problem,
                    "give each photo a file name of its own, here and in the captions",
                ));
            }
            joined.extend(places.first().map(|place| (id, objects[place].clone())));
        }
        Ok(joined)
    }
}

impl Image {
    fn place(&self) -> (usize, ImageId) {
        (self.file, self.id.id())
    }
}

/// Roboflow exports `cat.jpg` as `cat_jpg.rf.HASH.jpg`.
fn original_name(name: &str) -> &str {
    name.rsplit_once(".rf.").and_then(|(renamed, _)| renamed.rsplit_once('_')).map_or(name, |(stem, _)| stem)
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
        assert!(joined(None).unwrap_err().to_string().contains("2 of its images may be `1`"));
    }
}

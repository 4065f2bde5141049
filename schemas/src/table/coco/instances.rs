//! COCO's instance annotations: the class list, and the boxes that people drew.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::io::{input, json};
use crate::{ClassId, ClassTable, CocoBox, Corners, Error, ImageId, Result, Role};
use serde::Deserialize;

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
    id: ImageId,
    width: Option<f32>,
    height: Option<f32>,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: ImageId,
    category_id: i64,
    bbox: CocoBox,
    #[serde(default)]
    iscrowd: u8,
}

/// The objects of one image.
#[derive(Default)]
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
        for member in input::members(path, "instances")? {
            let Self { categories, images, annotations } = Self::read_file(&member)?;
            if !all.categories.is_empty() && all.categories != categories {
                let problem = "its categories differ from those of the file before it";
                return Err(Error::input(&member, problem, "name the files of one data set").at("`categories`"));
            }
            all.categories = categories;
            all.images.extend(images);
            all.annotations.extend(annotations);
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

    /// Each image's objects. A crowd's box is no object.
    pub fn by_image(&self, classes: &ClassTable) -> HashMap<ImageId, Objects> {
        let class_of: HashMap<i64, ClassId> =
            self.categories.iter().filter_map(|category| Some((category.id, classes.find(&category.name)?))).collect();
        let mut images: HashMap<ImageId, Objects> = HashMap::new();
        for image in &self.images {
            images.entry(image.id).or_default().size = image.width.zip(image.height).filter(|(w, h)| w * h > 0.0);
        }
        for annotation in self.annotations.iter().filter(|annotation| annotation.iscrowd == 0) {
            let object = class_of.get(&annotation.category_id).map(|&class| (class, annotation.bbox.into()));
            images.entry(annotation.image_id).or_default().boxes.extend(object);
        }
        images
    }
}

//! Lists of images and their captions: COCO's and nocaps' JSON, Karpathy's, and the user's own CSV or JSON Lines.

use std::collections::BTreeMap;
use std::path::Path;

use crate::io::input::{self, Row, Sheet};
use crate::io::json;
use crate::table::coco::Caption;
use crate::{Error, ImageId, Result, Split};
use serde::Deserialize;
use serde_json::Value;

const IMAGE_KEYS: &[&str] = &["image", "file_name", "filename", "file", "photo", "image_id"];
const CAPTION_KEYS: &[&str] = &["caption", "captions", "text"];

/// What a list says of one image.
#[derive(Clone, Debug, Default)]
pub struct Described {
    /// Its photo.
    pub file_name: Option<String>,
    /// Where the photo can be downloaded.
    pub url: Option<String>,
    /// Its width and height in pixels.
    pub size: Option<(i32, i32)>,
    /// The split that the list puts it in.
    pub split: Option<Split>,
    /// In nocaps: `in-domain`, `near-domain` or `out-domain`.
    pub domain: Option<String>,
    /// As written, in the list's order.
    pub captions: Vec<String>,
    /// Whether the list's own name says "train".
    pub in_training_file: bool,
}

impl Described {
    /// What a person knows the image by. A hashed id would tell them nothing.
    pub fn label(&self, id: ImageId) -> String {
        self.file_name
            .clone()
            .filter(|name| ImageId::hashed(ImageId::stem(name)) == id)
            .unwrap_or_else(|| id.to_string())
    }
}

/// Every image of a list.
pub type List = BTreeMap<ImageId, Described>;

/// In a folder or a zip archive, every `captions*` file is read.
pub fn read(path: &Path) -> Result<List> {
    let mut all = List::new();
    for file in input::members(path, "captions")? {
        let list = match &*input::kind(&file) {
            "csv" | "tsv" => read_sheet(&file)?,
            "jsonl" | "ndjson" => read_lines(&file)?,
            _ => read_json(&file)?,
        };
        let in_training_file = file.file_name().is_some_and(|name| name.to_string_lossy().contains("train"));
        all.extend(list.into_iter().map(|(id, image)| (id, Described { in_training_file, ..image })));
    }
    if all.is_empty() {
        return Err(Error::input(path, "it lists no image", "name a file that has some"));
    }
    Ok(all)
}

fn split_named(name: &str) -> Result<Option<Split>, String> {
    match &*name.trim().to_lowercase() {
        "" => Ok(None),
        "train" | "training" | "restval" => Ok(Some(Split::Train)),
        "val" | "valid" | "validation" | "dev" => Ok(Some(Split::Val)),
        "test" => Ok(Some(Split::Test)),
        _ => Err(format!("the split `{name}` is not train, val or test")),
    }
}

fn read_json(path: &Path) -> Result<List> {
    #[derive(Default, Deserialize)]
    #[serde(default, expecting = "an object with `images` or `annotations`")]
    struct File {
        images: Vec<Image>,
        annotations: Vec<Caption>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, expecting = "an image")]
    struct Image {
        id: Option<ImageId>,
        cocoid: Option<ImageId>,
        #[serde(alias = "filename")]
        file_name: Option<String>,
        coco_url: Option<String>,
        width: Option<f64>,
        height: Option<f64>,
        split: String,
        domain: Option<String>,
        sentences: Vec<Sentence>,
    }
    #[derive(Deserialize)]
    struct Sentence {
        raw: String,
    }
    let file: File = json::read(path, "a COCO, nocaps or Karpathy file")?;
    let mut list = List::new();
    for (index, image) in file.images.into_iter().enumerate() {
        let refuse = |problem: String| Error::input(path, problem, "mend that image").at(format!("`images[{index}]`"));
        let id = image.cocoid.or(image.id).or_else(|| image.file_name.as_deref().map(ImageId::of_name));
        let described = Described {
            size: image.width.zip(image.height).map(|(width, height)| (width as i32, height as i32)),
            split: split_named(&image.split).map_err(refuse)?,
            captions: image.sentences.into_iter().map(|sentence| sentence.raw).collect(),
            file_name: image.file_name,
            url: image.coco_url,
            domain: image.domain,
            in_training_file: false,
        };
        list.insert(id.ok_or_else(|| refuse("it has neither `id` nor `file_name`".to_owned()))?, described);
    }
    for Caption { image_id, caption } in file.annotations {
        list.entry(image_id).or_default().captions.push(caption);
    }
    Ok(list)
}

/// Adds a row of the user's own, whose image is a file's name or a number.
fn add(list: &mut List, image: &str, captions: Vec<String>, split: &str) -> Result<(), String> {
    if image.is_empty() {
        return Err("it names no image".to_owned());
    }
    let known = list.entry(ImageId::of_name(image)).or_default();
    let split = split_named(split)?;
    if let Some(other) = known.file_name.as_ref().filter(|&other| other != image) {
        return Err(format!(
            "`{image}` and `{other}` differ only in their folders or endings, so they would be one image"
        ));
    }
    if let Some((earlier, now)) = known.split.zip(split).filter(|(earlier, now)| earlier != now) {
        return Err(format!("`{image}` is in {now} here, and in {earlier} above"));
    }
    (known.file_name, known.split) = (Some(image.to_owned()), known.split.or(split));
    known.captions.extend(captions);
    Ok(())
}

fn read_sheet(path: &Path) -> Result<List> {
    let sheet = Sheet::open(path, &[IMAGE_KEYS, CAPTION_KEYS])?;
    let mut list = List::new();
    let columns = [IMAGE_KEYS, CAPTION_KEYS, &["split"]].map(|names| sheet.column(names));
    for row in sheet {
        let Row { line, cells } = row?;
        let added = cells.and_then(|cells| {
            let [image, caption, split] = columns.map(|column| column.map_or("", |column| &cells[column]));
            add(&mut list, image, vec![caption.to_owned()], split)
        });
        added.map_err(|problem| Error::input(path, problem, "mend that row").at(format!("line {line}")))?;
    }
    Ok(list)
}

fn read_lines(path: &Path) -> Result<List> {
    const LAYOUT: &str = r#"JSON Lines such as {"image": "a.jpg", "caption": "…"}"#;
    let mut list = List::new();
    for line in input::lines(path, input::open(path)?) {
        let (number, line) = line?;
        if line.trim().is_empty() {
            continue;
        }
        let fields: BTreeMap<String, Value> = json::parse_line(path, number, &line, LAYOUT)?;
        let field = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)))
                .map(|pair| pair.1)
        };
        let text = |value: Option<&Value>| match value {
            Some(Value::String(text)) => text.trim().to_owned(),
            Some(Value::Number(number)) => number.to_string(),
            _ => String::new(),
        };
        let captions = match field(CAPTION_KEYS) {
            Some(Value::String(caption)) => Some(vec![caption.clone()]),
            several => several.and_then(|several| Vec::deserialize(several).ok()),
        };
        let captions = captions.ok_or_else(|| "it has no text under `caption`".to_owned());
        let added =
            captions.and_then(|captions| add(&mut list, &text(field(IMAGE_KEYS)), captions, &text(field(&["split"]))));
        added.map_err(|problem| Error::input(path, problem, format!("write {LAYOUT}")).at(format!("line {number}")))?;
    }
    Ok(list)
}

//! Writes each image's scores.

use std::path::Path;

use mcnoc_metrics::Row;
use mcnoc_schemas::io::input;
use mcnoc_schemas::io::output::{self, Delimiter};
use mcnoc_schemas::{ImageId, Result};
use serde::Serialize;

use super::{Images, System};

#[derive(Serialize)]
struct Line<'a> {
    image_id: ImageId,
    caption: &'a str,
    #[serde(flatten)]
    scores: Row,
    /// Only if some image is known by more than its id.
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<&'a str>,
    /// Only if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<&'a str>,
}

/// A line for each image of each of `systems`, which have those `names`.
pub(super) fn write(
    path: &Path,
    Images { ids, labels, .. }: &Images,
    names: &[String],
    systems: &[System],
) -> Result<()> {
    let has_labels = ids.iter().zip(labels).any(|(id, label)| id.to_string() != *label);
    let has_several = systems.len() > 1;
    let mut lines = Vec::new();
    for (name, System { captions, measured, .. }) in names.iter().zip(systems) {
        lines.extend(measured.by_image().into_iter().enumerate().map(|(index, scores)| Line {
            image_id: ids[index],
            caption: &captions[index],
            scores,
            image: has_labels.then_some(&labels[index]),
            system: has_several.then_some(name),
        }));
    }
    let delimiter = match &*input::kind(path) {
        "csv" => Delimiter::Csv,
        "tsv" => Delimiter::Tsv,
        _ => return output::write_json_lines(path, lines),
    };
    let mut header = vec!["image_id", "caption"];
    header.extend(lines.iter().take(1).flat_map(|line| line.scores.keys()).map(|metric| metric.key()));
    header.extend(has_labels.then_some("image").into_iter().chain(has_several.then_some("system")));
    let cells = |line: Line| {
        [line.image_id.to_string(), line.caption.to_owned()]
            .into_iter()
            .chain(line.scores.values().map(f64::to_string))
            .chain(line.image.into_iter().chain(line.system).map(str::to_owned))
            .collect()
    };
    output::write(path, output::sheet(&header, lines.into_iter().map(cells), delimiter))
}

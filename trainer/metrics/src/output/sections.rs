//! Lays the figures out as tables.

use crate::scorer::DOMAINS;
use crate::{Metric, ObjectScore, Row, Scores};

/// One table's figures.
pub(super) struct Section<'a, T> {
    /// Its name in CSV, and the title of its first column.
    pub(super) names: [&'static str; 2],
    pub(super) lines: Vec<Line<'a, T>>,
}

pub(super) struct Line<'a, T> {
    /// Its name in CSV, as in JSON.
    pub(super) key: &'a str,
    pub(super) label: String,
    pub(super) images: usize,
    pub(super) figures: Row<&'a T>,
}

fn line<'a, T>((key, label): (&'a str, &str), images: usize, row: &'a Row<T>) -> Line<'a, T> {
    Line {
        key,
        label: label.to_owned(),
        images,
        figures: row.iter().map(|(&metric, figure)| (metric, figure)).collect(),
    }
}

fn object<'a, T>(name: &'a str, ObjectScore { images, precision, recall, f1 }: &'a ObjectScore<T>) -> Line<'a, T> {
    let figures = [(Metric::Precision, precision), (Metric::Recall, recall), (Metric::F1, f1)].into();
    Line { key: name, label: name.to_owned(), images: *images, figures }
}

pub(super) fn sections<T>(scores: &Scores<T>) -> Vec<Section<'_, T>> {
    let scored = match scores.referenced_images {
        Some(referenced) => format!("{} of {referenced} images", scores.images),
        None => "all images".to_owned(),
    };
    let mut captions = vec![line(("overall", &scored), scores.images, &scores.overall)];
    for (names, row) in [
        (("novel", "novel images, pooled"), &scores.novel),
        (("novel_by_object", "novel images, by object (DCC)"), &scores.novel_by_object),
    ] {
        captions.extend(row.as_ref().map(|row| line(names, scores.novel_images, row)));
    }
    let others = scores.images - scores.novel_images.min(scores.images);
    captions.extend(scores.familiar.as_ref().map(|row| line(("familiar", "other images"), others, row)));
    for (name, row) in DOMAINS.into_iter().zip([&scores.in_domain, &scores.near_domain, &scores.out_domain]) {
        captions
            .extend(row.as_ref().map(|row| line((name, name), scores.domain_images.get(name).map_or(0, |&n| n), row)));
    }
    let mut sections = vec![Section { names: ["captions", "captions"], lines: captions }];
    if let Some(held_out) = scores.held_out_f1.as_ref().filter(|_| scores.novel.is_some()) {
        let mut lines = Vec::from_iter(held_out.objects.iter().map(|(name, score)| object(name, score)));
        let figures = [(Metric::F1, &held_out.mean)].into();
        lines.push(Line { key: "mean", label: "mean".to_owned(), images: scores.novel_images, figures });
        sections.push(Section { names: ["held_out_f1", "held out"], lines });
    }
    if let Some(objects) = &scores.objects {
        let out_domain = objects.out_domain.as_ref().map(|score| object("out-domain", score));
        let lines = out_domain.into_iter().chain([object("overall", &objects.overall)]).collect();
        sections.push(Section { names: ["objects", "objects"], lines });
    }
    let label = match scores.boxed_images {
        Some(0) => format!("{scored}, CHAIR without boxes"),
        Some(boxed) if boxed < scores.images => format!("{scored}, {boxed} with boxes"),
        _ => scored,
    };
    let faults = line(("overall", &label), scores.images, &scores.faults);
    sections.push(Section { names: ["faults", "faults"], lines: vec![faults] });
    sections
}

//! Gives each class a vector, from word vectors in GloVe's or fastText's text format, or else from the text tower.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use mcnoc_schemas::table::{self, Class, ClassVector};
use mcnoc_schemas::{Error, Layout, Result, Role, Run, Stage, input};
use mcnoc_vision::Device;

use super::names;
use crate::classes;

/// Writes `class-vectors.parquet`.
pub(super) fn run(run: &Run, device: Device) -> anyhow::Result<()> {
    let sources = run.sources()?;
    let classes = classes::read(run)?;
    let path = sources.optional(Role::WordVectors)?;
    let stage = Stage::new(run.out.root(), "class-vectors", 1).input("classes", &run.out.path(Layout::CLASSES));
    let stage = match path {
        Some(path) => stage.input(Role::WordVectors, path),
        None => stage.setting("model", &run.config.features.model),
    };
    stage.output(Layout::CLASS_VECTORS).run(|staging, counts| -> anyhow::Result<()> {
        let names = Vec::from_iter(classes.rows().iter().map(|class| class.name.clone()));
        let vectors = match path {
            Some(path) => look_up(path, classes.rows())?,
            None => names::encode(&names::model(run)?, &names, device)?,
        };
        counts.keep("vectors", vectors.len());
        let rows = names.into_iter().zip(vectors).map(|(name, vector)| ClassVector { name, vector });
        Ok(table::write(&staging.join(Layout::CLASS_VECTORS), rows)?)
    })?;
    Ok(())
}

fn look_up(path: &Path, classes: &[Class]) -> Result<Vec<Vec<f32>>> {
    let wanted: HashSet<String> = classes.iter().flat_map(spellings).flatten().collect();
    let vectors = read(path, usize::MAX, |word| wanted.contains(word))?;
    let vector_of = |class: &Class| {
        let found = |words: Vec<String>| words.iter().map(|word| vectors.get(word)).collect::<Option<Vec<_>>>();
        let missing = || {
            let remedy =
                format!("add a line for `{}`, or give the class a synonym that has one", class.name.replace(' ', "_"));
            Error::input(path, format!("there is no vector for the class `{}`", class.name), remedy)
        };
        Ok(unit_sum(&spellings(class).find_map(found).ok_or_else(missing)?))
    };
    classes.iter().map(vector_of).collect()
}

/// The entries that could stand for `class`, best first: each of its names whole, then word by word.
fn spellings(class: &Class) -> impl Iterator<Item = Vec<String>> {
    let names = || [&class.name].into_iter().chain(&class.spoken).chain(&class.synonyms);
    let whole = names().map(|name| vec![name.replace(' ', "_")]);
    whole.chain(names().map(|name| name.split(' ').map(str::to_owned).collect()))
}

fn unit_sum(parts: &[&Vec<f32>]) -> Vec<f32> {
    let sum: Vec<f32> = (0..parts[0].len()).map(|index| parts.iter().map(|part| part[index]).sum()).collect();
    let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    sum.iter().map(|x| x / length).collect()
}

/// The vectors of the `wanted` words among the first `most_lines`.
pub(crate) fn read(path: &Path, most_lines: usize, wanted: impl Fn(&str) -> bool) -> Result<HashMap<String, Vec<f32>>> {
    let mut vectors = HashMap::new();
    let mut width = None;
    for line in input::lines(path, input::open(path)?).take(most_lines) {
        let (number, line) = line?;
        let fields: Vec<&str> = line.split_ascii_whitespace().collect();
        let is_fasttext_header = number == 1 && fields.len() == 2 && fields.iter().all(|n| n.parse::<u64>().is_ok());
        if fields.is_empty() || is_fasttext_header {
            continue;
        }
        let width = *width.get_or_insert(fields.len() - 1);
        let malformed = |problem: String| {
            Error::input(path, problem, "give each line a word and the same count of numbers")
                .at(format!("line {number}"))
        };
        if width == 0 || fields.len() <= width {
            return Err(malformed(format!("there are {} numbers, not {}", fields.len() - 1, width.max(1))));
        }
        // The width is counted from the end, because some of GloVe's words hold spaces.
        let (word, numbers) = fields.split_at(fields.len() - width);
        let word = word.join("_");
        if wanted(&word) {
            let parse = |text: &&str| {
                text.parse()
                    .ok()
                    .filter(|x: &f32| x.is_finite())
                    .ok_or_else(|| malformed(format!("`{text}` is not a number")))
            };
            let vector = numbers.iter().map(parse).collect::<Result<_>>()?;
            vectors.entry(word).or_insert(vector);
        }
    }
    Ok(vectors)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_text(text: &str) -> Result<HashMap<String, Vec<f32>>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read(file.path(), usize::MAX, |word| word != "skip")
    }

    #[test]
    fn headers_and_words_with_spaces_are_read() {
        let vectors = read_text("3 2\ncat 1 0.5 \r\nskip 0 0\nsea lion -1 2\n").unwrap();
        assert_eq!(vectors, HashMap::from([("cat".into(), vec![1.0, 0.5]), ("sea_lion".into(), vec![-1.0, 2.0])]));
    }

    #[test]
    fn a_short_or_garbled_line_is_named() {
        assert!(read_text("cat 1 0\ndog 1\n").unwrap_err().to_string().contains("line 2: there are 1 numbers, not 2"));
        assert!(read_text("cat 1 nan\n").unwrap_err().to_string().contains("line 1: `nan` is not a number"));
    }
}

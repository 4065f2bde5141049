//! Reads word vectors in GloVe's or fastText's text format.

use std::collections::HashMap;
use std::path::Path;

use mcnoc_schemas::io::input;
use mcnoc_schemas::{Error, Result};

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

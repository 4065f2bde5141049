//! ROUGE-L (Lin), with the best precision and the best recall taken apart.

use crate::corpus::Tokenised;

const BETA: f64 = 1.2;

/// One image's score, from 0 to 1.
pub(crate) fn rouge_l(Tokenised { prediction, references }: &Tokenised) -> f64 {
    let mut precision = 0f64;
    let mut recall = 0f64;
    for reference in references {
        let common = longest_common_subsequence(prediction, reference) as f64;
        precision = precision.max(common / prediction.len().max(1) as f64);
        recall = recall.max(common / reference.len().max(1) as f64);
    }
    if precision == 0.0 { 0.0 } else { (1.0 + BETA * BETA) * precision * recall / (recall + BETA * BETA * precision) }
}

fn longest_common_subsequence(a: &[String], b: &[String]) -> usize {
    let mut row = vec![0; b.len() + 1];
    for x in a {
        let mut diagonal = 0;
        for (j, y) in b.iter().enumerate() {
            let length = if x == y { diagonal + 1 } else { row[j].max(row[j + 1]) };
            diagonal = std::mem::replace(&mut row[j + 1], length);
        }
    }
    row[b.len()]
}

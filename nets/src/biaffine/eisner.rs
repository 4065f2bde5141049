//! The best projective tree, after Eisner, "Three New Probabilistic Models for Dependency Parsing".

/// A span's best score, and the word at which that splits it.
type Cell = (f32, usize);

/// The best spans from a head to a last word, which may lie on either side of it.
struct Chart {
    words: usize,
    /// The last word takes no more dependents.
    complete: Vec<Cell>,
    /// The last word depends on the head, and may take dependents further out.
    incomplete: Vec<Cell>,
}

fn best(cells: impl Iterator<Item = Cell>) -> Cell {
    cells.reduce(|best, cell| if cell.0 > best.0 { cell } else { best }).unwrap_or_default()
}

/// The head of each of `words` in the tree with one root that has the highest sum of `score(dependent, head)`.
pub(super) fn best_tree(words: usize, score: impl Fn(usize, Option<usize>) -> f32) -> Vec<Option<usize>> {
    let empty = vec![(0.0, 0); words * words];
    let mut chart = Chart { words, complete: empty.clone(), incomplete: empty };
    let at = |head: usize, last: usize| head * words + last;
    for (left, right) in (1..words).flat_map(|length| (length..words).map(move |right| (right - length, right))) {
        let Chart { complete, incomplete, .. } = &mut chart;
        let halves = |split: usize| (complete[at(left, split)].0 + complete[at(right, split + 1)].0, split);
        let (inside, split) = best((left..right).map(halves));
        for (head, last, splits) in [(left, right, left + 1..right + 1), (right, left, left..right)] {
            incomplete[at(head, last)] = (inside + score(last, Some(head)), split);
            let joined = |split: usize| (incomplete[at(head, split)].0 + complete[at(split, last)].0, split);
            complete[at(head, last)] = best(splits.map(joined));
        }
    }
    let whole = |root| chart.complete[at(root, 0)].0 + chart.complete[at(root, words - 1)].0 + score(root, None);
    let (_, root) = best((0..words).map(|root| (whole(root), root)));
    chart.heads(root)
}

impl Chart {
    fn heads(&self, root: usize) -> Vec<Option<usize>> {
        let mut heads = vec![None; self.words];
        let mut complete_spans = vec![(root, 0), (root, self.words - 1)];
        while let Some((head, last)) = complete_spans.pop() {
            if head != last {
                let (_, dependent) = self.complete[head * self.words + last];
                let (_, split) = self.incomplete[head * self.words + dependent];
                heads[dependent] = Some(head);
                complete_spans.extend([
                    (dependent, last),
                    (head.min(dependent), split),
                    (head.max(dependent), split + 1),
                ]);
            }
        }
        heads
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_a_projective_tree(heads: &[Option<usize>]) -> bool {
        let ancestry = |word: usize| std::iter::successors(Some(word), |&word| heads[word]).take(heads.len() + 1);
        let is_sound = |word: usize| {
            let spans =
                |head: usize| (word.min(head)..word.max(head)).all(|between| ancestry(between).any(|a| a == head));
            ancestry(word).count() <= heads.len() && heads[word].is_none_or(spans)
        };
        heads.iter().filter(|head| head.is_none()).count() == 1 && (0..heads.len()).all(is_sound)
    }

    #[test]
    fn it_finds_the_best_of_all_trees() {
        for (words, seed) in (1..=5_usize).flat_map(|words| (1..20).map(move |seed| (words, seed))) {
            let score = |word: usize, head: Option<usize>| {
                ((word * 31 + head.map_or(0, |head| head + 1) * 7 + seed).pow(3) % 101) as f32
            };
            let total = |heads: &[Option<usize>]| (0..words).map(|word| score(word, heads[word])).sum::<f32>();
            let numbered = |number: usize| {
                Vec::from_iter(
                    (0..words as u32).map(|word| (number / (words + 1).pow(word) % (words + 1)).checked_sub(1)),
                )
            };
            let trees = (0..(words + 1).pow(words as u32)).map(numbered).filter(|heads| is_a_projective_tree(heads));
            let found = best_tree(words, score);
            assert!(is_a_projective_tree(&found), "{found:?}");
            assert_eq!(total(&found), trees.map(|heads| total(&heads)).fold(0.0, f32::max));
        }
    }

    #[test]
    fn scores_that_are_not_numbers_still_give_a_tree() {
        assert!(is_a_projective_tree(&best_tree(6, |_, _| f32::NAN)));
    }
}

//! Training and decoding with a tokeniser whose tokens are not words.

use super::*;
use crate::text::{TokenId, Tokeniser};

/// Cuts each word of more than three letters in two. A second piece starts with `#`.
struct Pieces {
    pieces: Vec<String>,
    slots: usize,
}

fn cut(word: &str) -> Vec<String> {
    match word.split_at_checked(3) {
        Some((head, tail)) if !tail.is_empty() => vec![head.to_owned(), format!("#{tail}")],
        _ => vec![word.to_owned()],
    }
}

impl Tokeniser for Pieces {
    fn len(&self) -> usize {
        self.pieces.len()
    }

    fn ordinary(&self) -> usize {
        self.pieces.len() - self.slots
    }

    fn spell(&self, word: &str) -> Option<Vec<TokenId>> {
        cut(word).iter().map(|piece| self.pieces.iter().position(|known| known == piece).map(TokenId)).collect()
    }

    fn text(&self, token: TokenId) -> &str {
        self.pieces[token.0].trim_start_matches('#')
    }

    fn continues_word(&self, token: TokenId) -> bool {
        self.pieces.get(token.0).is_some_and(|piece| piece.starts_with('#'))
    }
}

fn with_pieces(overrides: &str) -> Setup {
    let mut setup = Setup::new(&format!("model.max_words=7 {overrides}"));
    let ordinary = std::collections::BTreeSet::from_iter(setup.spec.words.iter().flat_map(|row| cut(&row.word)));
    let slots = if setup.spec.tokeniser.has_slots() { 2 } else { 0 };
    let special = || std::iter::repeat("<special>".to_owned());
    let pieces = special().take(2).chain(ordinary).chain(special().take(slots)).collect();
    setup.spec.tokeniser = Arc::new(Pieces { pieces, slots });
    setup
}

/// The longest caption has 7 words, which is the limit, in 11 tokens.
#[test]
fn every_method_counts_words_and_not_tokens() {
    let unseen = [example(9, &["zebra", "tree", "tree"], &[])];
    for (copy_share, methods) in
        [(0.0, &["constrained", "reconstruct", "replace"][..]), (0.5, &["copy", "reconstruct"])]
    {
        let (model, _) = with_pieces(&format!("model.copy_share={copy_share}")).fit(500);
        for (method, samples) in methods.iter().flat_map(|method| [(method, 0), (method, 16)]) {
            let setup = with_pieces(&format!("decode.method={method} decode.samples={samples}"));
            let Captioned { caption, template, position, .. } = setup.caption(&model, &unseen, 0.01).remove(0).0;
            assert_eq!(template, "one big horse grazes near two trees");
            let words = Vec::from_iter(caption.split(' '));
            assert_eq!(words[position.unwrap()], "zebra", "{method}: {caption}");
            match *method {
                "replace" => assert_eq!(words.iter().zip(template.split(' ')).filter(|(a, b)| **a != *b).count(), 1),
                // A borrowed name is one token where its donor has two, which so small a model cannot follow.
                _ if *method != "copy" => {
                    let tokens = words.iter().flat_map(|word| cut(word)).count() - 1;
                    assert!(words.len() <= 7 && tokens > 7, "{method}: {caption}");
                }
                _ => assert_eq!(caption, "one big zebra grazes near two trees", "{method}"),
            }
        }
    }
}

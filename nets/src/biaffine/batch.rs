//! Sentences as the encoder and the heads read them.

use std::ops::Range;

use crate::bert::Bert;

/// A word with more pieces, such as an address, keeps its first ones and its last.
const MOST_PIECES_A_WORD: usize = 5;
/// The ways to write a word, which an encoder without case cannot see: small, with a capital, or all in capitals.
pub(super) const SHAPES: usize = 3;

/// Some sentences. Each has a node for its root, which is its `[CLS]`, and then a node for each word.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) texts: Vec<Vec<u32>>,
    /// For each node, the encoder's row of its first piece.
    pub(super) first_pieces: Vec<usize>,
    /// For each node, the encoder's row of its last piece.
    pub(super) last_pieces: Vec<usize>,
    /// `[nodes, SHAPES]`, with a 1 in each row.
    pub(super) shapes: Vec<f32>,
    /// The nodes of each sentence.
    pub(super) nodes: Vec<Range<usize>>,
}

impl Batch {
    pub(super) fn new(encoder: &Bert, sentences: &[&[String]]) -> Self {
        let vocabulary = encoder.pieces();
        let mut batch = Self::default();
        let mut offset = 0;
        for words in sentences {
            let most = ((encoder.max_length() - 2) / words.len()).min(MOST_PIECES_A_WORD);
            let first_node = batch.first_pieces.len();
            let mut text = vec![vocabulary.start];
            batch.add_node("", offset, offset);
            for word in *words {
                let pieces = vocabulary.encode(word);
                let first = offset + text.len();
                text.extend(pieces[..pieces.len().min(most) - 1].iter().chain(pieces.last()));
                batch.add_node(word, first, offset + text.len() - 1);
            }
            text.push(vocabulary.end);
            offset += text.len();
            batch.texts.push(text);
            batch.nodes.push(first_node..batch.first_pieces.len());
        }
        batch
    }

    fn add_node(&mut self, word: &str, first_piece: usize, last_piece: usize) {
        let shape = word.chars().take(SHAPES - 1).take_while(|letter| letter.is_uppercase()).count();
        self.shapes.extend((0..SHAPES).map(|each| f32::from(each == shape)));
        self.first_pieces.push(first_piece);
        self.last_pieces.push(last_piece);
    }

    pub(super) fn node_count(&self) -> usize {
        self.first_pieces.len()
    }

    /// The node of each word.
    pub(super) fn word_nodes(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().flat_map(|nodes| nodes.clone().skip(1))
    }

    /// The node of each word's head, given the `heads` within each sentence.
    pub(super) fn head_nodes<'a>(&self, heads: impl Iterator<Item = &'a Vec<Option<usize>>>) -> Vec<usize> {
        let of_sentence = |(nodes, heads): (&Range<usize>, &'a Vec<Option<usize>>)| {
            let root = nodes.start;
            heads.iter().map(move |head| head.map_or(root, |head| root + 1 + head))
        };
        self.nodes.iter().zip(heads).flat_map(of_sentence).collect()
    }
}

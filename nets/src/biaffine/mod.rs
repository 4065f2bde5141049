//! A tagger and dependency parser over a frozen BERT, after Dozat and Manning, "Deep Biaffine Attention for Neural
//! Dependency Parsing". Only the heads and the encoder's low-rank adapters are trained and stored.

mod batch;
mod eisner;

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use mcnoc_compute::host::{floats, indices, to_host};
use mcnoc_compute::kernels::cross_entropy::Targets;
use mcnoc_compute::{FrozenPrecision, Kernels};
use mcnoc_language::Analysis;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::bert::{self, Bert};
use crate::lora::Adapters;
use batch::{Batch, SHAPES};

const ADAPTER_RANK: usize = 32;
/// The width of a word as a dependent or a head, in the choice of heads.
const ARC_WIDTH: usize = 320;
/// The width of the hidden layer in the choice of a relation.
const LABEL_WIDTH: usize = 256;
/// It keeps the first updates of the arcs' scores small.
const ARC_SCALE: f32 = 0.25;
const DROPOUT: f32 = 0.15;
/// The score of a head in another sentence.
const RULED_OUT: f32 = -60.0;

/// All that is trained. Files know these fields by their names.
#[derive(Debug, Module)]
pub struct Biaffine<B: Backend> {
    /// The encoder's.
    pub adapters: Adapters<B>,
    /// The layers after the encoder.
    pub heads: Heads<B>,
}

/// From the encoder's states to tags, heads and relations.
#[derive(Debug, Module)]
pub struct Heads<B: Backend> {
    shape_embedding: Layer<B>,
    tag_hidden: Layer<B>,
    tag_output: Layer<B>,
    arc_dependent: Layer<B>,
    arc_head: Layer<B>,
    /// Its weight is the bilinear form, and its bias scores a head whatever the dependent.
    arc_biaffine: Layer<B>,
    label_dependent: Layer<B>,
    label_head: Layer<B>,
    label_output: Layer<B>,
}

#[derive(Debug, Module)]
struct Layer<B: Backend> {
    /// `[inputs, outputs]`.
    weight: Param<Tensor<B, 2>>,
    /// One row.
    bias: Param<Tensor<B, 2>>,
}

impl<B: Kernels> Layer<B> {
    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        B::affine(input, self.weight.val(), Some(self.bias.val()))
    }

    /// The mean cross-entropy of `targets` under its outputs for `input`.
    fn loss(&self, input: Tensor<B, 2>, targets: Vec<usize>) -> Tensor<B, 1> {
        let weights = vec![(targets.len() as f32).recip(); targets.len()];
        B::cross_entropy(input, self.weight.val().transpose(), self.bias.val(), &Targets { tokens: targets, weights })
    }
}

/// A batch after the encoder.
struct States<B: Backend> {
    /// `[nodes, width]`.
    nodes: Tensor<B, 2>,
    /// `[words, width]`.
    words: Tensor<B, 2>,
}

impl<B: Kernels> Heads<B> {
    /// `pieces` are the encoder's states. Any `dropout` draws the mask.
    fn states(&self, batch: &Batch, pieces: Tensor<B, 2>, dropout: Option<&mut ChaCha8Rng>) -> States<B> {
        let device = pieces.device();
        let [first, last] = [&batch.first_pieces, &batch.last_pieces]
            .map(|rows| pieces.clone().select(0, indices(rows.iter().copied(), &device)));
        let mut nodes = first + last;
        if let Some(rng) = dropout {
            let mask = B::dropout_mask(nodes.shape().num_elements(), DROPOUT, rng, &device).reshape(nodes.dims());
            nodes = nodes * mask;
        }
        let shapes = floats(batch.shapes.clone(), [batch.node_count(), SHAPES], &device);
        let nodes = nodes + self.shape_embedding.forward(shapes);
        States { words: nodes.clone().select(0, indices(batch.word_nodes(), &device)), nodes }
    }

    fn tag_states(&self, states: &States<B>) -> Tensor<B, 2> {
        B::tanh_gelu(self.tag_hidden.forward(states.words.clone()))
    }

    /// `[words, nodes]`: the score of each node as each word's head.
    fn arcs(&self, states: &States<B>) -> Tensor<B, 2> {
        let dependents = B::tanh_gelu(self.arc_dependent.forward(states.words.clone()));
        let heads = B::tanh_gelu(self.arc_head.forward(states.nodes.clone()));
        B::product(self.arc_biaffine.forward(dependents) * ARC_SCALE, heads.transpose())
    }

    /// The hidden state of each word beside the node of its head.
    fn label_states(&self, states: &States<B>, head_nodes: Vec<usize>) -> Tensor<B, 2> {
        let heads =
            self.label_head.forward(states.nodes.clone()).select(0, indices(head_nodes, &states.nodes.device()));
        B::tanh_gelu(self.label_dependent.forward(states.words.clone()) + heads)
    }
}

/// The frozen encoder, as training runs it.
pub struct TrainingEncoder<B: Backend>(bert::Trained<B>);

impl<B: Kernels> TrainingEncoder<B> {
    /// Reads the weights of `encoder`.
    pub fn load(encoder: &Bert, device: &B::Device) -> Self {
        Self(encoder.for_training(device))
    }
}

impl<B: Kernels> Biaffine<B> {
    /// Whether `encoder` has a position for each word of the longest sentence.
    pub fn fits(encoder: &Bert) -> bool {
        encoder.max_length() >= Analysis::MOST_WORDS + 2
    }

    /// With initial weights from `rng`, for an `encoder` that [fits](Self::fits).
    pub fn untrained(encoder: &Bert, rng: &mut ChaCha8Rng, device: &B::Device) -> Self {
        let mut draw = |shape @ [inputs, outputs]: [usize; 2]| {
            let bound = (inputs as f32).sqrt().recip();
            let values = (0..inputs * outputs).map(|_| rng.random_range(-bound..bound));
            Param::from_tensor(floats(values.collect(), shape, device))
        };
        let (blocks, projections) = encoder.adapter_shapes();
        let adapters = Adapters::new(blocks, projections, ADAPTER_RANK, &mut draw);
        let mut layer = |inputs: usize, outputs: usize| Layer {
            weight: draw([inputs, outputs]),
            bias: Param::from_tensor(Tensor::zeros([1, outputs], device)),
        };
        let width = encoder.width();
        let heads = Heads {
            shape_embedding: layer(SHAPES, width),
            tag_hidden: layer(width, LABEL_WIDTH),
            tag_output: layer(LABEL_WIDTH, Analysis::TAGS),
            arc_dependent: layer(width, ARC_WIDTH),
            arc_head: layer(width, ARC_WIDTH),
            arc_biaffine: layer(ARC_WIDTH, ARC_WIDTH),
            label_dependent: layer(width, LABEL_WIDTH),
            label_head: layer(width, LABEL_WIDTH),
            label_output: layer(LABEL_WIDTH, Analysis::LABELS),
        };
        Self { adapters, heads }
    }

    /// The cross-entropy of a word's tag, head and relation together, as the mean over the words of `examples`.
    pub fn loss(
        &self,
        encoder: &TrainingEncoder<B>,
        examples: &[&(Vec<String>, Analysis)],
        dropout: &mut ChaCha8Rng,
    ) -> Tensor<B, 1> {
        let batch = Batch::new(&encoder.0.files, &Vec::from_iter(examples.iter().map(|(words, _)| &words[..])));
        let heads = &self.heads;
        let states = heads.states(&batch, encoder.0.forward(&batch.texts, &self.adapters), Some(dropout));
        let device = states.words.device();
        let right = || examples.iter().map(|(_, analysis)| analysis);
        let head_nodes = batch.head_nodes(right().map(|analysis| &analysis.heads));

        let shape = [head_nodes.len(), batch.node_count()];
        let mut mask = vec![RULED_OUT; shape[0] * shape[1]];
        let sentences = batch.nodes.iter().flat_map(|nodes| std::iter::repeat_n(nodes, nodes.len() - 1));
        mask.chunks_mut(shape[1]).zip(sentences).for_each(|(row, nodes)| row[nodes.clone()].fill(0.0));
        let arcs = log_softmax(heads.arcs(&states) + floats(mask, shape, &device), 1);
        let of_right_heads = arcs.gather(1, indices(head_nodes.iter().copied(), &device).unsqueeze_dim(1));

        let tags = right().flat_map(|analysis| analysis.tags.clone()).collect();
        let labels = right().flat_map(|analysis| analysis.labels.clone()).collect();
        heads.tag_output.loss(heads.tag_states(&states), tags)
            + heads.label_output.loss(heads.label_states(&states, head_nodes), labels)
            - of_right_heads.mean()
    }

    /// Prepares it and its `encoder` for parsing.
    pub fn merged(self, encoder: &Bert, precision: FrozenPrecision, device: &B::Device) -> MergedBiaffine<B> {
        MergedBiaffine { encoder: encoder.merged(&self.adapters, precision, device), heads: self.heads }
    }
}

/// A parser that is ready to parse.
pub struct MergedBiaffine<B: Backend> {
    encoder: bert::Merged<B>,
    heads: Heads<B>,
}

impl<B: Kernels> MergedBiaffine<B> {
    /// Parses `sentences` as one batch. There is at least one, and none is empty. On the CPU, no sentence's analysis
    /// depends on the others.
    pub fn analyse(&self, sentences: &[&[String]]) -> Vec<Analysis> {
        let batch = Batch::new(&self.encoder.files, sentences);
        let states = self.heads.states(&batch, self.encoder.forward(&batch.texts), None);
        let arcs = to_host(self.heads.arcs(&states));
        let mut rows = arcs.chunks(batch.node_count());
        let trees = Vec::from_iter(batch.nodes.iter().map(|nodes| {
            let rows = Vec::from_iter(rows.by_ref().take(nodes.len() - 1).map(|row| &row[nodes.clone()]));
            eisner::best_tree(rows.len(), |word, head| rows[word][head.map_or(0, |head| head + 1)])
        }));

        let tags = to_host(self.heads.tag_output.forward(self.heads.tag_states(&states)));
        let label_states = self.heads.label_states(&states, batch.head_nodes(trees.iter()));
        let labels = to_host(self.heads.label_output.forward(label_states));
        let mut tags = tags.chunks(Analysis::TAGS).map(|scores| likeliest(scores, |_| true));
        let mut labels = labels.chunks(Analysis::LABELS);
        let analysis = |heads: Vec<Option<usize>>| {
            let label = |(head, scores): (&Option<usize>, &[f32])| {
                likeliest(scores, |label| (label == Analysis::ROOT_LABEL) == head.is_none())
            };
            let labels = heads.iter().zip(labels.by_ref()).map(label).collect();
            Analysis { tags: tags.by_ref().take(heads.len()).collect(), labels, heads }
        };
        trees.into_iter().map(analysis).collect()
    }
}

fn likeliest(scores: &[f32], is_allowed: impl Fn(usize) -> bool) -> usize {
    (0..scores.len()).filter(|&index| is_allowed(index)).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0)
}

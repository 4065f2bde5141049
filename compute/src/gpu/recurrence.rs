//! UpDown's recurrence as one operation with its own gradients, as on the CPU: backpropagation through time needs only
//! those of the state, and each weight's is one matmul over all the steps.

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::prelude::*;
use burn::tensor::{FloatDType, TensorPrimitive};

use super::attention::{Attention, key_gradients, weighted_sums};
use super::launch::{GpuBackend, Launcher, contiguous};
use super::lstm_cell::{Carried, LstmStep};
use crate::MatmulPrecision;
use crate::host::indices;
use crate::kernels::attention_lstm::{AttentionLstm, LstmCache, PackedSequences};
use crate::kernels::linear;

/// What one step computed.
#[derive(Clone, Debug)]
struct Step<B: GpuBackend> {
    /// `[h₁, h₂]` of the step before.
    old_state: Tensor<B, 2>,
    attention: LstmStep<B>,
    queries: Tensor<B, 2>,
    weights: Tensor<B, 2>,
    language_input: Tensor<B, 2>,
    language: LstmStep<B>,
}

#[derive(Clone, Debug)]
struct Recurrence<B: GpuBackend> {
    lstm: AttentionLstm<B>,
    dtype: FloatDType,
}

impl<B: GpuBackend> Recurrence<B> {
    fn new(lstm: AttentionLstm<B>, precision: MatmulPrecision) -> Self {
        let [keys, values] = [lstm.keys, lstm.values].map(contiguous);
        let [score, language_bias, padding] = [lstm.score, lstm.language_bias, lstm.padding].map(contiguous);
        Self { lstm: AttentionLstm { keys, values, score, language_bias, padding, ..lstm }, dtype: precision.dtype() }
    }

    fn launcher(&self) -> Launcher<B> {
        Launcher::new(&self.lstm.keys.device())
    }

    fn matmul(&self, left: &Tensor<B, 2>, right: &Tensor<B, 2>) -> Tensor<B, 2> {
        linear::plain(left.clone(), right.clone(), None, self.dtype)
    }

    /// `[h₁, c₁, h₂, c₂]` after `step`, of the rows that `choose` takes. Before the first they are `rows` of zeros.
    fn state(
        &self,
        step: Option<&Step<B>>,
        rows: usize,
        choose: impl Fn(Tensor<B, 2>) -> Tensor<B, 2>,
    ) -> [Tensor<B, 2>; 4] {
        match step {
            Some(Step { attention, language, .. }) => {
                [&attention.hidden, &attention.cell, &language.hidden, &language.cell].map(|part| choose(part.clone()))
            }
            None => {
                let zeros = Tensor::zeros([rows, self.lstm.query.dims()[0]], &self.lstm.keys.device());
                [(); 4].map(|()| zeros.clone())
            }
        }
    }

    /// Its input gates start at row `first` of `gates`.
    fn step(
        &self,
        state: [Tensor<B, 2>; 4],
        gates: &Tensor<B, 2>,
        first: usize,
        images: &Tensor<B, 1, Int>,
    ) -> Step<B> {
        let lstm = &self.lstm;
        let gpu = &self.launcher();
        let [h1, c1, h2, c2] = state;
        let old_state = Tensor::cat(vec![h1, h2.clone()], 1);
        let attention = LstmStep::new(gpu, &self.matmul(&old_state, &lstm.from_state), gates, first, c1);
        let queries = contiguous(self.matmul(&attention.hidden, &lstm.query));
        let (weights, attended) = Attention { gpu, lstm, images }.forward(&queries);
        let language_input = Tensor::cat(vec![attended, attention.hidden.clone(), h2], 1);
        let language = LstmStep::new(gpu, &self.matmul(&language_input, &lstm.language), &lstm.language_bias, 0, c2);
        Step { old_state, attention, queries, weights, language_input, language }
    }
}

struct Cache<B: GpuBackend> {
    recurrence: Recurrence<B>,
    last: Option<Step<B>>,
}

pub(super) fn cache<B: GpuBackend>(lstm: AttentionLstm<B>, precision: MatmulPrecision) -> Box<dyn LstmCache<B>> {
    Box::new(Cache { recurrence: Recurrence::new(lstm, precision), last: None })
}

impl<B: GpuBackend> LstmCache<B> for Cache<B> {
    fn step(&mut self, input_gates: Tensor<B, 2>, parents: &[usize], images: &[usize]) -> Tensor<B, 2> {
        let gpu = self.recurrence.launcher();
        let chosen = indices(parents.iter().copied(), &input_gates.device());
        let state =
            self.recurrence.state(self.last.take().as_ref(), parents.len(), |part| part.select(0, chosen.clone()));
        let step = self.recurrence.step(state, &input_gates, 0, &gpu.upload(images.iter().copied()));
        self.last.insert(step).language.hidden.clone()
    }
}

/// The recurrence over whole sequences.
#[derive(Clone, Debug)]
pub(super) struct Unrolled<B: GpuBackend> {
    recurrence: Recurrence<B>,
    steps: Vec<Step<B>>,
    /// The sequence of each packed row.
    sequences: Vec<usize>,
    /// The image of each sequence.
    images: Vec<usize>,
}

/// The gradients at one step.
struct StepGradients<B: GpuBackend> {
    attention_gates: Tensor<B, 2>,
    queries: Tensor<B, 2>,
    scores: Tensor<B, 2>,
    attended: Tensor<B, 2>,
    language_gates: Tensor<B, 2>,
}

/// Joins one `part` of every step into one tensor.
fn packed<B: Backend, T>(steps: &[T], part: impl Fn(&T) -> &Tensor<B, 2>) -> Tensor<B, 2> {
    Tensor::cat(steps.iter().map(part).cloned().collect(), 0)
}

impl<B: GpuBackend> Unrolled<B> {
    pub(super) fn new(lstm: AttentionLstm<B>, packed: PackedSequences<B>, precision: MatmulPrecision) -> Self {
        let PackedSequences { step_gates, sequence_gates, images, batch_sizes } = packed;
        let recurrence = Recurrence::new(lstm, precision);
        let sequences = Vec::from_iter(batch_sizes.iter().flat_map(|&rows| 0..rows));
        let of_row = indices(sequences.iter().copied(), &step_gates.device());
        let gates = contiguous(step_gates + sequence_gates.select(0, of_row));
        let on_device = recurrence.launcher().upload(images.iter().copied());
        let mut steps = Vec::new();
        let mut first = 0;
        for &rows in batch_sizes {
            let state = recurrence.state(steps.last(), rows, |part| part.narrow(0, 0, rows));
            steps.push(recurrence.step(state, &gates, first, &on_device));
            first += rows;
        }
        Self { recurrence, steps, sequences, images: images.to_vec() }
    }

    pub(super) fn output(&self) -> Tensor<B, 2> {
        packed(&self.steps, |step| &step.language.hidden)
    }

    fn backpropagate(&self, grad_output: Tensor<B, 2>) -> Vec<StepGradients<B>> {
        let Self { recurrence, steps, images, .. } = self;
        let lstm = &recurrence.lstm;
        let gpu = &recurrence.launcher();
        let images = &gpu.upload(images.iter().copied());
        let hidden = grad_output.dims()[1];
        let projection = lstm.values.dims()[2];
        let [from_state, query, language] =
            [&lstm.from_state, &lstm.query, &lstm.language].map(|weight| weight.clone().transpose());
        let grad_outputs = grad_output.split_with_sizes(steps.iter().map(|step| step.weights.dims()[0]).collect(), 0);
        let mut gradients = Vec::new();
        let mut carried_attention = None;
        let mut carried_language = None;
        for (step, grad_output) in steps.iter().zip(grad_outputs).rev() {
            let (language_gates, grad_c2) = step.language.backward(gpu, &grad_output, carried_language.as_ref());
            let grad_input = recurrence.matmul(&language_gates, &language);
            let attended = grad_input.clone().narrow(1, 0, projection);
            let (scores, queries) = Attention { gpu, lstm, images }.backward(&step.queries, &step.weights, &attended);
            let grad_h1 = recurrence.matmul(&queries, &query) + grad_input.clone().narrow(1, projection, hidden);
            let (attention_gates, grad_c1) = step.attention.backward(gpu, &grad_h1, carried_attention.as_ref());
            let grad_state = recurrence.matmul(&attention_gates, &from_state);
            let grad_h2 =
                grad_state.clone().narrow(1, hidden, hidden) + grad_input.narrow(1, projection + hidden, hidden);
            carried_attention = Some(Carried { hidden: grad_state.narrow(1, 0, hidden), cell: grad_c1 });
            carried_language = Some(Carried { hidden: grad_h2, cell: grad_c2 });
            gradients.push(StepGradients { attention_gates, queries, scores, attended, language_gates });
        }
        gradients.reverse();
        gradients
    }

    /// In the order of the inputs of [`with_gradients`].
    fn gradients(&self, grad_output: Tensor<B, 2>) -> [Tensor<B, 2>; INPUTS] {
        let Self { recurrence, steps, sequences, images } = self;
        let gpu = &recurrence.launcher();
        let gradients = &self.backpropagate(grad_output);
        let mut by_sequence = vec![Vec::new(); images.len()];
        let mut by_image = vec![Vec::new(); recurrence.lstm.keys.dims()[0]];
        for (row, &sequence) in sequences.iter().enumerate() {
            by_sequence[sequence].push(row);
            by_image[images[sequence]].push(row);
        }
        let attention_gates = packed(gradients, |step| &step.attention_gates);
        let language_gates = packed(gradients, |step| &step.language_gates);
        let of_weight =
            |input: Tensor<B, 2>, grad_sums: &Tensor<B, 2>| recurrence.matmul(&input.transpose(), grad_sums);
        let ones = Tensor::ones([sequences.len(), 1], &attention_gates.device());
        let queries = packed(steps, |step| &step.queries);
        let (keys, score) =
            key_gradients(gpu, &recurrence.lstm, &by_image, &queries, &packed(gradients, |step| &step.scores));
        let weights = packed(steps, |step| &step.weights);
        [
            attention_gates.clone(),
            weighted_sums(gpu, &by_sequence, &ones, &attention_gates).flatten(0, 1),
            of_weight(packed(steps, |step| &step.old_state), &attention_gates),
            of_weight(packed(steps, |step| &step.attention.hidden), &packed(gradients, |step| &step.queries)),
            score,
            of_weight(packed(steps, |step| &step.language_input), &language_gates),
            language_gates.sum_dim(0),
            keys.flatten(0, 1),
            weighted_sums(gpu, &by_image, &weights, &packed(gradients, |step| &step.attended)).flatten(0, 1),
        ]
    }
}

const INPUTS: usize = 9;

pub(super) fn with_gradients<B: GpuBackend>(
    lstm: AttentionLstm<Autodiff<B>>,
    sequences: PackedSequences<Autodiff<B>>,
    precision: MatmulPrecision,
) -> Tensor<Autodiff<B>, 2> {
    let PackedSequences { step_gates, sequence_gates, images, batch_sizes } = sequences;
    let AttentionLstm { from_state, query, score, language, language_bias, keys, values, padding } = lstm;
    let inner = AttentionLstm {
        from_state: from_state.clone().inner(),
        query: query.clone().inner(),
        score: score.clone().inner(),
        language: language.clone().inner(),
        language_bias: language_bias.clone().inner(),
        keys: keys.clone().inner(),
        values: values.clone().inner(),
        padding: padding.inner(),
    };
    let [keys, values] = [keys, values].map(|by_image| by_image.flatten(0, 1));
    let inputs = [step_gates, sequence_gates, from_state, query, score, language, language_bias, keys, values];
    let [step_gates, sequence_gates] = [0, 1].map(|index| inputs[index].clone().inner());
    let unrolled = Unrolled::new(inner, PackedSequences { step_gates, sequence_gates, images, batch_sizes }, precision);
    let output = unrolled.output().into_primitive().tensor();
    let nodes = inputs.map(|input| input.into_primitive().tensor().node);
    let output = match ThroughTime.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(unrolled, output),
        OpsKind::UnTracked(step) => step.finish(output),
    };
    Tensor::from_primitive(TensorPrimitive::Float(output))
}

#[derive(Debug)]
struct ThroughTime;

impl<B: GpuBackend> Backward<B, INPUTS> for ThroughTime {
    type State = Unrolled<B>;

    fn backward(self, ops: Ops<Unrolled<B>, INPUTS>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let grad_output = Tensor::from_primitive(TensorPrimitive::Float(gradients.consume::<B>(&ops.node)));
        for (parent, gradient) in ops.parents.iter().zip(ops.state.gradients(grad_output)) {
            if let Some(parent) = parent {
                gradients.register::<B>(parent.id, gradient.into_primitive().tensor());
            }
        }
    }
}

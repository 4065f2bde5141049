//! The output layer, its softmax and the loss as one operation, tuned for the CPU.

use burn::prelude::*;
use mcnoc_vision::tuned::{Matrix, View, affine, fused, lanes, product};
use mcnoc_vision::vectorised;
use rayon::prelude::*;

/// The weighted sum of −log p(target). The inputs are the outputs, the embedding and the bias.
pub(super) fn cross_entropy<B: Backend>(inputs: [Tensor<B, 2>; 3], targets: &[usize], weights: &[f32]) -> Tensor<B, 2> {
    fused(inputs, |[outputs, embedding, bias]| {
        let (words, width) = (bias.len(), embedding.width());
        let mut logits = affine(outputs.view(), embedding.view().transposed(), &bias);
        // The logits become their own gradient.
        let loss = |(row, &target, &weight): (&mut [f32], &usize, &f32)| {
            let logit = row[target];
            let total = vectorised!(lanes::softmax(row, 1.0, weight));
            row[target] -= weight;
            weight * (total - logit)
        };
        let losses: Vec<f32> = (logits.par_chunks_mut(words), targets, weights).into_par_iter().map(loss).collect();
        let reverse = move |of_loss: Matrix, _| {
            let of_logits = View::new(&logits, words);
            let scaled = |mut values: Vec<f32>, factor: f32| {
                values.iter_mut().for_each(|value| *value *= factor);
                values
            };
            let of_embedding = product(of_logits.transposed(), View::new(&scaled(outputs.to_vec(), of_loss[0]), width));
            [
                Some(Matrix::new(scaled(product(of_logits, embedding.view()), of_loss[0]), width)),
                Some(Matrix::new(of_embedding, width)),
                Some(Matrix::new(scaled(lanes::sum_rows(&logits, words), of_loss[0]), words)),
            ]
        };
        (Matrix::new(vec![losses.iter().sum()], 1), reverse)
    })
}

//! A layer whose weights never change.

use burn::prelude::*;

use crate::host::floats;
use crate::tuned::{Matrix, Packed, View, affine, is_cpu};

pub(crate) enum Linear<B: Backend> {
    Plain { weight: Tensor<B, 2>, bias: Tensor<B, 2> },
    Tuned { weight: Packed, bias: Vec<f32> },
}

impl<B: Backend> Linear<B> {
    /// `weight` has a row for each output, as PyTorch stores it.
    pub(crate) fn new(weight: Vec<f32>, bias: Vec<f32>, device: &B::Device) -> Self {
        if is_cpu::<B>() {
            Self::Tuned { weight: Packed::new(View::new(&weight, weight.len() / bias.len()).transposed()), bias }
        } else {
            Self::plain(weight, bias, device)
        }
    }

    fn plain(weight: Vec<f32>, bias: Vec<f32>, device: &B::Device) -> Self {
        let shape = [bias.len(), weight.len() / bias.len()];
        Self::Plain { weight: floats(weight, shape, device).transpose(), bias: floats(bias, [1, shape[0]], device) }
    }

    pub(crate) fn outputs(&self) -> usize {
        match self {
            Self::Plain { bias, .. } => bias.dims()[1],
            Self::Tuned { bias, .. } => bias.len(),
        }
    }

    pub(crate) fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        match self {
            Self::Plain { weight, bias } => input.matmul(weight.clone()) + bias.clone(),
            Self::Tuned { weight, bias } => {
                let rows = input.dims()[0];
                let device = input.device();
                floats(affine(Matrix::of(input).view(), weight, bias), [rows, bias.len()], &device)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cpu;
    use crate::host::to_host;

    #[test]
    fn the_tuned_layer_agrees_with_the_plain_one() {
        let numbers = |count: usize| Vec::from_iter((0..count).map(|n| (n * n % 5) as f32));
        let [tuned, plain] = [Linear::<Cpu>::new, Linear::plain].map(|make| {
            let layer = make(numbers(7 * 3), numbers(7), &Default::default());
            to_host(layer.forward(floats(numbers(2 * 3), [2, 3], &Default::default())))
        });
        assert_eq!(tuned, plain);
    }
}

//! Hands the CPU backend's tensors to a kernel without a copy, and its gradients back to burn.

use std::sync::{Arc, Mutex};

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn::tensor::TensorPrimitive;
use burn_flex::FlexTensor;

use super::view::View;

/// The CPU backend.
pub type Cpu = Flex;

/// A tensor's values, row after row. Cloning it shares them.
#[derive(Clone, Debug)]
pub struct Matrix(FlexTensor);

impl Matrix {
    /// `values`, as whole rows of `width`.
    pub fn new(values: Vec<f32>, width: usize) -> Self {
        let shape = [values.len() / width.max(1), width];
        Self(FlexTensor::from_data(TensorData::new(values, shape)))
    }

    /// The values of a tensor on the CPU, whose last dimension becomes the width.
    pub fn of<B: CpuBackend, const D: usize>(tensor: Tensor<B, D>) -> Self {
        let width = tensor.dims()[D - 1] as i32;
        Self(B::without_gradient(tensor.reshape([-1, width])).into_primitive().tensor().to_contiguous())
    }

    /// Its columns.
    pub fn width(&self) -> usize {
        self.0.layout().shape()[1]
    }

    /// One row.
    pub fn row(&self, index: usize) -> &[f32] {
        &self[index * self.width()..][..self.width()]
    }

    /// As one side of a product.
    pub fn view(&self) -> View<'_> {
        View::new(self, self.width())
    }
}

impl std::ops::Deref for Matrix {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.storage()
    }
}

/// Changes a tensor's values where they lie, unless another tensor shares them. No gradient follows.
pub fn in_place<B: Backend, const D: usize>(tensor: Tensor<B, D>, change: impl FnOnce(&mut [f32])) -> Tensor<B, D> {
    let device = tensor.device();
    let mut data = tensor.into_data();
    change(data.as_mut_slice().expect("the tensor holds f32"));
    Tensor::from_data(data, &device)
}

/// The CPU backend, with gradients or without.
pub trait CpuBackend: Backend {
    /// The values of `tensor`, outside any graph.
    fn without_gradient(tensor: Tensor<Self, 2>) -> Tensor<Cpu, 2>;

    /// One operation. `forward` returns its output, and its backward pass: from the output's gradient, and
    /// which inputs want theirs, to those.
    fn fused<const N: usize, R>(
        inputs: [Tensor<Self, 2>; N],
        forward: impl FnOnce([Matrix; N]) -> (Matrix, R),
    ) -> Tensor<Self, 2>
    where
        R: FnOnce(Matrix, [bool; N]) -> [Option<Matrix>; N] + Send + 'static;
}

impl CpuBackend for Cpu {
    fn without_gradient(tensor: Tensor<Self, 2>) -> Tensor<Cpu, 2> {
        tensor
    }

    fn fused<const N: usize, R>(
        inputs: [Tensor<Self, 2>; N],
        forward: impl FnOnce([Matrix; N]) -> (Matrix, R),
    ) -> Tensor<Self, 2> {
        let (Matrix(output), _) = forward(inputs.map(Matrix::of));
        Tensor::from_primitive(TensorPrimitive::Float(output))
    }
}

impl CpuBackend for Autodiff<Cpu> {
    fn without_gradient(tensor: Tensor<Self, 2>) -> Tensor<Cpu, 2> {
        tensor.inner()
    }

    fn fused<const N: usize, R>(
        inputs: [Tensor<Self, 2>; N],
        forward: impl FnOnce([Matrix; N]) -> (Matrix, R),
    ) -> Tensor<Self, 2>
    where
        R: FnOnce(Matrix, [bool; N]) -> [Option<Matrix>; N] + Send + 'static,
    {
        let inputs = inputs.map(|input| input.into_primitive().tensor());
        let (Matrix(output), backward) =
            forward(inputs.each_ref().map(|input| Matrix(input.primitive.to_contiguous())));
        let nodes = inputs.each_ref().map(|input| input.node.clone());
        let output = match Fused::<N>.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish(Once(Arc::new(Mutex::new(Some(Box::new(backward))))), output),
            OpsKind::UnTracked(step) => step.finish(output),
        };
        Tensor::from_primitive(TensorPrimitive::Float(output))
    }
}

type BackwardPass<const N: usize> = Box<dyn FnOnce(Matrix, [bool; N]) -> [Option<Matrix>; N] + Send>;

#[derive(Debug)]
struct Fused<const N: usize>;

/// burn wants a state that can be cloned, though it goes back only once.
#[derive(Clone)]
struct Once<const N: usize>(Arc<Mutex<Option<BackwardPass<N>>>>);

impl<const N: usize> std::fmt::Debug for Once<N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a tuned kernel")
    }
}

impl<const N: usize> Backward<Cpu, N> for Fused<N> {
    type State = Once<N>;

    fn backward(self, ops: Ops<Once<N>, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let Some(backward) = ops.state.0.lock().ok().and_then(|mut backward| backward.take()) else { return };
        let output = Matrix(gradients.consume::<Cpu>(&ops.node).to_contiguous());
        let inputs = backward(output, ops.parents.each_ref().map(Option::is_some));
        for (parent, Matrix(gradient)) in
            ops.parents.iter().zip(inputs).filter_map(|(parent, input)| parent.as_ref().zip(input))
        {
            gradients.register::<Cpu>(parent.id, gradient);
        }
    }
}

//! Hands the CPU backend's tensors to a kernel without a copy, and its gradients back to burn.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex};

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::prelude::*;
use burn::tensor::TensorPrimitive;
use burn_flex::FlexTensor;

use super::View;
use crate::Cpu;

const ONLY_CPU: &str = "tuned kernels run only where `is_cpu` holds";

/// Whether `B` is the CPU backend, with gradients or without.
pub fn is_cpu<B: Backend>() -> bool {
    [TypeId::of::<Cpu>(), TypeId::of::<Autodiff<Cpu>>()].contains(&TypeId::of::<B>())
}

fn cast<From: 'static, To: 'static>(value: From) -> To {
    *(Box::new(value) as Box<dyn Any>).downcast().expect(ONLY_CPU)
}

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
    pub fn of<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Self {
        let flat: Tensor<B, 2> = tensor.clone().reshape([-1, tensor.dims()[D - 1] as i32]);
        let inner: Tensor<Cpu, 2> = if TypeId::of::<B>() == TypeId::of::<Cpu>() {
            cast(flat)
        } else {
            cast::<_, Tensor<Autodiff<Cpu>, 2>>(flat).inner()
        };
        Self(inner.into_primitive().tensor().to_contiguous())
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
    change(data.as_mut_slice().expect(ONLY_CPU));
    Tensor::from_data(data, &device)
}

/// From the gradient of an output, and which inputs want theirs, to those.
type Reverse<const N: usize> = Box<dyn FnOnce(Matrix, [bool; N]) -> [Option<Matrix>; N] + Send>;

/// One operation on the CPU. `forward` returns its output, and the function that goes back from
/// that output's gradient to those of the inputs that want one.
pub fn fused<B: Backend, const N: usize, R>(
    inputs: [Tensor<B, 2>; N],
    forward: impl FnOnce([Matrix; N]) -> (Matrix, R),
) -> Tensor<B, 2>
where
    R: FnOnce(Matrix, [bool; N]) -> [Option<Matrix>; N] + Send + 'static,
{
    if TypeId::of::<B>() == TypeId::of::<Cpu>() {
        return cast(Tensor::<Cpu, 2>::from_primitive(TensorPrimitive::Float(forward(inputs.map(Matrix::of)).0.0)));
    }
    let inputs = inputs.map(|input| cast::<_, Tensor<Autodiff<Cpu>, 2>>(input).into_primitive().tensor());
    let (Matrix(output), reverse) = forward(inputs.each_ref().map(|input| Matrix(input.primitive.to_contiguous())));
    let nodes = inputs.each_ref().map(|input| input.node.clone());
    let output = match Fused::<N>.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(Once(Arc::new(Mutex::new(Some(Box::new(reverse))))), output),
        OpsKind::UnTracked(step) => step.finish(output),
    };
    cast(Tensor::<Autodiff<Cpu>, 2>::from_primitive(TensorPrimitive::Float(output)))
}

#[derive(Debug)]
struct Fused<const N: usize>;

/// burn wants a state that can be cloned, though it goes back only once.
#[derive(Clone)]
struct Once<const N: usize>(Arc<Mutex<Option<Reverse<N>>>>);

impl<const N: usize> std::fmt::Debug for Once<N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a tuned kernel")
    }
}

impl<const N: usize> Backward<Cpu, N> for Fused<N> {
    type State = Once<N>;

    fn backward(self, ops: Ops<Once<N>, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let Some(reverse) = ops.state.0.lock().ok().and_then(|mut reverse| reverse.take()) else { return };
        let output = Matrix(gradients.consume::<Cpu>(&ops.node).to_contiguous());
        let inputs = reverse(output, ops.parents.each_ref().map(Option::is_some));
        for (parent, Matrix(gradient)) in
            ops.parents.iter().zip(inputs).filter_map(|(parent, input)| parent.as_ref().zip(input))
        {
            gradients.register::<Cpu>(parent.id, gradient);
        }
    }
}

//! Hands burn's tensors to our kernels, which see each as a flat array, row after row.

use burn::prelude::{Int, Tensor, TensorData};
use burn::tensor::{DType, Shape, TensorPrimitive};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeRuntime};
use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;

use super::Gpu;
use crate::Kernels;

/// The threads that share one row of log-probabilities.
pub(super) const UNITS: usize = 128;

/// A backend whose tensors are cubecl's.
pub(super) trait GpuBackend:
    Kernels<FloatTensorPrimitive = CubeTensor<Self::Runtime>, IntTensorPrimitive = CubeTensor<Self::Runtime>>
{
    type Runtime: CubeRuntime<CubeDevice = Self::Device>;
}

impl<R: CubeRuntime, Boolean: BoolElement> GpuBackend for Gpu<R, Boolean> {
    type Runtime = R;
}

/// Makes the arguments of kernels on one device.
pub(super) struct Launcher<B: GpuBackend> {
    pub(super) client: ComputeClient<B::Runtime>,
    device: B::Device,
}

impl<B: GpuBackend> Launcher<B> {
    pub(super) fn new(device: &B::Device) -> Self {
        Self { client: B::Runtime::client(device), device: device.clone() }
    }

    /// At least `count` threads.
    pub(super) fn threads(&self, count: usize) -> (CubeCount, CubeDim) {
        let size = CubeDim::new(&self.client, count);
        (calculate_cube_count_elemwise(&self.client, count, size), size)
    }

    /// At least `count` cubes of `units` threads.
    pub(super) fn cubes(&self, count: usize, units: usize) -> (CubeCount, CubeDim) {
        let size = CubeDim::new_1d(units as u32);
        (calculate_cube_count_elemwise(&self.client, count * units, size), size)
    }

    fn allocate(&self, shape: Shape, dtype: DType) -> CubeTensor<B::Runtime> {
        empty_device_contiguous_dtype(self.client.clone(), self.device.clone(), shape, dtype)
    }

    /// For a kernel to fill, by way of [`array`].
    pub(super) fn output<const D: usize>(&self, shape: [usize; D]) -> Tensor<B, D> {
        Tensor::from_primitive(TensorPrimitive::Float(self.allocate(shape.into(), DType::F32)))
    }

    /// An integer tensor for a kernel to fill, which it is given by way of [`integers`].
    pub(super) fn integer_output(&self, count: usize) -> Tensor<B, 1, Int> {
        Tensor::from_primitive(self.allocate([count].into(), DType::I32))
    }

    /// `values` as u32. A 0 follows them, since no array may be empty.
    pub(super) fn upload(&self, values: impl IntoIterator<Item = usize>) -> Tensor<B, 1, Int> {
        let values = Vec::from_iter(values.into_iter().chain([0]).map(|value| value as i32));
        let shape = [values.len()];
        Tensor::from_data(TensorData::new(values, shape), &self.device)
    }

    /// Uploads integers as a kernel's argument.
    pub(super) fn list(&self, values: impl IntoIterator<Item = usize>) -> ArrayArg<B::Runtime> {
        integers(&self.upload(values))
    }

    /// Uploads floats as a kernel's argument.
    pub(super) fn float_list(&self, values: impl IntoIterator<Item = f32>) -> ArrayArg<B::Runtime> {
        let values = Vec::from_iter(values.into_iter().chain([0.0]));
        array(&Tensor::<B, 1>::from_floats(&values[..], &self.device))
    }

    /// Where each of some lists starts once they are joined, and then where the last ends.
    pub(super) fn starts(&self, lengths: impl IntoIterator<Item = usize>) -> ArrayArg<B::Runtime> {
        let ends = lengths.into_iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        self.list([0].into_iter().chain(ends))
    }
}

/// Laid out so that [`array`] needs no copy.
pub(super) fn contiguous<B: GpuBackend, const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(into_contiguous(tensor.into_primitive().tensor())))
}

pub(super) fn array<B: GpuBackend, const D: usize>(tensor: &Tensor<B, D>) -> ArrayArg<B::Runtime> {
    into_contiguous(tensor.clone().into_primitive().tensor()).into_array_arg()
}

pub(super) fn integers<B: GpuBackend>(tensor: &Tensor<B, 1, Int>) -> ArrayArg<B::Runtime> {
    tensor.clone().into_primitive().into_array_arg()
}

/// The sum of each thread's `value`, or with `is_max` the highest. Every thread of the cube must call it.
#[cube]
pub(super) fn reduce(value: f32, #[comptime] units: usize, #[comptime] is_max: bool) -> f32 {
    let mut shared = SharedMemory::<f32>::new(units);
    let unit = UNIT_POS as usize;
    shared[unit] = value;
    #[unroll]
    for level in 0..comptime!(units.ilog2() as usize) {
        let half = comptime!(units >> (level + 1));
        sync_cube();
        if unit < half {
            if is_max {
                shared[unit] = f32::max(shared[unit], shared[unit + half]);
            } else {
                shared[unit] += shared[unit + half];
            }
        }
    }
    sync_cube();
    let reduced = shared[0];
    sync_cube();
    reduced
}

/// The highest of `count` scores, and the sum of their exponentials once that is taken off.
#[cube]
pub(super) fn softmax_terms(scores: &Array<f32>, first: usize, count: usize) -> (f32, f32) {
    let mut highest = scores[first];
    for at in first + 1..first + count {
        highest = f32::max(highest, scores[at]);
    }
    let mut total = 0.0f32;
    for at in first..first + count {
        total += f32::exp(scores[at] - highest);
    }
    (highest, total)
}

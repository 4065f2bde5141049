//! Moves values between the host and a device.

use burn::prelude::*;
use half::{bf16, f16};
use rayon::prelude::*;
use safetensors::Dtype;

/// With fewer values to decode, waking another thread costs more than it saves.
const LEAST_SHARED: usize = 1 << 16;

/// A tensor of `values`, row after row.
pub fn floats<B: Backend, const D: usize>(values: Vec<f32>, shape: [usize; D], device: &B::Device) -> Tensor<B, D> {
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// A tensor of row numbers.
pub fn indices<B: Backend>(values: impl IntoIterator<Item = usize>, device: &B::Device) -> Tensor<B, 1, Int> {
    let values: Vec<i32> = values.into_iter().map(|index| index as i32).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// A tensor's values, row after row. It waits for the device.
pub fn to_host<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f32> {
    tensor.into_data().convert::<f32>().into_vec().expect("the data was just converted to f32")
}

/// The values in the bytes of a safetensors tensor, if it is F32, F16 or BF16.
pub fn stored_floats(dtype: Dtype, bytes: &[u8]) -> Option<Vec<f32>> {
    Some(match dtype {
        Dtype::F32 => decoded(bytes, f32::from_le_bytes),
        Dtype::F16 => decoded(bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => decoded(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        _ => return None,
    })
}

fn decoded<const SIZE: usize>(bytes: &[u8], decode: impl Fn([u8; SIZE]) -> f32 + Sync) -> Vec<f32> {
    bytes.as_chunks().0.par_iter().with_min_len(LEAST_SHARED).map(|&bytes| decode(bytes)).collect()
}

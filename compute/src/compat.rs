//! For the functions of release 0.1, which take any of burn's backends.

use std::any::Any;

use burn::tensor::backend::{AutodiffBackend, Backend};

use crate::{Device, DeviceError, OpenDevice, Task, Trainable};

/// Work that can run on any backend. A [`Task`] can call the tuned kernels too.
pub trait Job {
    /// What the work returns.
    type Output;
    /// Does the work. Inference uses `B::InnerBackend`.
    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Self::Output;
}

struct AsTask<J>(J);

impl<J: Job> Task for AsTask<J> {
    type Output = J::Output;

    fn run<B: Trainable>(self, device: &B::Device) -> J::Output {
        self.0.run::<B>(device)
    }
}

impl Device {
    /// Runs `job` here.
    pub fn run<J: Job>(self, job: J) -> Result<J::Output, DeviceError> {
        Ok(self.open()?.dispatch(AsTask(job)))
    }
}

impl OpenDevice {
    /// The one that burn's `device` stands for. It is the CPU for a backend that this build does not dispatch to.
    #[doc(hidden)]
    pub fn of<B: Backend>(device: &B::Device) -> Self {
        let _device: &dyn Any = device;
        #[cfg(feature = "cuda")]
        if let Some(gpu) = _device.downcast_ref::<burn::backend::cuda::CudaDevice>() {
            return Self::undescribed(crate::device::Opened::Cuda(gpu.clone()));
        }
        #[cfg(feature = "wgpu")]
        if let Some(gpu) = _device.downcast_ref::<burn::backend::wgpu::WgpuDevice>() {
            return Self::undescribed(crate::device::Opened::Wgpu(gpu.clone()));
        }
        Self::CPU
    }
}

//! The one place that chooses a backend.

use std::fmt;
use std::str::FromStr;

use burn::backend::Autodiff;

use crate::backend::Trainable;
use crate::cpu::Cpu;

/// Where to compute: `auto`, `cpu`, `cuda:N` or `wgpu`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Device {
    /// The first CUDA GPU if this build can use one, and else the CPU.
    Auto,
    /// The CPU.
    Cpu,
    /// The GPU of that index.
    Cuda(usize),
    /// The best GPU that Vulkan, Metal or DirectX offers.
    Wgpu,
}

/// The GPU asked for cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("--device {device}: {problem}\n  remedy: {remedy}, or pass --device cpu")]
pub struct DeviceError {
    device: String,
    problem: String,
    remedy: &'static str,
}

/// A device that is known to work.
#[derive(Clone, Debug)]
pub struct OpenDevice(pub(crate) Opened);

#[derive(Clone, Debug)]
pub(crate) enum Opened {
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda(burn::backend::cuda::CudaDevice),
    #[cfg(feature = "wgpu")]
    Wgpu(burn::backend::wgpu::WgpuDevice),
}

/// Work that is generic over the backend. One that returns a trait object erases the backend for its callers.
pub trait Task {
    /// What the work returns.
    type Output;
    /// Does the work. Inference uses `B::InnerBackend`.
    fn run<B: Trainable>(self, device: &B::Device) -> Self::Output;
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let index = || text.strip_prefix("cuda:")?.parse().ok();
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "wgpu" => Ok(Self::Wgpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => index().map(Self::Cuda).ok_or_else(|| "choose auto, cpu, cuda:N or wgpu".to_owned()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Wgpu => f.write_str("wgpu"),
        }
    }
}

impl Device {
    /// Whether it means a GPU on a machine that has one, which need not be this one.
    pub fn may_be_a_gpu(self) -> bool {
        self != Self::Cpu && (self != Self::Auto || cfg!(feature = "cuda"))
    }

    /// Checks that it can be used.
    pub fn open(self) -> Result<OpenDevice, DeviceError> {
        match self {
            Self::Auto => Ok(open_cuda(0).unwrap_or(OpenDevice::CPU)),
            Self::Cpu => Ok(OpenDevice::CPU),
            Self::Cuda(index) => open_cuda(index),
            Self::Wgpu => open_wgpu(),
        }
    }

    fn unusable(self, problem: impl Into<String>, remedy: &'static str) -> DeviceError {
        DeviceError { device: self.to_string(), problem: problem.into(), remedy }
    }
}

impl OpenDevice {
    /// The CPU, which always works.
    pub const CPU: Self = Self(Opened::Cpu);

    /// Runs `task` on this device's backend.
    pub fn dispatch<T: Task>(&self, task: T) -> T::Output {
        match &self.0 {
            Opened::Cpu => task.run::<Autodiff<Cpu>>(&Default::default()),
            #[cfg(feature = "cuda")]
            Opened::Cuda(device) => task.run::<Autodiff<burn::backend::Cuda>>(device),
            #[cfg(feature = "wgpu")]
            Opened::Wgpu(device) => task.run::<Autodiff<burn::backend::Wgpu>>(device),
        }
    }
}

impl fmt::Display for OpenDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Opened::Cpu => Device::Cpu.fmt(f),
            #[cfg(feature = "cuda")]
            Opened::Cuda(device) => Device::Cuda(device.index).fmt(f),
            #[cfg(feature = "wgpu")]
            Opened::Wgpu(_) => Device::Wgpu.fmt(f),
        }
    }
}

/// cudarc panics on a worker thread when a library is missing, so this looks first.
#[cfg(feature = "cuda")]
fn open_cuda(index: usize) -> Result<OpenDevice, DeviceError> {
    let device = Device::Cuda(index);
    // SAFETY: both calls only try to load NVIDIA's libraries by name, as burn is about to.
    #[allow(unsafe_code)]
    let present = unsafe { cudarc::driver::sys::is_culib_present() && cudarc::nvrtc::sys::is_culib_present() };
    if !present {
        return Err(device.unusable("the CUDA driver or NVRTC was not found", "put both on the library path"));
    }
    match cudarc::driver::CudaContext::device_count() {
        Ok(count) if usize::try_from(count).is_ok_and(|count| index < count) => {
            Ok(OpenDevice(Opened::Cuda(burn::backend::cuda::CudaDevice::new(index))))
        }
        Ok(count) => Err(device.unusable(format!("this machine has {count} GPUs"), "choose a lower index")),
        Err(cause) => Err(device.unusable(format!("the CUDA driver did not start ({cause:?})"), "check nvidia-smi")),
    }
}

#[cfg(not(feature = "cuda"))]
fn open_cuda(index: usize) -> Result<OpenDevice, DeviceError> {
    Err(Device::Cuda(index).unusable("this build has no CUDA support", "build with `make CUDA=1`"))
}

/// burn panics where there is no adapter, so this looks first.
#[cfg(feature = "wgpu")]
fn open_wgpu() -> Result<OpenDevice, DeviceError> {
    let adapters = wgpu::Instance::default().enumerate_adapters(wgpu::Backends::PRIMARY);
    if burn::tensor::try_read_sync(adapters).is_none_or(|adapters| adapters.is_empty()) {
        return Err(Device::Wgpu.unusable("Vulkan, Metal and DirectX offer no GPU", "install your GPU's driver"));
    }
    Ok(OpenDevice(Opened::Wgpu(Default::default())))
}

#[cfg(not(feature = "wgpu"))]
fn open_wgpu() -> Result<OpenDevice, DeviceError> {
    Err(Device::Wgpu.unusable("this build has no wgpu support", "build with `make WGPU=1`"))
}

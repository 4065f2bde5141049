//! The one place that chooses a backend.

use std::fmt;
use std::str::FromStr;

use burn::backend::{Autodiff, Flex};
use burn::tensor::backend::AutodiffBackend;

/// The CPU backend.
pub type Cpu = Flex;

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

/// Work that can run on any backend.
pub trait Job {
    /// What the work returns.
    type Output;
    /// Does the work. Inference uses `B::InnerBackend`.
    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Self::Output;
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

    /// Runs `job` here.
    pub fn run<J: Job>(self, job: J) -> Result<J::Output, DeviceError> {
        match self {
            Self::Auto if cuda::probe(0).is_ok() => cuda::run(0, job),
            Self::Cuda(index) => cuda::run(index, job),
            Self::Wgpu => portable::run(job),
            Self::Auto | Self::Cpu => Ok(job.run::<Autodiff<Cpu>>(&Default::default())),
        }
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use burn::backend::cuda::CudaDevice;
    use burn::backend::{Autodiff, Cuda};

    use super::{DeviceError, Job};

    /// cudarc panics on a worker thread when a library is missing, so this looks first.
    pub(super) fn probe(index: usize) -> Result<(), DeviceError> {
        let failure = |problem: String, remedy| DeviceError { device: format!("cuda:{index}"), problem, remedy };
        // SAFETY: both calls only try to load NVIDIA's libraries by name, as burn is about to.
        #[allow(unsafe_code)]
        let present = unsafe { cudarc::driver::sys::is_culib_present() && cudarc::nvrtc::sys::is_culib_present() };
        if !present {
            return Err(failure("the CUDA driver or NVRTC was not found".into(), "put both on the library path"));
        }
        match cudarc::driver::CudaContext::device_count() {
            Ok(count) if usize::try_from(count).is_ok_and(|count| index < count) => Ok(()),
            Ok(count) => Err(failure(format!("this machine has {count} GPUs"), "choose a lower index")),
            Err(cause) => Err(failure(format!("the CUDA driver did not start ({cause:?})"), "check nvidia-smi")),
        }
    }

    pub(super) fn run<J: Job>(index: usize, job: J) -> Result<J::Output, DeviceError> {
        probe(index).map(|()| job.run::<Autodiff<Cuda>>(&CudaDevice::new(index)))
    }
}

#[cfg(not(feature = "cuda"))]
mod cuda {
    use super::{DeviceError, Job};

    fn unsupported(index: usize) -> DeviceError {
        DeviceError {
            device: format!("cuda:{index}"),
            problem: "this build has no CUDA support".into(),
            remedy: "build with `make CUDA=1`",
        }
    }

    pub(super) fn probe(index: usize) -> Result<(), DeviceError> {
        Err(unsupported(index))
    }

    pub(super) fn run<J: Job>(index: usize, _: J) -> Result<J::Output, DeviceError> {
        Err(unsupported(index))
    }
}

#[cfg(feature = "wgpu")]
mod portable {
    use burn::backend::{Autodiff, Wgpu};

    use super::{DeviceError, Job};

    /// burn panics where there is no adapter, so this looks first.
    pub(super) fn run<J: Job>(job: J) -> Result<J::Output, DeviceError> {
        let adapters = wgpu::Instance::default().enumerate_adapters(wgpu::Backends::PRIMARY);
        if burn::tensor::try_read_sync(adapters).is_none_or(|adapters| adapters.is_empty()) {
            let problem = "Vulkan, Metal and DirectX offer no GPU".into();
            return Err(DeviceError { device: "wgpu".into(), problem, remedy: "install your GPU's driver" });
        }
        Ok(job.run::<Autodiff<Wgpu>>(&Default::default()))
    }
}

#[cfg(not(feature = "wgpu"))]
mod portable {
    use super::{DeviceError, Job};

    pub(super) fn run<J: Job>(_: J) -> Result<J::Output, DeviceError> {
        let problem = "this build has no wgpu support".into();
        Err(DeviceError { device: "wgpu".into(), problem, remedy: "build with `make WGPU=1`" })
    }
}

//! The one place that chooses a backend.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::sync::Once;

use burn::backend::Autodiff;
use mcnoc_schemas::config::NetworkPrecision;
use tracing::warn;

use crate::precision::FrozenPrecision;

use crate::backend::Trainable;
use crate::cpu::Cpu;
use crate::description::{Description, Traffic, Unusable};
use crate::host::{floats, to_host};

#[cfg(feature = "gpu")]
use crate::gpu;

/// Where to compute: `auto`, `cpu`, `cuda:N` or `wgpu`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Device {
    /// The first CUDA GPU if this build can use one, and else the CPU, with a warning that says why.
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
    remedy: String,
}

/// A device that is known to work.
#[derive(Clone, Debug)]
pub struct OpenDevice {
    opened: Opened,
    description: Option<Description>,
    frozen_precision: FrozenPrecision,
}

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
        let refuse = |Unusable { problem, remedy }| DeviceError { device: self.to_string(), problem, remedy };
        match self {
            Self::Auto => Ok(open_cuda(0).and_then(OpenDevice::probed).unwrap_or_else(pass_over)),
            Self::Cpu => Ok(OpenDevice::CPU),
            Self::Cuda(index) => open_cuda(index).and_then(OpenDevice::probed).map_err(refuse),
            Self::Wgpu => open_wgpu().and_then(OpenDevice::probed).map_err(refuse),
        }
    }
}

/// The CPU. It says once why, unless neither the build nor the machine has anything of CUDA.
fn pass_over(Unusable { problem, remedy }: Unusable) -> OpenDevice {
    static SAID: Once = Once::new();
    if cfg!(feature = "cuda") || std::path::Path::new("/dev/nvidiactl").exists() {
        SAID.call_once(|| warn!("this runs on the CPU, since {problem}\n  remedy: {remedy}, or pass --device cpu"));
    }
    OpenDevice::CPU
}

impl OpenDevice {
    /// The CPU, which always works.
    pub const CPU: Self = Self::undescribed(Opened::Cpu);

    pub(crate) const fn undescribed(opened: Opened) -> Self {
        Self { opened, description: None, frozen_precision: FrozenPrecision::F32 }
    }

    /// With pretrained networks to be loaded in the precision that the setting `key` asks for. Until then it is f32.
    pub fn with_precision(&self, key: &str, asked: NetworkPrecision) -> mcnoc_schemas::Result<Self> {
        let frozen_precision = match (asked, matches!(self.opened, Opened::Cpu)) {
            (NetworkPrecision::F32, _) | (NetworkPrecision::Auto, false) => FrozenPrecision::F32,
            (_, true) => FrozenPrecision::Int8,
            (NetworkPrecision::Int8, false) => {
                return Err(mcnoc_schemas::Error::setting(
                    key,
                    "a GPU has no int8",
                    "choose `auto`, or pass --device cpu",
                ));
            }
        };
        Ok(Self { frozen_precision, ..self.clone() })
    }

    /// What pretrained networks that are loaded onto it compute in.
    pub fn frozen_precision(&self) -> FrozenPrecision {
        self.frozen_precision
    }

    /// Itself, once a small kernel has given the right values on it.
    fn probed(self) -> Result<Self, Unusable> {
        match probe(&self) {
            Ok(()) => {
                crate::fault::watch_device_threads();
                Ok(self)
            }
            Err(problem) => {
                Err(Unusable::new(format!("a small kernel {problem}"), "check the GPU's driver and its free memory"))
            }
        }
    }

    /// Nothing, for the CPU.
    pub fn description(&self) -> Option<&Description> {
        self.description.as_ref()
    }

    /// All since the last call. Only wgpu keeps count.
    pub fn take_traffic(&self) -> Option<Traffic> {
        #[cfg(feature = "wgpu")]
        if let Opened::Wgpu(device) = &self.opened {
            <gpu::wgpu::Wgpu as burn::prelude::Backend>::sync(device).ok()?;
            return Some(std::mem::replace(&mut gpu::wgpu::traffic(), Traffic::NONE));
        }
        None
    }

    /// The bytes that a GPU has set aside for tensors, which is about the most that they have needed.
    pub fn reserved_bytes(&self) -> Option<u64> {
        match &self.opened {
            Opened::Cpu => None,
            #[cfg(feature = "cuda")]
            Opened::Cuda(device) => gpu::reserved_bytes::<cubecl::cuda::CudaRuntime>(device),
            #[cfg(feature = "wgpu")]
            Opened::Wgpu(device) => gpu::reserved_bytes::<gpu::wgpu::Metered>(device),
        }
    }

    /// Runs `task` on this device's backend.
    pub fn dispatch<T: Task>(&self, task: T) -> T::Output {
        match &self.opened {
            Opened::Cpu => task.run::<Autodiff<Cpu>>(&Default::default()),
            #[cfg(feature = "cuda")]
            Opened::Cuda(device) => task.run::<Autodiff<burn::backend::Cuda>>(device),
            #[cfg(feature = "wgpu")]
            Opened::Wgpu(device) => task.run::<Autodiff<gpu::wgpu::Wgpu>>(device),
        }
    }
}

impl fmt::Display for OpenDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.opened {
            Opened::Cpu => Device::Cpu.fmt(f),
            #[cfg(feature = "cuda")]
            Opened::Cuda(device) => Device::Cuda(device.index).fmt(f),
            #[cfg(feature = "wgpu")]
            Opened::Wgpu(_) => Device::Wgpu.fmt(f),
        }
    }
}

#[cfg(feature = "cuda")]
fn open_cuda(index: usize) -> Result<OpenDevice, Unusable> {
    let (device, description) = gpu::cuda::open(index)?;
    Ok(OpenDevice {
        opened: Opened::Cuda(device),
        description: Some(description),
        frozen_precision: FrozenPrecision::F32,
    })
}

#[cfg(not(feature = "cuda"))]
fn open_cuda(_: usize) -> Result<OpenDevice, Unusable> {
    Err(Unusable::new("this build has no CUDA support", "build with `make CUDA=1`"))
}

#[cfg(feature = "wgpu")]
fn open_wgpu() -> Result<OpenDevice, Unusable> {
    let (device, description) = gpu::wgpu::open()?;
    Ok(OpenDevice {
        opened: Opened::Wgpu(device),
        description: Some(description),
        frozen_precision: FrozenPrecision::F32,
    })
}

#[cfg(not(feature = "wgpu"))]
fn open_wgpu() -> Result<OpenDevice, Unusable> {
    Err(Unusable::new("this build has no wgpu support", "build with `make WGPU=1`"))
}

/// burn's only way to say that a kernel did not compile or start is to panic.
pub(crate) fn caught<T: Task>(device: &OpenDevice, task: T) -> Result<T::Output, String> {
    catch_unwind(AssertUnwindSafe(|| device.dispatch(task))).map_err(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        format!("did not run ({})", message.and_then(|text| text.lines().next()).unwrap_or("no reason was given"))
    })
}

/// One addition, which needs no tuning.
fn probe(device: &OpenDevice) -> Result<(), String> {
    struct Add;
    impl Task for Add {
        type Output = Vec<f32>;

        fn run<B: Trainable>(self, device: &B::Device) -> Vec<f32> {
            to_host(floats::<B::InnerBackend, 1>(vec![1.0, 2.0, 3.0], [3], device) + 1.0)
        }
    }
    match caught(device, Add)? {
        sums if sums == [2.0, 3.0, 4.0] => Ok(()),
        sums => Err(format!("added 1 to [1, 2, 3] and gave {sums:?}")),
    }
}

//! Where and how mcnoc computes: the choice of a device, transfer to and from the host, and the few operations
//! that are worth a kernel of their own.
//!
//! Those operations are the methods of [`Kernels`]. Each default is plain burn. The CPU overrides them all, and a GPU
//! some. Code that is generic over `B: Kernels` never asks which device it is on.
//!
//! ```
//! use mcnoc_compute::host::{floats, to_host};
//! use mcnoc_compute::{Device, Task, Trainable};
//!
//! struct Multiply;
//!
//! impl Task for Multiply {
//!     type Output = Vec<f32>;
//!
//!     fn run<B: Trainable>(self, device: &B::Device) -> Vec<f32> {
//!         let input = floats(vec![1.0, 2.0], [1, 2], device);
//!         let weight = floats(vec![3.0, 4.0], [2, 1], device);
//!         to_host(B::affine(input, weight, None))
//!     }
//! }
//!
//! assert_eq!(Device::Auto.open()?.dispatch(Multiply), [11.0]);
//! # Ok::<(), mcnoc_compute::DeviceError>(())
//! ```

mod backend;
mod check;
pub mod cpu;
mod description;
mod device;
mod fault;
#[cfg(feature = "gpu")]
mod gpu;
pub mod host;
pub mod kernels;
mod precision;
pub mod training;

pub use backend::{Kernels, Reference, Trainable};
pub use check::Check;
pub use cpu::Cpu;
pub use description::{Description, Traffic};
pub use device::{Device, DeviceError, OpenDevice, Task};
pub use precision::{FrozenPrecision, MatmulPrecision};

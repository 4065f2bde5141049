//! GPUs through Vulkan, Metal or DirectX.

mod metered;

use burn::backend::wgpu::WgpuDevice;

use super::cache;
use crate::description::{Description, Unusable};

pub(crate) use metered::{Metered, traffic};

pub(crate) type Wgpu = super::Gpu<Metered, u32>;

/// burn panics where there is no adapter, so this looks first.
pub(crate) fn open() -> Result<(WgpuDevice, Description), Unusable> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::PRIMARY,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let options =
        wgpu::RequestAdapterOptions { power_preference: wgpu::PowerPreference::HighPerformance, ..Default::default() };
    let Some(Ok(adapter)) = burn::tensor::try_read_sync(instance.request_adapter(&options)) else {
        return Err(Unusable::new("Vulkan, Metal and DirectX offer no GPU", "install your GPU's driver"));
    };
    let wgpu::AdapterInfo { name, backend, driver_info, .. } = adapter.get_info();
    let compiler = format!("{backend}, {driver_info}");
    let kernels = cache::configure(&name, &compiler);
    Ok((WgpuDevice::default(), Description { model: name, compiler, kernels }))
}

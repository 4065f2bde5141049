//! cubecl's wgpu runtime, with a count of all that passes between it and the host. burn asks the same of CUDA, and
//! Mesa runs wgpu on a CPU, so the count needs no GPU.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cubecl::bytes::Bytes;
use cubecl::client::ComputeClient;
use cubecl::device::{DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl::future::DynFut;
use cubecl::ir::TargetProperties;
use cubecl::profile::ProfileDuration;
use cubecl::server::{
    Binding, ComputeServer, CopyDescriptor, KernelArguments, ProfileError, ProfilingToken, ServerCommunication,
    ServerError, ServerUtilities,
};
use cubecl::stream_id::StreamId;
use cubecl::wgpu::{WgpuDevice, WgpuResource, WgpuRuntime, WgpuServer};
use cubecl::zspace::{Shape, Strides};
use cubecl::{CubeCount, ExecutionMode, MemoryAllocationMode, MemoryUsage, Runtime};
use cubecl_runtime::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::ManagedMemoryHandle;
use cubecl_runtime::storage::ManagedResource;

use crate::description::Traffic;

static TRAFFIC: Mutex<Traffic> = Mutex::new(Traffic::NONE);

pub(crate) fn traffic() -> MutexGuard<'static, Traffic> {
    TRAFFIC.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Debug)]
pub(crate) struct Metered;

impl Runtime for Metered {
    type Compiler = <WgpuRuntime as Runtime>::Compiler;
    type Server = Server;
    type Device = WgpuDevice;

    fn client(device: &WgpuDevice) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        "wgpu<wgsl>"
    }

    fn max_cube_count() -> (u32, u32, u32) {
        WgpuRuntime::max_cube_count()
    }

    fn can_read_tensor(shape: &Shape, strides: &Strides) -> bool {
        WgpuRuntime::can_read_tensor(shape, strides)
    }

    fn target_properties() -> TargetProperties {
        WgpuRuntime::target_properties()
    }

    fn enumerate_devices(type_id: u16, info: &wgpu::Backend) -> Vec<DeviceId> {
        WgpuRuntime::enumerate_devices(type_id, info)
    }
}

#[derive(Debug)]
pub(crate) struct Server {
    inner: WgpuServer,
    utilities: Arc<ServerUtilities<Self>>,
}

impl DeviceService for Server {
    fn init(device_id: DeviceId) -> Self {
        let inner = WgpuServer::init(device_id);
        let inner_utilities = ComputeServer::utilities(&inner);
        let layout = ContiguousMemoryLayoutPolicy::new(inner_utilities.properties.memory.alignment as usize);
        let utilities = ServerUtilities::new(
            inner_utilities.properties.clone(),
            inner_utilities.logger.clone(),
            inner_utilities.info,
            layout,
        );
        Self { inner, utilities: Arc::new(utilities) }
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.utilities.clone()
    }
}

impl ServerCommunication for Server {
    const SERVER_COMM_ENABLED: bool = false;
}

fn bytes(copy: &CopyDescriptor) -> u64 {
    (copy.shape.num_elements() * copy.elem_size) as u64
}

impl ComputeServer for Server {
    type Kernel = <WgpuServer as ComputeServer>::Kernel;
    type Info = wgpu::Backend;
    type MemoryLayoutPolicy = ContiguousMemoryLayoutPolicy;
    type Storage = <WgpuServer as ComputeServer>::Storage;

    fn read(&mut self, copies: Vec<CopyDescriptor>, stream: StreamId) -> DynFut<Result<Vec<Bytes>, ServerError>> {
        traffic().reads += 1;
        traffic().bytes_read += copies.iter().map(bytes).sum::<u64>();
        self.inner.read(copies, stream)
    }

    fn write(&mut self, copies: Vec<(CopyDescriptor, Bytes)>, stream: StreamId) {
        traffic().bytes_written += copies.iter().map(|(copy, _)| bytes(copy)).sum::<u64>();
        self.inner.write(copies, stream);
    }

    #[allow(unsafe_code)]
    unsafe fn launch(
        &mut self,
        kernel: Self::Kernel,
        count: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        stream: StreamId,
    ) {
        traffic().launches += 1;
        traffic().bytes_bound += arguments.buffers.iter().map(Binding::size_in_used).sum::<u64>();
        // SAFETY: the caller's promises are passed on as they are.
        unsafe { self.inner.launch(kernel, count, arguments, mode, stream) }
    }

    fn utilities(&self) -> Arc<ServerUtilities<Self>> {
        self.utilities.clone()
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.inner.logger()
    }

    fn initialize_memory(&mut self, memory: ManagedMemoryHandle, size: u64, stream: StreamId) {
        self.inner.initialize_memory(memory, size, stream);
    }

    fn staging(&mut self, sizes: &[usize], stream: StreamId) -> Result<Vec<Bytes>, ServerError> {
        self.inner.staging(sizes, stream)
    }

    fn sync(&mut self, stream: StreamId) -> DynFut<Result<(), ServerError>> {
        self.inner.sync(stream)
    }

    fn get_resource(
        &mut self,
        binding: Binding,
        stream: StreamId,
    ) -> Result<ManagedResource<WgpuResource>, ServerError> {
        self.inner.get_resource(binding, stream)
    }

    fn flush(&mut self, stream: StreamId) -> Result<(), ServerError> {
        self.inner.flush(stream)
    }

    fn memory_usage(&mut self, stream: StreamId) -> Result<MemoryUsage, ServerError> {
        self.inner.memory_usage(stream)
    }

    fn memory_cleanup(&mut self, stream: StreamId) {
        self.inner.memory_cleanup(stream);
    }

    fn start_profile(&mut self, stream: StreamId) -> Result<ProfilingToken, ServerError> {
        self.inner.start_profile(stream)
    }

    fn end_profile(&mut self, stream: StreamId, token: ProfilingToken) -> Result<ProfileDuration, ProfileError> {
        self.inner.end_profile(stream, token)
    }

    fn allocation_mode(&mut self, mode: MemoryAllocationMode, stream: StreamId) {
        self.inner.allocation_mode(mode, stream);
    }
}

//! Makes sure that CUDA will work before burn is let near it: cudarc and cubecl panic on a thread of their own when a
//! library or a header is missing.

mod toolkit;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use burn::backend::cuda::CudaDevice;
use cudarc::driver::{CudaContext, DriverError};
use cudarc::nvrtc::{CompileError, CompileOptions};
use mcnoc_schemas::seeded_rank;
use tracing::warn;

use super::cache;
use crate::description::{Description, Unusable};
use toolkit::{Toolkit, Version};

/// The oldest that has every function which cubecl calls.
const OLDEST: Version = Version { major: 12, minor: 0 };
/// Kernels on tensor cores need these. Without them the tuner has only slower ones to choose from.
const TENSOR_CORE_HEADERS: [&str; 2] = ["crt/mma.h", "cuda/barrier"];
const PROBE: &str = "#include <cuda_runtime.h>\nextern \"C\" __global__ void probe(float* value) { *value += 1; }";

/// The NVRTC that this process has loaded.
#[derive(Clone)]
struct Compiler {
    headers: PathBuf,
    description: String,
}

pub(crate) fn open(index: usize) -> Result<(CudaDevice, Description), Unusable> {
    static COMPILER: OnceLock<Result<Compiler, Unusable>> = OnceLock::new();
    let driver = driver_version()?;
    let count = CudaContext::device_count().map_err(driver_failure)?;
    if !usize::try_from(count).is_ok_and(|count| index < count) {
        return Err(Unusable::new(format!("this machine has {count} GPUs"), "choose a lower index"));
    }
    let context = CudaContext::new(index).map_err(driver_failure)?;
    let (major, minor) = context.compute_capability().map_err(driver_failure)?;
    let capability = Version { major, minor };
    let compiler = COMPILER.get_or_init(|| load_compiler(driver, capability)).clone()?;
    let options = CompileOptions {
        include_paths: vec![compiler.headers.display().to_string()],
        options: vec![format!("--gpu-architecture=compute_{major}{minor}")],
        ..CompileOptions::default()
    };
    let ptx = cudarc::nvrtc::compile_ptx_with_opts(PROBE, options).map_err(|cause| {
        let cause = match cause {
            CompileError::CompileError { log, .. } => {
                log.to_string_lossy().lines().next().unwrap_or_default().to_owned()
            }
            other => format!("{other:?}"),
        };
        let problem =
            format!("{} cannot compile for compute capability {major}.{minor} ({cause})", compiler.description);
        Unusable::new(problem, install(driver, capability))
    })?;
    context.load_module(ptx).map_err(|DriverError(cause)| {
        Unusable::new(
            format!("the driver refuses the kernels of {} ({cause:?})", compiler.description),
            install(driver, capability),
        )
    })?;
    let model = context.name().map_err(driver_failure)?;
    let kernels = cache::configure(&model, &compiler.headers.display().to_string());
    let compiler = format!("a driver for CUDA {driver}, and {}", compiler.description);
    Ok((CudaDevice::new(index), Description { model, compiler, kernels }))
}

fn driver_failure(DriverError(cause): DriverError) -> Unusable {
    Unusable::new(format!("the CUDA driver did not start ({cause:?})"), "check nvidia-smi and CUDA_VISIBLE_DEVICES")
}

/// The newest CUDA whose kernels the driver can load.
#[allow(unsafe_code)]
fn driver_version() -> Result<Version, Unusable> {
    let mut number = 0;
    // SAFETY: it only tries to load NVIDIA's library by name, as burn is about to.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err(Unusable::new("there is no NVIDIA driver (libcuda)", "install one, or ask for a node with a GPU"));
    }
    // SAFETY: the library is there, and the pointer is to a live integer.
    unsafe { cudarc::driver::sys::cuDriverGetVersion(&raw mut number) }.result().map_err(driver_failure)?;
    let version = Version { major: number / 1000, minor: number % 1000 / 10 };
    if version < OLDEST {
        return Err(Unusable::new(
            format!("the driver is for CUDA {version}"),
            format!("update it to CUDA {OLDEST} or later"),
        ));
    }
    Ok(version)
}

/// How to get a toolkit that is no newer than `limit`, for a GPU of that compute `capability`.
fn install(limit: Version, capability: Version) -> String {
    let Some(limit) = limit.advised(capability) else {
        return format!("update the driver, since no CUDA up to {limit} supports compute capability {capability}");
    };
    let pinned = |wheel: &str| format!("'nvidia-cuda-{wheel}=={limit}.*'");
    let wheels = match limit.major {
        // Early releases of the last wheel lack some headers, and its newest serves every CUDA 12.
        12 => ["nvrtc-cu12", "runtime-cu12", "nvcc-cu12"].map(pinned).join(" ") + " nvidia-cuda-cccl-cu12",
        _ => ["nvrtc", "runtime", "crt", "cccl"].map(pinned).join(" "),
    };
    format!("run `pip install {wheels}`, or set CUDA_PATH to a toolkit of CUDA {limit}")
}

#[allow(unsafe_code)]
fn load_compiler(driver: Version, capability: Version) -> Result<Compiler, Unusable> {
    let mut refused = Vec::new();
    let mut is_usable = |toolkit: &Toolkit| {
        let fault = if toolkit.version > driver {
            format!("is newer than the driver, which is for CUDA {driver}")
        } else if toolkit.version < OLDEST {
            format!("is older than {OLDEST}")
        } else if !toolkit.version.supports(capability) {
            format!("does not support this GPU's compute capability, {capability}")
        } else if !toolkit.has_header("cuda_runtime.h") {
            "has no headers beside it".to_owned()
        } else {
            return true;
        };
        refused.push(format!("NVRTC {} in {} {fault}", toolkit.version, toolkit.libraries.display()));
        false
    };
    let Some(toolkit) = Toolkit::all().find(&mut is_usable) else {
        let absent = "NVRTC is not in CUDA_PATH, CUDA_HOME, CONDA_PREFIX, /usr/local/cuda or the packages of python3";
        return Err(Unusable::new(
            if refused.is_empty() { absent.to_owned() } else { refused.join(", and ") },
            install(driver, capability),
        ));
    };
    for file in toolkit.library_files() {
        // SAFETY: these are NVIDIA's libraries. They stay loaded, so cudarc finds them by name.
        let library = unsafe { libloading::Library::new(&file) };
        std::mem::forget(library.map_err(|cause| {
            Unusable::new(format!("cannot load {} ({cause})", file.display()), install(driver, capability))
        })?);
    }
    let loaded = loaded_nvrtc();
    if loaded != Some(toolkit.version) {
        let loaded = loaded.map_or_else(|| "of no known version".to_owned(), |version| version.to_string());
        return Err(Unusable::new(
            format!(
                "NVRTC {} in {} was chosen, but the loader's path has NVRTC {loaded} before it",
                toolkit.version,
                toolkit.libraries.display()
            ),
            format!(
                "take the other out of LD_LIBRARY_PATH, or put a link `libnvrtc.so` to {} in its first folder",
                toolkit.library_files()[1].display()
            ),
        ));
    }
    let root = linked_headers(&toolkit).map_err(|cause| {
        Unusable::new(
            format!("cannot link CUDA's headers into the cache ({cause})"),
            "set MCNOC_CACHE to another folder",
        )
    })?;
    // SAFETY: cubecl has no other way to be told. Rust's own reads of the environment are locked against this, and no
    // thread of ours calls C code that reads it while a device is opened.
    unsafe { std::env::set_var("CUDA_PATH", &root) };
    let mut description = format!("NVRTC {} in {}", toolkit.version, toolkit.libraries.display());
    if !TENSOR_CORE_HEADERS.iter().all(|name| toolkit.has_header(name)) {
        warn!(
            "{description} lacks the headers for tensor cores, so matmuls will be slower\n  remedy: {}",
            install(toolkit.version, capability)
        );
        description += ", without tensor cores";
    }
    Ok(Compiler { headers: root.join("include"), description })
}

/// The NVRTC that cudarc compiles with. It opens `libnvrtc.so` and `libnvrtc.so.13` by name, and takes any that it finds
/// before the one that was loaded for it.
#[allow(unsafe_code)]
fn loaded_nvrtc() -> Option<Version> {
    use cudarc::nvrtc::sys;
    let mut version = Version { major: 0, minor: 0 };
    // SAFETY: it asks only if the library is there, and the pointers are to live integers.
    let is_known = unsafe {
        sys::is_culib_present() && sys::nvrtcVersion(&raw mut version.major, &raw mut version.minor).result().is_ok()
    };
    is_known.then_some(version)
}

/// A folder whose `include` links to all the toolkit's headers, since cubecl looks in only one.
fn linked_headers(toolkit: &Toolkit) -> std::io::Result<PathBuf> {
    let mut entries = Vec::new();
    for folder in &toolkit.includes {
        entries.extend(std::path::absolute(folder)?.read_dir()?.flatten().map(|entry| entry.path()));
    }
    entries.sort();
    let root = cache::folder(&format!("headers {} {}", toolkit.version, &seeded_rank(0, &format!("{entries:?}"))[..8]));
    std::fs::create_dir_all(root.join("include"))?;
    for entry in entries {
        let link = root.join("include").join(entry.file_name().unwrap_or_default());
        // Another run may be making the same links.
        symlink(&entry, &link).or_else(|cause| if link.is_symlink() { Ok(()) } else { Err(cause) })?;
    }
    Ok(root)
}

fn symlink(_target: &Path, _link: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(_target, _link);
    #[cfg(not(unix))]
    Err(std::io::ErrorKind::Unsupported.into())
}

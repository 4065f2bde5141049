//! Makes a failure on a GPU stop the work. cubecl allocates on a thread of its own, where it catches a panic and only
//! logs it. It then drops the later kernels, and a read gives whatever the memory held before.

use std::panic;
use std::sync::Once;

use mcnoc_schemas::fault::report_fault;

/// cubecl names the threads that serve its devices so.
const DEVICE_THREAD_PREFIX: &str = "DS";
const REMEDY: &str = "free the GPU's memory and the disk under MCNOC_CACHE, raise accumulation.parts, lower \
    decode.batch_images, or pass --device cpu. Saved work goes on from where it was";

/// From now on, a panic on a device's thread is reported as a fault.
pub(crate) fn watch_device_threads() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !std::thread::current().name().is_some_and(|name| name.starts_with(DEVICE_THREAD_PREFIX)) {
                return usual_hook(info);
            }
            let cause = info.payload_as_str().and_then(|message| message.lines().next()).unwrap_or("no cause is known");
            report_fault("--device", &format!("the GPU failed, so its results cannot be trusted ({cause})"), REMEDY);
        }));
    });
}

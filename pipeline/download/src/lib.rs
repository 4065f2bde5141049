//! The one downloader of mcnoc, for its sources and for models on the Hugging Face hub. It resumes,
//! retries, times out on a stall, tries each mirror in turn, and checks what it got.
//!
//! ```no_run
//! let settings = mcnoc_schemas::Config::defaults()?.fetch;
//! let folder = mcnoc_download::model_folder("distilbert/distilgpt2", "MODEL", &settings)?;
//! println!("{}", folder.join("model.safetensors").display());
//! # Ok::<(), mcnoc_schemas::Error>(())
//! ```

mod digests;
mod downloader;
mod failure;
mod hosts;
mod hub;
mod redirects;
mod transfer;

pub use digests::{Checksum, Digests};
pub use downloader::{DownloadError, Downloader, Remote};
pub use hub::{model_folder, model_folder_with, probe_model, probe_model_with};

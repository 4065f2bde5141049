//! Finds NVRTC and CUDA's headers where users have them. Every kernel is compiled at run time, and needs both.

use std::env;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A version of CUDA, or a compute capability.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Version {
    pub(super) major: i32,
    pub(super) minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The versions of which PyPI has all the wheels that we advise, the oldest first.
const WITH_WHEELS: [(i32, i32); 13] = [
    (12, 0),
    (12, 1),
    (12, 2),
    (12, 3),
    (12, 4),
    (12, 5),
    (12, 6),
    (12, 8),
    (12, 9),
    (13, 0),
    (13, 1),
    (13, 2),
    (13, 3),
];

impl Version {
    /// Whether its NVRTC compiles for a GPU of that compute `capability`.
    pub(super) fn supports(self, capability: Self) -> bool {
        let oldest = if self.major >= 13 { (7, 5) } else { (5, 0) };
        let first_toolkit = match (capability.major, capability.minor) {
            (..=9, _) => (12, 0),
            (10, 0 | 1) | (12, 0) => (12, 8),
            (10, 3) | (12, 1) => (12, 9),
            _ => (13, 0),
        };
        (capability.major, capability.minor) >= oldest && (self.major, self.minor) >= first_toolkit
    }

    /// The newest that has wheels, is no newer than this one, and supports `capability`.
    pub(super) fn advised(self, capability: Self) -> Option<Self> {
        let mut versions = WITH_WHEELS.into_iter().map(|(major, minor)| Self { major, minor });
        versions.rfind(|&version| version <= self && version.supports(capability))
    }
}

/// One installation's NVRTC, and whatever headers came with it.
#[derive(Debug)]
pub(super) struct Toolkit {
    pub(super) version: Version,
    pub(super) libraries: PathBuf,
    pub(super) includes: Vec<PathBuf>,
}

/// NVRTC loads this library, whose name alone gives the whole version.
const BUILTINS: &str = "libnvrtc-builtins.so.";

impl Toolkit {
    /// Every one that there is, the user's own choice first.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let named = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let paths = env::var_os("PATH").unwrap_or_default();
        let beside_nvcc = env::split_paths(&paths).filter(|folder| folder.join("nvcc").exists());
        let usual = Vec::from_iter(beside_nvcc.map(|folder| folder.join("..")));
        let usual = usual.into_iter().chain(["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from));
        // Python is asked only if no toolkit will do.
        let wheels =
            std::iter::once_with(python_folders).flatten().flat_map(|folder| Self::of_wheels(&folder.join("nvidia")));
        named.chain(usual).filter_map(|prefix| Self::under(&prefix)).chain(wheels)
    }

    /// NVIDIA's installer, a Linux distribution and conda each lay it out in their own way.
    fn under(prefix: &Path) -> Option<Self> {
        let architecture = env::consts::ARCH;
        let targets = [format!("targets/{architecture}-linux"), "targets/sbsa-linux".to_owned(), String::new()];
        let roots = targets.map(|target| prefix.join(target));
        let libraries = ["lib64".to_owned(), "lib".to_owned(), format!("lib/{architecture}-linux-gnu")];
        let includes =
            roots.iter().map(|root| root.join("include")).filter(|folder| folder.join("cuda_runtime.h").exists());
        let includes = Vec::from_iter(includes.take(1));
        let mut libraries = roots.iter().flat_map(|root| libraries.iter().map(|name| root.join(name)));
        libraries.find_map(|folder| Self::new(folder, includes.clone()))
    }

    /// The wheels of CUDA 13 share one folder, and those of CUDA 12 have one each.
    fn of_wheels(nvidia: &Path) -> impl Iterator<Item = Self> + use<> {
        let includes = ["cuda_runtime", "cuda_nvcc", "cuda_cccl"].map(|wheel| nvidia.join(wheel).join("include"));
        let includes = includes.into_iter().filter(|folder| folder.exists()).collect();
        Self::under(&nvidia.join("cu13")).into_iter().chain(Self::new(nvidia.join("cuda_nvrtc/lib"), includes))
    }

    fn new(libraries: PathBuf, includes: Vec<PathBuf>) -> Option<Self> {
        let version = |entry: std::fs::DirEntry| {
            let name = entry.file_name();
            let (major, minor) = name.to_str()?.strip_prefix(BUILTINS)?.split_once('.')?;
            Some(Version { major: major.parse().ok()?, minor: minor.parse().ok()? })
        };
        let version = libraries.read_dir().ok()?.flatten().filter_map(version).max()?;
        Some(Self { version, libraries, includes })
    }

    /// In the order in which they must be loaded.
    pub(super) fn library_files(&self) -> [PathBuf; 2] {
        [format!("{BUILTINS}{}", self.version), format!("libnvrtc.so.{}", self.version.major)]
            .map(|name| self.libraries.join(name))
    }

    pub(super) fn has_header(&self, name: &str) -> bool {
        self.includes.iter().any(|folder| folder.join(name).exists() || folder.join("cccl").join(name).exists())
    }
}

/// The folders that `python3` imports from, in whatever environment is active.
fn python_folders() -> Vec<PathBuf> {
    let asked = Command::new("python3").args(["-c", "import sys; print(*sys.path[1:], sep='\\n')"]).output();
    String::from_utf8_lossy(&asked.map(|output| output.stdout).unwrap_or_default()).lines().map(PathBuf::from).collect()
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::io::output;

    use super::*;

    #[test]
    fn the_advised_wheels_exist_and_suit_the_driver_and_the_gpu() {
        let advised = |(major, minor), capability: (i32, i32)| {
            let capability = Version { major: capability.0, minor: capability.1 };
            Version { major, minor }.advised(capability).map(|version| version.to_string())
        };
        let found = [((13, 4), (9, 0)), ((12, 7), (8, 0)), ((13, 0), (7, 0)), ((12, 8), (12, 0))]
            .map(|(driver, gpu)| advised(driver, gpu).unwrap());
        assert_eq!(found, ["13.3", "12.6", "12.9", "12.8"]);
        assert_eq!(advised((12, 4), (12, 0)), None);
    }

    #[test]
    fn each_layout_is_found_with_its_version_and_its_headers() {
        for (libraries, headers) in [
            ("lib64", "include"),
            (&*format!("lib/{}-linux-gnu", env::consts::ARCH), "include"),
            ("lib", &*format!("targets/{}-linux/include", env::consts::ARCH)),
        ] {
            let prefix = tempfile::tempdir().unwrap();
            assert!(Toolkit::under(prefix.path()).is_none());
            for name in ["libnvrtc-builtins.so.12.10", "libnvrtc-builtins.so.12.10.41", "libnvrtc-builtins.so"] {
                output::write(&prefix.path().join(libraries).join(name), "").unwrap();
            }
            assert!(!Toolkit::under(prefix.path()).unwrap().has_header("cuda_runtime.h"));
            output::write(&prefix.path().join(headers).join("cuda_runtime.h"), "").unwrap();
            let found = Toolkit::under(prefix.path()).unwrap();
            assert!(
                found.version == Version { major: 12, minor: 10 } && found.has_header("cuda_runtime.h"),
                "{found:?}"
            );
        }
    }
}

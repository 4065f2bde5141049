//! How a CUDA build finds its toolkit, with NVIDIA's real wheels and a stand-in for the driver.

use std::path::Path;
use std::process::Command;

use mcnoc_tests::{Ran, Scratch};

/// `mcnoc doctor` on a machine with a driver for `version`, whose Python has `wheels`.
fn doctor(scratch: &Scratch, version: Option<&str>, wheels: &[&str]) -> Command {
    let mut doctor = on_stand_in(scratch, version, wheels);
    doctor.arg("doctor");
    doctor
}

fn on_stand_in(scratch: &Scratch, version: Option<&str>, wheels: &[&str]) -> Command {
    let mut mcnoc = scratch.command("mcnoc");
    mcnoc.env_remove("CUDA_PATH").env_remove("CUDA_HOME").env_remove("CONDA_PREFIX");
    if let Some(version) = version {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("cuda/driver.c");
        Ran::of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(scratch.path("libcuda.so")).arg(source)).ok();
        mcnoc.env("LD_LIBRARY_PATH", scratch.path("")).env("STAND_IN_CUDA", version);
    }
    let folder = std::path::PathBuf::from(std::env::var_os("MCNOC_WHEELS").expect("run `make test-cuda-probe`"));
    mcnoc.env("PYTHONPATH", std::env::join_paths(wheels.iter().map(|name| folder.join(name))).unwrap());
    mcnoc
}

#[test]
#[ignore = "needs a CUDA build, NVIDIA's wheels and no other toolkit: run `make test-cuda-probe`"]
fn a_failed_allocation_stops_the_run_and_leaves_no_result() {
    let scratch = Scratch::default();
    scratch.make("train", "").ok();
    let mut evaluate = on_stand_in(&scratch, Some("13000"), &["13"]);
    evaluate.args(["evaluate", "--out", "my out", "--device", "cuda:0"]);
    Ran::of(evaluate.env("STAND_IN_ADDS", "1").env("STAND_IN_FULL", "1")).fails_with(&["the GPU failed"]);
    assert!(!scratch.out("run/calibration.json").exists() && !scratch.out("run/metrics-test.json").exists());
}

#[test]
#[ignore = "needs a CUDA build, NVIDIA's wheels and no other toolkit: run `make test-cuda-probe`"]
fn each_missing_part_is_named_and_auto_says_why_it_takes_the_cpu() {
    for (driver, wheels, expected) in [
        (None, &["12"][..], "there is no NVIDIA driver"),
        (Some("11080"), &["12"], "the driver is for CUDA 11.8"),
        (Some("12080"), &[], "pip install 'nvidia-cuda-nvrtc-cu12==12.8.*'"),
        (Some("12080"), &["12-nvrtc"], "has no headers beside it"),
        (Some("12080"), &["13"], "is newer than the driver"),
        (Some("13000"), &["13"], "a small kernel added 1 to [1, 2, 3] and gave"),
    ] {
        let scratch = Scratch::default();
        Ran::of(doctor(&scratch, driver, wheels).args(["--quick", "--device", "cuda:0"])).fails_with(&[expected]);
        let passed_over = Ran::of(doctor(&scratch, driver, wheels).arg("--quick")).ok().stderr;
        assert!(passed_over.contains("this runs on the CPU, since") && passed_over.contains(expected), "{passed_over}");
    }
}

#[test]
#[ignore = "needs a CUDA build, NVIDIA's wheels and no other toolkit: run `make test-cuda-probe`"]
fn the_wheels_compile_every_check_and_wrong_values_fail_it() {
    for (driver, wheels, nvrtc) in [("12080", ["13", "12"], "NVRTC 12.8"), ("13000", ["13", "12"], "NVRTC 13.0")] {
        let scratch = Scratch::default();
        let ran =
            Ran::of(doctor(&scratch, Some(driver), &wheels).args(["--device", "cuda:0"]).env("STAND_IN_ADDS", "1"));
        ran.fails_with(&["the check of kernels failed"]);
        assert!(ran.stdout.contains(nvrtc) && !ran.stdout.contains("without tensor cores"), "{}", ran.stdout);
        assert_eq!(
            ran.stdout.matches("gave values that are off").count(),
            mcnoc_compute::Check::ALL.len(),
            "{}",
            ran.stdout
        );
        assert!(ran.stdout.contains(&scratch.path("cache/kernels/stand-in-").display().to_string()), "{}", ran.stdout);
    }
}

#[test]
#[ignore = "needs a CUDA build, NVIDIA's wheels and no other toolkit: run `make test-cuda-probe`"]
fn the_toolkit_suits_the_gpu_and_one_that_shadows_it_is_refused() {
    let scratch = Scratch::default();
    let on_volta = |wheels: &[&str]| {
        let mut doctor = doctor(&scratch, Some("13000"), wheels);
        doctor.args(["--quick", "--device", "cuda:0"]).env("STAND_IN_MAJOR", "7");
        Ran::of(&mut doctor)
    };
    on_volta(&["13"]).fails_with(&["does not support this GPU's compute capability, 7.0", "nvrtc-cu12==12.9.*"]);
    // The stand-in adds nothing, so this is as far as a toolkit can get.
    on_volta(&["13", "12"]).fails_with(&["a small kernel added 1"]);
    let newer = Path::new(&std::env::var_os("MCNOC_WHEELS").unwrap()).join("13/nvidia/cu13/lib/libnvrtc.so.13");
    std::os::unix::fs::symlink(newer, scratch.path("libnvrtc.so")).unwrap();
    on_volta(&["12"]).fails_with(&["NVRTC 12.8", "has NVRTC 13.0 before it"]);
}

#[test]
#[ignore = "needs a CUDA build, NVIDIA's wheels and no other toolkit: run `make test-cuda-probe`"]
fn a_kernel_that_does_not_compile_is_told_from_one_that_gives_wrong_values() {
    let scratch = Scratch::default();
    let wheels = Path::new(&std::env::var_os("MCNOC_WHEELS").unwrap()).join("13/nvidia/cu13");
    // Only the kernels of the bfloat16 check include this header.
    scratch.write("toolkit/include/cuda_bf16.h", "#error this header is spoiled\n");
    std::os::unix::fs::symlink(wheels.join("lib"), scratch.path("toolkit/lib")).unwrap();
    for header in
        wheels.join("include").read_dir().unwrap().flatten().filter(|header| header.file_name() != "cuda_bf16.h")
    {
        std::os::unix::fs::symlink(header.path(), scratch.path("toolkit/include").join(header.file_name())).unwrap();
    }
    let mut doctor = doctor(&scratch, Some("13000"), &[]);
    doctor.args(["--device", "cuda:0"]).env("STAND_IN_ADDS", "1").env("CUDA_PATH", scratch.path("toolkit"));
    let said = String::from_utf8(doctor.output().unwrap().stdout).unwrap();
    assert!(
        said.contains("Bfloat16 on cuda:0 did not run") && said.contains("Dropout on cuda:0 gave values"),
        "{said}"
    );
}

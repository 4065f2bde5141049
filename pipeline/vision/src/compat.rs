//! The paths of release 0.1, which keep working.

use std::marker::PhantomData;

use burn::prelude::Backend;
use mcnoc_compute::OpenDevice;
pub use mcnoc_compute::{Cpu, Device, DeviceError, Job, host, vectorised};
use mcnoc_schemas::config::{FeatureSettings, FetchSettings};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{Config, ImageId, Result};

use crate::files::ModelFiles;
use crate::photo::Photo;
use crate::regions::{Names, RegionExtractor};
use crate::text_tower::NameEncoder;

impl ModelFiles {
    /// `model` is a folder, or a name on the hub. Unless `offline`, what the hub's cache lacks is downloaded.
    pub fn find(model: &str, offline: bool) -> Result<Self> {
        let settings = FetchSettings { offline, ..Config::defaults()?.fetch };
        Self::in_folder(&mcnoc_download::model_folder(model, "features.model", &settings)?, model)
    }
}

/// A [`RegionExtractor`] that names its backend.
pub struct Extractor<B: Backend>(RegionExtractor, PhantomData<B>);

impl<B: Backend> Extractor<B> {
    /// See [`RegionExtractor::load`].
    pub fn load(files: &ModelFiles, settings: &FeatureSettings, names: Names, device: &B::Device) -> Result<Self> {
        Ok(Self(RegionExtractor::load(files, settings, names, &OpenDevice::of::<B>(device))?, PhantomData))
    }

    /// See [`RegionExtractor::regions`].
    pub fn regions(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures {
        self.0.regions(image_id, photo)
    }
}

/// A [`NameEncoder`] that names its backend.
pub struct TextTower<B: Backend>(NameEncoder, PhantomData<B>);

impl<B: Backend> TextTower<B> {
    /// See [`NameEncoder::load`].
    pub fn load(files: &ModelFiles, device: &B::Device) -> Result<Self> {
        Ok(Self(NameEncoder::load(files, &OpenDevice::of::<B>(device))?, PhantomData))
    }

    /// See [`NameEncoder::vectors`].
    pub fn vectors(&self, names: &[String]) -> Vec<Vec<f32>> {
        self.0.vectors(names)
    }
}

/// [`mcnoc_compute::cpu`], for code that learns only at run time whether its backend is the CPU.
pub mod tuned {
    use std::any::{Any, TypeId};

    use burn::backend::Autodiff;
    use burn::prelude::*;
    use mcnoc_compute::Cpu;
    use mcnoc_compute::cpu::{self, CpuBackend};
    pub use mcnoc_compute::cpu::{
        PackedMatrix as Packed, Right, View, add_matmul as add_product, affine, in_place, matmul as product,
        simd as lanes,
    };

    /// Whether `B` is the CPU backend, with gradients or without.
    pub fn is_cpu<B: Backend>() -> bool {
        [TypeId::of::<Cpu>(), TypeId::of::<Autodiff<Cpu>>()].contains(&TypeId::of::<B>())
    }

    fn cast<From: 'static, To: 'static>(value: From) -> To {
        *(Box::new(value) as Box<dyn Any>).downcast().expect("tuned kernels run only where `is_cpu` holds")
    }

    /// A tensor's values, row after row. Cloning it shares them.
    #[derive(Clone, Debug)]
    pub struct Matrix(cpu::Matrix);

    impl Matrix {
        /// `values`, as whole rows of `width`.
        pub fn new(values: Vec<f32>, width: usize) -> Self {
            Self(cpu::Matrix::new(values, width))
        }

        /// The values of a tensor on the CPU, whose last dimension becomes the width.
        pub fn of<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Self {
            Self(if TypeId::of::<B>() == TypeId::of::<Cpu>() {
                cpu::Matrix::of::<Cpu, D>(cast(tensor))
            } else {
                cpu::Matrix::of::<Autodiff<Cpu>, D>(cast(tensor))
            })
        }

        /// Its columns.
        pub fn width(&self) -> usize {
            self.0.width()
        }

        /// One row.
        pub fn row(&self, index: usize) -> &[f32] {
            self.0.row(index)
        }

        /// As one side of a product.
        pub fn view(&self) -> View<'_> {
            self.0.view()
        }
    }

    impl std::ops::Deref for Matrix {
        type Target = [f32];

        fn deref(&self) -> &[f32] {
            &self.0
        }
    }

    /// See [`CpuBackend::fused`].
    pub fn fused<B: Backend, const N: usize, R>(
        inputs: [Tensor<B, 2>; N],
        forward: impl FnOnce([Matrix; N]) -> (Matrix, R),
    ) -> Tensor<B, 2>
    where
        R: FnOnce(Matrix, [bool; N]) -> [Option<Matrix>; N] + Send + 'static,
    {
        let forward = |inputs: [cpu::Matrix; N]| {
            let (Matrix(output), backward) = forward(inputs.map(Matrix));
            (output, move |gradient, wanted| {
                backward(Matrix(gradient), wanted).map(|input| input.map(|Matrix(own)| own))
            })
        };
        if TypeId::of::<B>() == TypeId::of::<Cpu>() {
            cast(Cpu::fused(inputs.map(cast), forward))
        } else {
            cast(Autodiff::<Cpu>::fused(inputs.map(cast), forward))
        }
    }
}

//! A module's tensors on the host, by name.

use std::collections::{BTreeMap, HashMap};

use crate::host::{floats, to_host};
use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;

/// A tensor on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Its size along each axis.
    pub shape: Vec<usize>,
    /// Row after row.
    pub values: Vec<f32>,
}

/// Tensors by name.
pub type Weights = BTreeMap<String, Array>;

impl Array {
    /// A matrix, whose `rows` have one length.
    pub fn from_rows(rows: &[Vec<f32>]) -> Self {
        Self { shape: vec![rows.len(), rows.first().map_or(0, Vec::len)], values: rows.concat() }
    }

    /// Along its last axis.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks(self.shape.last().map_or(1, |&width| width.max(1)))
    }

    /// A copy of `tensor`.
    pub fn of<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Self {
        Self { shape: tensor.dims().to_vec(), values: to_host(tensor) }
    }

    /// Takes from `old` each slice along `axis` that has the same name there. Their other sizes must agree.
    pub fn take_named(&mut self, axis: usize, names: &[&str], old: &Self, old_names: &[&str]) {
        let places: HashMap<&str, usize> = old_names.iter().copied().zip(0..old.shape[axis]).collect();
        let width: usize = self.shape[axis + 1..].iter().product();
        for (new, old) in
            self.values.chunks_mut(self.shape[axis] * width).zip(old.values.chunks(old.shape[axis] * width))
        {
            for (slice, name) in new.chunks_mut(width).zip(names) {
                if let Some(place) = places.get(name) {
                    slice.copy_from_slice(&old[place * width..][..width]);
                }
            }
        }
    }
}

/// Weights that do not fit a model. It names each tensor that is missing or of another shape.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct WeightsError(pub Vec<String>);

/// The tensor `name` among `weights`, or what is wrong with it.
pub fn find<'a>(weights: &'a Weights, name: &str, shape: &[usize]) -> Result<&'a Array, String> {
    match weights.get(name) {
        Some(array) if array.shape == shape => Ok(array),
        Some(array) => Err(format!("`{name}` has the shape {:?}, and needs {shape:?}", array.shape)),
        None => Err(format!("there is no tensor `{name}`, of the shape {shape:?}")),
    }
}

/// A copy of every weight of `module`.
pub fn read<B: Backend>(module: &impl Module<B>) -> Weights {
    let mut walk = Walk { path: Vec::new(), weights: Weights::new() };
    module.visit(&mut walk);
    walk.weights
}

/// `module` with `weights`, which must have each of its tensors at its shape.
pub fn write<B: Backend, M: Module<B>>(module: M, weights: &Weights) -> M {
    module.map(&mut Walk { path: Vec::new(), weights })
}

/// Names each tensor by the fields that lead to it.
struct Walk<W> {
    path: Vec<String>,
    weights: W,
}

impl<B: Backend> ModuleVisitor<B> for Walk<Weights> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.weights.insert(self.path.join("."), Array::of(param.val()));
    }
}

impl<B: Backend> ModuleMapper<B> for Walk<&Weights> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        let values = self.weights[&self.path.join(".")].values.clone();
        Param::from_tensor(floats(values, param.dims(), &param.device()))
    }
}

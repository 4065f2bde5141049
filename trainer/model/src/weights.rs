//! A model's tensors on the host, by name, and their move into a model with other words or relations.

use std::collections::{BTreeMap, HashMap};

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;
use mcnoc_vision::host::{floats, to_host};

use crate::vocabulary::WordId;
use crate::{Knowledge, McNoc};

/// A tensor on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f32>,
}

/// Tensors by name.
pub type Weights = BTreeMap<String, Array>;

impl Array {
    pub(crate) fn of<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Self {
        Self { shape: tensor.dims().to_vec(), values: to_host(tensor) }
    }

    /// Takes from `old` each slice along `axis` that has the same name there.
    fn take_named(&mut self, old: &Self, axis: usize, [names, old_names]: [Vec<&str>; 2]) {
        let others = |array: &Self| [&array.shape[..axis], &array.shape[axis + 1..]].concat();
        if self.shape.len() != old.shape.len() || others(self) != others(old) {
            return;
        }
        let places: HashMap<&str, usize> = old_names.into_iter().zip(0..old.shape[axis]).collect();
        let width: usize = self.shape[axis + 1..].iter().product();
        for (new, old) in
            self.values.chunks_mut(self.shape[axis] * width).zip(old.values.chunks(old.shape[axis] * width))
        {
            for (slice, place) in
                new.chunks_mut(width).zip(&names).filter_map(|(slice, name)| Some((slice, places.get(name)?)))
            {
                slice.copy_from_slice(&old[place * width..][..width]);
            }
        }
    }
}

/// For a tensor with a slice for each word, relation or class: the axis, and the slices' names.
fn named_axis<'a>(tensor: &str, knowledge: &'a Knowledge) -> Option<(usize, Vec<&'a str>)> {
    let axis = usize::from(tensor.ends_with(".weight"));
    if matches!(tensor, "template.embedding" | "template.word_bias") {
        Some((0, (0..knowledge.vocabulary.len()).map(|word| knowledge.vocabulary.word(WordId(word))).collect()))
    } else if tensor.starts_with("reasoning.crf.geometry_output.") {
        Some((axis, knowledge.manual.relations().iter().map(String::as_str).collect()))
    } else if tensor.starts_with("reasoning.crf.literal.") {
        Some((axis, knowledge.classes.rows().iter().map(|class| class.name.as_str()).chain([""]).collect()))
    } else {
        None
    }
}

impl<B: Backend> McNoc<B> {
    /// A copy of every weight.
    pub fn weights(&self) -> Weights {
        let mut walk = Walk::default();
        self.visit(&mut walk);
        walk.weights
    }

    /// With `weights`, which belong to a model of `old`, wherever they fit. Words, relations and
    /// classes go by name, and a new one keeps the value that it has here.
    #[must_use]
    pub fn adopt(self, knowledge: &Knowledge, weights: &Weights, old: &Knowledge) -> Self {
        let mut own = self.weights();
        for (name, array, stored) in own.iter_mut().filter_map(|(name, array)| Some((name, array, weights.get(name)?)))
        {
            match named_axis(name, knowledge).zip(named_axis(name, old)) {
                Some(((axis, names), (_, old_names))) => array.take_named(stored, axis, [names, old_names]),
                None if array.shape == stored.shape => array.clone_from(stored),
                None => {}
            }
        }
        self.map(&mut Walk { path: Vec::new(), weights: own })
    }
}

/// Reads a module's weights into `weights`, or writes them from there.
#[derive(Default)]
struct Walk {
    path: Vec<String>,
    weights: Weights,
}

impl<B: Backend> ModuleVisitor<B> for Walk {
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

impl<B: Backend> ModuleMapper<B> for Walk {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        match self.weights.remove(&self.path.join(".")) {
            Some(array) => Param::from_tensor(floats(array.values, param.dims(), &param.device())),
            None => param,
        }
    }
}

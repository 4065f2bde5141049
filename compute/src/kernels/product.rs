//! Batched matrix products on the CPU. burn's own would sum in an order that depends on the CPU's vectors and caches.

use burn::prelude::*;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, View, add_matmul, zeros};

/// The matrices of a batch, one below another.
#[derive(Clone, Copy)]
struct Batch<'a> {
    all: View<'a>,
    count: usize,
    is_transposed: bool,
}

impl<'a> Batch<'a> {
    fn new(matrix: &'a Matrix, count: usize) -> Self {
        Self { all: matrix.view(), count, is_transposed: false }
    }

    fn transposed(self) -> Self {
        Self { is_transposed: true, ..self }
    }

    fn matrix(self, index: usize) -> View<'a> {
        let rows = self.all.shape()[0] / self.count;
        let matrix = self.all.rows(index * rows..(index + 1) * rows);
        if self.is_transposed { matrix.transposed() } else { matrix }
    }

    fn times(self, right: Self) -> Matrix {
        let [rows, _] = self.matrix(0).shape();
        let [_, columns] = right.matrix(0).shape();
        let mut sums = zeros(self.count * rows * columns);
        let products = sums.par_chunks_mut(rows * columns).enumerate();
        products.for_each(|(index, sums)| add_matmul(self.matrix(index), right.matrix(index), sums));
        Matrix::new(sums, columns)
    }
}

pub(crate) fn tuned<B: CpuBackend, const D: usize>(left: Tensor<B, D>, right: Tensor<B, D>) -> Tensor<B, D> {
    let mut shape = left.dims();
    let [depth, columns] = [shape[D - 1], right.dims()[D - 1]];
    let rows = shape[..D - 1].iter().product();
    let count: usize = right.dims()[..D - 2].iter().product();
    shape[D - 1] = columns;
    if rows * depth * columns == 0 {
        return Tensor::zeros(shape, &left.device());
    }
    let operands = [left.reshape([rows, depth]), right.reshape([count * depth, columns])];
    let product = B::fused(operands, |[left, right]| {
        let product = Batch::new(&left, count).times(Batch::new(&right, count));
        let backward = move |gradient: Matrix, [wants_left, wants_right]: [bool; 2]| {
            let [left, right, gradient] = [&left, &right, &gradient].map(|matrix| Batch::new(matrix, count));
            [
                wants_left.then(|| gradient.times(right.transposed())),
                wants_right.then(|| left.transposed().times(gradient)),
            ]
        };
        (product, backward)
    });
    product.reshape(shape)
}

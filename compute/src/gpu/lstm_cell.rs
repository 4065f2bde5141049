//! An LSTM's gates and cell, in one launch forwards and one backwards.

use burn::prelude::Tensor;
use cubecl::prelude::*;

use super::launch::{GpuBackend, Launcher, array};

/// What one LSTM computed at one step.
#[derive(Clone, Debug)]
pub(super) struct LstmStep<B: GpuBackend> {
    /// `[rows, 4 × hidden]`, after their activations.
    gates: Tensor<B, 2>,
    /// It may have more rows.
    old_cell: Tensor<B, 2>,
    pub(super) cell: Tensor<B, 2>,
    pub(super) hidden: Tensor<B, 2>,
}

/// The gradients that the next step hands back. It has fewer rows where a sequence ends, and at the last step none.
#[derive(Clone)]
pub(super) struct Carried<B: GpuBackend> {
    pub(super) hidden: Tensor<B, 2>,
    pub(super) cell: Tensor<B, 2>,
}

impl<B: GpuBackend> LstmStep<B> {
    /// The gates are `sums` plus `addend`, from its row `first` on, or else plus its only row.
    pub(super) fn new(
        gpu: &Launcher<B>,
        sums: &Tensor<B, 2>,
        addend: &Tensor<B, 2>,
        first: usize,
        old_cell: Tensor<B, 2>,
    ) -> Self {
        let rows = sums.dims()[0];
        let width = old_cell.dims()[1];
        let gates = gpu.output([rows, 4 * width]);
        let [cell, hidden] = [(); 2].map(|()| gpu.output([rows, width]));
        let (cubes, size) = gpu.threads(rows * width);
        lstm::launch(
            &gpu.client,
            cubes,
            size,
            array(sums),
            array(addend),
            array(&old_cell),
            array(&gates),
            array(&cell),
            array(&hidden),
            rows,
            width,
            first,
            addend.dims()[0] - 1,
        );
        Self { gates, old_cell, cell, hidden }
    }

    /// The gradients of the gates' sums and of the old cell.
    pub(super) fn backward(
        &self,
        gpu: &Launcher<B>,
        grad_hidden: &Tensor<B, 2>,
        carried: Option<&Carried<B>>,
    ) -> (Tensor<B, 2>, Tensor<B, 2>) {
        let [rows, width] = self.cell.dims();
        let grad_gates = gpu.output([rows, 4 * width]);
        let grad_cell = gpu.output([rows, width]);
        let carried_rows = carried.map_or(0, |carried| carried.cell.dims()[0]);
        let unread = Carried { hidden: self.cell.clone(), cell: self.cell.clone() };
        let carried = carried.unwrap_or(&unread);
        let (cubes, size) = gpu.threads(rows * width);
        lstm_backward::launch(
            &gpu.client,
            cubes,
            size,
            array(&self.gates),
            array(&self.old_cell),
            array(&self.cell),
            array(grad_hidden),
            array(&carried.hidden),
            array(&carried.cell),
            array(&grad_gates),
            array(&grad_cell),
            rows,
            carried_rows,
            width,
        );
        (grad_gates, grad_cell)
    }
}

#[cube]
fn sigmoid(sum: f32) -> f32 {
    0.5 + 0.5 * f32::tanh(0.5 * sum)
}

#[cube(launch)]
fn lstm(
    sums: &Array<f32>,
    addend: &Array<f32>,
    old_cell: &Array<f32>,
    gates: &mut Array<f32>,
    cell: &mut Array<f32>,
    hidden: &mut Array<f32>,
    rows: usize,
    width: usize,
    first_addend_row: usize,
    last_addend_row: usize,
) {
    let row = ABSOLUTE_POS / width;
    if row < rows {
        let gate = row * 4 * width + ABSOLUTE_POS % width;
        let added = usize::min(first_addend_row + row, last_addend_row) * 4 * width + ABSOLUTE_POS % width;
        let input_gate = sigmoid(sums[gate] + addend[added]);
        let forget_gate = sigmoid(sums[gate + width] + addend[added + width]);
        let cell_gate = f32::tanh(sums[gate + 2 * width] + addend[added + 2 * width]);
        let output_gate = sigmoid(sums[gate + 3 * width] + addend[added + 3 * width]);
        gates[gate] = input_gate;
        gates[gate + width] = forget_gate;
        gates[gate + 2 * width] = cell_gate;
        gates[gate + 3 * width] = output_gate;
        let new_cell = forget_gate * old_cell[ABSOLUTE_POS] + input_gate * cell_gate;
        cell[ABSOLUTE_POS] = new_cell;
        hidden[ABSOLUTE_POS] = output_gate * f32::tanh(new_cell);
    }
}

#[cube(launch)]
fn lstm_backward(
    gates: &Array<f32>,
    old_cell: &Array<f32>,
    cell: &Array<f32>,
    grad_hidden: &Array<f32>,
    carried_hidden: &Array<f32>,
    carried_cell: &Array<f32>,
    grad_gates: &mut Array<f32>,
    grad_old_cell: &mut Array<f32>,
    rows: usize,
    carried_rows: usize,
    width: usize,
) {
    let row = ABSOLUTE_POS / width;
    if row < rows {
        let gate = row * 4 * width + ABSOLUTE_POS % width;
        let input_gate = gates[gate];
        let forget_gate = gates[gate + width];
        let cell_gate = gates[gate + 2 * width];
        let output_gate = gates[gate + 3 * width];
        let mut of_hidden = grad_hidden[ABSOLUTE_POS];
        let mut of_cell = 0.0f32;
        if row < carried_rows {
            of_hidden += carried_hidden[ABSOLUTE_POS];
            of_cell = carried_cell[ABSOLUTE_POS];
        }
        let activated = f32::tanh(cell[ABSOLUTE_POS]);
        of_cell += of_hidden * output_gate * (1.0 - activated * activated);
        grad_gates[gate] = of_cell * cell_gate * input_gate * (1.0 - input_gate);
        grad_gates[gate + width] = of_cell * old_cell[ABSOLUTE_POS] * forget_gate * (1.0 - forget_gate);
        grad_gates[gate + 2 * width] = of_cell * input_gate * (1.0 - cell_gate * cell_gate);
        grad_gates[gate + 3 * width] = of_hidden * activated * output_gate * (1.0 - output_gate);
        grad_old_cell[ABSOLUTE_POS] = of_cell * forget_gate;
    }
}

//! Matrix products without tuning. burn compiles a dozen kernels for each new shape that it tunes, which takes NVRTC ten
//! seconds or more, and a run meets hundreds of shapes. These are compiled once for all, so burn gets only the largest.

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::prelude::Tensor;
use burn::tensor::TensorPrimitive;
use cubecl::prelude::{Tensor as Strided, *};

use super::launch::{GpuBackend, Launcher, array};

/// From this many multiplications on, tensor cores repay their tuning.
const TUNED_FROM: usize = 1 << 31;
/// A cube of `SIDE` × `SIDE` threads computes a tile, and each thread `BLOCK` × `BLOCK` of it.
const SIDE: usize = 16;
const BLOCK: usize = 4;
const TILE: usize = SIDE * BLOCK;
/// A product with fewer threads than this is divided along its depth, in stretches of at least `LEAST_STRETCH`.
const ENOUGH_THREADS: usize = 1 << 16;
const LEAST_STRETCH: usize = 256;

/// Both have the same batch dimensions, and any strides.
pub(super) fn product<B: GpuBackend, const D: usize>(left: Tensor<B, D>, right: Tensor<B, D>) -> Tensor<B, D> {
    let mut shape = left.dims();
    let [rows, depth, columns] = [shape[D - 2], shape[D - 1], right.dims()[D - 1]];
    shape[D - 1] = columns;
    let outputs: usize = shape.iter().product();
    if !(1..TUNED_FROM).contains(&(outputs * depth)) {
        return left.matmul(right);
    }
    let gpu = Launcher::<B>::new(&left.device());
    let batches = outputs / (rows * columns);
    let tiles = batches * rows.div_ceil(TILE) * columns.div_ceil(TILE);
    let is_tiled = rows.min(columns) >= SIDE;
    let threads = if is_tiled { tiles * SIDE * SIDE } else { outputs };
    let stretch = depth.div_ceil(ENOUGH_THREADS.div_ceil(threads)).max(LEAST_STRETCH).next_multiple_of(SIDE);
    let stretches = depth.div_ceil(stretch);

    let output = gpu.output(shape);
    let parts = (stretches > 1).then(|| gpu.output([stretches * outputs]));
    let sums = parts.as_ref().map_or_else(|| array(&output), array);
    let [left, right] = [left, right].map(|operand| operand.into_primitive().tensor().into_tensor_arg());
    let sizes = SizesLaunch::new(D, batches, rows, depth, columns, stretch, stretches);
    if is_tiled {
        let (cubes, size) = gpu.cubes(stretches * tiles, SIDE * SIDE);
        by_tiles::launch(&gpu.client, cubes, size, left, right, sums, sizes);
    } else {
        let (cubes, size) = gpu.threads(stretches * outputs);
        by_values::launch(&gpu.client, cubes, size, left, right, sums, sizes);
    }
    if let Some(parts) = parts {
        let (cubes, size) = gpu.threads(outputs);
        add_parts::launch(&gpu.client, cubes, size, array(&parts), array(&output), outputs, stretches);
    }
    output
}

#[derive(CubeLaunch, CubeType)]
struct Sizes {
    rank: usize,
    batches: usize,
    rows: usize,
    depth: usize,
    columns: usize,
    stretch: usize,
    stretches: usize,
}

/// Where matrix `batch` of `operand` starts.
#[cube]
fn matrix_start(operand: &Strided<f32>, rank: usize, batch: usize) -> usize {
    let mut rest = batch;
    let mut start = 0usize;
    for from_last in 0..rank - 2 {
        let axis = rank - 3 - from_last;
        start += rest % operand.shape(axis) * operand.stride(axis);
        rest /= operand.shape(axis);
    }
    start
}

#[cube(launch)]
fn by_values(left: &Strided<f32>, right: &Strided<f32>, sums: &mut Array<f32>, sizes: &Sizes) {
    let matrix = ABSOLUTE_POS / (sizes.rows * sizes.columns);
    if matrix < sizes.stretches * sizes.batches {
        let row = ABSOLUTE_POS / sizes.columns % sizes.rows;
        let column = ABSOLUTE_POS % sizes.columns;
        let of_left = matrix_start(left, sizes.rank, matrix % sizes.batches) + row * left.stride(sizes.rank - 2);
        let of_right = matrix_start(right, sizes.rank, matrix % sizes.batches) + column * right.stride(sizes.rank - 1);
        let left_step = left.stride(sizes.rank - 1);
        let right_step = right.stride(sizes.rank - 2);
        let first = matrix / sizes.batches * sizes.stretch;
        let mut sum = 0.0f32;
        for at in first..usize::min(first + sizes.stretch, sizes.depth) {
            sum += left[of_left + at * left_step] * right[of_right + at * right_step];
        }
        sums[ABSOLUTE_POS] = sum;
    }
}

/// The rows of a left operand, or the columns of a right one.
#[derive(CubeType)]
struct Lines {
    start: usize,
    /// From one line to the next.
    line_stride: usize,
    depth_stride: usize,
    /// The first of this cube's tile.
    first: usize,
    count: usize,
}

/// Copies `SIDE` values of each of a tile's lines, from `first` on, with 0 beyond the operand. Neighbouring threads read
/// neighbouring values.
#[cube]
fn stage(operand: &Strided<f32>, lines: &Lines, first: usize, depth: usize, staged: &mut SharedMemory<f32>) {
    #[unroll]
    for round in 0..BLOCK {
        let place = round * SIDE * SIDE + UNIT_POS as usize;
        let line = select(lines.depth_stride == 1, place / SIDE, place % TILE);
        let at = select(lines.depth_stride == 1, place % SIDE, place / TILE);
        let mut value = 0.0f32;
        if lines.first + line < lines.count && first + at < depth {
            value = operand[lines.start + (lines.first + line) * lines.line_stride + (first + at) * lines.depth_stride];
        }
        staged[at * (TILE + 1) + line] = value;
    }
}

#[cube(launch)]
fn by_tiles(left: &Strided<f32>, right: &Strided<f32>, sums: &mut Array<f32>, sizes: &Sizes) {
    let tiles_across = sizes.columns.div_ceil(TILE);
    let tiles_down = sizes.rows.div_ceil(TILE);
    let matrix = CUBE_POS / (tiles_across * tiles_down);
    let rows = Lines {
        start: matrix_start(left, sizes.rank, matrix % sizes.batches),
        line_stride: left.stride(sizes.rank - 2),
        depth_stride: left.stride(sizes.rank - 1),
        first: CUBE_POS / tiles_across % tiles_down * TILE,
        count: sizes.rows,
    };
    let columns = Lines {
        start: matrix_start(right, sizes.rank, matrix % sizes.batches),
        line_stride: right.stride(sizes.rank - 1),
        depth_stride: right.stride(sizes.rank - 2),
        first: CUBE_POS % tiles_across * TILE,
        count: sizes.columns,
    };
    // One more than a tile's side, so that a column of them lies in different banks.
    let mut staged_rows = SharedMemory::<f32>::new(SIDE * (TILE + 1));
    let mut staged_columns = SharedMemory::<f32>::new(SIDE * (TILE + 1));
    let mut block = Array::<f32>::new(BLOCK * BLOCK);
    #[unroll]
    for place in 0..BLOCK * BLOCK {
        block[place] = 0.0;
    }
    let own_row = UNIT_POS as usize / SIDE;
    let own_column = UNIT_POS as usize % SIDE;
    for round in 0..usize::min(sizes.stretch, sizes.depth).div_ceil(SIDE) {
        let first = matrix / sizes.batches * sizes.stretch + round * SIDE;
        stage(left, &rows, first, sizes.depth, &mut staged_rows);
        stage(right, &columns, first, sizes.depth, &mut staged_columns);
        sync_cube();
        for at in 0..SIDE {
            #[unroll]
            for place in 0..BLOCK * BLOCK {
                block[place] += staged_rows[at * (TILE + 1) + place / BLOCK * SIDE + own_row]
                    * staged_columns[at * (TILE + 1) + place % BLOCK * SIDE + own_column];
            }
        }
        sync_cube();
    }
    #[unroll]
    for place in 0..BLOCK * BLOCK {
        let row = rows.first + place / BLOCK * SIDE + own_row;
        let column = columns.first + place % BLOCK * SIDE + own_column;
        if matrix < sizes.stretches * sizes.batches && row < sizes.rows && column < sizes.columns {
            sums[(matrix * sizes.rows + row) * sizes.columns + column] = block[place];
        }
    }
}

#[cube(launch)]
fn add_parts(parts: &Array<f32>, sums: &mut Array<f32>, outputs: usize, stretches: usize) {
    if ABSOLUTE_POS < outputs {
        let mut sum = 0.0f32;
        for part in 0..stretches {
            sum += parts[part * outputs + ABSOLUTE_POS];
        }
        sums[ABSOLUTE_POS] = sum;
    }
}

pub(super) fn with_gradients<B: GpuBackend, const D: usize>(
    left: Tensor<Autodiff<B>, D>,
    right: Tensor<Autodiff<B>, D>,
) -> Tensor<Autodiff<B>, D> {
    let operands = [left.clone().inner(), right.clone().inner()];
    let output = product(operands[0].clone(), operands[1].clone()).into_primitive().tensor();
    let nodes = [left, right].map(|operand| operand.into_primitive().tensor().node);
    let output = match Product::<D>.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(operands, output),
        OpsKind::UnTracked(step) => step.finish(output),
    };
    Tensor::from_primitive(TensorPrimitive::Float(output))
}

#[derive(Debug)]
struct Product<const D: usize>;

impl<B: GpuBackend, const D: usize> Backward<B, 2> for Product<D> {
    type State = [Tensor<B, D>; 2];

    fn backward(self, ops: Ops<Self::State, 2>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let grad_output = Tensor::<B, D>::from_primitive(TensorPrimitive::Float(gradients.consume::<B>(&ops.node)));
        let [left, right] = ops.state.map(Tensor::transpose);
        for (parent, (first, second)) in ops.parents.iter().zip([(grad_output.clone(), right), (left, grad_output)]) {
            if let Some(parent) = parent {
                gradients.register::<B>(parent.id, product(first, second).into_primitive().tensor());
            }
        }
    }
}

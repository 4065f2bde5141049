//! A matrix that lies inside a slice.

use std::ops::Range;

use rayon::prelude::*;

use super::tile::LINE;

/// Rows and columns of borrowed values, at any strides.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) values: &'a [f32],
    pub(super) shape: [usize; 2],
    /// One of them is 1.
    pub(super) strides: [usize; 2],
}

impl<'a> View<'a> {
    /// `values`, as whole rows of `width`.
    pub fn new(values: &'a [f32], width: usize) -> Self {
        Self { values, shape: [values.len() / width.max(1), width], strides: [width, 1] }
    }

    /// Its rows and columns.
    pub fn shape(self) -> [usize; 2] {
        self.shape
    }

    /// With rows for columns.
    #[must_use]
    pub fn transposed(self) -> Self {
        let swapped = |[a, b]: [usize; 2]| [b, a];
        Self { values: self.values, shape: swapped(self.shape), strides: swapped(self.strides) }
    }

    /// Some of its rows.
    #[must_use]
    pub fn rows(self, range: Range<usize>) -> Self {
        let values = self.values.get(range.start * self.strides[0]..).unwrap_or_default();
        Self { values, shape: [range.len(), self.shape[1]], ..self }
    }

    /// Some of its columns.
    #[must_use]
    pub fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }

    /// Its values, column after column. They are turned a cache line of columns at a time.
    pub fn by_columns(self) -> Vec<f32> {
        let [rows, columns] = self.shape;
        let mut turned = vec![0.0; rows * columns];
        turned.par_chunks_mut(LINE * rows.max(1)).enumerate().for_each(|(line, strip)| {
            let count = strip.len() / rows;
            for row in 0..rows {
                for column in 0..count {
                    strip[column * rows + row] =
                        self.values[row * self.strides[0] + (LINE * line + column) * self.strides[1]];
                }
            }
        });
        turned
    }

    /// Copies it into `panel` as rows of `WIDTH`, which may be more than its own columns.
    pub(super) fn pack<const WIDTH: usize>(self, panel: &mut [f32]) {
        let [rows, columns] = self.shape;
        let (panel, _) = panel.as_chunks_mut::<WIDTH>();
        if self.strides[1] == 1 && columns == WIDTH {
            for (row, packed) in panel[..rows].iter_mut().enumerate() {
                packed.copy_from_slice(&self.values[row * self.strides[0]..][..WIDTH]);
            }
        } else if self.strides[1] == 1 {
            for (row, packed) in panel[..rows].iter_mut().enumerate() {
                packed[..columns].copy_from_slice(&self.values[row * self.strides[0]..][..columns]);
                packed[columns..].fill(0.0);
            }
        } else if rows > WIDTH {
            // A square at a time stays in the first cache while it is turned.
            for (top, square) in (0..rows).step_by(WIDTH).zip(panel.chunks_mut(WIDTH)) {
                self.rows(top..rows.min(top + WIDTH)).pack::<WIDTH>(square.as_flattened_mut());
            }
        } else {
            // Four columns at a time, which the compiler turns with vector shuffles.
            let column = |index: usize| &self.values[index * self.strides[1]..][..rows];
            for first in (0..columns / 4).map(|group| 4 * group) {
                let [a, b, c, d] = [0, 1, 2, 3].map(|offset| column(first + offset));
                for (row, (((&a, &b), &c), &d)) in panel.iter_mut().zip(a.iter().zip(b).zip(c).zip(d)) {
                    row[first..first + 4].copy_from_slice(&[a, b, c, d]);
                }
            }
            for index in columns / 4 * 4..WIDTH {
                let values = if index < columns { column(index) } else { &[] };
                panel[..rows]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, packed)| packed[index] = values.get(row).map_or(0.0, |&x| x));
            }
        }
    }

    /// Copies a matrix whose columns lie in one piece into tiles of `HIGH` rows: `[tiles, columns, HIGH]`.
    pub(super) fn gather<const HIGH: usize>(self, tiles: &mut [f32]) {
        let [rows, columns] = self.shape;
        let (tiles, _) = tiles.as_chunks_mut::<HIGH>();
        for column in 0..columns {
            let (whole, rest) = self.values[column * self.strides[1]..][..rows].as_chunks::<HIGH>();
            whole.iter().enumerate().for_each(|(tile, values)| tiles[tile * columns + column] = *values);
            if !rest.is_empty() {
                tiles[whole.len() * columns + column] = std::array::from_fn(|row| rest.get(row).map_or(0.0, |&x| x));
            }
        }
    }
}

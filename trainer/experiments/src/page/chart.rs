//! Curves and points, placed in the plot area of the page's SVG charts.

use serde::Serialize;

/// The plot area's width and height, as the page draws it.
const SIZE: [f64; 2] = [400.0, 200.0];
/// An axis has at most this many steps.
const STEPS: f64 = 5.0;

/// A curve, or one point with its interval.
#[derive(Serialize)]
pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) points: Vec<[f64; 2]>,
    pub(crate) interval: Option<[f64; 2]>,
}

#[derive(Serialize)]
pub(crate) struct Chart {
    title: String,
    across: &'static str,
    /// The place and the label of each tick, of each axis.
    ticks: [Vec<(f64, String)>; 2],
    series: Vec<Series>,
}

/// From one round number to another.
struct Axis {
    first: f64,
    step: f64,
    steps: usize,
}

impl Axis {
    fn covering(values: &[f64]) -> Self {
        let (low, high) =
            values.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
        let least = if high > low { (high - low) / STEPS } else { 1.0 };
        let power = 10_f64.powf(least.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0);
        let first = (low / step).floor() * step;
        Self { first, step, steps: (((high - first) / step).ceil() as usize).max(1) }
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.first) / (self.step * self.steps as f64)
    }
}

impl Chart {
    /// Nothing, if there is nothing to draw.
    pub(crate) fn new(title: &str, across: &'static str, mut series: Vec<Series>) -> Option<Self> {
        series.first()?;
        let axes = [0, 1].map(|axis| {
            let ends = series.iter().filter(|_| axis == 1).flat_map(|own| own.interval).flatten();
            Axis::covering(&Vec::from_iter(
                series.iter().flat_map(|own| &own.points).map(|point| point[axis]).chain(ends),
            ))
        });
        let place = |axis: usize, value: f64| {
            let share = axes[axis].share(value);
            (10.0 * SIZE[axis] * if axis == 0 { share } else { 1.0 - share }).round() / 10.0
        };
        for own in &mut series {
            own.points.iter_mut().for_each(|point| *point = [place(0, point[0]), place(1, point[1])]);
            own.interval = own.interval.map(|ends| ends.map(|end| place(1, end)));
        }
        let ticks = [0, 1].map(|axis| {
            let Axis { first, step, steps } = axes[axis];
            let digits = (-step.log10().floor()).max(0.0) as usize;
            (0..=steps)
                .map(|n| first + n as f64 * step)
                .map(|value| (place(axis, value), format!("{value:.digits$}")))
                .collect()
        });
        Some(Self { title: title.to_owned(), across, ticks, series })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_end_on_round_numbers_and_larger_values_lie_higher() {
        let series = Series { name: String::new(), points: vec![[0.0, 0.31], [1000.0, 0.7]], interval: None };
        let chart = Chart::new("", "", vec![series]).unwrap();
        assert_eq!(Vec::from_iter(chart.ticks[1].iter().map(|(_, label)| label)), ["0.3", "0.4", "0.5", "0.6", "0.7"]);
        assert_eq!(chart.series[0].points, [[0.0, 195.0], [400.0, 0.0]]);
    }
}

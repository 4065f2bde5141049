//! Curves and points, placed in the plot area of an SVG chart.

use serde::Serialize;

pub(crate) const TEMPLATE: &str = include_str!("chart.svg");
/// The plot area's width and height, as the page draws it.
const SIZE: [f64; 2] = [400.0, 200.0];
/// An axis has at most this many steps.
const STEPS: f64 = 5.0;

/// A curve, or one point.
#[derive(Serialize)]
pub(crate) struct Series {
    pub(crate) name: String,
    /// Its colour's number, which one row keeps in every chart.
    pub(crate) colour: usize,
    pub(crate) points: Vec<[f64; 2]>,
    /// The interval of each point, or of none.
    pub(crate) intervals: Vec<[f64; 2]>,
}

#[derive(Serialize)]
pub(crate) struct Chart {
    title: String,
    across: String,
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
    pub(crate) fn new(title: &str, across: &str, mut series: Vec<Series>) -> Option<Self> {
        series.first()?;
        let axes = [0, 1].map(|axis| {
            let ends = series.iter().filter(|_| axis == 1).flat_map(|line| &line.intervals).flatten().copied();
            Axis::covering(&Vec::from_iter(
                series.iter().flat_map(|line| &line.points).map(|point| point[axis]).chain(ends),
            ))
        });
        let place = |axis: usize, value: f64| {
            let share = axes[axis].share(value);
            (10.0 * SIZE[axis] * if axis == 0 { share } else { 1.0 - share }).round() / 10.0
        };
        for line in &mut series {
            line.points.iter_mut().for_each(|point| *point = [place(0, point[0]), place(1, point[1])]);
            line.intervals.iter_mut().flatten().for_each(|end| *end = place(1, *end));
        }
        let ticks = [0, 1].map(|axis| {
            let Axis { first, step, steps } = axes[axis];
            let digits = (-step.log10().floor()).max(0.0) as usize;
            (0..=steps)
                .map(|n| first + n as f64 * step)
                .map(|value| (place(axis, value), format!("{value:.digits$}")))
                .collect()
        });
        Some(Self { title: title.to_owned(), across: across.to_owned(), ticks, series })
    }

    /// As a file of its own, with its title and legend.
    pub(crate) fn svg(&self) -> Result<String, minijinja::Error> {
        let source = r#"{% from "chart.html" import figure %}{{ figure(chart) }}"#;
        super::templates()?.render_named_str("figure.html", source, minijinja::context! { chart => self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_end_on_round_numbers_and_larger_values_lie_higher() {
        let series =
            Series { name: String::new(), colour: 0, points: vec![[0.0, 0.31], [1000.0, 0.7]], intervals: vec![] };
        let chart = Chart::new("", "", vec![series]).unwrap();
        assert_eq!(Vec::from_iter(chart.ticks[1].iter().map(|(_, label)| label)), ["0.3", "0.4", "0.5", "0.6", "0.7"]);
        assert_eq!(chart.series[0].points, [[0.0, 195.0], [400.0, 0.0]]);
    }
}

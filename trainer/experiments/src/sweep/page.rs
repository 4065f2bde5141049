//! The `report.html` of a sweep.

use anyhow::Result;
use mcnoc_schemas::table;

use super::plan::SweepPlan;
use super::results::Results;
use crate::page::{Chart, Page, Series, losses};

pub(super) fn write(plan: &SweepPlan, Results { all, columns, tables, notes }: &Results) -> Result<()> {
    let mut runs = Vec::new();
    for (index, row) in plan.rows.iter().enumerate() {
        let first = plan.cells.iter().find(|cell| cell.row == index && plan.has_finished(cell));
        if let Some(cell) = first {
            runs.push((&*row.name, cell.run.resolve()?));
        }
    }
    let size =
        |row: &str| all.iter().find(|own| own.row == row && own.figure == "manual.size.triplets").map(|own| own.mean);
    let by_size = |[heading, figure]: &[String; 2]| {
        let point = |own: &&table::SweepResult| {
            let points = vec![[size(&own.row)?, own.mean]];
            Some(Series { name: own.row.clone(), points, interval: Some([own.low?, own.high?]) })
        };
        let series = Vec::from_iter(all.iter().filter(|own| own.figure == *figure).filter_map(|own| point(&own)));
        let sizes_differ = series.iter().any(|own| own.points[0][0] != series[0].points[0][0]);
        Chart::new(heading, "triplets in the manual", series).filter(|_| sizes_differ)
    };
    let split = Some(plan.split).filter(|_| !plan.manual_only);
    let trained = Vec::from_iter(runs.iter().filter(|_| split.is_some()).map(|(name, run)| (*name, run)));
    let page = Page {
        title: plan.title.clone(),
        cell: runs.first().map(|(name, _)| (*name).to_owned()),
        tables: tables.iter().map(|(heading, table)| (heading.clone(), table.rows.clone())).collect(),
        notes: notes.clone(),
        by_size: columns.iter().filter_map(by_size).collect(),
        losses: losses(&trained)?,
        ..runs.first().map(|(_, run)| Page::about(run, split)).transpose()?.unwrap_or_default()
    };
    page.write(&plan.folder)
}

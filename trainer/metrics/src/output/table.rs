//! A table of text, for a terminal, for Markdown and for LaTeX.

use std::collections::BTreeSet;

/// Rows of cells under a header. The first column is a label, and the rest are figures.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The header is the first.
    pub rows: Vec<Vec<String>>,
    /// The row and the column of each cell that Markdown and LaTeX set in bold.
    pub bold: BTreeSet<[usize; 2]>,
}

impl Table {
    /// The header is the first of `rows`.
    pub fn new(rows: Vec<Vec<String>>) -> Self {
        Self { rows, bold: BTreeSet::new() }
    }

    /// Sets the best figure of `column` in bold, along with any that is printed alike. If all are, none is the best.
    pub fn embolden_best(&mut self, column: usize, is_lower_better: bool) {
        let sign = if is_lower_better { -1.0 } else { 1.0 };
        let merit = |row: usize| Some((row, sign * self.rows[row].get(column)?.parse::<f64>().ok()?));
        let merits = Vec::from_iter((1..self.rows.len()).filter_map(merit));
        let best = merits.iter().map(|&(_, merit)| merit).fold(f64::MIN, f64::max);
        if merits.iter().any(|&(_, merit)| merit < best) {
            self.bold.extend(merits.iter().filter(|&&(_, merit)| merit == best).map(|&(row, _)| [row, column]));
        }
    }

    /// In aligned columns.
    pub fn plain(&self) -> String {
        let width = |column: usize| self.rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
        let cell = |(column, text): (usize, &String)| match (column, width(column).unwrap_or(0)) {
            (0, width) => format!("{text:<width$}"),
            (_, width) => format!("  {text:>width$}"),
        };
        let line = |row: &Vec<String>| String::from_iter(row.iter().enumerate().map(cell)).trim_end().to_owned();
        Vec::from_iter(self.rows.iter().map(line)).join("\n")
    }

    /// As GitHub renders it.
    pub fn markdown(&self) -> String {
        let escape = |c: char| if "\\|*`<[".contains(c) { format!("\\{c}") } else { c.to_string() };
        let mut lines = self.lines(escape, ["| ", " | ", " |"], ["**"; 2]);
        lines.insert(lines.len().min(1), format!("|---|{}", "--:|".repeat(self.figure_columns())));
        lines.join("\n")
    }

    /// A `tabular` that needs no package.
    pub fn latex(&self) -> String {
        let escape = |c: char| match c {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
            '\\' => "\\textbackslash{}".to_owned(),
            '~' => "\\textasciitilde{}".to_owned(),
            '^' => "\\textasciicircum{}".to_owned(),
            '<' | '>' | '|' => format!("${c}$"),
            '±' => "$\\pm$".to_owned(),
            // After a row's `\\`, a bare bracket would start its argument.
            '[' | '*' => format!("{{{c}}}"),
            _ => c.to_string(),
        };
        let mut lines = self.lines(escape, ["", " & ", " \\\\"], ["\\textbf{", "}"]);
        lines.insert(lines.len().min(1), "\\hline".to_owned());
        let columns = "r".repeat(self.figure_columns());
        format!("\\begin{{tabular}}{{l{columns}}}\n\\hline\n{}\n\\hline\n\\end{{tabular}}", lines.join("\n"))
    }

    fn figure_columns(&self) -> usize {
        self.rows.first().map_or(0, |header| header.len().saturating_sub(1))
    }

    fn lines(
        &self,
        escape: impl Fn(char) -> String,
        [start, between, end]: [&str; 3],
        [bold_start, bold_end]: [&str; 2],
    ) -> Vec<String> {
        let cell = |place: [usize; 2], text: &String| {
            let text = String::from_iter(text.chars().map(|c| escape(if c.is_control() { ' ' } else { c })));
            if self.bold.contains(&place) { format!("{bold_start}{text}{bold_end}") } else { text }
        };
        let line = |(row, texts): (usize, &Vec<String>)| {
            let cells = Vec::from_iter(texts.iter().enumerate().map(|(column, text)| cell([row, column], text)));
            format!("{start}{}{end}", cells.join(between))
        };
        self.rows.iter().enumerate().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let table = Table::new([["", "a_b"], ["50% \\x|y", "1.0"]].map(|row| row.map(Into::into).to_vec()).to_vec());
        assert_eq!(table.plain(), "          a_b\n50% \\x|y  1.0");
        assert_eq!(table.markdown(), "|  | a_b |\n|---|--:|\n| 50% \\\\x\\|y | 1.0 |");
        assert!(table.latex().contains(" & a\\_b \\\\\n\\hline\n50\\% \\textbackslash{}x$|$y & 1.0 \\\\\n"));
    }

    #[test]
    fn the_best_is_bold_with_its_ties_unless_all_tie() {
        let rows = [
            ["", "up", "down", "level"],
            ["a", "10.0", "2.0", "1.0"],
            ["b", "9.5", "", "1.0"],
            ["c", "10.0", "1.5", "1.0"],
        ];
        let mut table = Table::new(rows.map(|row| row.map(Into::into).to_vec()).to_vec());
        (1..4).for_each(|column| table.embolden_best(column, column == 2));
        assert_eq!(table.bold, [[1, 1], [3, 1], [3, 2]].into());
        assert!(table.markdown().ends_with("| c | **10.0** | **1.5** | 1.0 |"));
        assert!(table.latex().contains("a & \\textbf{10.0} & 2.0"));
    }
}

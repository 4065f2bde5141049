//! A table of text, for a terminal, for Markdown and for LaTeX.

/// Rows of cells under a header. The first column is a label, and the rest are figures.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The header is the first.
    pub rows: Vec<Vec<String>>,
}

impl Table {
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
        let mut lines = self.lines(escape, ["| ", " | ", " |"]);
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
        let mut lines = self.lines(escape, ["", " & ", " \\\\"]);
        lines.insert(lines.len().min(1), "\\hline".to_owned());
        let columns = "r".repeat(self.figure_columns());
        format!("\\begin{{tabular}}{{l{columns}}}\n\\hline\n{}\n\\hline\n\\end{{tabular}}", lines.join("\n"))
    }

    fn figure_columns(&self) -> usize {
        self.rows.first().map_or(0, |header| header.len().saturating_sub(1))
    }

    fn lines(&self, escape: impl Fn(char) -> String, [start, between, end]: [&str; 3]) -> Vec<String> {
        let cell =
            |text: &String| String::from_iter(text.chars().map(|c| escape(if c.is_control() { ' ' } else { c })));
        self.rows
            .iter()
            .map(|row| format!("{start}{}{end}", Vec::from_iter(row.iter().map(cell)).join(between)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let table =
            Table { rows: [["", "a_b"], ["50% \\x|y", "1.0"]].map(|row| row.map(Into::into).to_vec()).to_vec() };
        assert_eq!(table.plain(), "          a_b\n50% \\x|y  1.0");
        assert_eq!(table.markdown(), "|  | a_b |\n|---|--:|\n| 50% \\\\x\\|y | 1.0 |");
        assert!(table.latex().contains(" & a\\_b \\\\\n\\hline\n50\\% \\textbackslash{}x$|$y & 1.0 \\\\\n"));
    }
}

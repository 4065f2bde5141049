//! Tables with their headings and notes, as Markdown and as LaTeX.

use std::path::{Path, PathBuf};

use mcnoc_metrics::Table;
use mcnoc_schemas::Result;
use mcnoc_schemas::io::output;

pub(super) struct Document<'a> {
    pub(super) title: &'a str,
    pub(super) sections: Vec<Section>,
    /// What holds for all the sections.
    pub(super) notes: &'a [String],
}

pub(super) struct Section {
    pub(super) heading: String,
    pub(super) table: Table,
    pub(super) note: Option<String>,
}

impl Section {
    /// A section without a note for each heading and table.
    pub(super) fn bare(tables: &[(String, Table)]) -> Vec<Self> {
        tables.iter().cloned().map(|(heading, table)| Self { heading, table, note: None }).collect()
    }
}

impl Document<'_> {
    /// Writes Markdown to `path`, and LaTeX beside it with the ending `.tex`. It returns both files.
    pub(super) fn write(&self, path: &Path) -> Result<[PathBuf; 2]> {
        let latex = path.with_extension("tex");
        output::write(path, self.markdown())?;
        output::write(&latex, self.latex())?;
        Ok([path.to_owned(), latex])
    }

    pub(super) fn markdown(&self) -> String {
        let section = |Section { heading, table, note }: &Section| {
            let note = note.as_ref().map(|note| format!("{note}\n\n")).unwrap_or_default();
            format!("## {heading}\n\n{}\n\n{note}", table.markdown())
        };
        let sections = String::from_iter(self.sections.iter().map(section));
        format!("# {}\n\n{sections}{}\n", self.title, self.notes.join("\n\n"))
    }

    /// All but the tables is comments.
    fn latex(&self) -> String {
        let comment = |text: &str| format!("% {}\n", text.replace(char::is_control, " "));
        let section = |Section { heading, table, note }: &Section| {
            format!("\n{}{}{}\n", comment(heading), note.as_deref().map(comment).unwrap_or_default(), table.latex())
        };
        let notes = self.notes.iter().map(|note| comment(note));
        comment(self.title) + &String::from_iter(notes.chain(self.sections.iter().map(section)))
    }
}

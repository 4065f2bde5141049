//! The flags that say which columns of a list to read.

use mcnoc_schemas::table::captions::ColumnChoice;
use mcnoc_schemas::{Config, Result};

/// The columns of a list of captions, where their names do not tell.
#[derive(Debug, clap::Args)]
pub(crate) struct ColumnFlags {
    /// The column that names each image
    #[arg(long, value_name = "NAME")]
    image_column: Option<String>,
    /// The column of the captions, or several with commas between them
    #[arg(long, value_name = "NAME")]
    caption_column: Option<String>,
}

impl ColumnFlags {
    /// The columns that these flags name, or else the settings `captions.*` among `overrides`.
    pub(crate) fn choice(&self, overrides: &[String]) -> Result<ColumnChoice> {
        let settings = Config::overridden(overrides)?.captions;
        Ok(ColumnChoice::new(
            self.image_column.as_ref().unwrap_or(&settings.image_column),
            self.caption_column.as_ref().unwrap_or(&settings.caption_column),
        ))
    }
}

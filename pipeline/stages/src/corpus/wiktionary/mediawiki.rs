//! The pages of a MediaWiki XML dump, one at a time.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_schemas::Error;
use mcnoc_schemas::io::input;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

use super::wikitext;
use crate::corpus::records::{Accept, Flow, Record};
use crate::rejects::Damage;

/// A page's fields, still escaped. Of several revisions, the last stands.
#[derive(Default)]
struct Page {
    title: String,
    namespace: String,
    text: String,
}

/// Reads the English examples, quotations and definitions of every entry.
pub(super) fn read(path: &Path, accept: Accept) -> Flow {
    let mut reader = Reader::from_reader(input::open(path)?);
    let mut buffer = Vec::new();
    let mut content = Vec::new();
    let mut page = Page::default();
    let mut pages = 0;
    let mut is_dump = false;
    loop {
        let broken = |cause: &dyn Display| {
            let remedy = "the dump is cut short or damaged: get a complete copy";
            Error::input(path, cause, remedy).at(format!("after page {pages}"))
        };
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(|cause| broken(&cause))? {
            Event::Start(start) => {
                let field = match start.local_name().as_ref() {
                    "mediawiki" => {
                        is_dump = true;
                        continue;
                    }
                    other if !is_dump => {
                        let problem = format!("it starts with <{other}>, not <mediawiki>");
                        return Err(Error::input(path, problem, "name a MediaWiki XML dump").at("line 1"));
                    }
                    "title" => &mut page.title,
                    "ns" => &mut page.namespace,
                    "text" => &mut page.text,
                    _ => continue,
                };
                content.clear();
                *field = reader
                    .read_text_into(start.name(), &mut content)
                    .map_err(|cause| broken(&cause))?
                    .into_inner()
                    .into_owned();
            }
            Event::End(end) if end.local_name().as_ref() == "page" => {
                pages += 1;
                if accept(std::mem::take(&mut page).record(path, pages))?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Event::End(end) if end.local_name().as_ref() == "mediawiki" => return Ok(ControlFlow::Continue(())),
            Event::Eof => return Err(broken(&"it ends before </mediawiki>")),
            _ => {}
        }
    }
}

impl Page {
    fn record(self, path: &Path, number: usize) -> Record {
        // Dumps from before 2012 give the namespace only as the start of the title.
        let is_entry = if self.namespace.is_empty() { !self.title.contains(':') } else { self.namespace.trim() == "0" };
        if !is_entry || !self.text.contains("English") {
            return Ok(Vec::new());
        }
        let damage = |cause| Damage::new(path, format!("page {number}, `{}`", self.title), cause, &self.text);
        let title = unescape(&self.title).map_err(damage)?;
        let text = unescape(&self.text).map_err(damage)?;
        Ok(wikitext::senses(&text).into_iter().flat_map(|sense| sense.sentences(&title)).collect())
    }
}

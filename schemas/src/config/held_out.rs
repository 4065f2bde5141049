//! What "held out" covers: the objects, their synonyms, their kinds, and names that contain them.

use mcnoc_language::{WordForms, inflect};

use crate::config::DatasetSettings;
use crate::{ClassId, ClassTable, Result};

impl DatasetSettings {
    /// Each held-out object, with the words that count as naming it in held-out F1.
    pub fn scored_forms(&self) -> Vec<(String, WordForms)> {
        self.held_out.iter().map(|name| (name.clone(), WordForms::new(self.forms_of(name)))).collect()
    }

    fn forms_of(&self, name: &str) -> Vec<String> {
        self.forms.get(name).cloned().unwrap_or_else(|| vec![name.to_owned(), inflect::plural(name)])
    }
}

/// The held-out objects, resolved against the class table.
#[derive(Clone, Debug)]
pub struct HeldOut {
    objects: Vec<ClassId>,
    hidden: Vec<bool>,
    excluding: WordForms,
    revealing: WordForms,
}

impl HeldOut {
    /// Fails if the table lacks one of the objects.
    pub fn new(settings: &DatasetSettings, classes: &ClassTable) -> Result<Self> {
        let objects = settings.held_out.iter().map(|name| classes.require(name, "dataset.held_out"));
        let objects = objects.collect::<Result<Vec<_>>>()?;
        let mut words: Vec<String> = Vec::new();
        for name in &settings.held_out {
            words.extend(settings.forms_of(name));
            words.push(inflect::plural(name));
        }
        let excluding = WordForms::new(&words);
        for id in classes.ids().filter(|&id| classes.lineage(id).any(|kind| objects.contains(&kind))) {
            let class = &classes[id];
            words.push(class.name.clone());
            words.extend([&class.spoken, &class.synonyms, &class.plurals].into_iter().flatten().cloned());
        }
        let revealing = WordForms::new(words);
        let hidden = classes.rows().iter().map(|class| revealing.occur_in(&class.name)).collect();
        Ok(Self { objects, hidden, excluding, revealing })
    }

    /// The class of each object, in the order of the setting.
    pub fn objects(&self) -> &[ClassId] {
        &self.objects
    }

    /// Whether `class` may never be a training label: a held-out object, a kind of one (sofa bed),
    /// or a name that contains one (pizza cutter).
    pub fn hides(&self, class: ClassId) -> bool {
        self.hidden[class.0]
    }

    /// Whether `caption` takes its whole image out of training, by the benchmark's rule.
    pub fn excludes_image(&self, caption: &str) -> bool {
        self.excluding.named_in(caption)
    }

    /// Whether `caption` has any word for a held-out object or a kind of one.
    pub fn is_revealed_by(&self, caption: &str) -> bool {
        self.revealing.occur_in(caption)
    }
}

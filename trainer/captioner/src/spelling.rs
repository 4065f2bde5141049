//! Gives the user's words their capitals back, since a model writes in lower case.

use mcnoc_language::inflect;
use mcnoc_schemas::table::UserObject;

/// A longer word in capitals, such as LIDAR, is said as a word.
const MOST_SPELLED_LETTERS: usize = 4;
/// The letters whose names start with a vowel.
const VOWEL_LETTERS: &str = "AEFHILMNORSX";

/// Each as its words in lower case, and as it is to be written. The longest are first.
pub(crate) struct Spellings(Vec<(Vec<String>, Vec<String>)>);

impl Spellings {
    /// An object's `spellings`, and each word of its name that has a capital after its first letter. A first capital
    /// alone is as often a habit as a spelling.
    pub(crate) fn of<'a>(objects: impl Iterator<Item = &'a UserObject>) -> Self {
        let mut all = Vec::new();
        for object in objects {
            let words =
                [&object.name].into_iter().chain(object.spoken.iter().flatten()).flat_map(|name| name.split(' '));
            let marked = words.filter(|word| word.chars().skip(1).any(char::is_uppercase));
            for written in object.spellings.iter().map(String::as_str).chain(marked) {
                let lower = written.to_lowercase();
                let plural = inflect::plural(&lower);
                let written_plural = plural.strip_prefix(&lower).map(|ending| format!("{written}{ending}"));
                all.extend(
                    [(lower, written.to_owned())].into_iter().chain(written_plural.map(|written| (plural, written))),
                );
            }
        }
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_owned));
        let mut all = Vec::from_iter(all.iter().map(|(lower, written)| (words(lower), words(written))));
        all.retain(|(lower, _)| !lower.is_empty());
        all.sort_by_key(|(lower, _)| std::cmp::Reverse(lower.len()));
        Self(all)
    }

    pub(crate) fn apply(&self, caption: &mut String) {
        let mut words = Vec::from_iter(caption.split(' ').map(str::to_owned));
        for (lower, written) in &self.0 {
            for at in 0..words.len() {
                let last = at + lower.len() - 1;
                let Some(ending) = words.get(last).map(|word| if word.ends_with("'s") { "'s" } else { "" }) else {
                    break;
                };
                if words[at..=last].join(" ") == lower.join(" ") + ending {
                    words[at..=last].clone_from_slice(written);
                    words[last] += ending;
                    mend_article(&mut words[..at], &written[0]);
                }
            }
        }
        *caption = words.join(" ");
    }
}

/// "An RTG", and "a UAV".
fn mend_article(before: &mut [String], word: &str) {
    let letters = word.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default();
    let is_spelled = (1..=MOST_SPELLED_LETTERS).contains(&letters.len()) && letters.chars().all(char::is_uppercase);
    if let Some(article) = before.last_mut().filter(|last| is_spelled && matches!(last.as_str(), "a" | "an")) {
        *article = if letters.starts_with(|letter| VOWEL_LETTERS.contains(letter)) { "an" } else { "a" }.to_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capitals_come_back_in_either_number_and_with_their_article() {
        let mut vacuum = UserObject::named("Robot vacuum");
        vacuum.spellings = vec!["Roomba".into(), " ".into()];
        let objects = [vacuum, UserObject::named("RTG crane"), UserObject::named("UAV"), UserObject::named("iPod")];
        let mut caption = "a rtg crane by an uav's wing with two uavs an ipod a roomba and a robot vacuum".to_owned();
        Spellings::of(objects.iter()).apply(&mut caption);
        assert_eq!(caption, "an RTG crane by a UAV's wing with two UAVs an iPod a Roomba and a robot vacuum");
    }
}

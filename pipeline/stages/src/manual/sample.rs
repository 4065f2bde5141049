//! Smaller manuals for the paper's Table 4, and the controls.

use std::collections::{BTreeSet, HashMap, HashSet};

use mcnoc_schemas::config::{Control, ManualSettings};
use mcnoc_schemas::table::ManualEntry;
use mcnoc_schemas::{Config, Error, Result, seeded_rank};

use super::{key, objects};

/// Whether `config` asks for less than the whole, true manual.
pub(super) fn is_partial(Config { manual, sample, .. }: &Config) -> bool {
    manual.fraction < 1.0
        || manual.control != Control::None
        || sample.objects > 0
        || sample.triplets > 0
        || sample.triplet_fraction < 1.0
}

/// The sample and the control that `config` asks for.
pub(super) fn drawn(whole: &[ManualEntry], config: &Config) -> Result<Vec<ManualEntry>> {
    let seed = config.manual.seed;
    let size = &config.sample;
    let mut manual = sample(whole, config.manual.fraction, seed);
    let mut needed = Vec::new();
    if size.objects > 0 {
        (manual, needed) = with_objects(manual, size.objects, seed)?;
    }
    let count = match size.triplets {
        0 => ((manual.len() as f64 * size.triplet_fraction).round() as usize).max(needed.len()),
        count => count,
    };
    if !(needed.len()..=manual.len()).contains(&count) {
        let problem = format!("this draw of {} objects has {} triplets", objects(&manual).len(), manual.len());
        let remedy = format!("ask for {} to {}, or bring more text", needed.len().max(1), manual.len());
        return Err(Error::setting("sample.triplets", problem, remedy));
    }
    Ok(apply_control(with_triplets(manual, &needed, count, seed), &config.manual))
}

/// The triplets among exactly `count` objects, and the indices of a few of them that together name each object. An
/// object is drawn once it has a triplet with one that is there already, since a manual has no object without one.
fn with_objects(manual: Vec<ManualEntry>, count: usize, seed: u64) -> Result<(Vec<ManualEntry>, Vec<usize>)> {
    let names = shuffled_objects(&manual, seed);
    let refuse = |problem: String| Error::setting("sample.objects", problem, "ask for another number");
    if count > names.len() {
        return Err(refuse(format!("the manual has only {} objects", names.len())));
    }
    let ranks = HashMap::<&String, usize>::from_iter(names.iter().zip(0..));
    let mut neighbours = vec![BTreeSet::new(); names.len()];
    for entry in &manual {
        let [subject, object] = [&entry.subject, &entry.object].map(|name| ranks[name]);
        neighbours[subject].insert(object);
        neighbours[object].insert(subject);
    }
    let mut last = None;
    let mut kept = HashSet::new();
    let mut linked = BTreeSet::new();
    while kept.len() < count {
        let next = linked.pop_first().unwrap_or_else(|| {
            let first = (0..names.len()).find(|rank| !kept.contains(rank)).unwrap_or(0);
            // A new group needs room for two.
            if let Some(last) = last.filter(|_| kept.len() + 1 == count) {
                kept.remove(&last);
            }
            first
        });
        last = Some(next);
        kept.insert(next);
        linked.extend(neighbours[next].iter().copied().filter(|other| !kept.contains(other)));
    }
    let is_kept = |name: &String| kept.contains(&ranks[name]);
    let manual =
        Vec::from_iter(manual.iter().filter(|entry| is_kept(&entry.subject) && is_kept(&entry.object)).cloned());

    let mut named = HashSet::new();
    let names_another = |&index: &usize| named.insert(&manual[index].subject) | named.insert(&manual[index].object);
    let needed = shuffled_triplets(&manual, seed).into_iter().filter(names_another).collect();
    if named.len() < count {
        return Err(refuse(format!("this draw leaves one of its {count} objects without a triplet")));
    }
    Ok((manual, needed))
}

fn shuffled_triplets(manual: &[ManualEntry], seed: u64) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..manual.len());
    indices.sort_by_cached_key(|&index| seeded_rank(seed, &key(&manual[index]).join("\t")));
    indices
}

/// `count` triplets: those at the indices `needed`, and others at random.
fn with_triplets(manual: Vec<ManualEntry>, needed: &[usize], count: usize, seed: u64) -> Vec<ManualEntry> {
    if count == manual.len() {
        return manual;
    }
    let mut kept = BTreeSet::from_iter(needed.iter().copied());
    for index in shuffled_triplets(&manual, seed) {
        if kept.len() < count {
            kept.insert(index);
        }
    }
    kept.into_iter().map(|index| manual[index].clone()).collect()
}

fn shuffled_objects(manual: &[ManualEntry], seed: u64) -> Vec<String> {
    let mut names: Vec<String> = objects(manual).into_iter().cloned().collect();
    names.sort_by_cached_key(|name| seeded_rank(seed, name));
    names
}

/// The triplets among `fraction` of the objects. For one seed, smaller samples lie inside larger.
pub(super) fn sample(manual: &[ManualEntry], fraction: f64, seed: u64) -> Vec<ManualEntry> {
    let names = shuffled_objects(manual, seed);
    let kept: HashSet<&String> = names.iter().take((names.len() as f64 * fraction).round() as usize).collect();
    manual.iter().filter(|entry| kept.contains(&entry.subject) && kept.contains(&entry.object)).cloned().collect()
}

/// The shuffled control keeps the manual's size and shape, and gives every object another's triplets.
fn apply_control(mut manual: Vec<ManualEntry>, settings: &ManualSettings) -> Vec<ManualEntry> {
    match settings.control {
        Control::None => {}
        Control::Empty => manual.clear(),
        Control::Shuffled => {
            let names = shuffled_objects(&manual, settings.seed);
            let next: HashMap<&String, &String> = names.iter().zip(names.iter().cycle().skip(1)).collect();
            for entry in &mut manual {
                (entry.subject, entry.object) = (next[&entry.subject].clone(), next[&entry.object].clone());
                // No source says it. The user's own mark stays, since only such triplets are worded in captions.
                entry.sources.retain(|source| ManualEntry::is_own_source(source));
                entry.sources.insert(0, "shuffled".to_owned());
            }
            manual.sort_by(|a, b| (&a.subject, &a.relation, &a.object).cmp(&(&b.subject, &b.relation, &b.object)));
        }
    }
    manual
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complete(objects: usize) -> Vec<ManualEntry> {
        let entry = |n: usize| ManualEntry {
            subject: (n / objects).to_string(),
            object: (n % objects).to_string(),
            count: n as u64,
            ..ManualEntry::default()
        };
        (0..objects * objects).map(entry).collect()
    }

    #[test]
    fn fractions_give_the_object_counts_of_table_4_and_nest() {
        let samples = [1.0, 0.7, 0.5, 0.2].map(|fraction| sample(&complete(331), fraction, 4));
        let samples = samples.each_ref().map(|sample| objects(sample));
        assert_eq!(samples.each_ref().map(|names| names.len()), [331, 232, 166, 66]);
        assert!(samples.windows(2).all(|pair| pair[1].is_subset(&pair[0])));
        assert_ne!(samples[3], objects(&sample(&complete(331), 0.2, 5)));
    }

    #[test]
    fn the_papers_size_can_be_asked_for_and_samples_by_triplet_nest() {
        // Sparse enough for a draw of objects to leave some without a triplet.
        let whole = Vec::from_iter(complete(600).into_iter().filter(|entry| entry.count % 97 < 8));
        let draw = |overrides: &str| drawn(&whole, &Config::overridden(&[overrides.into()]).unwrap());
        for (count, triplets) in [(331, 8475), (331, 400), (9, 8)] {
            let manual = draw(&format!("sample.objects={count} sample.triplets={triplets}")).unwrap();
            assert_eq!((objects(&manual).len(), manual.len()), (count, triplets));
        }
        let [half, tenth] =
            ["sample.triplet_fraction=0.5", "sample.triplet_fraction=0.1"].map(|set| draw(set).unwrap());
        assert_eq!(half.len(), whole.len().div_ceil(2));
        assert!(HashSet::<_>::from_iter(tenth.iter().map(key)).is_subset(&half.iter().map(key).collect()));
        assert!(draw("sample.objects=601").unwrap_err().to_string().contains("only 600 objects"));
        assert!(draw("sample.objects=9 sample.triplets=99").unwrap_err().to_string().contains("sample.triplets"));
    }

    #[test]
    fn shuffling_moves_every_object_and_keeps_the_size() {
        let settings = ManualSettings { control: Control::Shuffled, ..Config::defaults().unwrap().manual };
        let manual = complete(9);
        let shuffled = apply_control(complete(9), &settings);
        assert_eq!((shuffled.len(), objects(&shuffled)), (81, objects(&manual)));
        assert!(shuffled.iter().all(|entry| entry.subject != manual[entry.count as usize].subject));
    }
}

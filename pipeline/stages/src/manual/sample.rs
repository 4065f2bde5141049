//! Smaller manuals for the paper's Table 4, and the controls.

use std::collections::{HashMap, HashSet};

use mcnoc_schemas::config::{Control, ManualSettings};
use mcnoc_schemas::seeded_rank;
use mcnoc_schemas::table::ManualEntry;

use super::objects;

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
pub(super) fn apply_control(mut manual: Vec<ManualEntry>, settings: &ManualSettings) -> Vec<ManualEntry> {
    match settings.control {
        Control::None => {}
        Control::Empty => manual.clear(),
        Control::Shuffled => {
            let names = shuffled_objects(&manual, settings.seed);
            let next: HashMap<&String, &String> = names.iter().zip(names.iter().cycle().skip(1)).collect();
            for entry in &mut manual {
                (entry.subject, entry.object) = (next[&entry.subject].clone(), next[&entry.object].clone());
            }
            manual.sort_by(|a, b| (&a.subject, &a.relation, &a.object).cmp(&(&b.subject, &b.relation, &b.object)));
        }
    }
    manual
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::Config;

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
    fn shuffling_moves_every_object_and_keeps_the_size() {
        let settings = ManualSettings { control: Control::Shuffled, ..Config::defaults().unwrap().manual };
        let manual = complete(9);
        let shuffled = apply_control(complete(9), &settings);
        assert_eq!((shuffled.len(), objects(&shuffled)), (81, objects(&manual)));
        assert!(shuffled.iter().all(|entry| entry.subject != manual[entry.count as usize].subject));
    }
}

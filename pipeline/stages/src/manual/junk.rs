//! Triplets that the kinds of their two classes rule out. Most come from a slip of the pen, such as "truck" for
//! "trunk", from a figure of speech, or from a wrong parse.

use mcnoc_schemas::{ClassId, ClassTable};

/// The kinds that may have a face, wear clothes and act.
const LIFELIKE: &[&str] = &["person", "animal", "toy", "sculpture", "seafood", "head", "face", "human body", "skull"];
const FACE_PARTS: &[&str] = &["ear", "eye", "mouth", "nose", "hair", "beard"];
const LIMBS: &[&str] = &["arm", "foot", "hand", "leg", "head", "face"];
const ACTS: &[&str] =
    &["wear", "eat", "drink", "ride", "drive", "read", "watch", "look at", "play", "play with", "throw"];
const NEVER_WORN: &[&str] = &["person", "animal", "vehicle", "building", "furniture", "food"];
/// A relation that ends in one of these says where something is, or where it goes.
const LOCATING: &str = "above across against along around at behind beside between by down in inside near of on over \
    through to under up with";
const NOT_LOCATING: &[&str] = &["of", "to", "make of", "belong to"];
/// What else an object does with a place, and a place with an object.
const ACTS_ON_PLACES: &[&str] =
    &["climb", "cross", "drink", "eat", "graze", "hang from", "have", "hold", "line", "touch"];
const ACTS_OF_PLACES: &[&str] = &["have", "cover", "surround"];

pub(super) fn is_junk(classes: &ClassTable, subject: ClassId, relation: &str, object: ClassId) -> bool {
    let is = |class: ClassId, kinds: &[&str]| classes.lineage(class).any(|kind| kinds.contains(&&*classes[kind].name));
    let is_body_part = |class: ClassId| is(class, FACE_PARTS) || is(class, LIMBS);
    let locates = || {
        LOCATING.split(' ').any(|word| relation.rsplit(' ').next() == Some(word)) && !NOT_LOCATING.contains(&relation)
    };
    match [subject, object].map(|class| classes.is_place(class)) {
        [true, true] => return true,
        [false, true] => {
            return is_body_part(subject) && relation == "have" || !(locates() || ACTS_ON_PLACES.contains(&relation));
        }
        [true, false] => {
            return is_body_part(object) && relation == "have" || !(locates() || ACTS_OF_PLACES.contains(&relation));
        }
        [false, false] => {}
    }
    // Without Open Images' hierarchy, nothing says that a dog is an animal.
    let is_lifeless = classes.find("animal").is_some() && !is(subject, LIFELIKE);
    match relation {
        "have" | "wear" if subject == object => true,
        "have" if is(object, FACE_PARTS) => is_lifeless && !(is(subject, &["vehicle"]) && is(object, &["nose"])),
        "have" if is(object, &["vehicle", "building"]) => is_lifeless && !is(subject, &["vehicle", "building"]),
        "have" if is(object, &["person"]) => is_body_part(subject) || is(subject, &["clothing"]),
        "wear" if is(object, NEVER_WORN) => true,
        _ => is_lifeless && ACTS.contains(&relation) && !is_body_part(subject),
    }
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::table::{Class, UserObject, join};

    use super::*;

    #[test]
    fn kinds_tell_junk_from_sense() {
        let kinds =
            [("dog", "animal"), ("car", "vehicle"), ("jet", "vehicle"), ("shirt", "clothing"), ("man", "person")];
        let roots = ["animal", "vehicle", "clothing", "person", "lamp", "eye", "nose", "leg"];
        let class = |(name, parent): (&str, &str)| Class {
            parent: Some(parent.into()),
            ..join::new_class(&UserObject::named(name))
        };
        let objects = ClassTable::new(kinds.into_iter().chain(roots.map(|name| (name, ""))).map(class).collect());
        let classes = ClassTable::new([objects.rows(), &join::places(&objects).unwrap()].concat());
        let judged = |triplet: &str| {
            let [subject, relation, object] = Vec::from_iter(triplet.split('/'))[..] else { unreachable!() };
            is_junk(&classes, classes.find(subject).unwrap(), relation, classes.find(object).unwrap())
        };
        let junk = "lamp/have/eye,lamp/have/car,shirt/have/man,shirt/ride/dog,man/wear/car,man/leave/city,sky/over/sea";
        assert!(junk.split(',').all(judged));
        let sense =
            "dog/have/eye,jet/have/nose,lamp/have/leg,man/have/car,dog/wear/shirt,dog/swim in/sea,road/have/car";
        assert!(!sense.split(',').any(judged));
    }
}

//! Which labels a CRF links, and through which relations.

/// A relation between two labels.
#[derive(Clone, Copy, Debug)]
pub struct Triplet {
    /// A label.
    pub subject: usize,
    /// The last index of the pairwise potentials.
    pub relation: usize,
    /// A label.
    pub object: usize,
    /// What its messages are multiplied by.
    pub strength: f32,
}

/// A triplet, seen from one of its two labels.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The other label.
    pub other: usize,
    /// The triplet's.
    pub relation: usize,
    /// Whether the other label is the subject.
    pub other_is_subject: bool,
    /// The triplet's.
    pub strength: f32,
}

impl Link {
    /// Its row among a node's messages: first those that the node sends as the subject, and then as the object.
    pub(super) fn message(&self, relations: usize) -> usize {
        usize::from(self.other_is_subject) * relations + self.relation
    }
}

/// A set of triplets, indexed by their labels.
#[derive(Debug)]
pub struct Links {
    pub(super) relations: usize,
    by_label: Vec<Vec<Link>>,
    /// The links of each subject, ordered by their object.
    by_subject: Vec<Vec<Link>>,
}

impl Links {
    /// No triplet may come twice, or lie outside `labels` and `relations`.
    pub fn new(labels: usize, relations: usize, triplets: impl IntoIterator<Item = Triplet>) -> Self {
        let mut by_label = vec![Vec::new(); labels];
        let mut by_subject = vec![Vec::new(); labels];
        for Triplet { subject, relation, object, strength } in triplets {
            let outgoing = Link { other: object, relation, other_is_subject: false, strength };
            by_subject[subject].push(outgoing);
            by_label[subject].push(outgoing);
            by_label[object].push(Link { other: subject, other_is_subject: true, ..outgoing });
        }
        by_subject.iter_mut().for_each(|links| links.sort_by_key(|link| link.other));
        Self { relations, by_label, by_subject }
    }

    /// Every triplet of `label`. A label beyond those that it was built for has none.
    pub fn of(&self, label: usize) -> &[Link] {
        self.by_label.get(label).map_or(&[], Vec::as_slice)
    }

    pub(super) fn between(&self, subject: usize, object: usize) -> &[Link] {
        let links = self.by_subject.get(subject).map_or(&[][..], Vec::as_slice);
        let from_object = &links[links.partition_point(|link| link.other < object)..];
        &from_object[..from_object.iter().take_while(|link| link.other == object).count()]
    }

    /// Every strength, as `[subject, object, relation]`.
    pub(super) fn dense(&self, labels: usize) -> Vec<f32> {
        let mut strengths = vec![0.0; labels * labels * self.relations];
        for (subject, links) in self.by_subject.iter().enumerate() {
            for link in links {
                strengths[(subject * labels + link.other) * self.relations + link.relation] = link.strength;
            }
        }
        strengths
    }
}

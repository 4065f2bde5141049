//! Inference in the CRF of one image, by mean field over each node's likeliest classes.

use mcnoc_schemas::{ClassId, RelationId};

use crate::spec::{Link, Manual};

/// One image's potentials, on the host.
pub(crate) struct Crf<'a> {
    /// θ of each real node, over all labels.
    pub(crate) unary: Vec<&'a [f32]>,
    /// L, as `[stride, stride, relations]`.
    pub(crate) pairwise: &'a [f32],
    pub(crate) stride: usize,
    pub(crate) manual: &'a Manual,
}

/// φ_ij + φ_ji (Eq. 5) between a candidate class of one node and one of another.
#[derive(Clone)]
struct Coupling {
    candidate: usize,
    other_node: usize,
    other_candidate: usize,
    potential: f32,
}

/// A node's belief in its candidate classes.
type Belief = Vec<(ClassId, f32)>;

impl Crf<'_> {
    /// Each node's marginal over all labels, after `sweeps` rounds. With none it is Eq. 2.
    pub(crate) fn marginals(&self, top_classes: usize, sweeps: usize) -> Vec<Vec<f32>> {
        let mut beliefs: Vec<Belief> = self.unary.iter().map(|unary| likeliest(unary, top_classes)).collect();
        if sweeps == 0 {
            beliefs.clear();
        }
        // Nodes update in turn, since each such update lowers the free energy and all at once may not.
        let couplings = self.couplings(&beliefs);
        for _ in 1..sweeps {
            for node in 0..beliefs.len() {
                let mut scores: Vec<f32> = beliefs[node].iter().map(|(class, _)| self.unary[node][class.0]).collect();
                for &Coupling { candidate, other_node, other_candidate, potential } in &couplings[node] {
                    scores[candidate] += potential * beliefs[other_node][other_candidate].1;
                }
                beliefs[node].iter_mut().zip(softmax(scores)).for_each(|(entry, belief)| entry.1 = belief);
            }
        }
        // The last sweep scores every label, so that context can raise one from outside the candidates.
        let mut scores: Vec<Vec<f32>> = self.unary.iter().map(|unary| unary.to_vec()).collect();
        for (sender, belief) in beliefs.iter().enumerate() {
            for (link, weight) in belief
                .iter()
                .flat_map(|&(class, weight)| self.manual.links(class).iter().map(move |link| (link, weight)))
            {
                for (node, scores) in scores.iter_mut().enumerate() {
                    scores[link.other.0] += weight * self.message(sender, link, node);
                }
            }
        }
        scores.into_iter().map(softmax).collect()
    }

    /// What a triplet of the class at `sender` adds to its other class at `receiver`.
    pub(crate) fn message(&self, sender: usize, link: &Link, receiver: usize) -> f32 {
        let (subject, object) = if link.other_is_subject { (receiver, sender) } else { (sender, receiver) };
        link.strength * self.relation(subject, object, link.relation)
    }

    fn relation(&self, subject: usize, object: usize, relation: RelationId) -> f32 {
        self.pairwise[(subject * self.stride + object) * self.manual.relation_count() + relation.0]
    }

    /// Those of each node.
    fn couplings(&self, beliefs: &[Belief]) -> Vec<Vec<Coupling>> {
        let candidates = || {
            let of_node = |(node, belief): (usize, &'_ Belief)| {
                Vec::from_iter(belief.iter().enumerate().map(|(n, entry)| (node, n, entry.0)))
            };
            beliefs.iter().enumerate().flat_map(of_node)
        };
        let all: Vec<(usize, usize, ClassId)> = candidates().collect();
        let mut couplings = vec![Vec::new(); beliefs.len()];
        for &(i, a, subject) in &all {
            for &(j, b, object) in all.iter().filter(|(j, ..)| *j != i) {
                if let relations @ [_, ..] = self.manual.between(subject, object) {
                    let potential =
                        relations.iter().map(|&(relation, strength)| strength * self.relation(i, j, relation)).sum();
                    couplings[i].push(Coupling { candidate: a, other_node: j, other_candidate: b, potential });
                    couplings[j].push(Coupling { candidate: b, other_node: i, other_candidate: a, potential });
                }
            }
        }
        couplings
    }
}

fn likeliest(unary: &[f32], count: usize) -> Belief {
    let mut classes: Vec<usize> = (0..unary.len()).collect();
    classes.sort_by(|&a, &b| unary[b].total_cmp(&unary[a]));
    classes.truncate(count);
    let beliefs = softmax(classes.iter().map(|&class| unary[class]).collect());
    classes.into_iter().map(ClassId).zip(beliefs).collect()
}

fn softmax(mut scores: Vec<f32>) -> Vec<f32> {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - highest).exp());
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
    scores
}

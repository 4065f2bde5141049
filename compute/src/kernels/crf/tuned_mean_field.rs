//! Mean field in one graph, tuned for the CPU.

use super::{Graph, LANES, Links, MeanField, add_row};
use crate::cpu::simd;
use crate::vectorised;

/// `[nodes, labels]`.
pub(super) fn field(graph: Graph, links: &Links, MeanField { top_labels, sweeps }: MeanField) -> Vec<f32> {
    let count = top_labels.min(graph.labels);
    let candidates = graph.candidates(count);
    let unary_of = |(index, label): (usize, &usize)| graph.unary[index / count * graph.labels + label];
    let unary = Vec::from_iter(candidates.iter().enumerate().map(unary_of));
    let mut beliefs = unary.clone();
    beliefs.chunks_mut(count).for_each(|belief| _ = simd::softmax(belief, 1.0, 1.0));
    let couplings = if sweeps > 1 { couplings(graph, links, &candidates, count) } else { Vec::new() };
    for _ in 1..sweeps {
        for first in (0..candidates.len()).step_by(count) {
            // No candidate is coupled with one of its own node.
            for variable in first..first + count {
                let heard: f32 =
                    couplings[variable].iter().map(|&(other, potential)| potential * beliefs[other as usize]).sum();
                beliefs[variable] = unary[variable] + heard;
            }
            simd::softmax(&mut beliefs[first..first + count], 1.0, 1.0);
        }
    }
    last_sweep(graph, links, &candidates, &beliefs, count)
}

/// For each candidate, each candidate of another node that it is linked with, and the potential between the two.
fn couplings(graph: Graph, links: &Links, candidates: &[usize], count: usize) -> Vec<Vec<(u32, f32)>> {
    // Nodes share many of their candidates, so each pair of labels is looked up once.
    let mut by_label = Vec::from_iter(0..candidates.len());
    by_label.sort_by_key(|&candidate| candidates[candidate]);
    let alike = Vec::from_iter(by_label.chunk_by(|&a, &b| candidates[a] == candidates[b]));
    let mut couplings = vec![Vec::new(); candidates.len()];
    for (subjects, objects) in alike.iter().flat_map(|subjects| alike.iter().map(move |objects| (subjects, objects))) {
        let between = links.between(candidates[subjects[0]], candidates[objects[0]]);
        if between.is_empty() {
            continue;
        }
        for &subject in *subjects {
            for &object in objects.iter().filter(|&&object| object / count != subject / count) {
                let relations = graph.relations(subject / count, object / count);
                let potential = between.iter().map(|link| link.strength * relations[link.relation]).sum();
                couplings[subject].push((object as u32, potential));
                couplings[object].push((subject as u32, potential));
            }
        }
    }
    couplings
}

fn last_sweep(graph: Graph, links: &Links, candidates: &[usize], beliefs: &[f32], count: usize) -> Vec<f32> {
    // Each receiver has a column of the messages and of the field.
    let nodes = candidates.len() / count;
    let width = nodes.next_multiple_of(LANES);
    let mut messages = vec![0.0; 2 * links.relations * width];
    let mut field = vec![0.0; graph.labels * width];
    for (sender, (labels, weights)) in candidates.chunks(count).zip(beliefs.chunks(count)).enumerate() {
        for receiver in 0..nodes {
            let both_ways = graph.relations(sender, receiver).iter().chain(graph.relations(receiver, sender));
            messages.chunks_exact_mut(width).zip(both_ways).for_each(|(row, &value)| row[receiver] = value);
        }
        vectorised! {
            for (&label, weight) in labels.iter().zip(weights) {
                for link in links.of(label) {
                    let message = link.message(links.relations);
                    add_row(&mut field, link.other, &messages, message, weight * link.strength, width);
                }
            }
        }
    }
    (0..nodes).flat_map(|node| field.chunks_exact(width).map(move |row| row[node])).collect()
}

//! Puts the learned unary and the detector's logits on one scale, so that training does no harm to an unseen class.
//!
//! Training labels only seen classes, and so raises them all above the others: a tiger becomes a zebra. What it
//! learns is right among the seen classes alone. So they keep its order and its gaps, anchored where the detector puts
//! the best of them, and every other class keeps the detector's logit.

use mcnoc_schemas::ClassId;

/// Changes one region's `unary`, given its `detected` logits. An unseen class that the detector ranks first stays first.
pub(crate) fn anchor(unary: &mut [f32], detected: &[f32], is_seen: impl Fn(ClassId) -> bool) {
    let seen = (0..detected.len()).filter(|&class| is_seen(ClassId(class)));
    let best = seen.max_by(|&a, &b| unary[a].total_cmp(&unary[b]));
    let shift = best.map_or(0.0, |best| detected[best] - unary[best]);
    for (class, (score, &logit)) in unary.iter_mut().zip(detected).enumerate() {
        *score = if is_seen(ClassId(class)) { *score + shift } else { logit };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seen_classes_keep_their_gaps_and_an_unseen_one_keeps_its_lead() {
        let mut unary = [9.0, 7.0, -5.0, -1e9];
        anchor(&mut unary, &[-2.0, -1.0, 0.5], |class| class.0 < 2);
        assert_eq!(unary, [-2.0, -4.0, 0.5, -1e9]);
    }
}

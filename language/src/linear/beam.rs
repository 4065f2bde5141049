//! Beam search over sequences of actions, and learning from where it goes most wrong, after Huang,
//! Fayong and Guo, "Structured Perceptron with Inexact Search".

use super::{Feature, Learner, Weight, Weights};

/// A task that is done in a fixed number of actions, each scored by the sum of its slots.
pub(crate) trait System<const SLOTS: usize> {
    type State: Copy + Default;

    fn steps(&self) -> usize;
    fn features(&self, state: &Self::State, out: &mut Vec<Feature>);
    /// At least one action.
    fn actions(&self, state: &Self::State) -> impl Iterator<Item = usize>;
    fn slots(action: usize) -> impl Iterator<Item = usize>;
    fn apply(&mut self, state: &Self::State, action: usize) -> Self::State;
}

#[derive(Clone, Copy)]
pub(crate) struct Beam {
    pub(crate) width: usize,
    /// A hypothesis this many updates behind the best is dropped, so easy text is searched greedily.
    pub(crate) reach: i32,
}

#[derive(Clone, Copy, Default)]
struct Hypothesis<S> {
    state: S,
    score: i32,
    parent: usize,
    action: usize,
    /// Whether it has followed the right actions so far, while learning.
    is_right: bool,
}

/// Every hypothesis kept, and the best one after each step.
struct Lattice<S> {
    hypotheses: Vec<Hypothesis<S>>,
    leaders: Vec<usize>,
}

impl<S: Copy> Lattice<S> {
    /// The states and actions that lead to a hypothesis, from first to last.
    fn path(&self, mut index: usize) -> Vec<(S, usize)> {
        let mut path = Vec::with_capacity(self.leaders.len());
        while index > 0 {
            let Hypothesis { parent, action, .. } = self.hypotheses[index];
            path.push((self.hypotheses[parent].state, action));
            index = parent;
        }
        path.reverse();
        path
    }
}

impl Beam {
    /// The best actions, each with the state that it is taken in.
    pub(crate) fn search<const SLOTS: usize, S: System<SLOTS>>(
        self,
        system: &mut S,
        weights: &Weights,
    ) -> Vec<(S::State, usize)> {
        let lattice = self.explore(system, weights, &[], 0);
        lattice.path(lattice.leaders.last().copied().unwrap_or(0))
    }

    /// Updates `learner` unless the `right` actions beat all others by `margin` after every step.
    pub(crate) fn learn<const SLOTS: usize, S: System<SLOTS>>(
        self,
        system: &mut S,
        learner: &mut Learner,
        right: &[usize],
        margin: i32,
    ) {
        let lattice = self.explore(system, &learner.weights, right, margin);
        if lattice.leaders.iter().all(|&leader| lattice.hypotheses[leader].is_right) {
            return;
        }
        let mut features = Vec::new();
        let mut right_path = Vec::new();
        let mut state = S::State::default();
        let mut score = 0;
        let mut worst = (0, 0);
        for (&action, &leader) in right.iter().zip(&lattice.leaders) {
            describe(system, &state, &mut features);
            let scores = learner.weights.scores::<SLOTS>(&features);
            score += S::slots(action).map(|slot| scores[slot]).sum::<i32>();
            right_path.push((state, action));
            state = system.apply(&state, action);
            if !lattice.hypotheses[leader].is_right {
                worst = worst.max((lattice.hypotheses[leader].score - score, leader));
            }
        }
        let steps = right_path.into_iter().zip(lattice.path(worst.1));
        for (good, bad) in steps.skip_while(|(good, bad)| good.1 == bad.1) {
            for ((state, action), change) in [(good, 1), (bad, -1)] {
                describe(system, &state, &mut features);
                S::slots(action).for_each(|slot| learner.update(&features, slot, change));
            }
        }
    }

    fn explore<const SLOTS: usize, S: System<SLOTS>, W: Weight>(
        self,
        system: &mut S,
        weights: &Weights<W>,
        right: &[usize],
        margin: i32,
    ) -> Lattice<S::State> {
        let steps = system.steps();
        let reach = weights.worth(self.reach);
        let mut hypotheses = Vec::with_capacity(3 * steps + 1);
        hypotheses.push(Hypothesis { is_right: true, ..Hypothesis::default() });
        let mut leaders = Vec::with_capacity(steps);
        let mut features = Vec::with_capacity(128);
        let mut next: Vec<(i32, usize, usize, bool)> = Vec::with_capacity(self.width + 1);
        for step in 0..steps {
            let mut floor = i32::MIN;
            let first = leaders.last().copied().unwrap_or(0);
            for (parent, from) in hypotheses.iter().enumerate().skip(first) {
                // With one way on, a score would change no choice. Only learning compares it with another.
                let is_forced =
                    right.is_empty() && first + 1 == hypotheses.len() && system.actions(&from.state).nth(1).is_none();
                let scores = if is_forced {
                    [0; SLOTS]
                } else {
                    describe(system, &from.state, &mut features);
                    weights.scores::<SLOTS>(&features)
                };
                for action in system.actions(&from.state) {
                    let is_right = from.is_right && right.get(step) == Some(&action);
                    let head_start = if from.is_right && !is_right { margin } else { 0 };
                    let score = from.score + head_start + S::slots(action).map(|slot| scores[slot]).sum::<i32>();
                    if score > floor {
                        next.insert(next.partition_point(|other| other.0 >= score), (score, parent, action, is_right));
                        next.truncate(self.width);
                        floor = next.get(self.width - 1).map_or(i32::MIN, |last| last.0).max(next[0].0 - reach);
                    }
                }
            }
            leaders.push(hypotheses.len());
            let lowest = next[0].0 - reach;
            for (score, parent, action, is_right) in next.drain(..).take_while(|kept| kept.0 >= lowest) {
                let state = system.apply(&hypotheses[parent].state, action);
                hypotheses.push(Hypothesis { state, score, parent, action, is_right });
            }
        }
        Lattice { hypotheses, leaders }
    }
}

fn describe<const SLOTS: usize, S: System<SLOTS>>(system: &S, state: &S::State, features: &mut Vec<Feature>) {
    features.clear();
    system.features(state, features);
}

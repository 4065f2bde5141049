//! Beam search, for many captions at once, each after a forced prefix and under constraints.
//!
//! As in Anderson et al., "Guided Open Vocabulary Image Captioning with Constrained Beam Search", each set
//! of constraints that have been met has a beam of its own.

use mcnoc_compute::kernels::tokens::{BARRED, Continuation, Ranked, RankedRow, Ranking};

use crate::generator::{NextTokens, Row};
use crate::text::{MOST_TOKENS_A_WORD, TokenId, kind};

/// A language model that keeps one state a row.
pub(crate) trait Scorer {
    fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens>;

    /// Whether `token` joins the word before it.
    fn continues_word(&self, _token: TokenId) -> bool {
        false
    }

    /// For a forced token that lies outside the vocabulary: those in it wherever any of which it would fit.
    fn donors(&self, _token: TokenId) -> Option<&[TokenId]> {
        None
    }

    /// What it costs, in log-probability, to say `token` a second time.
    fn repeat_cost(&self, _token: TokenId) -> f32 {
        0.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Beam {
    pub(crate) width: usize,
    /// The finished captions that a search returns at most.
    pub(crate) results: usize,
    pub(crate) max_words: usize,
    pub(crate) length_penalty: f32,
}

/// What a caption must have. The prefix and each run are whole words.
#[derive(Clone, Default)]
pub(crate) struct Search {
    pub(crate) prefix: Vec<TokenId>,
    /// Whether the prefix is the whole caption, however long, which is then only scored.
    pub(crate) is_complete: bool,
    /// For each thing that it must name after that, the runs of tokens that would do.
    pub(crate) constraints: Vec<Vec<Vec<TokenId>>>,
    /// Tokens that it says only if they are forced.
    pub(crate) barred: Vec<TokenId>,
}

/// A finished caption.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) tokens: Vec<TokenId>,
    /// Its log-probability, normalised by its length.
    pub(crate) score: f32,
}

struct Hypothesis<'a> {
    tokens: Vec<TokenId>,
    words: usize,
    /// The tokens that its last word may still take. A forced word takes none.
    room_in_word: usize,
    /// A bit for each constraint that it has met, or is in the middle of.
    met: usize,
    /// The tokens that it must say next.
    pending: &'a [TokenId],
    log_probability: f32,
    parent: usize,
}

/// A hypothesis's index, and the token that it could go on with.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    total: f32,
    index: usize,
    token: TokenId,
    is_forced: bool,
    pending: &'a [TokenId],
}

impl Hypothesis<'_> {
    /// Whether it may choose its next token, or start on a constraint.
    fn is_free(&self, search: &Search) -> bool {
        self.pending.is_empty() && !search.is_complete
    }
}

/// The hypotheses that have met the same constraints.
fn by_constraints_met<'b, 'a>(beam: &'b [Hypothesis<'a>]) -> impl Iterator<Item = &'b [Hypothesis<'a>]> {
    beam.chunk_by(|a, b| a.met == b.met)
}

impl Beam {
    /// The best captions of each search, the best first. None is empty, and of `kinds`, only the tokens of words are said
    /// unless they are forced. There are none if the forced tokens do not fit.
    pub(crate) fn search(self, scorer: &mut impl Scorer, kinds: &[u32], searches: &[Search]) -> Vec<Vec<Found>> {
        let start = |prefix| {
            vec![Hypothesis {
                tokens: Vec::new(),
                words: 0,
                room_in_word: 0,
                met: 0,
                pending: prefix,
                log_probability: 0.0,
                parent: 0,
            }]
        };
        let mut beams: Vec<Vec<Hypothesis>> = searches.iter().map(|search| start(&search.prefix)).collect();
        let mut best = vec![Vec::new(); searches.len()];
        loop {
            let row = |prompt, h: &Hypothesis| Row {
                prompt,
                parent: h.parent,
                token: *h.tokens.last().unwrap_or(&TokenId::BOUNDARY),
            };
            let rows: Vec<Row> =
                (0..).zip(&beams).flat_map(|(search, beam)| beam.iter().map(move |h| row(search, h))).collect();
            if rows.is_empty() {
                return best;
            }
            let mut asked = Vec::new();
            for (beam, search) in beams.iter().zip(searches) {
                let ask = |alike: &[Hypothesis]| {
                    alike.iter().map(|hypothesis| self.ask(scorer, hypothesis, search)).collect()
                };
                asked.extend(by_constraints_met(beam).map(ask));
            }
            let mut ranked = scorer.step(&rows).rank(&Ranking { kinds, beams: asked, width: self.width }).into_iter();
            let mut first_row = 0;
            for ((beam, search), best) in beams.iter_mut().zip(searches).zip(&mut best) {
                let next = self.advance(scorer, beam, &mut ranked, first_row, search, best);
                first_row += std::mem::replace(beam, next).len();
            }
        }
    }

    /// Each run that `hypothesis` may go on with, and the constraints that it will then have met.
    fn forced_runs<'a>(
        self,
        scorer: &impl Scorer,
        hypothesis: &Hypothesis<'a>,
        search: &'a Search,
    ) -> Vec<(usize, &'a [TokenId])> {
        let &Hypothesis { words, met, pending, .. } = hypothesis;
        let mut runs = vec![(met, pending)];
        if hypothesis.is_free(search) {
            for (bit, forms) in search.constraints.iter().enumerate().filter(|(bit, _)| met & (1 << bit) == 0) {
                runs.extend(forms.iter().map(|run| (met | (1 << bit), &run[..])));
            }
        }
        let added = |run: &[TokenId]| run.iter().filter(|&&token| !scorer.continues_word(token)).count();
        runs.retain(|(_, run)| !run.is_empty() && (search.is_complete || words + added(run) <= self.max_words));
        runs
    }

    /// What may follow `hypothesis`. It looks up the end, and then the first token of each forced run, or its donors.
    fn ask(self, scorer: &impl Scorer, hypothesis: &Hypothesis, search: &Search) -> RankedRow {
        let &Hypothesis { ref tokens, words, room_in_word, log_probability, .. } = hypothesis;
        let mut lookups = vec![TokenId::BOUNDARY.0];
        for (_, run) in self.forced_runs(scorer, hypothesis, search) {
            lookups.extend(scorer.donors(run[0]).unwrap_or(&run[..1]).iter().map(|token| token.0));
        }
        let said = tokens
            .iter()
            .enumerate()
            .filter(|&(at, token)| !tokens[..at].contains(token) && scorer.donors(*token).is_none());
        let repeats = said.map(|(_, &token)| (token.0, scorer.repeat_cost(token)));
        let fitting = kind::only_if(words < self.max_words, kind::STARTS_WORD)
            | kind::only_if(room_in_word > 0, kind::CONTINUES_WORD);
        RankedRow {
            total: log_probability,
            allowed: kind::only_if(hypothesis.is_free(search), fitting),
            penalties: repeats.chain(search.barred.iter().map(|token| (token.0, BARRED))).collect(),
            lookups,
        }
    }

    /// Offers the end of each hypothesis to `best`, and returns the likeliest continuations. It takes the answers for
    /// `beam`, whose rows start at `first_row`, out of `ranked`.
    fn advance<'a>(
        self,
        scorer: &impl Scorer,
        beam: &[Hypothesis<'a>],
        ranked: &mut impl Iterator<Item = Ranked>,
        first_row: usize,
        search: &'a Search,
        best: &mut Vec<Found>,
    ) -> Vec<Hypothesis<'a>> {
        let mut next: Vec<Vec<Candidate>> = vec![Vec::new(); 1 << search.constraints.len()];
        let all_met = next.len() - 1;
        let mut offer = |met: usize, entry: Candidate<'a>| {
            let kept = &mut next[met];
            kept.insert(kept.partition_point(|other| other.total >= entry.total), entry);
            kept.truncate(self.width);
        };
        let mut first = 0;
        for (alike, Ranked { best: free, looked_up }) in by_constraints_met(beam).zip(ranked) {
            for (index, (hypothesis, looked_up)) in (first..).zip(alike.iter().zip(looked_up)) {
                let &Hypothesis { ref tokens, words, met, pending, log_probability: so_far, .. } = hypothesis;
                if met == all_met && pending.is_empty() && !tokens.is_empty() {
                    let score = self.normalise(so_far + looked_up[0], words);
                    let place = best.partition_point(|other| other.score >= score);
                    best.insert(place, Found { tokens: tokens.clone(), score });
                    best.truncate(self.results);
                }
                let mut scores = looked_up.into_iter().skip(1);
                for (met, run) in self.forced_runs(scorer, hypothesis, search) {
                    let of_any = |donors: &[TokenId]| scores.by_ref().take(donors.len()).map(f32::exp).sum::<f32>();
                    let borrowed = scorer.donors(run[0]).map(of_any).map(|sum| sum.clamp(f32::MIN_POSITIVE, 1.0).ln());
                    let total = so_far + borrowed.or_else(|| scores.next()).unwrap_or_default();
                    offer(met, Candidate { total, index, token: run[0], is_forced: true, pending: &run[1..] });
                }
            }
            for Continuation { row, token, total } in free {
                let candidate =
                    Candidate { total, index: first + row, token: TokenId(token), is_forced: false, pending: &[] };
                offer(alike[0].met, candidate);
            }
            first += alike.len();
        }
        // No token raises a log-probability, so a hypothesis that would lose at full length is lost.
        let to_beat = best.get(self.results - 1).map_or(f32::NEG_INFINITY, |last| last.score);
        let entries =
            next.into_iter().enumerate().flat_map(|(met, kept)| kept.into_iter().map(move |entry| (met, entry)));
        let extend = |(met, Candidate { total, index, token, is_forced, pending }): (usize, Candidate<'a>)| {
            let before = &beam[index];
            let continues_word = scorer.continues_word(token);
            let room_in_word = if continues_word { before.room_in_word } else { MOST_TOKENS_A_WORD };
            Hypothesis {
                tokens: [&before.tokens[..], &[token]].concat(),
                words: before.words + usize::from(!continues_word),
                room_in_word: if is_forced { 0 } else { room_in_word - 1 },
                met,
                pending,
                log_probability: total,
                parent: first_row + index,
            }
        };
        entries.filter(|(_, entry)| self.normalise(entry.total, self.max_words) > to_beat).map(extend).collect()
    }

    /// The end counts as a word.
    fn normalise(self, log_probability: f32, words: usize) -> f32 {
        log_probability / (words as f32 + 1.0).powf(self.length_penalty)
    }
}

#[cfg(test)]
mod tests;

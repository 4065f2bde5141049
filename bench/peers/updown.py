"""mcnoc's UpDown captioner in eager PyTorch, with the same layers, names and savings.

Each image is projected once for all its captions, whatever needs no recurrence is computed once, and captions are
packed, so that no step computes on one that has ended.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, linear
from torch.nn.utils.rnn import pack_sequence

# A region's box, area and score follow its feature. A cue has as many numbers after its name's vector.
EXTRA_INPUTS = 6
BOUNDARY = 0


@dataclass
class Sizes:
    """Those of the layers. A model with `cue` above 0 has the copy mechanism."""

    feature: int
    projection: int
    embedding: int
    hidden: int
    attention: int
    tokens: int
    cue: int = 0
    has_tags: bool = False


@dataclass
class Images:
    """Each is [images, nodes], and `inputs` and `tags` have one more axis."""

    inputs: Tensor
    real: Tensor
    shares: Tensor
    tags: Tensor | None = None


@dataclass
class Captions:
    """From the longest to the shortest. `cues` has zeros for a caption without one."""

    tokens: list[Tensor]
    images: Tensor
    weights: Tensor
    cues: Tensor | None = None


@dataclass
class Attended:
    """What some rows attend to: [rows, nodes, ...]."""

    keys: Tensor
    regions: Tensor
    padding: Tensor

    def rows(self, index: Tensor | slice) -> "Attended":
        return Attended(self.keys[index], self.regions[index], self.padding[index])


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, 1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * cell_gate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell


class UpDown(nn.Module):
    def __init__(self, sizes: Sizes, activation_dropout: float = 0.0, feature_dropout: float = 0.0) -> None:
        super().__init__()
        gates = 4 * sizes.hidden
        self.hidden = sizes.hidden
        self.activation_dropout = activation_dropout
        self.feature_dropout = feature_dropout
        self.embedding = nn.Parameter(0.2 * torch.rand(sizes.tokens, sizes.embedding) - 0.1)
        self.word_bias = nn.Parameter(torch.zeros(sizes.tokens))
        self.project = nn.Linear(sizes.feature + EXTRA_INPUTS, sizes.projection)
        self.from_word = nn.Linear(sizes.embedding, gates, bias=False)
        self.from_image = nn.Linear(sizes.projection, gates)
        self.from_state = nn.Linear(2 * sizes.hidden, gates, bias=False)
        self.key = nn.Linear(sizes.projection, sizes.attention)
        self.query = nn.Linear(sizes.hidden, sizes.attention, bias=False)
        self.score = nn.Linear(sizes.attention, 1, bias=False)
        self.language = nn.Linear(sizes.projection + 2 * sizes.hidden, gates)
        self.output = nn.Linear(sizes.hidden, sizes.embedding)
        if sizes.cue:
            self.from_cue = nn.Linear(sizes.cue, gates, bias=False)
        if sizes.has_tags:
            self.from_tag = nn.Linear(sizes.feature, sizes.projection, bias=False)

    def encode(self, images: Images) -> tuple[Attended, Tensor]:
        """Each image's regions, and its term of the attention LSTM's gates."""
        projected = self.project(dropout(images.inputs, self.feature_dropout))
        if images.tags is not None:
            projected = projected + self.from_tag(images.tags)
        regions = dropout(projected.relu(), self.activation_dropout)
        gates = self.from_image(images.shares[:, None].bmm(regions)[:, 0])
        return Attended(self.key(regions), regions, (images.real - 1) * 1e9), gates

    def advance(self, gates: Tensor, attended: Attended, state: list[Tensor]) -> list[Tensor]:
        h1, c1, h2, c2 = state
        h1, c1 = lstm_cell(gates + self.from_state(torch.cat([h1, h2], 1)), c1)
        scores = self.score((attended.keys + self.query(h1)[:, None]).tanh())[:, :, 0]
        mean = (scores + attended.padding).softmax(1)[:, None].bmm(attended.regions)[:, 0]
        h2, c2 = lstm_cell(self.language(torch.cat([mean, h1, h2], 1)), c2)
        return [h1, c1, h2, c2]

    def logits(self, hidden: Tensor) -> Tensor:
        return linear(self.output(hidden), self.embedding, self.word_bias)

    def forward(self, images: Images, captions: Captions) -> Tensor:
        """The loss of a caption: the sum over its tokens and its end, times its weight."""
        attended, gates = self.encode(images)
        attended, gates = attended.rows(captions.images), gates[captions.images]
        if captions.cues is not None:
            gates = gates + self.from_cue(dropout(captions.cues, self.feature_dropout))
        boundary = captions.images.new_tensor([BOUNDARY])
        inputs = pack_sequence([torch.cat([boundary, tokens]) for tokens in captions.tokens])
        targets = pack_sequence([torch.cat([tokens, boundary]) for tokens in captions.tokens]).data
        batch_sizes = inputs.batch_sizes.tolist()
        words = self.from_word(dropout(self.embedding[inputs.data], self.activation_dropout))

        state = [gates.new_zeros(len(gates), self.hidden)] * 4
        outputs = []
        for word in words.split(batch_sizes):
            if len(word) < len(gates):
                running = slice(len(word))
                attended, gates, state = attended.rows(running), gates[running], [part[running] for part in state]
            state = self.advance(word + gates, attended, state)
            outputs.append(state[2])
        losses = cross_entropy(
            self.logits(dropout(torch.cat(outputs), self.activation_dropout)), targets, reduction="none"
        )
        return losses @ torch.cat([captions.weights[:rows] for rows in batch_sizes]) / len(captions.tokens)

"""The interface that every model adapter has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from outsample.cache import Arrays
from outsample.data.samples import Samples
from outsample.data.tables import Table
from outsample.errors import InputError

if TYPE_CHECKING:
    from outsample.models.attacks import Attack

OUTPUTS = "outputs"  # the field that holds what a model's own head gives
DECISIONS = "decisions"  # the labels that it picks, where those need not follow from its outputs
CUT = "_cut"  # the entry of an item, and the field, that says whether the input was longer than the network reads

Item = np.ndarray | dict[str, np.ndarray]  # one input, prepared for a network; it may be of any length

_KINDS = {"image": "images", "table": "columns of a table", "set": "sets", "graph": "graphs"}


def wrong_kind(name: str, takes: Sequence[str], samples: Samples) -> InputError:
    inputs = samples.inputs
    wanted, given = (" or ".join(_KINDS.get(kind, kind) for kind in kinds) for kinds in (takes, [inputs.kind]))
    return InputError(
        f"{name} takes {wanted}, and the inputs in {samples.name} are {given}. Pass a --model for {given}, such as "
        f"{inputs.default_model}, or name another column with --input."
    )


@dataclass(frozen=True)
class Head:
    """A model's own, already fitted, outputs."""

    # "labels" are class names, one for each row; "values" are numbers to be taken as they are.
    gives: Literal["logits", "probabilities", "margins", "labels", "values"]
    width: int
    names: Sequence[Sequence[str]] | None = None  # for each output, its name and then its synonyms
    general: bool = False  # a published classifier, rather than the user's own for this very task
    complete: bool = False  # it can give any class of the data, so `--classes` is not for it


@dataclass
class Card:
    """All that can be known of a model without running it on the user's rows."""

    layers: list[str] = field(default_factory=list)  # those that are examined, the last being the model's embedding
    head: Head | None = None
    facts: list[tuple[str, str]] = field(default_factory=list)
    size: dict[str, float] = field(default_factory=dict)  # "parameters", "weight_norm", "multiply_adds"
    limit: str | None = None  # the most that it reads of an input, such as "256 tokens"
    towers: list[str] = field(default_factory=list)  # if it is CLIP-style: the kinds whose last layers share a space


class Model:
    """A source of embeddings, of predictions, or of an estimator to fit; or of several of these."""

    name: str
    card: Card
    step: int | None = None  # its place in a series of checkpoints
    task: str | None = None  # what it was built for, where that can be told
    reads_table: bool = False  # it takes its columns from the table itself, as they were read
    weights: Path | None = None  # the user's own file of them
    side: int | None = None  # the longer one of the pictures that it takes, once they are prepared
    untrained = False  # its weights are known to be random
    knows_its_rows = False  # and its classes: outsample fitted it, and kept a record

    def columns(self, table: Table) -> list[str]:
        """The table columns that hold its results, and so are no inputs."""
        return []

    def takes_table(self, text: pd.Series) -> bool:
        """Whether its input is a table's columns, even where one of them holds this free text."""
        return False

    def attach(self, samples: Samples) -> None:
        """Meet the data: check that the model can take it, and fill in the card."""

    def covers(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that it has results for."""
        return rows

    def run(self, samples: Samples, rows: np.ndarray) -> Arrays:
        """Each layer's embeddings and the head's OUTPUTS, for these rows."""
        raise NotImplementedError

    def poolings(self) -> dict[str, dict[str, str]]:
        """For each layer, each way to pool it, the usual one first, with the name that `reading` takes for it."""
        return {layer: {"given": layer} for layer in self.card.layers}

    def reading(self, names: Sequence[str], *, head: bool = False) -> "Model":
        """The model with these as its layers. A network then runs no further than it must."""
        return self

    def tower(self, samples: Samples) -> "Model":
        """Of a model with `card.towers`: the one for these samples' kind of input, attached to them."""
        raise NotImplementedError

    def used_rows(self, samples: Samples) -> np.ndarray:
        """A mask of the rows that it is known to have been fitted or chosen on."""
        return np.zeros(len(samples), bool)

    def estimator(self) -> Any | None:
        """A fresh, unfitted scikit-learn estimator, if this model can be fitted."""
        return None

    def features(self, samples: Samples, rows: np.ndarray) -> Any:
        """What its estimator receives."""
        return samples.inputs.features(rows)

    def release(self) -> None:
        """Free the weights. They are loaded again if they are needed."""


class Network(Model):
    """A model that is costly enough to be run in batches, and cached."""

    key: str  # changes whenever the weights or the preprocessing do
    preprocessing_key: str
    kind: str  # of the inputs that it has met
    device: str
    prefers_bfloat16: bool

    def field(self, layer: str) -> str:
        """The name under which a layer is cached, which includes how it is pooled."""
        raise NotImplementedError

    def preparer(self) -> Callable[[Any], Item]:
        """The function from one decoded input to what the network takes. It is safe in threads."""
        raise NotImplementedError

    def forward(self, batches: Iterator[Sequence[Item]], precision: str) -> Iterator[Arrays]:
        """The fields of each list of prepared inputs. A row's do not depend on the others in its list."""
        raise NotImplementedError

    def attacked(self, decoded: Sequence[Any], truth: np.ndarray, attack: "Attack") -> np.ndarray:
        """The attack's layer in float32, rows × strengths × width, once each input has been turned against it."""
        raise NotImplementedError

    def patches(self, decoded: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Of a vision transformer: each whole picture's last patch tokens, and the class token's attention to them."""
        raise NotImplementedError

    def moved(self, device: str) -> "Network":
        """The network for that device of another machine. Pickled, it carries its weights."""
        raise NotImplementedError

    def batch_size(self, precision: str) -> int:
        """Where inputs differ in length, it is for short ones."""
        raise NotImplementedError

    def batch_positions(self, precision: str) -> int | None:
        """The most that the padded lengths in a batch should add up to; None where all inputs have one size."""
        return None

    def length(self, item: Item) -> int:
        raise NotImplementedError

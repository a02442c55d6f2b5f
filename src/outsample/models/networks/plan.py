"""What is known of a network once it has been traced, as plain data: cached, it spares a rerun from importing torch."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from outsample.models.base import Card, Head

VERSION = 2  # raise it when a plan gains a field, or the same network would now be planned otherwise
STEM, POOLED, PROJECTED, OUTPUT = "stem", "pooled", "projected", "output"
_OVER_POSITIONS: tuple[Literal["mean", "deviation"], ...] = ("mean", "deviation")


@dataclass(frozen=True)
class Tap:
    name: str
    module: str
    side: Literal["input", "output"] = "output"
    call: int = 0  # which use of a module that runs more than once
    key: str = ""  # the entry of an output that is a mapping
    pooling: Literal["mean", "token", "last", "deviation"] = "mean"
    batch_axis: int = 0
    channel_axis: int = 1
    skip: int = 0  # leading register tokens, which stand for no patch

    @property
    def field(self) -> str:
        return f"{self.module}:{self.side}:{self.call}:{self.key}:{self.pooling}"

    def poolings(self) -> list["Tap"]:
        """The layer as it is usually read, then pooled in each other way, as `NAME:mean` or `NAME:deviation`."""
        # The class token comes first, and stands for no patch.
        patches = replace(self, skip=max(self.skip, 1)) if self.pooling == "token" else self
        others = [replace(patches, name=f"{self.name}:{way}", pooling=way) for way in _OVER_POSITIONS]
        return [self, *(tap for tap in others if tap.pooling != self.pooling)]


@dataclass(frozen=True)
class Plan:
    card: Card
    taps: list[Tap]  # one for each of the card's layers, then the head's if there is one
    shape: list[int]  # of one prepared input, or of its first array
    preprocessing_key: str
    device: str
    prefers_bfloat16: bool
    length: int | None = None  # of a short input, where inputs differ in length

    @staticmethod
    def from_json(value: dict[str, Any]) -> "Plan":
        card = value["card"]
        head = card["head"] and Head(**card["head"])
        card = replace(Card(**card), head=head, facts=[tuple(fact) for fact in card["facts"]])
        return replace(Plan(**value), card=card, taps=[Tap(**tap) for tap in value["taps"]])

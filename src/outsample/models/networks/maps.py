"""A network's layers before they are pooled."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from outsample.cache import Arrays
from outsample.models.base import OUTPUTS, Item
from outsample.models.networks import batches
from outsample.models.networks.feeds import Own
from outsample.models.networks.plan import Plan, Tap
from outsample.models.networks.session import Session
from outsample.models.networks.taps import hooked, tapped


def maps(session: Session, plan: Plan, items: Sequence[Item]) -> Arrays:
    """Rows × positions × channels, with one or two axes of positions. The items are all of one size.

    A layer is left out if its positions cannot be matched to the input's.
    """
    if isinstance(session.feed, Own):  # it may pad or reorder in ways that are not known
        return {}
    batch, calls, found = session.collate(items), Counter[str](), {}
    masks = batches.masks_in(batch)

    def record(tap: Tap, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any = None) -> None:
        calls[tap.name] += 1
        x: Tensor | None = tapped(tap, args, kwargs, output) if calls[tap.name] == tap.call + 1 else None
        if x is None or x.ndim not in (3, 4):
            return
        x = x.movedim(tap.batch_axis, 0).movedim(tap.channel_axis, -1)
        if masks and x.ndim == 3 and x.shape[1] in masks:
            found[tap.name] = x[:, masks[x.shape[1]][0]].cpu().numpy()
        elif not masks and (x.ndim == 4 or plan.shape[-1] == plan.shape[-2]):
            found[tap.name] = x.cpu().numpy().copy()  # an in-place activation may follow

    with ExitStack() as hooks, torch.inference_mode():
        for tap in (tap for tap in plan.taps if tap.name != OUTPUTS):
            hooks.enter_context(hooked(session.module, tap, partial(record, tap)))
        batches.call(session.module, batch)
    return found

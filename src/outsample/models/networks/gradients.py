"""FGSM and PGD: moving each pixel a little, in the direction that hurts the network most."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from outsample.data.images import decode
from outsample.data.images.edits import value_range
from outsample.errors import first_line
from outsample.models.attacks import Attack, NoGradient
from outsample.models.networks.loaded import call
from outsample.models.networks.plan import Plan
from outsample.models.networks.session import Session
from outsample.models.networks.taps import reading

REACH = 2.5  # how many times its strength PGD's steps add up to, so that it can turn back


def attacked(session: Session, plan: Plan, decoded: Sequence[Any], truth: np.ndarray, attack: Attack) -> np.ndarray:
    tap = next(tap for tap in plan.taps if tap.name == attack.layer)
    # The caller may be inside no_grad or inference_mode.
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        reading(session.module, [tap], lambda x: call(session.module, x), gradients=True) as read,
    ):

        def tensor(values: Any) -> Tensor:
            return torch.tensor(np.asarray(values, np.float32), device=session.device)

        clean, black, white = map(tensor, zip(*(_with_range(session, image) for image in decoded), strict=True))
        readout = None if attack.weights is None else (tensor(attack.weights), tensor(attack.bias))
        wanted = tensor(truth)

        def measure(x: Tensor) -> tuple[Tensor, Tensor]:
            layer = read(x)[tap.name]
            return layer, _loss(layer if readout is None else layer @ readout[0] + readout[1], wanted, attack.task)

        start = _slope(measure, clean)
        if not start[2].any():
            raise NoGradient("its gradient with respect to the pixels is zero")
        darkest, lightest = torch.minimum(black, white).minimum(clean), torch.maximum(black, white).maximum(clean)
        found = []
        for strength in attack.strengths:
            radius = (white - black).abs() * strength / 255
            low, high = (clean - radius).maximum(darkest), (clean + radius).minimum(lightest)
            step = radius * min(REACH / attack.steps, 1)
            x, (best, most, slope) = clean, start
            for left in reversed(range(attack.steps)):
                x = (x + step * slope).clamp(low, high)
                layer, loss, slope = _slope(measure, x, wanted=left > 0)
                # An attacker keeps the best try, which need not be the last.
                best, most = torch.where((loss > most)[:, None], layer, best), torch.fmax(loss, most)
            found.append(best)
    return torch.stack(found, dim=1).cpu().numpy()


def _slope(
    measure: Callable[[Tensor], tuple[Tensor, Tensor]], x: Tensor, *, wanted: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """The layer, each row's loss and, if wanted, the sign of its gradient."""
    x = x.detach().requires_grad_(wanted)
    try:
        layer, loss = measure(x.clone())  # the network may change its input in place
        slope = torch.autograd.grad(loss.sum(), x)[0].nan_to_num().sign() if wanted else x
    except RuntimeError as error:
        raise NoGradient(f"no gradient reaches its input ({first_line(error)})") from error
    return layer.detach(), loss.detach(), slope


def _loss(outputs: Tensor, truth: Tensor, task: str) -> Tensor:
    if task == "regression":
        return (outputs - truth).abs().sum(1)
    if task == "multilabel":
        return functional.softplus(-truth * outputs).sum(1)
    if outputs.shape[1] == 1:
        outputs = torch.hstack([torch.zeros_like(outputs), outputs])
    # The log odds of being wrong rise with the cross-entropy, whose own gradient rounds to zero on confident rows.
    wrong, right = (outputs.masked_fill(truth == hidden, -1e30).logsumexp(1) for hidden in (1, 0))
    return wrong - right


def _with_range(session: Session, decoded: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prepared input, and what black and white become in it: strengths are in pixel levels, not in its units."""
    prepared = np.asarray(session.prepare(decoded))
    if isinstance(decoded, np.ndarray) and np.array_equal(prepared, decoded):
        low, high = value_range(decoded)
        return prepared, np.full_like(prepared, low), np.full_like(prepared, high)
    size = decode.picture(decoded).size
    black, grey, white = (np.asarray(session.prepare(Image.new("RGB", size, (level,) * 3))) for level in (0, 102, 255))
    span = np.abs(white - black).max()
    if not (span > 0 and np.abs(0.6 * black + 0.4 * white - grey).max() < 0.01 * span):
        raise NoGradient("its preprocessing is not linear in the pixels, so a strength in pixel levels has no meaning")
    return prepared, black, white

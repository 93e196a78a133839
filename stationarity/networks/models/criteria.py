"""The loss on a network's raw outputs, from what the user names and how the model ends."""

import re

from solvers.kernel.errors import InputError
from stationarity.networks.models.losses import OF_CLASSES, Loss, loss_from
from stationarity.networks.models.model_graph.stored import Stored
from stationarity.networks.models.torch_losses import TorchLoss
from stationarity.networks.models.torch_module import is_torch_module


def criterion_from(
    stored: Stored, loss: object, reduction: str | None
) -> tuple[Loss, str | None, TorchLoss | None]:
    """The loss, the reduction over samples if it is known, and torch's loss if that was given."""
    torch_loss = None
    if is_torch_module(loss):
        torch_loss = TorchLoss.read(loss, stored.squash.function if stored.squash else None)
        if reduction not in (None, torch_loss.reduction):
            raise InputError(
                f"the loss reduction is {reduction}, but the loss's own is {torch_loss.reduction}"
            )
        loss, reduction = torch_loss.name, torch_loss.reduction
    chosen = _after_squash(stored, plain := loss_from(loss))
    # torch reduces over the outputs as it does over the samples.
    if (
        chosen.name not in OF_CLASSES
        and (torch_loss or plain.is_averaged)
        and reduction is not None
    ):
        chosen = chosen.combined(averaged=reduction == "mean")
    return chosen, reduction, torch_loss


def _after_squash(stored: Stored, loss: Loss) -> Loss:
    """The logistic and softmax losses include their own last step."""
    if (squash := stored.squash) is None:
        return loss
    if loss.name == ("logistic" if squash.function == "sigmoid" else "softmax"):
        return loss
    if squash.function != "sigmoid" or loss.name in (*OF_CLASSES, "hinge"):
        raise InputError(
            f"the model ends in {squash.name}, which cannot be combined with the loss "
            f"{loss.name}; use the loss that includes it, or remove it"
        )
    text = re.sub(r"\bout\b", "(1 / (1 + exp(-out)))", loss.formula)
    return Loss(text, text)

"""The models that speed is measured on. Their weights are seeded, so nothing is downloaded."""

from __future__ import annotations

import torch
import torchvision

MODELS = (
    "resnet18",
    "resnet50",
    "densenet121",
    "mobilenet_v2",
    "efficientnet_b0",
    "vit_b_16",
    "bert_base",
)
TOKENS = 128


class BertEncoder(torch.nn.Module):
    def __init__(self) -> None:
        import transformers  # Slow to import, and only this model needs it.

        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.bert(input_ids=ids, attention_mask=mask).last_hidden_state
        return hidden


def inputs(name: str, batch: int) -> tuple[torch.Tensor, ...]:
    """Fresh random 224 x 224 images; for BERT, sequences with up to half their tokens padding."""
    if name == "bert_base":
        real = torch.arange(TOKENS) < torch.randint(TOKENS // 2, TOKENS, (batch, 1))
        return torch.randint(1000, 30000, (batch, TOKENS)), real.long()
    return (torch.randn(batch, 3, 224, 224),)


def half_on_gpu(tensors: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(x.cuda().half() if x.is_floating_point() else x.cuda() for x in tensors)


def model(name: str) -> torch.nn.Module:
    """ "bert_base" or a torchvision classifier, in eval mode.

    Norm statistics are fitted to random images and no layer is left at zero. Otherwise a deep
    network's activations vanish or overflow, which would hide a wrong result.
    """
    torch.manual_seed(0)
    if name == "bert_base":
        return BertEncoder().eval()
    network: torch.nn.Module = torchvision.models.get_model(name).eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            torch.nn.init.normal_(layer.weight, std=0.02)
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = None
        norm.train()
    if norms:
        with torch.no_grad():
            network(*inputs(name, 8))
    return network.eval()

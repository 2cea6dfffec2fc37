"""Three pretrained models from the Hugging Face hub, each with inputs. They need `transformers` and `safetensors`."""

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

_TEXT = (
    "A compiler that lowers a model to sixteen bits has to keep each dtype, each layout and nearly every value, "
    "or somebody will spend a long night looking for the one op at fault."
)


class Residual(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        stride = wide // narrow
        self.conv1, self.bn1 = nn.Conv2d(narrow, wide, 3, stride, 1, bias=False), nn.BatchNorm2d(wide)
        self.conv2, self.bn2 = nn.Conv2d(wide, wide, 3, 1, 1, bias=False), nn.BatchNorm2d(wide)
        shortcut = [nn.Conv2d(narrow, wide, 1, stride, bias=False), nn.BatchNorm2d(wide)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
        y += self.downsample(x)
        return F.relu(y, inplace=True)


class ResNet18(nn.Module):
    """With timm's names for the weights. timm itself needs torchvision, which is tied to one build of torch."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Residual(max(width // 2, 64), width), Residual(width, width)) for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x)), inplace=True), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))


def resnet18() -> tuple[nn.Module, dict[str, Tensor]]:
    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    # Smooth noise is nearer to a photograph than white noise is.
    coarse = torch.randn(1, 3, 28, 28, generator=torch.Generator().manual_seed(0))
    return model, {"x": F.interpolate(coarse, 224, mode="bicubic")}


def _transformer(name: str, head: str, texts: list[str], **options: bool) -> tuple[nn.Module, dict[str, Tensor]]:
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(name)(texts, return_tensors="pt", padding=len(texts) > 1)
    inputs = {key: tokens[key] for key in ("input_ids", "attention_mask")}
    return getattr(transformers, head).from_pretrained(name), inputs | options


def distilbert() -> tuple[nn.Module, dict[str, Tensor]]:
    return _transformer("distilbert/distilbert-base-uncased", "AutoModel", [_TEXT, "A short one is padded."])


def distilgpt2() -> tuple[nn.Module, dict[str, Tensor]]:
    return _transformer("distilbert/distilgpt2", "AutoModelForCausalLM", [_TEXT])


MODELS = {load.__name__: load for load in (resnet18, distilbert, distilgpt2)}

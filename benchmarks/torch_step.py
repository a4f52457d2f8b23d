"""The same Mean Teacher step on ConvNet-13 in PyTorch, for speed.py to race against.

It runs in an environment of its own. For each line on standard input it takes that many steps,
and answers with the seconds per step and its peak memory in bytes. Its one argument is a mode, such
as "cuda bfloat16 compiled graph".
"""

import copy
import resource
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BATCH = 100


class WeightNormed(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 3, padding: int = 1) -> None:
        super().__init__()
        self.v = nn.Parameter(0.05 * torch.randn(outputs, inputs, size, size))
        self.g, self.b = nn.Parameter(torch.ones(outputs)), nn.Parameter(torch.zeros(outputs))
        self.register_buffer("running", torch.zeros(outputs))
        self.padding = padding

    def forward(self, x: Tensor) -> Tensor:
        scale = self.g / self.v.flatten(1).norm(dim=1)
        x = F.conv2d(x, self.v * scale[:, None, None, None], padding=self.padding)
        mean = x.mean((0, 2, 3)).float()
        self.running.lerp_(mean.detach(), 0.001)
        return x + (self.b - mean).to(x.dtype)[:, None, None]


def convnet13() -> nn.Module:
    def conv(*shape: int) -> list[nn.Module]:
        return [WeightNormed(*shape), nn.LeakyReLU(0.1, inplace=True)]

    def stage(inputs: int, width: int) -> list[nn.Module]:
        convs = [*conv(inputs, width), *conv(width, width), *conv(width, width)]
        return [*convs, nn.MaxPool2d(2), nn.Dropout(0.5)]

    top = [*conv(256, 512, 3, 0), *conv(512, 256, 1, 0), *conv(256, 128, 1, 0)]
    head = [nn.AdaptiveAvgPool2d(1), WeightNormed(128, 10, 1, 0), nn.Flatten()]
    return nn.Sequential(*stage(3, 128), *stage(128, 256), *top, *head)


def view(images: Tensor) -> Tensor:
    """Flip, shift and noise on whitened images. The result is channels-last."""
    padded = F.pad(images, (2, 2, 2, 2), "reflect").permute(0, 2, 3, 1)
    ys, xs = torch.randint(5, (2, BATCH, 1)) + torch.arange(32)
    xs = torch.where(torch.rand(BATCH, 1) < 0.5, xs.flip(1), xs)
    crops = padded[torch.arange(BATCH)[:, None, None], ys[:, :, None], xs[:, None, :]]
    return (crops + 0.15 * torch.randn(crops.shape)).contiguous().permute(0, 3, 1, 2)


def in_a_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    """`step`, recorded once so that a single launch replays it."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # compiling and tuning must be over before the recording
        for _ in range(5):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def main(mode: str) -> None:
    device, graphed = "cuda" if "cuda" in mode else "cpu", "graph" in mode
    if device == "cuda":
        torch.set_default_device(device)
        torch.backends.cudnn.benchmark = True
    student = convnet13().to(memory_format=torch.channels_last)
    teacher = copy.deepcopy(student).requires_grad_(False)
    assert sum(each.numel() for each in student.parameters()) == 3_121_812
    optimizer = torch.optim.Adam(student.parameters(), 3e-4, fused=True, capturable=graphed)
    if "compiled" in mode:
        student, teacher = torch.compile(student), torch.compile(teacher)
    images, labels = torch.randn(BATCH, 3, 32, 32), torch.randint(10, (BATCH,))
    labels[8:] = -1

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, "bfloat16" in mode, cache_enabled=not graphed):
            with torch.no_grad():
                target = teacher(view(images)).float()
            logits = student(view(images)).float()
        loss = F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum") / BATCH
        loss += 8 * F.mse_loss(logits.softmax(1), target.softmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(teacher.parameters()), list(student.parameters()), 0.001)

    run = in_a_cuda_graph(step) if graphed else step
    for line in sys.stdin:
        started = time.perf_counter()
        for _ in range(int(line)):
            run()
        if device == "cuda":
            torch.cuda.synchronize()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print((time.perf_counter() - started) / int(line), peak, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

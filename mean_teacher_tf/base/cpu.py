"""The CPU's name and instruction sets. Outside Linux, only the name is known."""

import functools
import platform
from pathlib import Path


def name() -> str:
    return _details().get("model name") or platform.processor() or "CPU"


def has(instructions: str) -> bool:
    """Whether it has a set of instructions, such as "avx512_bf16"."""
    return instructions in _details().get("flags", "").split()


@functools.cache
def _details() -> dict[str, str]:
    file = Path("/proc/cpuinfo")
    lines = file.read_text().split("\n") if file.exists() else []
    pairs = (line.partition(":") for line in lines)
    return {key.strip(): value.strip() for key, _, value in pairs}

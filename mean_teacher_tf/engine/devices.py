"""Which devices train, in which precision, and how workers agree."""

import functools
import json
import os
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from mean_teacher_tf.base import cpu
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.engine.private_api import mirrored_strategy

STEPS_PER_EXECUTION_ON_GPUS = 50


@dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    kind: str  # "CPU" or "GPU"
    workers: int
    is_chief: bool

    @property
    def local_replicas(self) -> int:
        return self.strategy.num_replicas_in_sync // self.workers

    @property
    def name(self) -> str:
        if self.kind == "GPU":
            return str(_gpu_details().get("device_name", "GPU"))
        return f"{cpu.name()}, {os.cpu_count()} cores"

    def best_precision(self) -> str:
        """The precision that suits every worker."""
        return "float32" if self.any(native_precision() == "float32") else "bfloat16"

    def any(self, condition: bool) -> bool:
        """Whether `condition` holds on any worker."""
        return bool(self.largest(condition))

    def all_equal(self, number: int) -> bool:
        """Whether every worker has the same number."""
        return self.largest(number) == self.smallest(number)

    def smallest(self, number: int) -> int:
        return -self.largest(-number)

    def largest(self, number: int) -> int:
        """The largest of the workers' numbers. Every worker must make the same calls."""
        if self.workers == 1:
            return int(number)
        return int(np.max(self._gather(tf.constant([int(number)], tf.int64))))

    @functools.cached_property
    def _gather(self) -> tf.types.experimental.PolymorphicFunction:
        def gather(value: tf.Tensor) -> tf.Tensor:
            return self.strategy.gather(self.strategy.run(tf.identity, (value,)), axis=0)

        return tf.function(gather, autograph=False)

    def broadcast(self, variables: list[tf.Variable]) -> None:
        """Give every worker the chief's values, so that none has to read a checkpoint."""

        def copy() -> None:
            context = tf.distribute.get_replica_context()
            first = context.replica_id_in_sync_group == 0
            for variable in variables:
                value = tf.where(first, tf.cast(variable, tf.float64), 0.0)
                variable.assign(tf.cast(context.all_reduce("SUM", value), variable.dtype))

        if self.workers > 1:
            tf.function(lambda: self.strategy.run(copy), autograph=False)()


def native_precision() -> str:
    """bfloat16 where this machine has instructions for it. Emulated, it is slower."""
    if tf.config.get_visible_devices("GPU"):
        native = _gpu_details().get("compute_capability", (0, 0)) >= (8, 0)
    else:
        native = cpu.has("avx512_bf16") or cpu.has("amx_bf16")
    return "bfloat16" if native else "float32"


def usual_steps_per_execution() -> int:
    """Many steps to a call save host time on a GPU, and next to nothing on a CPU."""
    return STEPS_PER_EXECUTION_ON_GPUS if tf.config.get_visible_devices("GPU") else 1


def use_full_float32() -> None:
    """Recent NVIDIA GPUs otherwise round the factors of float32 products to 10 bits (TF32)."""
    tf.config.experimental.enable_tensor_float_32_execution(False)


def find(batch_size: int, replicas: int | None) -> Devices:
    """MirroredStrategy on `replicas` devices, or MultiWorkerMirroredStrategy under TF_CONFIG."""
    use_full_float32()
    gpus = len(tf.config.get_visible_devices("GPU"))
    kind = "GPU" if gpus else "CPU"
    workers, is_chief = _cluster()
    if workers > 1:
        if replicas and replicas < gpus:  # a worker takes every GPU that it sees
            tf.config.set_visible_devices(tf.config.get_visible_devices("GPU")[:replicas], "GPU")
            gpus = replicas
        if replicas not in (None, max(gpus, 1)):
            raise UserError(f"--replicas={replicas}: this worker has {gpus or 'no'} GPUs.")
        if batch_size % (total := workers * max(gpus, 1)):
            raise UserError(f"--batch_size={batch_size} must be a multiple of {total} replicas.")
        return Devices(_multi_worker(), kind, workers, is_chief)

    dividing = [n for n in range(1, (gpus or 16) + 1) if batch_size % n == 0]
    replicas = replicas or (dividing[-1] if gpus else 1)
    if gpus and replicas > gpus:
        raise UserError(f"--replicas={replicas} is more than the {gpus} GPUs.")
    if batch_size % replicas:
        options = ", ".join(map(str, dividing))
        raise UserError(
            f"--replicas={replicas} does not divide --batch_size={batch_size}; these do: {options}."
        )
    return Devices(_mirrored(kind, replicas), kind, 1, True)


@functools.cache
def _mirrored(kind: str, replicas: int) -> tf.distribute.Strategy:
    physical = tf.config.list_physical_devices("CPU")[0]
    logical = len(tf.config.get_logical_device_configuration(physical) or [physical])
    if kind == "CPU" and replicas > logical:
        try:
            wanted = [tf.config.LogicalDeviceConfiguration()] * replicas
            tf.config.set_logical_device_configuration(physical, wanted)
        except RuntimeError:
            raise UserError(f"Set --replicas={replicas} before TensorFlow is used.") from None
    return mirrored_strategy([f"{kind}:{i}" for i in range(replicas)])


_multi_worker = functools.cache(tf.distribute.MultiWorkerMirroredStrategy)


def _cluster() -> tuple[int, bool]:
    """The number of workers in TF_CONFIG, and whether this process is their chief."""
    try:
        spec = json.loads(os.getenv("TF_CONFIG") or "{}")
        if not spec:
            return 1, True
        cluster, task = spec["cluster"], spec["task"]
        cluster[task["type"]][int(task["index"])]  # it must name one of the workers
    except ValueError, LookupError, TypeError:
        raise UserError("TF_CONFIG must be JSON with a cluster, and a task in it.") from None
    chief = "chief" if "chief" in cluster else "worker"
    workers = len(cluster.get("chief", ())) + len(cluster.get("worker", ()))
    return workers, (task["type"], int(task["index"])) == (chief, 0)


def _gpu_details() -> dict:
    return tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0])

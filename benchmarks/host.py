"""What a step costs the host, shown with a network and images too small to matter.

    python -m benchmarks.host

It is the whole loop of a run, with the batch size and the intervals of the paper's recipe.
"""

import tempfile

import keras

from mean_teacher_tf import listening, resolve, train
from mean_teacher_tf.networks.spec import NetworkSpec

STEPS = 15_000


def linear(spec: NetworkSpec) -> list[keras.Layer]:
    return [keras.layers.Flatten(), keras.layers.Dense(spec.outputs, name="logits")]


def main() -> None:
    flags = {"preset": "cifar10", "dataset": "digits", "labels": 100, "image_size": 8}
    flags |= {"network": "benchmarks.host:linear", "standardize": "channel", "shift": 0, "noise": 0}
    paper = resolve(dataset="cifar10", labels=4000)
    intervals = "log_every", "eval_every", "checkpoint_every"
    flags |= {name: getattr(paper.runtime, name) for name in intervals}
    for steps_per_execution in (1, 50):
        with tempfile.TemporaryDirectory() as folder, listening(lambda event: None):
            config = resolve(
                **flags,
                steps=STEPS,
                xla="on",
                steps_per_execution=steps_per_execution,
                run_dir=folder,
            )
            seconds = train(config, save=False).result()["seconds_per_step"]
        print(f"--steps_per_execution={steps_per_execution}: {1000 * seconds:.2f} ms a step")


if __name__ == "__main__":
    main()

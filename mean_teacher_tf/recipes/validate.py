"""Flags that are each valid, but do not go together."""

from typing import TYPE_CHECKING

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.registry import METHODS, NETWORKS, MethodEntry

if TYPE_CHECKING:
    from mean_teacher_tf.recipes.config import Config

DEFAULT_IMAGE_SIZE = 32
MAX_ZCA_IMAGE_SIZE = 32  # its matrix grows with the fourth power of the side


def check_combinations(config: "Config") -> None:
    _check_batch(config)
    _check_loss(config)
    _check_network(config)
    _check_reading(config)
    _check_task(config)
    if "://" in config.run_dir:
        raise UserError(f"--run_dir={config.run_dir} must be a local or mounted folder.")


def _check_batch(config: "Config") -> None:
    flag = f"--labeled_per_batch={config.labeled_per_batch}"
    if config.labeled_per_batch > config.batch_size:
        raise UserError(f"{flag} exceeds --batch_size={config.batch_size}.")
    if config.labeled_per_batch == config.batch_size and config.method != "supervised":
        raise UserError(
            f"{flag} leaves no rows for unlabelled images. Lower it, or use --method=supervised."
        )


def _check_loss(config: "Config") -> None:
    if config.method == "pi" and config.consistency in ("confident", "sharpened"):
        raise UserError(
            f"--consistency={config.consistency} passes no gradient to its target, which "
            "--method=pi needs. Use --method=pseudo_label."
        )
    check_method(config, METHODS[config.method])
    if config.tau != 1 and config.consistency != "tau":
        raise UserError(f"--tau={config.tau} needs --consistency=tau.")


def _check_network(config: "Config") -> None:
    if config.finetune and not config.pretrained:
        raise UserError("--finetune needs --network=pretrained.")
    for flag in ("strong_augment", "shared_flip", "random_crop", "recolour"):
        if getattr(config, flag) and config.frozen:
            raise UserError(f"--{flag} changes pixels, so a backbone needs --finetune.")
    if config.width_scale != 1 and config.network != "convnet13":
        raise UserError(
            f"--width_scale is for convnet13. Give --network={config.network} a --width."
        )
    size = config.image_size or DEFAULT_IMAGE_SIZE
    smallest = NETWORKS[config.network].min_image_size
    if size < smallest:
        raise UserError(f"--network={config.network} needs an --image_size of at least {smallest}.")
    if config.standardize.endswith("zca") and size > MAX_ZCA_IMAGE_SIZE:
        raise UserError(
            f"--standardize={config.standardize} needs an --image_size of at most "
            f"{MAX_ZCA_IMAGE_SIZE}."
        )


def _check_reading(config: "Config") -> None:
    if config.random_crop and config.shared_flip:
        raise UserError("--shared_flip needs both views to show one part: give --random_crop=0.")
    if not config.by_listing:
        return
    if config.pretrained:
        raise UserError("--identify=listing is for networks from scratch, as in --preset=imagenet.")
    # These fill a cache, whose keys must stand for the content.
    unfit = {
        "--random_crop=0": not config.random_crop,
        f"--standardize={config.standardize}": config.standardize.endswith("zca"),
        "--extra_images": bool(config.extra_images),
    }
    for flag in filter(unfit.get, unfit):
        raise UserError(f"{flag} needs --identify=content.")


def _check_task(config: "Config") -> None:
    if config.task not in ("auto", "classification"):
        check_for_task(config, config.task)
    if config.per_pixel not in NETWORKS[config.network].per_pixel:
        able = [name for name, each in NETWORKS.items() if config.per_pixel in each.per_pixel]
        job = "segment" if config.per_pixel else "classify"
        raise UserError(f"--network={config.network} cannot {job}. Use {' or '.join(able)}.")
    if config.per_pixel:
        unfit = {
            f"--framing={config.framing}": config.framing != "stretch",
            "--random_crop": bool(config.random_crop),
            "--strong_augment": config.strong_augment,
            "--logit_distance": config.logit_distance is not None,
            "--features=mixed": config.features == "mixed",
        }
    else:
        unfit = {"--cutmix": bool(config.cutmix), "--ignore": config.ignore != "auto"}
    for flag in filter(unfit.get, unfit):
        raise UserError(f"{flag} is {'not' if config.per_pixel else 'only'} for segmentation.")
    if config.l2_penalty and not (config.per_pixel and config.pretrained):
        raise UserError("--l2_penalty is for segmenting on a backbone. Use --weight_decay.")
    if config.jitter and config.pipeline == "frozen_features":
        raise UserError("--jitter changes pixels, so a backbone needs --finetune.")


def check_for_task(config: "Config", task: str) -> None:
    """For any task but classification. With --task=auto, it is known once the tables are read."""
    if not config.from_files:
        raise UserError(f"--task={task} needs your own files as --dataset, not {config.dataset}.")
    check_method(config, METHODS[config.method], task)


def check_method(config: "Config", method: MethodEntry, task: str = "classification") -> None:
    """What a user's own method needs is known only once it has been imported."""
    if method.required_loss not in (None, config.consistency):
        raise UserError(f"--method={config.method} needs --consistency={method.required_loss}.")
    if method.only_classifies and task != "classification":
        raise UserError(f"--method={config.method} is only for classification, and this is {task}.")

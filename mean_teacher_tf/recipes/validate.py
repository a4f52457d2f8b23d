"""Refusing flags that are each valid, but do not go together."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.plugins import is_plugin
from mean_teacher_tf.recipes.registry import NETWORKS
from mean_teacher_tf.recipes.schema import NO_GUIDE

if TYPE_CHECKING:
    from mean_teacher_tf.recipes.config import Config

MAX_ZCA_IMAGE_SIZE = 32  # its matrix grows with the fourth power of the side


def check_combinations(config: Config) -> None:
    for check in (_method, _network, _reading, _task):
        if conflict := next(check(config), None):
            raise UserError(conflict)


def _method(config: Config) -> Iterator[str]:
    algorithm, method = config.algorithm, config.algorithm.entry
    size, labeled = config.optimization.batch_size, config.optimization.labeled_per_batch
    if labeled > size:
        yield f"--labeled_per_batch={labeled} exceeds --batch_size={size}."
    if labeled == size and method.uses_unlabeled:
        yield (
            f"--labeled_per_batch={labeled} leaves no room for unlabelled images. Lower it, or use "
            "--method=supervised."
        )
    is_hard_target = algorithm.consistency in ("confident", "sharpened")
    if method.trains_target and is_hard_target and not is_plugin(algorithm.method):
        yield (
            f"--consistency={algorithm.consistency} passes no gradient to its target, which "
            f"--method={algorithm.method} needs. Use --method=pseudo_label."
        )
    if method.required_loss not in (None, algorithm.consistency):
        yield f"--method={algorithm.method} needs --consistency={method.required_loss}."
    if algorithm.tau != 1 and algorithm.consistency != "tau":
        yield f"--tau={algorithm.tau} needs --consistency=tau."


def _network(config: Config) -> Iterator[str]:
    model, side = config.model, config.data.side
    if model.finetune and not model.pretrained:
        yield "--finetune needs --network=pretrained."
    if model.guide != NO_GUIDE and not (model.pretrained and model.features == "mixed"):
        yield "--guide needs --network=pretrained and --features=mixed, and is not for masks."
    optimization = config.optimization
    is_used = {
        "patch_dropout": model.patch_dropout > 0,
        "backbone_lr_scale": optimization.backbone_lr_scale != 1,
        "layer_decay": optimization.layer_decay != 1,
    }
    if not model.finetune:
        yield from (f"--{flag} needs --finetune." for flag in is_used if is_used[flag])
    for flag in ("strong_augment", "shared_flip", "random_crop", "student_crop", "recolour"):
        if getattr(config.augment, flag) and model.mode == "frozen":
            yield f"--{flag} changes pixels, so a backbone needs --finetune."
    if config.augment.jitter and config.pipeline == "frozen_features":
        yield "--jitter changes pixels, so a backbone needs --finetune."
    if model.width_scale != 1 and model.network != "convnet13":
        yield f"--width_scale is for convnet13. Give --network={model.network} a --width."
    if side < (minimum := NETWORKS[model.network].min_image_size):
        yield f"--network={model.network} needs an --image_size of at least {minimum}."
    if model.standardize.endswith("zca") and side > MAX_ZCA_IMAGE_SIZE:
        yield f"--standardize={model.standardize} needs --image_size={MAX_ZCA_IMAGE_SIZE} or less."


def _reading(config: Config) -> Iterator[str]:
    if "://" in config.runtime.run_dir:
        yield f"--run_dir={config.runtime.run_dir} must be a local or mounted folder."
    if config.augment.random_crop and config.augment.shared_flip:
        yield "--shared_flip needs both views to show the same region: give --random_crop=0."
    if not config.data.by_listing:
        return
    if config.model.pretrained:
        yield "--identify=listing is for networks from scratch, as in --preset=imagenet."
    # These fill caches whose keys are hashes of the pixels.
    is_used = {
        "--random_crop=0": not config.augment.random_crop,
        f"--standardize={config.model.standardize}": config.model.standardize.endswith("zca"),
        "--extra_images": config.data.extra_images,
    }
    yield from (f"{flag} needs --identify=content." for flag in is_used if is_used[flag])


def _task(config: Config) -> Iterator[str]:
    data, model, task = config.data, config.model, config.data.task_entry
    if not (task.single_label or data.from_files):
        yield f"--task={data.task} needs your own files as --dataset, not {data.dataset}."
    if config.algorithm.entry.needs_single_label and not task.single_label:
        yield f"--method={config.algorithm.method} is only for classification, not {data.task}."
    if task.per_pixel not in NETWORKS[model.network].per_pixel:
        able = [name for name, each in NETWORKS.items() if task.per_pixel in each.per_pixel]
        yield f"--network={model.network} cannot do {data.task}. Use {' or '.join(able)}."
    if task.per_pixel:
        is_used = {
            f"--framing={data.framing}": data.framing not in ("stretch", "tiles"),
            "--random_crop": config.augment.random_crop,
            "--student_crop": config.augment.student_crop,
            "--patch_dropout": model.patch_dropout,
            "--strong_augment": config.augment.strong_augment,
            "--logit_distance": model.logit_distance is not None,
            "--features=mixed": model.features == "mixed",
        }
        yield from (f"{flag} is not for segmentation." for flag in is_used if is_used[flag])
    else:
        is_used = {"cutmix": config.augment.cutmix, "masks": bool(data.masks)}
        is_used |= {"ignore": data.ignore != "auto", "mask_values": data.mask_values != "auto"}
        is_used |= {"framing=tiles": data.framing == "tiles"}
        is_used |= {"match_areas": config.algorithm.match_areas}
        yield from (f"--{flag} is only for segmentation." for flag in is_used if is_used[flag])
    if data.tile_size and data.framing != "tiles":
        yield "--tile_size is for segmentation with --framing=tiles."
    if not (task.per_pixel and model.pretrained):
        is_used = {"decoder": model.decoder != "grid"}
        is_used["familiar_only"] = config.algorithm.familiar_only
        given = (flag for flag in is_used if is_used[flag])
        yield from (f"--{flag} is for segmentation on a backbone." for flag in given)
        if model.l2_penalty:
            yield "--l2_penalty is for segmentation on a backbone. Use --weight_decay."

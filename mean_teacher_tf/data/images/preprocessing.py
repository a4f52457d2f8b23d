"""How a picture of any proportions and depth becomes a square array."""

from dataclasses import dataclass

from mean_teacher_tf.data.images import bit_depth

Box = tuple[float, float, float, float]  # left, top, right, bottom
# How much of the shorter side each framing keeps, in the middle. "stretch" keeps all of both.
CROP_FRACTION = {"crop": 1.0, "inset": 224 / 256}


@dataclass(frozen=True)
class Preprocessing:
    shape: tuple[int, ...]  # height, width, channels
    framing: str = "crop"
    # How many bits of a 16-bit file are in use. None reads files as a run of format 1 was trained
    # on them: the high 8 bits as they stand, and a HEIC file's preview.
    bits: int | None = bit_depth.FULL

    def box(self, width: float, height: float) -> Box:
        """The part of a picture that is kept, in its own pixels."""
        if self.framing == "stretch":
            return 0.0, 0.0, float(width), float(height)
        side = min(width, height) * CROP_FRACTION[self.framing]
        return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2

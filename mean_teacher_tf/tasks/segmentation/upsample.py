"""From a model's coarse probabilities to a mask of any size."""

import tensorflow as tf


@tf.function(
    input_signature=[tf.TensorSpec([None, None, None]), tf.TensorSpec([2], tf.int32)],
    autograph=False,
)
def upsampled_argmax(probabilities: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The likeliest class of each pixel, as uint8 [height, width].

    One class is enlarged at a time, so that memory does not grow with their number.
    """

    def with_class(label: tf.Tensor, best: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, ...]:
        plane = tf.image.resize(probabilities[:, :, label, None], size)[..., 0]
        mask = tf.where(plane > best, tf.cast(label, tf.uint8), mask)
        return label + 1, tf.maximum(best, plane), mask

    classes = tf.shape(probabilities)[2]
    start = 0, tf.zeros(size), tf.zeros(size, tf.uint8)
    return tf.while_loop(
        lambda label, *_: label < classes, with_class, start, parallel_iterations=1
    )[2]

"""The same as `mean-teacher train`."""

import sys

from mean_teacher_tf.commands import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

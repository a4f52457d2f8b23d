"""`python -m mean_teacher_tf` is `mean-teacher`."""

import sys

from mean_teacher_tf.commands import main

sys.exit(main())

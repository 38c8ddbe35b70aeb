"""CVnet's learning-rate schedules."""

import math

from cvmlib.models.common.training import Schedule

#: The paper's "steps" divides the rate by ten after 40% and 80% of training. A short run converges
#: further with "cosine", which warms up and then decays.
CVNET_SCHEDULES: dict[str, Schedule] = {
    "steps": lambda progress: 0.1 ** int(2.5 * progress),
    "cosine": lambda progress: min(1, 0.01 + 20 * progress) * math.cos(math.pi / 2 * progress) ** 2,
}

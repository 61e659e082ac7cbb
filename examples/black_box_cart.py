"""Train policies on a simulator that has no usable equations: `python examples/black_box_cart.py`.

A cart must park at zero. Its mass is unknown, its motor may be wired backwards, the amplifier ignores small
commands, and the wheels stick.
"""

import numpy as np

from dualctl.solver.training import StepTask, evaluate, train

STEP = 0.1


def advance(state, action, parameters, noise):
    position, speed = state
    wiring, mass, dead_band = parameters
    force = 4.0 * wiring * np.sign(action[0]) * np.maximum(np.abs(action[0]) - dead_band, 0)
    speed = speed + STEP * force / mass + 0.005 * noise[0]
    speed = np.sign(speed) * np.maximum(np.abs(speed) - 0.01, 0)  # dry friction
    position = position + STEP * speed
    return (position, speed), -np.abs(position)


task = StepTask(
    advance,
    draw_start=lambda random: (random.uniform(-1, 1), 0.0),
    draw_parameters=lambda random: (random.choice([-1, 1]), random.uniform(0.5, 2), random.uniform(0.1, 0.3)),
    limits=[(-1, 1)],
    steps=50,
    step=STEP,
    disturbances=1,
    succeeded=lambda state: abs(state[0]) < 0.05,
    vectorized=True,
)

if __name__ == "__main__":
    for kind in ("oracle", "memoryless", "history"):
        print(kind, evaluate(task, train(task, kind)).figures)

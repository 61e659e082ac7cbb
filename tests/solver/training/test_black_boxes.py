import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dualctl.solver import ModelError
from dualctl.solver.training import EnvironmentTask, Recipe, StepTask, evaluate, train

CART = Path(__file__).parents[3] / "examples" / "black_box_cart.py"


def test_history_halves_the_cost_on_a_cart_with_unknown_wiring():
    task, recipe = runpy.run_path(str(CART))["task"], Recipe(generations=500)
    history, memoryless = (
        evaluate(task, train(task, kind, recipe)).figures for kind in ("history", "memoryless")
    )
    assert history["mean_return"] >= memoryless["mean_return"] / 2
    assert history["success"] > 0.9


def advance_slider(state, action, parameters, noise):
    state += parameters[0] * action + 0.01 * noise  # in place, as simulators often are
    return state, -abs(state[0]) - abs(state[1])


def create_slider_task(advance=advance_slider, **options):
    return StepTask(
        advance,
        draw_start=lambda random: random.uniform(-1, 1, 2),
        draw_parameters=lambda random: random.choice([-1, 1]),
        limits=[(-0.2, 0.2)] * 2,
        steps=6,
        disturbances=2,
        **options,
    )


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_step_task_scores_each_member_as_a_plain_loop_does(sample, vectorized):
    task, random = create_slider_task(vectorized=vectorized), np.random.default_rng(0)
    episodes = task.draw(random, 7, 3)
    population = sample.weights * random.uniform(0.8, 1.2, (3, len(sample.weights)))
    expected = np.zeros(3)
    for member, weights in enumerate(population):
        sample.weights = weights
        for i in range(21):
            sample.reset()
            state = episodes.starts[:, i].copy()
            for noise in episodes.noise[:, :, i]:
                state, reward = advance_slider(state, sample.act(state), episodes.parameters[:, i], noise)
                expected[member] += reward / 21
    assert task.compute_mean_returns(sample.network, population, episodes) == pytest.approx(expected)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("advance", [lambda x, *_: None, lambda x, *_: (x[:1], x[0]), lambda x, *_: (x, x)])
def test_a_step_function_of_the_wrong_shape_is_explained(advance, vectorized):
    with pytest.raises(ModelError, match="advance must return"):
        train(create_slider_task(advance, vectorized=vectorized))


class Lever:
    """Moves one way or the other, and ends on arrival."""

    action_space = SimpleNamespace(low=np.array([-0.4]), high=np.array([0.4]))

    def reset(self, *, seed):
        random = np.random.default_rng(seed)
        self.x, self.sign, self.ended = random.uniform(0.5, 1), random.choice([-1, 1]), False
        return np.array([self.x]), {"parameters": [self.sign]}

    def step(self, action):
        assert not self.ended
        self.x += self.sign * action[0]
        self.ended = abs(self.x) < 0.21
        return np.array([self.x]), -abs(self.x), self.ended, False, {"is_success": self.ended}


@pytest.mark.parametrize("kind", ["oracle", "history"])
def test_an_environment_is_learned(kind):
    task = EnvironmentTask(Lever(), steps=8)
    policy = train(task, kind, Recipe(generations=60, population=16, episodes=6, hidden=(), rate=(0.1, 0.03)))
    evaluation = evaluate(task, policy, cases=10, starts=5)
    assert evaluation.figures["success"] == 1
    assert evaluation.figures["worst_return"] == evaluation.runs.rewards.sum(axis=1).min()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action_space": SimpleNamespace(n=3)}, "continuous action_space"),
        ({"action_space": SimpleNamespace(low=[-np.inf], high=[1])}, "finite"),
        ({"reset": lambda seed: np.zeros(2)}, "reset must return"),
        ({"reset": lambda seed: ({"x": 0}, {})}, "flatten"),
        ({"reset": lambda seed: ([0.0], {})}, "this task has none"),
        ({"step": lambda action: ([0.0], 0, False, {})}, "step must return"),
    ],
)
def test_an_unsuitable_environment_is_explained(changes, message):
    environment = Lever()
    vars(environment).update(changes)
    with pytest.raises(ModelError, match=message):
        train(EnvironmentTask(environment, steps=3), "oracle")

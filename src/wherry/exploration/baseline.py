"""Makes the clean runs against which all others are judged, and checks that they agree."""

from wherry.exploration.comparing import Comparison, Masks
from wherry.exploration.runs import Play, record
from wherry.frozen import replace
from wherry.plans.plan import USUAL_SEED, Plan
from wherry.plans.player import Player
from wherry.plans.recording import Recording


def check_and_learn(play: Play, plan: Plan, clean: Recording, masks: Masks) -> Recording:
    """Run the scenario twice more, learn from that what to mask, and return the run that had another seed.

    Raises RuntimeError if the scenario does not repeat.
    """
    if not clean.attempts:
        raise RuntimeError(
            "there is nothing to explore, since no operator made a request. "
            "Start one in the scenario with `cluster.run`, or add a `@cluster.controller`"
        )
    again = record(play, Player(plan))
    masks.learn(clean, again)
    if difference := _difference(clean, again, masks):
        raise RuntimeError(
            f"the scenario does not repeat, so no fault can be judged. Two clean runs differ: {difference}. "
            "Take out whatever depends on chance, on real time, or on an earlier run"
        )
    seed = USUAL_SEED if plan.seed is None else plan.seed
    other_seed = record(play, Player(replace(plan, seed=seed + 1), is_shifted=True))
    masks.learn(clean, other_seed)
    return other_seed


def _difference(one: Recording, other: Recording, masks: Masks) -> str:
    if other.error:
        return f"only the second fails, at {other.error.place}, with {other.error.text}"
    for number, (ours, theirs) in enumerate(zip(one.steps, other.steps, strict=False), 1):
        if ours.text != theirs.text:
            return f'step {number} is "{ours.text}" in the first, and "{theirs.text}" in the second'
    if findings := Comparison(one, other, masks).findings():
        return f"after step {findings[0].step} of the second, {findings[0].text.replace('clean run', 'first')}"
    return ""

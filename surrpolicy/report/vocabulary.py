"""The words in which each problem speaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

NET = ", net of cost"


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """A problem's name for the rule, its two actions, its two constant rules and its value.

    ``gain`` names a difference in value between two rules, and ``effect`` what acting gains at a
    point.
    """

    title: str
    act: str
    refrain: str
    everyone: str
    nobody: str
    value: str
    gain: str
    effect: str

    @property
    def verdicts(self) -> tuple[str, str, str]:
        """What a band can say at a point."""
        return self.act, self.refrain, "undecided"


def treatment(outcome: str, *, minimize: bool, costly: bool) -> Vocabulary:
    """Welfare maximisation."""
    net = NET if costly else ""
    return Vocabulary(
        title=f"Treatment rule to {'lower' if minimize else 'raise'} {outcome}",
        act="treat",
        refrain="do not treat",
        everyone="treat everyone",
        nobody="treat nobody",
        value=f"{'minus the ' if minimize else ''}mean {outcome}{net}",
        gain=f"{'fall' if minimize else 'rise'} in mean {outcome}{net}",
        effect=f"{'reduction in' if minimize else 'effect on'} {outcome}{net}",
    )


def prediction(choice: str, yes: object, no: object) -> Vocabulary:
    """Maximum score."""
    return Vocabulary(
        title=f"Maximum score rule for {choice}",
        act=f"predict {yes}",
        refrain=f"predict {no}",
        everyone=f"always predict {yes}",
        nobody=f"always predict {no}",
        value="share predicted correctly",
        gain="rise in the share predicted correctly",
        effect=f"P({choice} = {yes}) - P({choice} = {no})",
    )


def action(outcome: str) -> Vocabulary:
    """Utility maximisation."""
    return Vocabulary(
        title=f"Utility-maximising rule for {outcome}",
        act="take action 1",
        refrain="take action 0",
        everyone="always take action 1",
        nobody="always take action 0",
        value="mean payoff",
        gain="rise in mean payoff",
        effect="extra payoff from action 1",
    )


COSTS = Vocabulary(
    title="Cost-minimising rule",
    act="act",
    refrain="do not act",
    everyone="always act",
    nobody="never act",
    value="minus the mean cost",
    gain="fall in mean cost",
    effect="cost saved by acting",
)


def several(words: Vocabulary, labels: Sequence[object]) -> Vocabulary:
    """The words for three or more actions, which go by their own labels."""
    return replace(words, nobody=always(labels[0]))


def always(label: object) -> str:
    """The name of the rule that gives everyone the same action."""
    return f"always {label}"


def sentence_case(text: str) -> str:
    """Text with its first letter, and only that, in upper case."""
    return text[:1].upper() + text[1:]

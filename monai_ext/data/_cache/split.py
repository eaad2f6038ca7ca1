"""Split a chain into the fixed steps at its start, whose result can be kept, and the rest."""

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from monai import transforms as monai

from monai_ext.transforms import Compose
from monai_ext.transforms.deferred.deferring import call_unfinished

CHOOSERS = (monai.OneOf, monai.SomeOf, monai.RandomOrder)


class Span(NamedTuple):
    """Some neighbouring steps of a Compose. ``lazy`` is what the one around it would pass down."""

    compose: Any
    start: int = 0
    end: int | None = None
    lazy: bool | None = None


def split(compose: Any, drawing: Container[Any], lazy: bool | None = None) -> tuple[list[Span], list[Span]]:
    """MONAI stops at any nested Compose. We go on through it, wherever stopping elsewhere changes no result.

    ``drawing`` has the steps that are random though their class does not say so.
    """
    if isinstance(compose, CHOOSERS):
        return [], [Span(compose)]
    steps, count = compose.transforms, len(compose.transforms)
    monais = next((n for n, step in enumerate(steps) if _is_chain(step) or not _is_fixed(step, drawing)), count)
    ours = next((n for n in range(monais, count) if not _is_fixed(steps[n], drawing)), count)
    is_eager = (compose.lazy if lazy is None else lazy) is False
    while not is_eager and ours > monais and not _is_chain(steps[ours - 1]):  # Nothing is pending after a Compose.
        ours -= 1
    fixed, random = [Span(compose, 0, monais, lazy), Span(compose, monais, ours, lazy)], list[Span]()
    if is_eager and ours < count and _is_chain(steps[ours]):
        inner, random = split(steps[ours], drawing, False)
        fixed, ours = fixed + inner, ours + 1
    random.append(Span(compose, ours, count, lazy))
    return [span for span in fixed if span.start != span.end], [span for span in random if span.start != span.end]


def run_spans(spans: Sequence[Span], data: Any, **options: Any) -> Any:
    """Run the spans in turn. The result may still have deferred operations."""
    for compose, start, end, lazy in spans:
        data = call_unfinished(compose, data, start=start, end=end, **options, **{} if lazy is None else {"lazy": lazy})
    return data


def leaves(spans: Sequence[Span]) -> Iterator[Any]:
    for compose, start, end, _ in spans:
        for step in compose.transforms[start:end]:
            yield from leaves([Span(step)]) if _is_chain(step) else [step]


def _is_chain(step: Any) -> bool:
    return type(step) in (Compose, monai.Compose)


def _is_fixed(step: Any, drawing: Container[Any]) -> bool:
    if _is_chain(step):
        return all(_is_fixed(inner, drawing) for inner in step.transforms)
    return isinstance(step, monai.Transform) and not isinstance(step, monai.RandomizableTrait) and step not in drawing

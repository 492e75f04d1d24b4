"""What a review changed, and what its audit found."""

from collections import Counter

from cellweave.correction.audit import Audit, audits_of
from cellweave.correction.history import Edit, History
from cellweave.report.page import Section
from cellweave.words import counted

_DONE = {
    "accept": "accepted",
    "delete": "deleted",
    "merge": "merges",
    "split": "splits",
    "add": "added",
    "draw": "strokes and tracings",
}


def review_sections(history: History, noun: str) -> list[Section]:
    """Return sections on the audits, the edits and what the model learned, where there are any."""
    audits = [audit for audit in audits_of(history) if audit.judged]
    kept = [audit for audit in reversed(audits) if audit.state != "abandoned"]
    abandoned = {"other audits, begun and abandoned": len(audits) - len(kept)}
    sections = [
        _audit_section("Earlier audit", audit, noun, {})
        if number
        else _audit_section("Audit", audit, noun, abandoned)
        for number, audit in enumerate(kept)
    ]
    if counts := Counter(_DONE[edit.op] for edit in history.done if isinstance(edit, Edit)):
        about = f"This page shows the {noun} as corrected in review. Corrected ones have no confidence."
        sections.append(Section("Review", about, counts))
    if learning := history.stages[-1].learning:
        about = f"The {noun} that were not reviewed are those of {learning.folder}/model.onnx."
        text = f"{about} {learning.figures.get('sentence', '')}"
        sections.append(Section("Learning", text, learning.figures["changed"]))
    return sections


def _audit_section(title: str, audit: Audit, noun: str, more: dict[str, int]) -> Section:
    text = [audit.sentence(noun)]
    if audit.state == "open":
        text.append(f"The audit is not finished: its sample has {counted(len(audit.cells), noun)}.")
    if audit.edits_since:
        text.append(f"The figure is about the {noun} as they were then; some have been edited since.")
    text.append(f"It does not count {noun} that were missed altogether.")
    facts = {
        "corrections before the sample was drawn": audit.edits_before,
        "corrections since": audit.edits_since,
    }
    return Section(title, " ".join(text), {name: n for name, n in (facts | more).items() if n})

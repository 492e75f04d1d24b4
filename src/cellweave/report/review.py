"""What a review changed, and what its audit found."""

from collections import Counter

from cellweave.correction.audit import audit_of
from cellweave.correction.history import History
from cellweave.report.page import Section
from cellweave.words import counted

_DONE = {"accept": "accepted", "delete": "deleted", "merge": "merges", "split": "splits"}


def review_sections(history: History, noun: str) -> list[Section]:
    """Return a section on the audit and one on the edits, where there are any."""
    sections = []
    if (audit := audit_of(history)) and audit.judged:
        text, size = [audit.sentence(noun)], len(audit.answers)
        if audit.judged < size:
            text.append(f"The audit is not finished: its sample has {counted(size, noun)}.")
        if audit.edits_since:
            text.append(f"The figure is about the {noun} as they were then; some have been edited since.")
        text.append(f"It does not count {noun} that were missed altogether.")
        facts = {
            "corrections before the sample was drawn": audit.edits_before,
            "corrections since": audit.edits_since,
            "earlier audits, which this one replaced": audit.earlier_audits,
        }
        sections.append(Section("Audit", " ".join(text), {name: n for name, n in facts.items() if n}))
    if counts := Counter(_DONE[edit.op] for edit in history.edits):
        about = (
            f"This page shows the {noun} as corrected in review. Merged and split ones have no confidence."
        )
        sections.append(Section("Review", about, counts))
    return sections

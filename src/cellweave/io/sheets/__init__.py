"""What people type or draw: sample sheets, verdicts and outlines."""

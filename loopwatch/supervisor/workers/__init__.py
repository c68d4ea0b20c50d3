"""Works on several items of a plan at once. `core/rules/merge_queue` explains how."""

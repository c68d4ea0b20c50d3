"""Turns measured work into commits, and brings them to a branch, the person's own or a pull request.

One pipeline serves `land`, `--merge`, `--pr`, `--fetch` and `commit`. `pipeline` runs it:

    work        What the run did, as snapshots, and what in them is the person's own.
    targets     The commit to build on, and the ref that is to move.
    own_trees   Each snapshot as a tree of the repository, without the person's files and edits.
    build       Those trees on top of the target, less what `already_landed` finds there.
    guard       No commit adds a secret, a conflict marker or a line of the person's.
    committing  The commits, through the hooks, and signed.
    measure     The checks, if the built tree is not the one that was measured.
    move        Files, index and ref: all or nothing.

Only the last step changes anything that the person can see. `catch_up` is the way on after a refusal.
Paths count from the top of the repository, unless it is said otherwise.
"""

"""The supervisor's process. Arguments: the run's folder, its lock and, at a first start, the tree's locks."""

import gc
import os
import sys

if __name__ == "__main__":
    # Before any import: whoever started us waits for this parent, and is then left with no child to collect.
    if os.fork():
        os._exit(0)

    gc.disable()  # Imports make many objects, and next to no garbage.
    from pathlib import Path

    from loopwatch.base.size_limits import allow_deep_folders
    from loopwatch.process.tree_lock import TreeLock
    from loopwatch.store.folder import RunFolder
    from loopwatch.supervisor.loop import supervise

    gc.freeze()
    gc.enable()
    allow_deep_folders()
    run_lock, *tree_lock = map(int, sys.argv[2:])
    for descriptor in (run_lock, *tree_lock):
        os.set_inheritable(descriptor, False)
    held = TreeLock(tree_lock[0], tuple(tree_lock[1:])) if tree_lock else None
    supervise(RunFolder(Path(sys.argv[1])), held)

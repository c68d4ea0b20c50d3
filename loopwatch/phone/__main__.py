"""The listener's process. Its argument is the descriptor that holds the home folder's listener lock."""

import os
import sys

if __name__ == "__main__":
    # Before any import: whoever started us waits for this parent, and is then left with no child to collect.
    if os.fork():
        os._exit(0)

    from loopwatch.phone.listener import listen

    lock = int(sys.argv[1])
    os.set_inheritable(lock, False)
    listen(lock)

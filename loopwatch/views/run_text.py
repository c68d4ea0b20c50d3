"""Says where a run stands. The screen, the commands and the reports all take these words from here.

Parts of these strings come from agents, tests and file names: show them as text.
"""

from loopwatch.core.explain import WITNESSES as WITNESSES
from loopwatch.core.explain import command_name as command_name
from loopwatch.core.explain import delivery as delivery
from loopwatch.core.explain import headline as headline
from loopwatch.core.explain import status_word as status_word

"""The agent's question and a standing message, on the screen of a real run."""

import pytest

from tests.tui.driving import SMALL, launch, screen

ASKS = """
    case $LAP in
    1) printf 'Things I did not do:\\n- the import\\n'
       printf '<question>\\nWhich database?\\n- Postgres\\n- SQLite\\n</question>' ;;
    2) echo 'What is its password?' ;;
    *) touch fixed ;;
    esac
"""


@pytest.mark.slow
async def test_one_key_picks_an_option_and_words_answer_a_question_in_prose(inside_project):
    async with screen(launch(inside_project, ASKS, until="waiting"), SMALL) as person:
        await person.sees("Which database?", " 1  Postgres", " 2  SQLite", "Things I did not do:")
        await person.type("MUse tabs.\n")
        await person.until(lambda: person.app.view.run.conversation.standing)
        await person.press("2")
        await person.sees("q2 · question", "What is its password?")
        await person.type("mIt has none.\n")
        await person.sees("✓ done")
    last = inside_project.prompts("shop")[2]
    assert all(each in last for each in ("answered: SQLite", "answered: It has none.", "Use tabs."))

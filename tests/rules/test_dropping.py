from loopwatch.core.model import commands, events
from loopwatch.core.model.plan import Item
from loopwatch.core.rules import taking_back
from tests.rules.runs import add_lap, new_run, record

ITEMS = [Item("cart", "Add a cart"), Item("pay", "Take payment"), Item("ship", "Ship it")]


def paused_after(*credited, source="own"):
    run = new_run(source=source, items=ITEMS, plan="plan.md")
    add_lap(run, item="cart", credited=credited)
    record(run, events.PauseBegan, "a person paused it")
    return run


def test_only_an_item_with_work_can_be_dropped():
    run = paused_after("cart")
    assert taking_back.why_not(run, commands.DropWork("cart")) is None
    assert taking_back.why_not(run, commands.DropWork("pay"))
    assert taking_back.why_not(run, commands.RestoreWork("cart"))


def test_work_that_shares_a_lap_with_another_item_is_not_dropped():
    assert "pay" in taking_back.why_not(paused_after("cart", "pay"), commands.DropWork("cart"))


def test_nothing_is_dropped_under_a_loop_that_may_be_at_work():
    assert taking_back.why_not(paused_after("cart", source="next"), commands.DropWork("cart"))
    run = paused_after("cart")
    add_lap(run, item="pay")
    assert taking_back.why_not(run, commands.DropWork("cart"))


def test_words_of_a_title_name_an_item_that_has_work():
    run = paused_after("cart")
    assert taking_back.item_named(run, "add A") == "cart"
    assert taking_back.item_named(run, "payment") == "payment"

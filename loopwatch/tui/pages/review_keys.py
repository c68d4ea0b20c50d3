"""The keys of the review page."""

from textual.binding import Binding, BindingType

REVIEW_KEYS: list[BindingType] = [
    Binding("question_mark", "help", "keys", id="help"),
    Binding("A", "accept", "accept", id="accept"),
    Binding("X", "revert", "revert", id="revert"),
    Binding("enter", "open", "its code", id="review.open"),
    Binding("c,enter", "comment", "comment", id="review.comment"),
    Binding("x", "close_comment", "remove", id="review.close_comment"),
    Binding("space", "viewed", "viewed", id="review.viewed", priority=True),
    Binding("r", "send_back", "send back", id="review.send_back"),
    Binding("a", "approve", "approve", id="approve"),
    Binding("v,V", "range", "range", id="review.range"),
    Binding("d", "which_diff", "which diff", id="diff"),
    Binding("minus", "drop", "drop item", id="drop"),
    Binding("U", "restore", "undo drop", id="undo"),
    Binding("u", "unread", show=False, id="unread"),
    Binding("M", "all_viewed", show=False, id="review.all_viewed"),
    Binding("m", "message", show=False, id="message"),
    Binding("ctrl+r", "reload", show=False, id="review.reload"),
    Binding("right_square_bracket", "change(1)", show=False, id="review.next_change"),
    Binding("left_square_bracket", "change(-1)", show=False, id="review.previous_change"),
    Binding("tab,right,l", "file(1)", show=False, id="diff.forward"),
    Binding("shift+tab,left,h", "file(-1)", show=False, id="diff.backward"),
]

# The ids of the keys that work before a file's lines have arrived.
NEED_NO_LINES = ("page.close", "diff.next_file", "diff.previous_file", "diff.forward", "diff.backward")
# The actions that stay open on a read-only screen.
ONLY_READING = ("close", "help", "file", "change", "which_diff", "unread", "reload", "open")

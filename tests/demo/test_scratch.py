import os
import signal

from loopwatch.process.scratch_folder import scratch_folder


def test_a_file_that_arrives_during_the_removal_does_not_keep_the_folder(monkeypatch):
    remove_folder, arrived = os.rmdir, []

    def remove_after_a_late_write(*arguments, **options):
        if not arrived:
            (scratch / "run" / "notifications.jsonl").write_text("{}\n")
            arrived.append(True)
        remove_folder(*arguments, **options)

    with scratch_folder("test") as scratch:
        (scratch / "run").mkdir()
        monkeypatch.setattr(os, "rmdir", remove_after_a_late_write)
    assert arrived
    assert not scratch.exists()


def test_a_terminal_that_closes_during_the_tidying_does_not_cut_it_short():
    tidied = []

    def end_work(folder):
        signal.raise_signal(signal.SIGHUP)
        tidied.append(folder)

    with scratch_folder("test", end_work) as scratch:
        pass
    assert tidied == [scratch]
    assert not scratch.exists()

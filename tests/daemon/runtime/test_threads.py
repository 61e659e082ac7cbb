import signal

from dualctl.daemon.runtime.threads import start_thread


def get_blocked_signals():
    return signal.pthread_sigmask(signal.SIG_BLOCK, ())


def test_only_the_new_thread_blocks_sigabrt():
    masks = []
    start_thread("test", lambda: masks.append(get_blocked_signals())).join()
    assert signal.SIGABRT in masks[0] and signal.SIGABRT not in get_blocked_signals()

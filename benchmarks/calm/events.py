"""The marks for what happens in the calm drill.

An event is a function of the site and a source of chance. Its docstring is its row in the report. It says how each of
its jobs must end.
"""

BY_USERS, BY_ADMINS, BEFORE_START = [], [], []


def by_user(event):
    """Runs in a thread of its own, at the same time as any other event, and even as itself."""
    BY_USERS.append(event)
    return event


def by_admin(event):
    """Runs while no other admin's event does, so that no daemon is away for as long as the grace.

    It must wait until its daemons are back.
    """
    BY_ADMINS.append(event)
    return event


def before_start(step):
    """A function of the site that configures a host, or adds one, before any daemon runs."""
    BEFORE_START.append(step)
    return step

"""`patternry memory`."""

from __future__ import annotations

from patternry.cli.common import DEFAULT_STORE, JsonOption, StoreOption, UserOption, local_time, print_json
from patternry.cli.terminal import printable, say
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import plain
from patternry.tools.memories import Memories


def memory(
    *,
    user: UserOption = None,
    search: str | None = None,
    delete: list[str] | None = None,
    clear: bool = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List what agents remember of a user, newest first, or delete it.

    Args:
        search: Only memories that share a word with this text, best first.
        delete: Delete the memory with this id. May be repeated.
        clear: Delete all of the user's memories.
    """
    if (search is not None) + bool(delete) + clear > 1:
        raise ConfigError("Give only one of --search, --delete and --clear.")
    memories = Memories(store, user)
    whose = "runs with no --user" if user is None else f"user {user!r}"
    if clear:
        count = memories.clear()
        say(f"Deleted {count:,} {'memory' if count == 1 else 'memories'} of {whose}.")
    elif delete:
        if unknown := sorted(set(delete) - {known.id for known in memories.all()}):
            raise ConfigError(f"There is no memory {unknown[0]!r} of {whose}, so nothing was deleted.")
        for name in dict.fromkeys(delete):
            memories.delete(name)
            say(f"Deleted {name}")
    else:
        found = memories.all() if search is None else memories.search(search)
        if as_json:
            return print_json(plain(found))
        for each in found:
            mark = f"[untrusted: {', '.join(each.untrusted)}] " if each.untrusted else ""
            print(printable(f"{each.id}  {local_time(each.written)}  {mark}{each.text}"))
        if not found:
            say(f"No memories of {whose}{'' if search is None else ' match'}.")

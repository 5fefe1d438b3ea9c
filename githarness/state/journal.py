from githarness.state.store import Entry as Entry
from githarness.state.store import read_entries

entries = read_entries

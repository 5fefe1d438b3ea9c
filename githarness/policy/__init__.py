"""`quality-gates.json`: the rules that a change is judged by, and cannot set for itself."""

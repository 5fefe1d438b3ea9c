"""The one sequence from built-in checks to verdict, which every interface calls."""

"""What a clone remembers, under `githarness/` in the git directory."""

"""Finding credentials that must stop a commit, and masking anything that may be one."""

from githarness.file_kinds import is_secret_file
from githarness.secrets.masking import MASK, credentials_in, mask, passwords_in
from githarness.secrets.scanning import Secret, find_secrets

__all__ = ["MASK", "Secret", "credentials_in", "find_secrets", "is_secret_file", "mask", "passwords_in"]

"""Finding credentials that must stop a commit, and masking anything that may be one."""

from githarness.file_kinds import is_secret_file
from githarness.secrets.finding import Secret, find_secrets
from githarness.secrets.masking import MASK, credentials_in, mask

__all__ = ["MASK", "Secret", "credentials_in", "find_secrets", "is_secret_file", "mask"]

from githarness.llm.backend import Message as Message
from githarness.llm.backend import first_object as first_object
from githarness.llm.backend import text_of as text_of
from githarness.llm.chat import Response as Response

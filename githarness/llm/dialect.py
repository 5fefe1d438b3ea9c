from githarness.llm.chat import Dialect as Dialect

from githarness.llm.backend import ToolSchema as ToolSchema

from githarness.llm.self_hosted import Window as Window

from githarness.cli import main

main()

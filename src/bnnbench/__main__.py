from bnnbench.cli import main

main()

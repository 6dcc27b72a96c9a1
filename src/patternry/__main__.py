from patternry.cli import main

main()

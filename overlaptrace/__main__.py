from overlaptrace.cli import main

main()

from beliefnets.cli.main import main

main()

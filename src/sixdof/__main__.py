from sixdof.cli.main import main

main()

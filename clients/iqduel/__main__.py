from iqduel.cli.main import main

main()

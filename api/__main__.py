from foretest.cli.main import main

main()

from fitwell.cli import main

main()

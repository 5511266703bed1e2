from shrinkzoo.cli import main

main()

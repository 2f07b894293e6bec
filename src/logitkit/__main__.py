from logitkit.cli import main

main()

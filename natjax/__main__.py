from natjax.cli import main

main()

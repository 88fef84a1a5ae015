from freshline.cli import main

main()

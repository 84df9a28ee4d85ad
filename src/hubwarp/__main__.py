from hubwarp.cli import main

main()

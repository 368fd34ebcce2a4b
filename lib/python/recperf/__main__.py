from recperf.command import main

main()

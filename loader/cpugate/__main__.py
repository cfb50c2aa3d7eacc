from cpugate.cli.main import main

main()

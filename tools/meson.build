bench_sources = files('cli/bench/engines.c', 'cli/bench/rivals.c', 'cli/bench/run.c')
cli_sources = run_command('sh', '-c', 'find cli -name "*.c" | sort', check: true).stdout().split()
if fs.exists('cli/cli.c')
castsign_cli = executable('castsign', cli_sources, install: true,
                          include_directories: include_directories('..'),
                          dependencies: [castsign, get_variable('daemon_shared', [])])
endif

executable('demo-progressive', 'demos/progressive.c', dependencies: castsign,
           build_by_default: false)

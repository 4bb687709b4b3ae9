foreach source : run_command('sh', '-c', 'find . -name "bench_*.c" | sort', check: true).stdout().split()
  executable(fs.stem(source), source, build_by_default: false,
             dependencies: [castsign, dependency('libsrtp2', required: false)])
endforeach

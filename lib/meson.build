library_dependencies = [
  dependency('libcrypto', version: '>= 3.0'),
  dependency('libssl'),
  dependency('libsodium'),
  dependency('gmp'),
  dependency('jansson'),
  dependency('expat'),
  dependency('libisal'),
  dependency('threads'),
  cc.find_library('m'),
]

library_sources = files(
  'core/block.c', 'core/hash.c', 'core/tree.c', 'core/wire.c',
  'core/cpu/avx512.c', 'core/cpu/hosted.c', 'core/cpu/shani.c',
  'core/hases/scalar.c', 'core/hases/seed_tree.c', 'core/hases/sign.c',
  'core/sensor/packet.c', 'core/sensor/serial.c', 'core/sensor/state.c',
  'scheme/check.c', 'scheme/ed25519.c', 'scheme/error.c', 'scheme/key.c', 'scheme/logkey.c',
  'scheme/match.c', 'scheme/table.c', 'scheme/trust.c',
  'scheme/effs/effs.c', 'scheme/effs/generate.c', 'scheme/effs/load.c', 'scheme/effs/modular.c',
  'scheme/effs/sign.c', 'scheme/effs/verify.c',
  'scheme/hases/device.c', 'scheme/hases/fleet.c', 'scheme/hases/query.c',
  'scheme/mv/gf16.c', 'scheme/mv/mv.c',
  'scheme/uov/expand.c', 'scheme/uov/kernel_avx2.c', 'scheme/uov/kernel_portable.c',
  'scheme/uov/sign.c', 'scheme/uov/uov.c',
  'flow/evidence.c', 'flow/extractor.c', 'flow/flows.c', 'flow/frame.c', 'flow/intake.c',
  'flow/queue.c', 'flow/reassembly.c', 'flow/report.c',
  'flow/signer/carriers.c', 'flow/signer/seal.c', 'flow/signer/signer.c',
  'flow/verifier/blocks.c', 'flow/verifier/checks.c', 'flow/verifier/deliver.c',
  'flow/verifier/held.c', 'flow/verifier/loans.c', 'flow/verifier/matching.c',
  'flow/verifier/order.c', 'flow/verifier/proofs.c', 'flow/verifier/replay.c',
  'flow/verifier/tickets.c', 'flow/verifier/verifier.c',
  'log/base.c', 'log/batch.c', 'log/mmm.c', 'log/record.c', 'log/signer.c', 'log/verifier.c',
  'mtss/family.c', 'mtss/parity.c', 'mtss/proof.c', 'mtss/repair.c', 'mtss/scan.c', 'mtss/search.c',
  'mtss/shift.c', 'mtss/sign.c', 'mtss/signature.c', 'mtss/split.c', 'mtss/verify.c', 'mtss/xml.c',
  'host/file.c', 'host/report.c', 'host/report_table.c', 'host/system.c', 'host/text.c',
  'host/udp.c',
  'host/state/floor_table.c', 'host/state/floors.c', 'host/state/folder.c', 'host/state/session.c',
  'host/capture/read.c', 'host/capture/write.c',
  'host/filesig/keys.c', 'host/filesig/map.c',
  'host/fleet/csv.c', 'host/fleet/image.c', 'host/fleet/roster.c',
  'host/key/fields.c', 'host/key/keyfile.c', 'host/key/lease.c', 'host/key/lock.c',
  'host/key/pem.c', 'host/key/revocation.c', 'host/key/scope.c', 'host/key/text.c',
  'host/key/trust.c',
  'host/log/audit.c', 'host/log/check.c', 'host/log/checkpoint.c', 'host/log/file.c',
  'host/log/list.c', 'host/log/store.c', 'host/log/writer.c',
  'host/oracle/channel.c', 'host/oracle/client.c', 'host/oracle/export.c', 'host/oracle/protocol.c',
  'host/oracle/remote.c', 'host/oracle/requests.c', 'host/oracle/tls.c',
  'host/sensor/devices.c', 'host/sensor/gateway.c', 'host/sensor/inputs.c',
  'host/sensor/output.c', 'host/sensor/port.c',
)

castsign_static = static_library('castsign', library_sources, include_directories: includes,
                                 dependencies: library_dependencies, pic: true,
                                 gnu_symbol_visibility: 'hidden')
# Our own programs link statically, and may use the internal headers.
castsign = declare_dependency(link_with: castsign_static, include_directories: includes,
                              dependencies: library_dependencies)

castsign_shared = shared_library('castsign', link_whole: castsign_static,
                                 dependencies: library_dependencies,
                                 version: meson.project_version(), soversion: '0', install: true)
install_subdir('include/castsign', install_dir: get_option('includedir'))
import('pkgconfig').generate(libraries: ['-L${libdir}', '-lcastsign'], name: 'castsign',
                             description: 'Source authentication for multicast and UDP flows')

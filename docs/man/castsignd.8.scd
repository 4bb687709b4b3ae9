castsignd(8)

# NAME

castsignd - sign and verify multicast and UDP flows as they pass

# DESCRIPTION

castsignd attaches to the interfaces that *castsign.conf*(5) names. It signs matching packets as
they leave, and holds matching packets that arrive until their proof has passed. Applications need
no change. It stays in the foreground, and needs CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW.

# USAGE

; INCLUDE

# WHEN IT IS NOT RUNNING

An enforcing verifier fails closed: after a crash or SIGTERM its flows stay blocked until it runs
again. Ctrl-C or *castsign detach* lifts the filter. A signer or a monitor fails open, and lets
traffic pass unsigned.

# FILES

_/etc/castsign/castsign.conf_
	The config that _castsignd.service_ reads.

_/etc/castsign/keys_, _/etc/castsign/trusted_
	Secret keys; trusted public keys and revocations.

_/var/lib/castsign_
	Sessions and replay floors.

_/run/castsign/control_
	The socket that *castsign status* asks.

# SEE ALSO

*castsign*(1), *castsign.conf*(5), _/usr/share/doc/castsign/operations.md_

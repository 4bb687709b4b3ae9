castsign.conf(5)

# NAME

castsign.conf - the configuration of castsignd

# DESCRIPTION

; INCLUDE

# SEE ALSO

*castsignd*(8), *castsign*(1), _/usr/share/doc/castsign/examples/castsign.conf_

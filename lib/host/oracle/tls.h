/* Mutual TLS 1.3 in which each side is an Ed25519 key: no authority, names or dates. */
#ifndef CS_HOST_ORACLE_TLS_H
#define CS_HOST_ORACLE_TLS_H

#include <openssl/ssl.h>

#include "scheme/hases/fleet.h"

/* A context that presents the Ed25519 key with this seed, and demands such a key of its peer. If
 * `admit` is given it judges the peer's key; if not, the caller must, by cs_tls_peer. */
struct cs_tls {
    SSL_CTX *context;
    BIO_METHOD *method;
    bool (*admit)(void *user, const uint8_t key[CS_FLEET_PUBLIC_SIZE]);
    void *user;
};

/* `tls` is zeroed but for `admit` and `user`, and must not move. Close it even after a failure. */
int cs_tls_open(struct cs_tls *tls, const uint8_t seed[32], struct cs_error *error);
void cs_tls_close(struct cs_tls *tls);
/* A session on the socket `*fd`, or NULL. */
SSL *cs_tls_session(const struct cs_tls *tls, int *fd, bool server);
bool cs_tls_peer(uint8_t key[CS_FLEET_PUBLIC_SIZE], const SSL *session);

#endif

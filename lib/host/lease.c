/* The lock is on the key file itself, so it needs no second file and dies with its holder. The file
 * is replaced at each lease; its successor is locked before it takes the name. */
#include "host/lease.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/file.h"
#include "host/keyfile.h"
#include "scheme/error.h"

struct store {
    char *path; /* absolute, and no link */
    int fd;     /* the file that has that name, locked */
    pid_t owner;
};

static int system_failure(struct cs_error *error, const char *path)
{
    int code = errno > 0 ? errno : EIO;

    return cs_fail(error, code, "%s: %s", path, strerror(code));
}

static bool has_name(int fd, const char *path)
{
    struct stat held, named;

    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

/* Overwrites a record that has no name any more. Flash and copy-on-write disks may keep a copy. */
static void destroy(int fd)
{
    static const uint8_t zeros[4096];
    struct stat status;

    if (fstat(fd, &status) || status.st_nlink)
        return;
    for (off_t at = 0; at < status.st_size; at += (off_t)sizeof zeros)
        if (pwrite(fd, zeros, CS_MIN(sizeof zeros, (size_t)(status.st_size - at)), at) < 0)
            return;
    fdatasync(fd);
}

/* Fills the draft, and returns a descriptor that keeps it locked, or -1 with errno set. */
static int fill_draft(struct cs_draft *draft, const struct stat *old, const char *text, size_t size)
{
    int fd = fileno(draft->stream);

    setvbuf(draft->stream, NULL, _IONBF, 0);
    /* A service's key must stay its own when root signs with it. */
    if (geteuid() == 0 && fchown(fd, old->st_uid, old->st_gid) && errno != EPERM)
        return -1;
    if (flock(fd, LOCK_EX | LOCK_NB) || fwrite(text, 1, size, draft->stream) != size)
        return -1;
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int replace(struct store *store, const char *text, size_t size, struct cs_error *error)
{
    struct cs_draft draft;
    struct stat old;

    if (fstat(store->fd, &old) || old.st_nlink != 1 || !has_name(store->fd, store->path))
        return cs_fail(error, ESTALE, "%s: the key file was moved, linked or replaced while in use",
                       store->path);
    int result = cs_draft_open(&draft, store->path, 0600, error);
    if (result)
        return result;
    int fd = fill_draft(&draft, &old, text, size);
    result = fd < 0 ? system_failure(error, store->path) : cs_draft_commit(&draft, true, error);
    cs_draft_discard(&draft);
    if (result == 0)
        destroy(store->fd);
    /* A commit can fail after its rename, and then the lock must still follow the name. */
    if (fd >= 0 && has_name(fd, store->path)) {
        close(store->fd);
        store->fd = fd;
    } else if (fd >= 0) {
        close(fd);
    }
    return result;
}

static int save(struct cs_key *key, struct cs_error *error)
{
    struct store *store = key->store;
    size_t size;

    if (store->owner != getpid())
        return cs_fail(error, EBUSY, "%s: the key belongs to the parent process", store->path);
    char *text = cs_keyfile_format(&size, key, CS_KEY_SECRET, error);
    int result = text ? replace(store, text, size, error) : -ENOMEM;
    cs_secret_free(text);
    return result;
}

static int renew(struct cs_key *key, struct cs_error *error)
{
    /* 65,536 epochs at full depth: few writes, yet a crash costs little of the key's life. */
    uint32_t count = UINT32_C(1) << cs_device_key_id(key)->depth * 2 / 5;
    int result = key->scheme->lease(key, count, error);

    if (result == 0 && (result = save(key, error))) {
        cs_device_key_withhold(key);
        cs_error_prefix(error, "cannot store the key's state, so it does not sign");
    }
    return result;
}

static void store_free(struct store *store)
{
    if (store->fd >= 0)
        close(store->fd);
    free(store->path);
    free(store);
}

static void release(struct cs_key *key)
{
    /* If this fails, the unused epochs are skipped, as after a crash. */
    if (cs_device_key_end_lease(key))
        save(key, NULL);
    store_free(key->store);
}

/* A draft that a crash left behind holds seeds of epochs that are about to be used. */
static int remove_drafts(const char *path, struct cs_error *error)
{
    const char *name = strrchr(path, '/') + 1;
    char *folder = strndup(path, (size_t)(name - path));
    DIR *list = folder && access(folder, W_OK) == 0 ? opendir(folder) : NULL;
    int code = errno > 0 ? errno : EIO;
    size_t size = strlen(name);

    free(folder);
    if (!list)
        return cs_fail(error, code,
                       "%s: the key is rewritten as it signs, but its folder is not "
                       "writable: %s",
                       path, strerror(code));
    for (const struct dirent *entry; (entry = readdir(list));) {
        if (strncmp(entry->d_name, name, size) != 0 ||
            fnmatch(".????????.tmp", entry->d_name + size, 0) != 0 ||
            strspn(entry->d_name + size + 1, "0123456789abcdef") != 8)
            continue;
        int fd = openat(dirfd(list), entry->d_name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        unlinkat(dirfd(list), entry->d_name, 0);
        if (fd >= 0) {
            destroy(fd);
            close(fd);
        }
    }
    closedir(list);
    return 0;
}

static int lock(struct store *store, const char *path, struct cs_error *error)
{
    struct stat status;

    store->path = strcmp(path, "-") ? realpath(path, NULL) : NULL;
    if (!store->path || stat(store->path, &status) || !S_ISREG(status.st_mode))
        return cs_fail(error, EINVAL, "%s: the key is rewritten as it signs, so it must be a file",
                       path);
    if (status.st_nlink > 1)
        return cs_fail(error, EMLINK,
                       "%s: the key has a second hard link, which would repeat its "
                       "epochs; remove that",
                       path);
    store->fd = open(store->path, O_RDWR | O_CLOEXEC);
    if (store->fd < 0) {
        int result = system_failure(error, "the key is rewritten as it signs");
        cs_error_prefix(error, "%s", path);
        return result;
    }
    bool locked = flock(store->fd, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno != EWOULDBLOCK)
        return system_failure(error, path);
    if (!locked || !has_name(store->fd, store->path))
        return cs_fail(error, EBUSY, "%s: locked: another signer is using this key", path);
    return 0;
}

/* The key was read before the lock was taken. */
static int check_current(const struct cs_key *key, const char *path, struct cs_error *error)
{
    struct cs_key *stored = cs_keyfile_load(path, CS_KEY_SECRET, error);

    if (!stored)
        return -EINVAL;
    bool same = stored->secret_size == key->secret_size &&
                sodium_memcmp(stored->secret_material, key->secret_material, key->secret_size) == 0;
    cs_key_unref(stored);
    return same ? 0 : cs_fail(error, EBUSY, "%s: locked: another signer just used this key", path);
}

int cs_lease_attach(struct cs_key *key, const char *path, struct cs_error *error)
{
    struct store *store = malloc(sizeof *store);

    if (!store)
        return cs_fail(error, ENOMEM, "out of memory");
    *store = (struct store){.fd = -1, .owner = getpid()};
    int result = lock(store, path, error);
    if (result == 0)
        result = check_current(key, store->path, error);
    if (result == 0)
        result = remove_drafts(store->path, error);
    if (result) {
        store_free(store);
        return result;
    }
    key->store = store;
    key->renew = renew;
    key->release = release;
    return 0;
}

int cs_lease_surrender(struct cs_seed_tree *tree, struct cs_key *key, struct cs_error *error)
{
    if (key->renew != renew)
        return cs_fail(error, EINVAL, "not a device's key from a file");
    cs_device_key_end_lease(key);
    const struct cs_seed_tree *own = cs_device_key_tree(key);
    if (own->next == own->end)
        return key->scheme->lease(key, 1, error); /* says that it is exhausted */

    *tree = (struct cs_seed_tree){tree->seeds, own->next, own->end, own->depth};
    memcpy(tree->seeds, own->seeds, CS_SEED_TREE_SIZE(own->depth));
    cs_device_key_exhaust(key);
    int result = save(key, error);
    if (result)
        cs_wipe(tree->seeds, CS_SEED_TREE_SIZE(tree->depth));
    return result;
}

/* Trust folders, and the revocations in them. */
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/file.h"
#include "host/key/fields.h"
#include "host/key/keyfile.h"
#include "host/text.h"
#include "scheme/error.h"

static bool ends_with(const char *text, const char *ending)
{
    size_t size = strlen(text), ending_size = strlen(ending);

    return size >= ending_size && strcasecmp(text + size - ending_size, ending) == 0;
}

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int parse_device(struct cs_device *device, const char *name, const char *generation,
                        struct cs_error *error)
{
    uint64_t number;

    if (!cs_device_name_valid(name, strlen(name)))
        return cs_fail(error, EINVAL, "\"%.80s\" is not a device's name", name);
    if (cs_parse_number(&number, generation, 0, UINT16_MAX, error))
        return -EINVAL;
    *device = (struct cs_device){.generation = (uint16_t)number};
    memcpy(device->name, name, strlen(name));
    return 0;
}

/* Every field is critical: a revocation that is not understood must not be passed over. */
static int apply_field(struct cs_trust *trust, const struct cs_fields *fields,
                       struct cs_error *error)
{
    bool whole_key = strcmp(fields->name, "key") == 0;
    uint8_t id[CS_KEY_ID_SIZE];
    struct cs_device device;
    char *words[4], *rest;
    size_t count = 0;

    if (!whole_key && strcmp(fields->name, "device") != 0)
        return cs_fail(error, ENOTSUP, "unknown field \"%.40s\"; expected key or device",
                       fields->name);
    while (count < CS_COUNT(words) &&
           (words[count] = strtok_r(count ? NULL : fields->value, " \t", &rest)))
        count++;
    if (count != (whole_key ? 1 : 3))
        return cs_fail(error, EINVAL, "expected \"key: ID\" or \"device: ID NAME GENERATION\"");
    if (cs_parse_hex(id, sizeof id, words[0], error) ||
        (!whole_key && parse_device(&device, words[1], words[2], error)))
        return -EINVAL;
    if (cs_trust_revoke(trust, id, whole_key ? NULL : &device))
        return cs_fail(error, ENOMEM, "out of memory");
    return 0;
}

/* Renaming NAME.pub to NAME.revoked revokes that key. */
static int apply_key(struct cs_trust *trust, uint8_t *text, size_t size, struct cs_error *error)
{
    struct cs_key *key = cs_keyfile_parse(text, size, CS_KEY_PUBLIC, error);

    if (!key)
        return -EINVAL;
    int result = cs_trust_revoke(trust, key->id, NULL);
    cs_key_unref(key);
    return result ? cs_fail(error, ENOMEM, "out of memory") : 0;
}

static int apply_fields(struct cs_trust *trust, struct cs_fields *fields, struct cs_error *error)
{
    int result;

    while ((result = cs_fields_next(fields, error)) > 0) {
        result = apply_field(trust, fields, error);
        if (result)
            break;
    }
    if (result)
        cs_error_prefix(error, "line %zu", fields->line);
    return result;
}

/* Finds the kind of file, and applies it if it is a revocation. Leaves the text as it is. */
static int apply_copy(enum cs_fields_kind *kind, struct cs_trust *trust, const uint8_t *text,
                      size_t size, struct cs_error *error)
{
    uint8_t *copy = malloc(size + 1);
    struct cs_fields fields;

    if (!copy)
        return cs_fail(error, ENOMEM, "out of memory");
    memcpy(copy, text, size + 1);
    int result = cs_fields_begin(&fields, copy, size, error);
    if (!result) {
        *kind = fields.kind;
        result = fields.kind == CS_FIELDS_REVOCATION ? apply_fields(trust, &fields, error) : 0;
    }
    cs_wipe(copy, size);
    free(copy);
    return result;
}

int cs_revocation_parse(struct cs_trust *trust, uint8_t *text, size_t size, struct cs_error *error)
{
    enum cs_fields_kind kind = CS_FIELDS_REVOCATION;
    int result = apply_copy(&kind, trust, text, size, error);

    return kind == CS_FIELDS_REVOCATION ? result : apply_key(trust, text, size, error);
}

static int load_revocation(struct cs_trust *trust, const char *path, struct cs_error *error)
{
    uint8_t *text;
    size_t size;
    int result = cs_file_read(&text, &size, path, CS_REVOCATION_MAX, error);

    if (result)
        return result;
    result = cs_revocation_parse(trust, text, size, error);
    if (result)
        cs_error_prefix(error, "%s", path);
    free(text);
    return result;
}

/* Loads the first `size` bytes of `path`, followed by `name` and ".revoked", if that exists. */
static int load_if_present(struct cs_trust *trust, const char *path, size_t size, const char *name,
                           struct cs_error *error)
{
    char file[PATH_MAX + CS_VALUE_TEXT_SIZE + sizeof ".revoked"];
    struct stat status;

    snprintf(file, sizeof file, "%.*s%s.revoked", (int)size, path, name);
    return lstat(file, &status) ? 0 : load_revocation(trust, file, error);
}

/* "key revoke" writes ID.revoked, and "fleet revoke" by default NAME.revoked. */
static int load_revocations_beside(struct cs_trust *trust, const char *path,
                                   const struct cs_key *key, struct cs_error *error)
{
    const char *slash = strrchr(path, '/');
    char id[CS_VALUE_TEXT_SIZE];
    int result = load_if_present(trust, path, slash ? (size_t)(slash + 1 - path) : 0,
                                 cs_format_key_id(id, key->id), error);

    if (result || !ends_with(path, ".pub"))
        return result;
    return load_if_present(trust, path, strlen(path) - strlen(".pub"), "", error);
}

/* `alone` says that the rest of its folder is not being loaded. */
static int load_file(struct cs_trust *trust, const char *path, bool alone, struct cs_error *error)
{
    if (ends_with(path, ".revoked"))
        return load_revocation(trust, path, error);
    struct cs_key *key = cs_key_load_public(path, error);
    if (!key)
        return -EINVAL;
    int result = alone ? load_revocations_beside(trust, path, key, error) : 0;
    if (!result && cs_trust_add(trust, key))
        result = cs_fail(error, ENOMEM, "out of memory");
    cs_key_unref(key);
    return result;
}

static int is_trust_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' &&
           (ends_with(entry->d_name, ".pub") || ends_with(entry->d_name, ".revoked"));
}

static int load_entry(struct cs_trust *trust, const char *folder, const char *name,
                      struct cs_error *error)
{
    char path[PATH_MAX];
    struct stat status;

    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX)
        return cs_fail(error, ENAMETOOLONG, "%s: the path is too long", name);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return cs_fail(error, EINVAL, "%s: not a regular file", path);
    return load_file(trust, path, false, error);
}

int cs_trust_load(struct cs_trust *trust, const char *path, struct cs_error *error)
{
    struct dirent **entries;
    int result = 0;

    if (!is_folder(path))
        return load_file(trust, path, true, error);
    int count = scandir(path, &entries, is_trust_file, alphasort);
    if (count < 0)
        return cs_fail(error, EIO, "%s: %s", path, strerror(errno));
    if (count > CS_TRUST_FILES_MAX)
        result = cs_fail(error, E2BIG, "%s: more than %d keys and revocations", path,
                         CS_TRUST_FILES_MAX);
    for (int i = 0; i < count; i++) {
        if (!result)
            result = load_entry(trust, path, entries[i]->d_name, error);
        free(entries[i]);
    }
    free(entries);
    return result;
}

static int check_appendable(const uint8_t *text, size_t size, struct cs_error *error)
{
    struct cs_trust *scratch = cs_trust_new();
    enum cs_fields_kind kind = CS_FIELDS_REVOCATION;

    if (!scratch)
        return cs_fail(error, ENOMEM, "out of memory");
    int result = apply_copy(&kind, scratch, text, size, error);
    cs_trust_unref(scratch);
    return kind == CS_FIELDS_REVOCATION ? result
                                        : cs_fail(error, EINVAL, "holds a key, not a list");
}

static int append_entry(const char *path, const char *entry, struct cs_error *error)
{
    struct cs_draft draft;
    uint8_t *old;
    size_t size;
    int result = cs_file_read(&old, &size, path, CS_REVOCATION_MAX - strlen(entry) - 1, error);

    if (result && result != -ENOENT)
        return result;
    result = old ? check_appendable(old, size, error) : 0;
    if (result)
        cs_error_prefix(error, "%s", path);
    else
        result = cs_draft_open(&draft, path, 0644, error);
    if (!result) {
        fprintf(draft.stream, "%s%s%s", old ? (char *)old : "castsign revocation 1\n",
                old && old[size - 1] != '\n' ? "\n" : "", entry);
        result = cs_draft_commit(&draft, true, error);
    }
    free(old);
    return result;
}

/* Two writers at once must not lose each other's entries. Returns the lock's descriptor. */
static int lock_folder_of(const char *path, struct cs_error *error)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof copy, "%s", path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return cs_fail(error, EIO, "%s: %s", path, strerror(errno));
    flock(fd, LOCK_EX); /* not every file system can lock a folder */
    return fd;
}

int cs_revocation_save(const char *path, const uint8_t key_id[CS_KEY_ID_SIZE],
                       const struct cs_device *device, const char *reason, struct cs_error *error)
{
    char file[PATH_MAX], id[CS_VALUE_TEXT_SIZE], date[CS_VALUE_TEXT_SIZE], safe[1024] = "";
    char entry[sizeof safe + 256];
    bool folder = is_folder(path);

    if (!folder && !ends_with(path, ".revoked"))
        return cs_fail(error, EINVAL, "%s: neither a folder nor a .revoked file", path);
    if (device && !cs_device_name_valid(device->name, strlen(device->name)))
        return cs_fail(error, EINVAL, "\"%s\" is not a device's name", device->name);
    cs_format_key_id(id, key_id);
    if ((folder ? snprintf(file, sizeof file, "%s/%s.revoked", path, id)
                : snprintf(file, sizeof file, "%s", path)) >= PATH_MAX)
        return cs_fail(error, ENAMETOOLONG, "%.80s...: the path is too long", path);

    if (reason)
        cs_text_escape(safe, sizeof safe, reason, strlen(reason));
    char *at = entry + sprintf(entry, "# %s%s%s\n", cs_format_time(date, cs_system_time().utc),
                               safe[0] ? " " : "", safe);
    if (device)
        sprintf(at, "device: %s %s %u\n", id, device->name, device->generation);
    else
        sprintf(at, "key: %s\n", id);

    int lock = lock_folder_of(file, error);
    if (lock < 0)
        return lock;
    int result = append_entry(file, entry, error);
    close(lock);
    return result;
}

#include "host/loglist.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "scheme/error.h"

static int push(struct cs_log_list *list, struct cs_log_entry entry, struct cs_error *error)
{
    if (list->count == CS_LOG_FILES_MAX)
        return cs_fail(error, E2BIG, "more than %d files; check them in parts, with --partial",
                       CS_LOG_FILES_MAX);
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 16;
        void *larger = reallocarray(list->entries, capacity, sizeof entry);
        if (!larger)
            return cs_fail(error, ENOMEM, "out of memory");
        list->entries = larger;
        list->capacity = capacity;
    }
    entry.path = strdup(entry.path);
    if (!entry.path)
        return cs_fail(error, ENOMEM, "out of memory");
    list->entries[list->count++] = entry;
    return 0;
}

/* 1 if it is a regular file, 0 if it is absent. */
static int look_at(struct stat *status, const char *path, struct cs_error *error)
{
    if (stat(path, status))
        return errno == ENOENT ? 0 : cs_log_system_failure(error, path);
    return S_ISREG(status->st_mode) ? 1 : cs_fail(error, EINVAL, "%s: not a regular file", path);
}

/* After a rotation that was cut short, the log may be absent, or empty and without proofs. */
static int add_file(struct cs_log_list *list, char *path, bool was_rotated, struct cs_error *error)
{
    char proof_path[PATH_MAX];
    struct stat log, proofs = {0};
    struct cs_log_head head;
    int has_log = look_at(&log, path, error);
    int has_proofs =
        has_log < 0 ? has_log : look_at(&proofs, cs_log_proof_path(proof_path, path), error);

    if (has_proofs < 0)
        return has_proofs;
    if (!has_proofs && (!has_log || log.st_size == 0) && was_rotated)
        return 0;
    if (!has_proofs && !has_log)
        return cs_fail(error, ENOENT, "%s: %s", path, strerror(ENOENT));
    struct cs_log_entry entry = {path, has_log, has_proofs, 0, proofs.st_dev, proofs.st_ino};
    FILE *stream = has_proofs ? fopen(proof_path, "re") : NULL;
    if (stream) {
        if (cs_log_head_read(&head, cs_log_stream_source(stream), NULL) == 0)
            entry.first_epoch = head.first_epoch;
        fclose(stream);
    }
    return push(list, entry, error);
}

/* Rotated files are found by their proofs: if those are gone, the chain shows the gap. */
static int add_rotated(struct cs_log_list *list, const char *log, struct cs_error *error)
{
    const char *slash = strrchr(log, '/'), *base = slash ? slash + 1 : log;
    size_t size = strlen(base);
    char path[PATH_MAX];
    int result = 0;

    snprintf(path, sizeof path, "%.*s.", (int)(base - log), log);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    for (const struct dirent *entry; !result && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, base, size) != 0 || entry->d_name[size] != '.')
            continue;
        const char *number = entry->d_name + size + 1;
        size_t digits = strspn(number, "0123456789");
        if (digits < CS_LOG_ROTATED_DIGITS || digits > 20 ||
            strcmp(number + digits, CS_LOG_PROOF_SUFFIX) != 0)
            continue;
        snprintf(path, sizeof path, "%s.%.*s", log, (int)digits, number);
        result = add_file(list, path, false, error);
    }
    closedir(folder);
    return result;
}

int cs_log_list_add(struct cs_log_list *list, const char *path, bool rotated,
                    struct cs_error *error)
{
    const size_t suffix = strlen(CS_LOG_PROOF_SUFFIX);
    char log[CS_LOG_PATH_MAX + 1];
    size_t size = strlen(path);

    if (size > CS_LOG_PATH_MAX)
        return cs_fail(error, ENAMETOOLONG, "a log's path has at most %d bytes", CS_LOG_PATH_MAX);
    memcpy(log, path, size + 1);
    if (size > suffix && strcmp(log + size - suffix, CS_LOG_PROOF_SUFFIX) == 0)
        log[size - suffix] = 0;
    size_t before = list->count;
    int result = rotated ? add_rotated(list, log, error) : 0;
    return result ? result : add_file(list, log, list->count > before, error);
}

static int compare(const void *left, const void *right)
{
    const struct cs_log_entry *a = left, *b = right;

    if (a->first_epoch != b->first_epoch)
        return a->first_epoch < b->first_epoch ? -1 : 1;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return b->has_log - a->has_log;
}

/* In mid-rotation one proof file has two names, and one of them has no log. */
static bool repeats(const struct cs_log_entry *entry, const struct cs_log_entry *before)
{
    struct stat a, b;

    if (!entry->has_proofs || entry->device != before->device || entry->inode != before->inode)
        return false;
    return stat(entry->path, &a) ||
           (stat(before->path, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

void cs_log_list_sort(struct cs_log_list *list)
{
    size_t kept = 0;

    qsort(list->entries, list->count, sizeof *list->entries, compare);
    for (size_t i = 0; i < list->count; i++) {
        if (kept && repeats(&list->entries[i], &list->entries[kept - 1]))
            free(list->entries[i].path);
        else
            list->entries[kept++] = list->entries[i];
    }
    list->count = kept;
}

void cs_log_list_free(struct cs_log_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->entries[i].path);
    free(list->entries);
}

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/filesig/filesig.h"
#include "scheme/error.h"

static int system_failure(struct cs_error *error)
{
    return cs_fail(error, EIO, "%s", strerror(errno));
}

FILE *cs_scratch_open(struct cs_error *error)
{
    const char *folder = secure_getenv("TMPDIR");
    char *path;

    if (asprintf(&path, "%s/castsign-XXXXXX", folder && *folder ? folder : "/tmp") < 0) {
        system_failure(error);
        return NULL;
    }
    int fd = mkostemp(path, O_CLOEXEC);
    FILE *stream = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
    if (!stream) {
        cs_error_set(error, "%s: %s", path, strerror(errno));
        if (fd >= 0)
            close(fd);
    }
    free(path);
    return stream;
}

int cs_content_map_stream(struct cs_content *content, FILE *stream, struct cs_error *error)
{
    struct stat status;

    *content = (struct cs_content){.data = (const uint8_t *)""};
    if (fstat(fileno(stream), &status))
        return system_failure(error);
    if (!status.st_size)
        return 0;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
    if (data == MAP_FAILED)
        return system_failure(error);
    madvise(data, (size_t)status.st_size, MADV_SEQUENTIAL);
    *content = (struct cs_content){.data = data, .size = (size_t)status.st_size};
    return 0;
}

static int map_copy(struct cs_content *content, FILE *in, uint64_t limit, struct cs_error *error)
{
    FILE *copy = cs_scratch_open(error);
    uint8_t buffer[1 << 16];
    uint64_t size = 0;
    int result;

    if (!copy)
        return -EIO;
    while (!feof(in) && !ferror(in) && !ferror(copy) && size <= limit)
        size += fwrite(buffer, 1, fread(buffer, 1, sizeof buffer, in), copy);
    if (size > limit)
        result = cs_fail(error, EFBIG, "larger than the limit of %" PRIu64 " MiB", limit >> 20);
    else if (ferror(in) || ferror(copy) || fflush(copy))
        result = system_failure(error);
    else
        result = cs_content_map_stream(content, copy, error);
    fclose(copy);
    return result;
}

int cs_content_map(struct cs_content *content, const char *path, uint64_t copy_max,
                   struct cs_error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *in = is_stdin ? stdin : fopen(path, "re");
    struct stat status;
    int result;

    *content = (struct cs_content){0};
    if (!in || fstat(fileno(in), &status))
        result = system_failure(error);
    else if (!is_stdin && S_ISREG(status.st_mode) && status.st_size) /* those in /proc claim 0 */
        result = cs_content_map_stream(content, in, error);
    else
        result = map_copy(content, in, copy_max, error);
    if (in && !is_stdin)
        fclose(in);
    if (result)
        cs_error_prefix(error, "%s", path);
    return result;
}

void cs_content_release(const struct cs_content *content)
{
    if (content->size)
        madvise((void *)content->data, content->size, MADV_DONTNEED);
}

void cs_content_unmap(struct cs_content *content)
{
    if (content->size)
        munmap((void *)content->data, content->size);
    *content = (struct cs_content){0};
}
